"""A cohort in which only a model that follows the report can find the label.

Each bag has background and four lesions of different patterns, two of each class. The label is the
class of one lesion, and the report names only that lesion's pattern.
"""

import h5py
import numpy as np
import pandas as pd

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PATTERNS = [
    "grows in rounded nests",
    "forms glands with open lumina",
    "infiltrates as thin cords",
    "spreads in solid sheets",
    "is arranged in whorls",
    "has a cribriform architecture",
]
OPENINGS = ["The lesion", "The dominant nodule", "The tumor in these sections"]
ASIDES = ["Mitotic figures are rare.", "No necrosis is seen.", "The stroma is fibrous.", ""]
CLASSES = ["alpha", "beta"]
TELLS = ["The cytoplasm is pale and foamy.", "The cytoplasm is dense and granular."]
WIDTH = 32


def write_cohort(folder, patients, *, scale=1, seed=0, leak=False):
    """Write the files and return the `cohort` mapping. With `leak`, the text tells the class."""
    directions = np.random.default_rng(99).normal(size=(len(PATTERNS) + 2, WIDTH))
    random = np.random.default_rng(seed)
    (folder / "features").mkdir(parents=True)
    rows, reports = [], []
    for number in range(patients):
        label, case = number % 2, f"p{number:04d}"
        patterns = random.permutation(len(PATTERNS))[:4]
        classes = [label, *random.permutation([label, 1 - label, 1 - label])]
        lesions = directions[patterns] + directions[len(PATTERNS) + np.array(classes)]
        bag = np.vstack([np.repeat(lesions, 4 * scale, 0), np.zeros((24 * scale, WIDTH))])
        with h5py.File(folder / "features" / f"{case}.h5", "w") as file:
            file["features"] = random.permutation(bag + random.normal(size=bag.shape)).astype("f4")
        text = f"{random.choice(OPENINGS)} {PATTERNS[patterns[0]]}. {random.choice(ASIDES)}"
        reports.append(
            f"MICROSCOPIC DESCRIPTION: {text} {TELLS[label] * leak}\n"
            f"FINAL DIAGNOSIS: {CLASSES[label]} carcinoma."
        )
        rows.append((case, case, CLASSES[label], f"hospital {random.integers(8)}"))
    table = pd.DataFrame(rows, columns=["slide_id", "case_id", "label", "hospital"])
    table.to_csv(folder / "slides.csv", index=False)
    table[["case_id"]].assign(text=reports).to_csv(folder / "reports.csv", index=False)
    paths = {"table": "slides.csv", "features": "features", "reports": "reports.csv"}
    return {"name": folder.name, **{key: str(folder / name) for key, name in paths.items()}}
