"""Where the cohorts' public files are, and the tables that are made of them."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from recap_lib.cohort.columns import read_named
from recap_lib.cohort.delimited import read_delimited
from recap_lib.cohort.ids import bare_name
from recap_lib.cohort.missing import is_missing
from recap_lib.cohort.report_files import read_reports
from recap_lib.fetch.gdc import data_url
from recap_lib.fetch.transfer import Remote

HIPT = "mahmoodlab/HIPT/c22f0ecf40fe6bba965e7c79d48808d1cf6a66c8"
HIPT_SPLITS = "mahmoodlab/HIPT/66faa86e1cddfbaf4599f0b9fb7af71d03b9312b"
TITAN = "mahmoodlab/TITAN/33042f5eea6691e8a40ed219474607fc876a19a2"
CDR = "1b5f413e-a8d1-4d10-92eb-7c4ae739ed81"
ONE_HOSPITAL = {  # each has several names among TCGA's source sites
    r".*Mayo.*": "Mayo",
    r"^University of North Carolina$": "UNC",
    r"^Ontario Institute for Cancer Research.*": "OICR",
    r"^Fox Chase.*": "Fox Chase",
    r"^St\.? Joseph's Medical Center.*": "St Joseph",
}
TERMS = {
    "labels": (
        "Subtype labels: HIPT (Chen et al., CVPR 2022). Outcomes: TCGA-CDR (Liu et al., Cell 2018)."
    ),
    "reports": "Reports: TCGA-Reports (Kefeli and Tatonetti, Patterns 2024), MIT licence.",
    "archive": (
        "Slide list, classes and splits: TCGA-OT (Ding et al., TITAN, 2024), under CC BY-NC-ND 4.0."
    ),
    "slides": "Slides: the TCGA Research Network's open-access data, from the NCI's GDC.",
    "hipt": (
        "HIPT's files are under Apache-2.0 with the Commons Clause, for non-commercial academic "
        "use only: https://github.com/mahmoodlab/HIPT"
    ),
}


@dataclass(frozen=True)
class Organ:
    name: str  # in HIPT's file names
    projects: tuple[str, ...]
    labels: dict[str, str]  # OncoTree's codes, and ours


ORGANS = {
    "rcc": Organ(
        "kidney",
        ("TCGA-KIRC", "TCGA-KIRP", "TCGA-KICH"),
        {"CCRCC": "CCRCC", "PRCC": "PRCC", "CHRCC": "CRCC"},
    ),
    "nsclc": Organ("lung", ("TCGA-LUAD", "TCGA-LUSC"), {"LUAD": "LUAD", "LUSC": "LUSC"}),
    "brca": Organ("brca", ("TCGA-BRCA",), {"IDC": "IDC", "ILC": "ILC"}),
}


def github_url(path: str) -> str:
    base = os.environ.get("RECAP_GITHUB_URL", "https://raw.githubusercontent.com")
    return f"{base.rstrip('/')}/{quote(path)}"


def slide_list(organ: Organ, folder: Path) -> Remote:
    name = f"tcga_{organ.name}_subset.csv.zip"
    return Remote(
        github_url(f"{HIPT}/2-Weakly-Supervised-Subtyping/dataset_csv/{name}"), folder / name
    )


def outcomes(folder: Path) -> Remote:
    return Remote(data_url(CDR), folder / "TCGA-CDR-SupplementalTableS1.xlsx")


def reports(folder: Path) -> Remote:
    name = "TCGA_Reports.csv.zip"
    return Remote(github_url(f"tatonetti-lab/tcga-path-reports/main/{name}"), folder / name)


def splits(organ: Organ, folder: Path) -> list[Remote]:
    place = f"{HIPT_SPLITS}/2-Weakly-Supervised-Subtyping/splits/10foldcv_subtype/tcga_{organ.name}"
    return [
        Remote(github_url(f"{place}/splits_{i}.csv"), folder / f"{organ.name}_splits_{i}.csv")
        for i in range(10)
    ]


def features(slide_id: str, folder: Path) -> Remote:
    place = f"{HIPT}/3-Self-Supervised-Eval/embeddings_slide_lib/vit256mean_tcga_slide_embeddings"
    return Remote(github_url(f"{place}/{slide_id}.pt"), folder / f"{slide_id}.pt")


def slide_table(organ: Organ, listed: Path, cdr: Path) -> pd.DataFrame:
    """HIPT's slides and subtypes, with age, sex, hospital and overall survival from TCGA-CDR."""
    slides = read_delimited(listed, ["slide_id", "case_id", "oncotree_code"])
    slides = slides[slides["oncotree_code"].isin(organ.labels)]
    patients = read_named(cdr, {}).table.drop_duplicates("case_id").set_index("case_id")
    sites = read_delimited(cdr, ["tss_code", "source_site"])
    site_names = sites["source_site"].replace(ONE_HOSPITAL, regex=True)
    hospitals = dict(zip(sites["tss_code"].str.zfill(2), site_names, strict=True))
    clinical = patients[["age", "sex", "time_days", "event"]].reindex(slides["case_id"]).fillna("")
    clinical = clinical.mask(clinical.apply(is_missing), "").map(str.lower)
    table = clinical.set_axis(slides.index).assign(
        slide_id=slides["slide_id"].map(bare_name),
        case_id=slides["case_id"],
        label=slides["oncotree_code"].map(organ.labels),
        hospital=slides["case_id"].str[5:7].map(hospitals).fillna(""),
    )
    order = ["slide_id", "case_id", "label", "age", "sex", "hospital", "time_days", "event"]
    return table[order].sort_values("slide_id", ignore_index=True)


def archive_lists(folder: Path) -> list[Remote]:
    names = (f"tcga-ot_{split}.csv" for split in ("train", "val", "test"))
    return [Remote(github_url(f"{TITAN}/datasets/{name}"), folder / name) for name in names]


def archive_table(*files: Path) -> pd.DataFrame:
    """TCGA-OT's slides. Their labels only score an archive, and teach it nothing."""
    tables = [
        read_delimited(file, ["slide_id", "case_id", "oncotreecode"])
        .rename(columns={"oncotreecode": "label"})[["slide_id", "case_id", "label"]]
        .assign(ot_split=file.stem.rpartition("_")[2])
        for file in files
    ]
    return pd.concat(tables).sort_values("slide_id", ignore_index=True)


def report_table(corpus: Path, cases: set[str]) -> pd.DataFrame:
    texts = read_reports(corpus, dict(zip(cases, cases, strict=True))).texts
    # A spreadsheet would run text that starts like a formula.
    rows = [(case, text.lstrip("=+-@ \t\n")) for case, text in sorted(texts.items())]
    return pd.DataFrame(rows, columns=["case_id", "text"])


def split_table(*files: Path) -> pd.DataFrame:
    """HIPT gives each split a file, with a column of slides for each role."""
    columns = {}
    for number, file in enumerate(files):
        table = read_delimited(file, roles := ["train", "val", "test"])
        columns[f"fold{number}"] = {slide: role for role in roles for slide in table[role] if slide}
    return pd.DataFrame(columns).sort_index().rename_axis("slide_id").reset_index()
