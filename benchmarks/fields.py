"""Fields read from TCGA's reports, against the registries: python benchmarks/fields.py [PART ...]

The parts are `reading`, `inferring` and `survival`. The reader was developed on the patients whose
id has an even first byte of its SHA-256, but for BB-TEN's test reports. `reading` measures it on
the odd half; `development` does the same on the reports that it was developed on.
"""

import hashlib
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import pandas as pd
import yaml
from sklearn.metrics import roc_auc_score

import recap_lib as rl
from recap_lib import steps
from recap_lib.report.tables import to_markdown

DATA = Path("data")
TEXTS = pd.read_csv(DATA / "archive/reports.csv.gz", index_col="case_id")["text"]
REGISTRY = pd.read_csv(DATA / "archive/registry.csv", index_col="case_id")
IS_ODD = pd.Series(
    [hashlib.sha256(c.encode()).digest()[0] % 2 == 1 for c in TEXTS.index], TEXTS.index
)
# What is compared. Where either side has a grade of two tiers, so has the other.
COMPARED = {"t": r"(T[0-4])", "n": r"(N[0-3])", "m": r"(M[01])", "stage": r"\b(IV|I{1,3})"}
COMPARED["grade"] = r"(G[1-4]|high|low)"
TWO_TIERS = {"G1": "low", "G3": "high", "G4": "high"}
PATTERNS = (
    r"(?<![\d+])([3-5]) ?\+ ?([3-5])(?! ?\+ ?[1-3] ?=)"
    r"|(?i:primary[a-z ]*\W+([3-5]).{0,30}?secondary[a-z ]*\W+([3-5]))"
)


def gdc_table(name: str) -> pd.DataFrame:
    with tarfile.open(DATA / "clinical/gdc_2025_dotted_COADREAD_clinical.cohort.tar.gz") as archive:
        member = next(entry for entry in archive if entry.name.endswith(f"{name}.tsv"))
        table = pd.read_csv(archive.extractfile(member), sep="\t", dtype=str, na_values="'--")
    table = table.groupby("cases.submitter_id").first()
    return table.rename(columns=lambda column: column.removeprefix("pathology_details."))


def references() -> pd.DataFrame:
    """Invasion, nodes and margins are known for colorectal cancer alone."""
    detail, answers = gdc_table("pathology_detail"), {"Yes": "present", "No": "absent"}
    vessels = detail[["lymphatic_invasion_present", "vascular_invasion_present"]].fillna("")
    residual = gdc_table("clinical")["diagnoses.residual_disease"]
    grade = REGISTRY["grade"].str.replace("(High|Low) Grade", lambda m: m[1].lower(), regex=True)
    return REGISTRY[["t", "n", "m", "stage"]].assign(
        grade=grade,
        lymphovascular_invasion=vessels.max(axis=1).map(answers),
        perineural_invasion=detail["perineural_invasion_present"].map(answers),
        nodes_positive=detail["lymph_nodes_positive"],
        nodes_examined=detail["lymph_nodes_tested"],
        margins=residual.map({"R0": "negative", "R1": "positive"}),
    )


def agreement(read: pd.Series, truth: pd.Series) -> str:
    known, both = truth.notna(), truth.notna() & read.notna()
    right = f"{(read[both] == truth[both]).mean():.3f}" if both.any() else "none"
    return f"{both.sum() / known.sum():.3f} / {right} ({known.sum()})" if known.sum() >= 20 else ""


def reading(cases: pd.Index) -> None:
    start = time.process_time()
    rows = rl.read_fields(TEXTS[cases])
    print(
        f"{len(cases)} reports, {1000 * (time.process_time() - start) / len(cases):.1f} s a "
        "thousand"
    )
    read = rows.pivot(index="case_id", columns="field", values="value").reindex(cases)
    print("Share of all reports:", read.notna().mean().round(2).to_dict())
    truth, organs = references().loc[cases], REGISTRY["project"][cases]
    for name, level in COMPARED.items():
        read[name], truth[name] = (t[name].str.extract(level)[0] for t in (read, truth))
    by_tier = truth["grade"].isin(TWO_TIERS.values()) | read["grade"].isin(TWO_TIERS.values())
    for table in (read, truth):
        table.loc[by_tier, "grade"] = table["grade"][by_tier].replace(TWO_TIERS)
    print("Read / agree (reports with a reference):")
    print(*(f"  {name}: {agreement(read[name], truth[name])}" for name in truth), sep="\n")
    by_organ = [
        [organ, *(agreement(read[f][members], truth[f][members]) for f in ("t", "n", "grade"))]
        for organ, members in organs.groupby(organs).groups.items()
    ]
    table = pd.DataFrame(by_organ, columns=["Project", "T", "N", "Grade"])
    print(to_markdown(table[table.iloc[:, 1:].any(axis=1)]))
    gleason(TEXTS[cases], read["gleason"])


def gleason(texts: pd.Series, read: pd.Series) -> None:
    """No registry has it. A plain search finds the reports that spell out one pair of patterns."""
    texts = texts[texts.str.contains("gleason", case=False)].str.replace(r"\s+", " ", regex=True)
    pairs = texts.str.findall(PATTERNS).map(
        lambda found: {"+".join(filter(None, p)) for p in found}
    )
    one = pairs[pairs.map(len) == 1].map(min)
    print(f"Gleason, where a search finds one score: {agreement(read[one.index], one)}")
    print(f"  of all {len(texts)} reports that mention it: {read[texts.index].notna().mean():.3f}")


def inferring() -> None:
    """The classifier learns from the stated values of the whole archive, and from no registry."""
    rows = rl.read_fields(TEXTS, infer=True)
    for field, levels in {"t": ["T1", "T2", "T3", "T4"], "n": ["N0", "N1", "N2", "N3"]}.items():
        truth = REGISTRY[field][REGISTRY["bbten_test"]].str[:2]
        truth = truth[truth.isin(levels)]
        own = rows[rows["field"] == field].assign(level=lambda table: table["value"].str[:2])
        p = own.pivot(index="case_id", columns="level", values="probability")
        p = p.reindex(index=truth.index, columns=levels).fillna(0)
        inferred = truth.index.isin(own["case_id"][own["source"] == "inferred"])
        for name, among in {"all": slice(None), "inferred": inferred}.items():
            aucs = [roc_auc_score(truth[among] == level, p[level][among]) for level in levels]
            right = (p[among].idxmax(axis=1) == truth[among]).mean()
            print(
                f"{field}, {name} ({len(truth[among])}): AUC {sum(aucs) / len(aucs):.3f}, "
                f"right {right:.3f}, mean highest probability {p[among].max(axis=1).mean():.3f}"
            )


def survival() -> None:
    """One study of the patients who have a report, with either source of T, N and grade."""
    params = yaml.safe_load(Path("params/tcga_ccrcc_fields.yaml").read_text())
    slides = pd.read_csv(params["cohort"]["table"])
    listed = REGISTRY[["t", "n", "grade"]].add_prefix("registry_")
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        slides.join(listed, "case_id", how="inner").to_csv(table := f"{folder}/t.csv", index=False)
        for source, prefix in {"reports": "report.", "registry": "registry_"}.items():
            covariates = ["age", *(prefix + name for name in ("t", "n", "grade"))]
            cohort = params["cohort"] | {"name": source, "table": table, "covariates": covariates}
            study = rl.open_study(cohort, params["settings"] | {"output": folder})
            review, scores = steps.review(study), steps.train(study).scores
            print(f"== {source}", review.evaluation.bags.covariates.readings.to_string(), sep="\n")
            for rows in (scores, review.gain):
                print(rows.query("metric == 'c_index'").round(3).to_string(index=False))
            results[source] = rl.cross_validate(study, "clinical")
        print("clinical, reports minus registry:", rl.compare(*results.values()).round(3), sep="\n")


if __name__ == "__main__":
    developed = ~IS_ODD & ~REGISTRY["bbten_test"][TEXTS.index]
    parts = {"reading": lambda: reading(TEXTS.index[IS_ODD]), "inferring": inferring}
    parts |= {"survival": survival, "development": lambda: reading(TEXTS.index[developed])}
    for part in sys.argv[1:] or ("reading", "inferring", "survival"):
        parts[part]()
