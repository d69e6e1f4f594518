"""The microscopic-section parser against model-labelled reports.

    python benchmarks/section_parser.py [FOLDER WITH X_reports.csv]

section_labels.csv holds no report text: `spans` are character offsets into a report whose runs of
white space are single spaces, and `weight` is how many reports a row stands for.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from recap_lib.cohort.report_files import read_reports
from recap_lib.reports.sections import microscopic_description


def words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[^\W\d]{2,}", text.lower()))


def main(folder: Path) -> None:
    labels = pd.read_csv(Path(__file__).with_name("section_labels.csv"), keep_default_na=False)
    reports = {
        name: read_reports(folder / f"{name}_reports.csv").texts for name in {*labels["cohort"]}
    }
    counts: dict[str, list[tuple[int, int, int]]] = {"reports": [], "words": []}
    for row in labels.itertuples():
        report = reports[row.cohort][row.case_id]
        flat = " ".join(report.split())
        spans = re.findall(r"(\d+)-(\d+)", row.spans)
        true = words(" ".join(flat[int(start) : int(end)] for start, end in spans))
        parsed = words(microscopic_description(report))
        counts["reports"].append((bool(true and parsed), bool(parsed), bool(true)))
        counts["words"].append(((true & parsed).total(), parsed.total(), true.total()))
    for unit, rows in counts.items():
        right, taken, wanted = labels["weight"].to_numpy() @ np.array(rows)
        print(f"{unit}: precision {right / taken:.2f}, recall {right / wanted:.2f}", end="; ")
        print("unweighted: {} right, of {} found and {} labelled".format(*np.sum(rows, 0)))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "data/tcga"))
