"""Writing the synthetic cohort's table, slides and reports."""

import json
from contextlib import closing
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError
from recap_lib.core.files import write_text
from recap_lib.core.progress import track
from recap_lib.core.threads import ahead, cores
from recap_lib.demo.slide import HEIGHT_UM, WIDTH_UM, Lesion, paint, write_slide
from recap_lib.demo.textures import ARCHITECTURES, CYTOPLASM
from recap_lib.params import Synthetic

VERSION = 2
MAX_THREADS = 4  # each holds a slide's pixels
MARKS = 0.45  # the spacing of the points that mark a lesion, in its radii
HOSPITALS = ("North", "South", "East", "West", "Central", "Harbour")
DESCRIPTIONS = {
    "nests": (
        "grows in rounded nests separated by fibrous stroma",
        "is arranged in compact nests",
        "forms well-defined nests of cells",
    ),
    "glands": (
        "forms glands with open lumina",
        "is composed of round glands lined by one layer of cells",
        "grows as back-to-back glands",
    ),
    "cords": (
        "infiltrates in thin parallel cords",
        "is arranged in long wavy cords",
        "forms cords that are one cell thick",
    ),
    "sheets": (
        "grows in solid sheets without intervening stroma",
        "is composed of diffuse sheets of cells",
        "forms confluent sheets",
    ),
}
DIAGNOSES = {"clear": "clear cell carcinoma", "oncocytic": "oncocytic carcinoma"}
ASIDES = (
    "Mitotic figures are rare.",
    "No necrosis is seen.",
    "The nuclei are round and uniform.",
    "Vascular invasion is not identified.",
)


def _marker(table: Path) -> Path:
    return table.with_name(f"{table.name}.synthetic.json")


def is_generated(table: Path) -> bool:
    return _marker(table).exists()


def read_lesions(table: Path) -> pd.DataFrame:
    """The truth: a row per lesion, with `described` true for the one that gives the label."""
    return pd.DataFrame(json.loads(_marker(table).read_text())["lesions"])


def generate(
    settings: Synthetic, table: Path, slides: Path, reports: Path, marks: Path | None = None
) -> None:
    """Write the cohort unless it is there already. Files that it did not write are left alone."""
    recipe = {"version": VERSION, **settings.model_dump(), "files": [slides.name, reports.name]}
    marker = json.loads(_marker(table).read_text()) if is_generated(table) else {}
    ours = marker.get("recipe", {}).get("files", [])
    foreign = [path for path in (slides, reports) if path.exists() and path.name not in ours]
    if table.exists() and not marker:
        foreign.append(table)
    if foreign:
        raise RecapError(
            f"{foreign[0]} exists, and the demo did not write it. To use your own data, remove "
            "`synthetic` from the params file."
        )
    patients = [_patient(number, settings.seed) for number in range(settings.patients)]
    files = [slides / f"{row['slide_id']}.svs" for row, _, _ in patients]
    if marker.get("recipe") != recipe:
        for file in (table, reports, *files):
            file.unlink(missing_ok=True)
        lesions = [
            {"slide_id": row["slide_id"], "described": lesion is pair[0], **asdict(lesion)}
            for row, pair, _ in patients
            for lesion in pair
        ]
        write_text(_marker(table), json.dumps({"recipe": recipe, "lesions": lesions}))

    def draw(number: int) -> None:
        random = np.random.default_rng([settings.seed, number, 1])
        mpp = _mpp(number)
        write_slide(files[number], paint(patients[number][1], mpp, random), mpp)

    missing = [number for number, file in enumerate(files) if not file.exists()]
    with closing(ahead(draw, missing, min(cores(), MAX_THREADS))) as drawn:
        list(track(drawn, "Generating synthetic slides", len(missing)))
    if not (table.exists() and reports.exists()):
        texts = [(row["case_id"], text) for row, _, text in patients if text]
        write_text(reports, pd.DataFrame(texts, columns=["case_id", "text"]).to_csv(index=False))
        write_text(table, pd.DataFrame([row for row, _, _ in patients]).to_csv(index=False))
    if marks and not marks.exists():
        points = [
            (
                row["slide_id"],
                *((lesion.x_um, lesion.y_um) + MARKS * lesion.radius_um * np.array(step))
                / _mpp(number),
            )
            for number, (row, (lesion, _), _) in enumerate(patients)
            for step in product((-1, 0, 1), repeat=2)
        ]
        marked = pd.DataFrame(points, columns=["slide_id", "x", "y"]).assign(
            kind="described lesion"
        )
        write_text(marks, marked.round().to_csv(index=False))


def _mpp(number: int) -> float:
    return 0.25 if number % 3 == 0 else 0.5


def _patient(number: int, seed: int) -> tuple[dict[str, Any], list[Lesion], str]:
    """The table's row, the lesions (the described one first) and the report, if there is one."""
    random = np.random.default_rng([seed, number, 0])
    label, other = list(CYTOPLASM)[:: 1 if number % 2 else -1]
    cell_types = label, (other if number % 4 < 2 else label)
    architectures = random.permutation(ARCHITECTURES)[:2].tolist()
    xs = random.permutation([0.29, 0.71]) * WIDTH_UM + random.normal(0, 10, 2)
    ys = HEIGHT_UM / 2 + random.normal(0, 20, 2)
    lesions = [
        Lesion(*fields, radius_um=random.uniform(150, 175))
        for fields in zip(architectures, cell_types, xs, ys, strict=True)
    ]
    case = f"demo{seed or ''}-{number:03d}"  # another seed's patients are other people
    row: dict[str, Any] = {
        "slide_id": f"{case}.1",
        "case_id": case,
        "label": label,
        "age": int(random.integers(35, 85)),
        "sex": random.choice(["female", "male"]),
        "specimen": "kidney",
        "hospital": random.choice(HOSPITALS),
    }
    follow_up = np.random.default_rng([seed, number, 2])
    rate = np.exp((row["age"] - 60) / 20 + cell_types.count("clear") - 1) / 1500
    death, last_seen = follow_up.exponential(1 / rate), follow_up.uniform(700, 3000)
    row |= {"time_days": 1 + round(min(death, last_seen)), "event": int(death < last_seen)}
    text = _report(architectures[0], label, number % 31 != 7, random)
    return row, lesions, "" if number % 37 == 11 else text


def _report(architecture: str, label: str, microscopic: bool, random: np.random.Generator) -> str:
    """A report on the index lesion; without `microscopic`, that section holds only boilerplate.

    The diagnosis leaks into the microscopic section, as it does in real reports.
    """
    diagnosis = DIAGNOSES[label]
    narrative = "Microscopic examination performed."
    if microscopic:
        narrative = (
            f"The index lesion {random.choice(DESCRIPTIONS[architecture])}. "
            f"{random.choice(ASIDES)} The findings are those of {diagnosis}, "
            f"pT{random.integers(1, 4)}a N0."
        )
    heading = random.choice(["MICROSCOPIC DESCRIPTION:", "Microscopy:", "Microscopic Examination"])
    return "\n".join(
        [
            "SURGICAL PATHOLOGY REPORT (synthetic)",
            f"CLINICAL HISTORY: {random.choice(['Left', 'Right'])} renal mass.",
            "GROSS DESCRIPTION: Received in formalin is a tan wedge of kidney with two nodules, "
            f"the larger {random.uniform(1, 5):.1f} cm.",
            heading,
            narrative,
            f"FINAL DIAGNOSIS: Kidney, partial nephrectomy: {diagnosis.upper()}.",
            "Page 1 of 1",
        ]
    )
