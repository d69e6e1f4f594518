"""What TCGA's redacted descriptions still say of a subtype, a receptor and a grade.

    python benchmarks/redaction_leak.py

The count is of descriptions that match a plain search, which shares nothing with redaction's own
patterns. The AUC is that of a logistic regression on their words, in five folds.
"""

import tempfile
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import recap_lib as rl
from recap_lib.steps.data.prompts import prompts

DIAGNOSIS = r"(?<!str)(?<!granul)(?<!hemat)(?<!psamm)omas?\b"
CLINICAL = Path("data/clinical")
LABELS = {  # its organ; the table, column and classes of its label; and what would leak it
    "kidney subtype": ("rcc", None, DIAGNOSIS),
    "lung subtype": ("nsclc", None, DIAGNOSIS),
    "breast subtype": ("brca", None, DIAGNOSIS),
    "breast ER status": (
        "brca",
        ("stamp_TCGA-BRCA-DX_CLINI.xlsx", "ERStatus", ["Positive", "Negative"]),
        r"\b(?:ER|PR|PgR)\b|strogen|progest|recept",
    ),
    "kidney grade": (
        "rcc",
        ("TCGA-CDR-SupplementalTableS1.xlsx", "histological_grade", ["G2", "G3", "G4"]),
        r"grade|f\w{2,4}man|\bG[1-4]\b",
    ),
}


def measure(organ: str, label: tuple[str, str, list[str]] | None, leak: str, folder: str) -> str:
    cohort = rl.open_study(f"params/tcga_{organ}_hipt.yaml").cohort.model_dump()
    cohort |= {"redact": [], "classes": {}}
    if label:
        file, column, classes = label
        table = Path(folder, "slides.csv")
        pd.read_csv(cohort["table"]).drop(columns="label").to_csv(table, index=False)
        cohort |= {"table": str(table), "clinical": str(CLINICAL / file)}
        cohort |= {"columns": {"label": column}, "select": {"label": classes}}
    study = rl.open_study(cohort, {"output": folder, "prompt": {"source": "morphology"}})
    built = study[prompts].table.query("selected != ''")
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+"), LogisticRegression(C=10)
    )
    folds, cells = StratifiedKFold(5, shuffle=True, random_state=0), []
    for texts in (built["selected"], built["description"]):
        labels = study.patients["label"][texts.index].to_numpy()
        auc = cross_val_score(model, list(texts), labels, cv=folds, scoring="roc_auc_ovr").mean()
        cells.append(f"{texts.str.contains(leak, case=False).sum()} match, AUC {auc:.3f}")
    return f"{len(built)} descriptions. Before: {cells[0]}. After: {cells[1]}."


if __name__ == "__main__":
    for name, arguments in LABELS.items():
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{name}: {measure(*arguments, scratch)}")
