"""For survival, only what was there at baseline."""

import re

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import write_bags

import recap_lib as rl
from recap_lib.cohort.dates import stated_date
from recap_lib.reports.prompt import SOURCES

FIRST = "Microscopic description: Glands of columnar cells."
LATER = "Microscopic description: A liver with nests of metastatic cells."


@pytest.fixture
def cohort(here):
    table = pd.DataFrame({"time_days": 1300 + np.arange(6), "event": [1, 1, 1, 0, 0, 0]})
    bags = np.random.default_rng(0).normal(size=(6, 2, 3))
    return write_bags(here, table, bags) | {"task": "survival", "reports": "r.csv"}


def write_reports(first, later):
    rows = [{"case_id": f"p00{i}", "text": LATER} | later for i in range(3)]
    rows += [{"case_id": f"p00{i}", "text": FIRST} | first for i in range(6)]
    pd.DataFrame(rows).to_csv("r.csv", index=False)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({"report_date": "2015-03-02"}, {"report_date": "2018-01-11"}),
        ({"Date Collected": "02/03/2015 10:30"}, {"Date Collected": "11 Jan 2018"}),
        ({"text": f"Date: 2015-03-02\n{FIRST}"}, {"text": f"Received: Jan 11, 2018\n{LATER}"}),
    ],
)
def test_a_later_report_is_in_no_prompt(cohort, first, later, source):
    write_reports(first, later)
    study = rl.open_study(cohort, {"prompt": {"source": source}})
    (prompt,) = {*pipeline.prompts(study).table["prompt"]}
    assert "columnar" in prompt and "liver" not in prompt
    assert pipeline.patients(study).whats_missing().set_index("effect").at["left out", "count"] == 3


def test_without_dates_it_stops_and_another_task_joins_them(cohort):
    write_reports({}, {})
    with pytest.raises(rl.RecapError, match="p000, p001, p002: each has several reports"):
        pipeline.prompts(rl.open_study(cohort))
    assert (
        "liver"
        in pipeline.prompts(rl.open_study(cohort | {"task": "subtype"})).table["prompt"]["p000"]
    )


def test_files_and_slides_are_matched_by_name_and_date(cohort, here):
    table = pd.read_csv(cohort["table"]).assign(case_id=[*"AABBCC"], time_days=900, event=1)
    table.assign(report_id=["S18-9", "S15-1", "", "", "", ""]).to_csv(cohort["table"], index=False)
    (here / "r").mkdir()
    (here / "r/A_S15-1.txt").write_text(f"Date: 2015-03-02\n{FIRST}")
    (here / "r/A_S18-9.txt").write_text(f"Date: 2018-03-02\n{LATER}")
    study = rl.open_study(cohort | {"reports": "r"})
    assert study.slides["slide_id"].tolist() == ["p001", "p002", "p003", "p004", "p005"]
    assert "liver" not in pipeline.patients(study).reports["A"]


def chosen(here, slides, reports):
    """One patient's slides and reports, as the columns of two tables."""
    table = pd.DataFrame({"slide_id": ["x", "y"]} | slides)
    table.assign(case_id="P", time_days=900, event=1).to_csv("t.csv", index=False)
    pd.DataFrame({"text": ["a", "b"]} | reports).assign(case_id="P").to_csv("r.csv", index=False)
    cohort = {
        "name": "s",
        "task": "survival",
        "table": "t.csv",
        "features": ".",
        "reports": "r.csv",
    }
    try:
        study = rl.open_study(cohort)
        return " ".join(
            [
                *study.slides["slide_id"],
                *re.findall(r"\b[ab]\b", pipeline.patients(study).reports.get("P", "")),
            ]
        )
    except rl.RecapError as error:
        assert "P: each has several" in str(error)
        return "stops"


DAYS, IDS = ["2015-03-02", "2018-01-11"], ["S15-101", "S18-909"]
ONE, DATED, ONLY_A = {"slide_id": ["x"]}, {"report_date": DAYS}, {"text": ["a"]}


@pytest.mark.parametrize(
    ("slides", "reports", "expected"),
    [
        ({}, ONLY_A, "x y a"),
        ({}, DATED, "stops"),
        ({"slide_date": DAYS}, DATED, "x a"),
        ({"slide_date": DAYS[::-1]}, ONLY_A, "y a"),
        ({"slide_date": [DAYS[0], "2015-03-04"]}, DATED, "x y a"),
        ({"slide_date": [DAYS[0], ""]}, ONLY_A, "stops"),
        ({"slide_date": ["2015", "2018"]}, ONLY_A, "stops"),
        ({"Specimen Collection Date": ["02MAR2015", "11JAN2018"]}, DATED, "x a"),
        ({"op_date": ["42065", "43111"]}, DATED, "x a"),
        ({"scan_date": DAYS}, ONLY_A, "x y a"),
        ({"surgery_date": DAYS[0], "slide_date": DAYS}, {"surgery_date": DAYS[0]} | DATED, "x a"),
        ({"surgery_date": DAYS[0]}, DATED, "stops"),
        (ONE | {"biopsy_date": "2014-01-01"}, ONLY_A | {"report_date": DAYS[0]}, "x a"),
        (ONE | {"slide_date": DAYS[1]}, DATED, "x b"),
        (ONE | {"slide_date": DAYS[0]}, ONLY_A | {"report_date": DAYS[1]}, "x"),
        (ONE | {"slide_date": "03/01/2015"}, ONLY_A | {"report_date": "08/01/2015"}, "x a"),
        (ONE, {"report_date": ["01/02/2015", "02/01/2015"]}, "stops"),
        (ONE, {"report_date": ["25/01/2015", "01/02/2015"]}, "x a"),
        (ONE, {"report_date": ["15-03-20", "18-01-11"]}, "stops"),
        (ONE, {"report_date": ["20150302", "2015-03-02"]}, "x a b"),
        (ONE, {"text": [f"Date: {DAYS[0]}\na\nEND OF REPORT\nDate: {DAYS[1]}\nb"]}, "x a"),
        ({"report_id": IDS[0]}, {"report_id": IDS}, "x y a"),
        ({"report_id": IDS}, {"report_id": IDS}, "stops"),
        ({"report_id": IDS}, {"report_id": IDS} | DATED, "x a"),
        ({"report_id": IDS}, {"text": ["b"], "report_id": IDS[1], "report_date": DAYS[1]}, "stops"),
        (ONE | {"report_id": IDS[0]}, {"text": ["b"], "report_id": IDS[1]}, "x"),
        ({"specimen_id": ["S15-1-A", "S15-1-B"]}, ONLY_A, "x y a"),
        ({"slide_id": ["S15-101_A1", "S18-909_A1"]}, ONLY_A, "stops"),
        ({"slide_id": ["S15-101_A1", "S15-101_B2"]}, {"accession": IDS}, "S15-101_A1 S15-101_B2 a"),
        (ONE, {"slide_id": ["z", "x"]}, "x b"),
        (
            {"slide_id": ["TCGA-AA-0001-01Z", "TCGA-AA-0001-06Z"]},
            {"text": ["b"], "slide_id": "TCGA-AA-0001-06Z"},
            "TCGA-AA-0001-01Z",
        ),
    ],
)
def test_the_index_slides_and_reports(here, slides, reports, expected):
    assert chosen(here, slides, reports) == expected


def test_a_date_of_birth_dates_no_report():
    header = "Birth date: 1950-01-01  Date of birth: 1950-01-01\nDOB: 1/1/1950\n"
    header += "History: previous resection: 2012-03-02.\n"
    assert stated_date(header) == ""
    assert stated_date(f"{header}Collection Date/Time: 3/14/15 10:00") == "3/14/15"
    assert stated_date(f"{header}Collection date: 3/14/15") == "3/14/15"


def test_normal_tissue_joins_a_tumours_bag_only_when_asked(here):
    slides = ["TCGA-AA-0001-01Z-00-DX1", "TCGA-AA-0001-11A-01-TS1", "TCGA-AA-0002-11A-01-TS1"]
    pd.DataFrame({"slide_id": slides, "label": [*"aab"]}).to_csv("t.csv", index=False)
    cohort = {"name": "s", "table": "t.csv", "features": "."}
    assert rl.open_study(cohort).slides["slide_id"].tolist() == slides[::2]
    assert rl.open_study(cohort | {"normal_slides": True}).slides["slide_id"].tolist() == slides


@pytest.mark.parametrize("source", SOURCES)
def test_addenda_the_later_course_and_names_leave_every_prompt(source):
    report = (
        "Patient: Jane Quillfeather  MRN: 44-18-27\nMICROSCOPIC DESCRIPTION: Nests of cells with "
        "brown cytoplasm. Sections from Quillfeather (record no. A1234) show round nuclei. "
        "The cells were discussed with Omar Haddad, as were the nuclei of ROSALIND, 7733-19. "
        "The patient died with nests of cells in the liver.\n"
        "ADDENDUM: MICROSCOPIC DESCRIPTION: Nests of spindle cells in the lung."
    )
    text = SOURCES[source](report, names=["Rosalind Brown", "7733-19"])
    assert "brown cytoplasm" in text and "round nuclei" in text
    for word in ("Quill", "Jane", "44", "1234", "Haddad", "ROSAL", "7733", "liver", "lung"):
        assert word not in text


@pytest.mark.parametrize("source", ["microscopic", "whole"])
@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("Patient Name:\t  Mary Grossman", "Grossman"),
        ("Patient name : Li Wu", "Li Wu"),
        ("Surname: Okonkwo\nForename: Ada", "Ada Okonkwo"),
        ("", "Miss Quillfeather"),
        ("", "MR. QUILLFEATHER"),
        ("", "Hosp No. RX1234567K"),
    ],
)
def test_a_name_goes_and_a_finding_stays(source, header, name):
    finding = "Congo Red shows surviving cells and dead keratinocytes in the Colon"
    report = f"{header}\nStain name: Congo Red\nMICROSCOPIC DESCRIPTION: {finding} of {name}."
    assert SOURCES[source](report).endswith(f"{finding} of.")
