"""What can be seen on a slide of TCGA: python benchmarks/screen.py [genes] [fields] [null]

It needs `data/archive`, and the folder of its unpacked features in RECAP_ARCHIVE_FEATURES. The
first two write a map and its table to figures/tcga_archive.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recap_lib as rl
from recap_lib import plots
from recap_lib.report.section import pictures
from recap_lib.steps.analysis.archive import summaries

DATA, WORK, FIGURES = Path("data/archive"), Path("runs/_archive"), Path("figures/tcga_archive")
FIELDS = ["t", "n", "grade", "gleason", "grade_group", "size_mm", "nodes_positive", "margins"]
FIELDS += ["lymphovascular_invasion", "perineural_invasion"]


def study_of(**cohort: object) -> rl.Study:
    given = {"name": "screen", "table": str(DATA / "slides.csv")}
    given |= {"features": os.environ["RECAP_ARCHIVE_FEATURES"]}
    study = rl.open_study(given | cohort, {"output": str(WORK)})
    study[summaries]  # reading the features is not timed
    return study


def write(table: pd.DataFrame, name: str) -> None:
    FIGURES.mkdir(parents=True, exist_ok=True)
    tested = table.dropna(subset="p").loc[:, "group":"hospital_alone"].drop(columns="reason")
    tested.to_csv(FIGURES / f"screen_{name}.csv", index=False, float_format="%.3g")
    for suffix, picture in pictures(plots.screen(table), synthetic=False):
        (FIGURES / f"screen_{name}.{suffix}").write_bytes(picture)
    print(f"> {len(tested)} of {len(table)} screened, {(tested['q'] < 0.05).sum()} with q < 0.05")
    print(tested.query("q < 0.05").sort_values("value").tail(12).round(3).to_string())


def genes() -> None:
    """Beside scikit-learn's logistic regression on one project, without intervals or p values."""
    study = study_of(clinical=str(DATA / "mutations.csv"))
    names = [*pd.read_csv(DATA / "mutations.csv", nrows=0).columns[1:]]
    start = time.perf_counter()
    table = rl.screen(study, names, by="project")
    ours = time.perf_counter() - start
    rows = study.slides.query("project == 'UCEC' and tp53 != ''").drop_duplicates("case_id")
    x = study[summaries].reindex(rows["slide_id"]).fillna(0).to_numpy()[:, :192]
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
    start = time.perf_counter()
    for name in names:
        cross_val_score(model, x, rows[name.lower()], scoring="roc_auc")
    each = (time.perf_counter() - start) / len(names)
    print(
        f"> {ours:.0f} s; a question takes {ours / table['p'].count() / each:.1f} plain fits' time"
    )
    write(table, "genes")


def fields() -> None:
    study = study_of(reports=str(DATA / "reports.csv.gz"))
    write(rl.screen(study, [f"report.{name}" for name in FIELDS], by="project"), "fields")


def null() -> None:
    """Real features and hospitals, and labels whose rate only differs by hospital."""
    people = study_of().slides.drop_duplicates("case_id").set_index("case_id")
    random, sites = np.random.default_rng(0), pd.factorize(people["hospital"])[0]
    rates = random.beta(2, 3, (sites.max() + 1, 40))[sites]
    labels = pd.DataFrame(np.where(random.random(rates.shape) < rates, "yes", "no"), people.index)
    labels.add_prefix("null").to_csv(path := WORK / "null.csv")
    table = rl.screen(study_of(clinical=str(path)), [f"null{i}" for i in labels], by="project")
    p, q = table["p"].dropna(), table["q"]
    print(f"> {len(p)} null questions: {(p < 0.05).mean():.1%} have p < 0.05, {(q < 0.05).sum()} q")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("genes", "fields", "null"):
        {"genes": genes, "fields": fields, "null": null}[part]()
