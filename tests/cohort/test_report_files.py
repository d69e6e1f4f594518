"""Reading reports from tables, text files and PDFs."""

import re

import pipeline
import pytest
import yaml
from making import read_csv, write_feature_cohort
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

import recap_lib as rl
from recap_lib.cohort import pdfs
from recap_lib.cohort.report_files import read_reports
from recap_lib.core import limits
from recap_lib.core.errors import RecapError

LINES = [
    "MICROSCOPIC DESCRIPTION:",
    "The cells form nests and cords in a dense stroma.",
    "There is no necrosis, and mitotic figures are rare.",
]
DESCRIPTION = (
    "Sections show crowded nests of polygonal cells with pale cytoplasm. "
    "The nuclei are round and mitoses are rare."
)


def write_pdf(path, *, scan=False):
    figure = Figure((8.5, 11))
    for number, line in enumerate(LINES):
        figure.text(0.1, 0.9 - 0.03 * number, line, fontsize=12)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"pdf.fonttype": 42, "savefig.bbox": None}):
        figure.savefig(path, format="png" if scan else "pdf", dpi=150)
    if scan:
        Image.open(path).convert("L").save(path, "pdf", resolution=150)


def study_of(here, reports="r"):
    (here / "s").mkdir(exist_ok=True)
    (here / "t.csv").write_text("slide_id,case_id\nx1,007\nx2,NA\nx3,8\n")
    return rl.open_study({"name": "n", "table": "t.csv", "slides": "s", "reports": reports})


def test_a_table_and_a_folder_give_the_same_reports(tmp_path):
    long = "word " * 50_000 + "end"
    (tmp_path / "r.csv").write_text(f'case_id,text\n007,"one,\ntwo\0"\nNA,{long}\n8,  \n')
    (tmp_path / "r").mkdir()
    for case, text in (("007", "one,\r\ntwo"), ("NA", long), ("8", "\n")):
        (tmp_path / "r" / f"{case}.txt").write_bytes(text.encode("utf-16"))
    expected = {"007": "one,\ntwo", "NA": long}
    assert read_reports(tmp_path / "r.csv").texts == read_reports(tmp_path / "r").texts == expected


def test_several_files_of_a_patient_and_those_that_cannot_be_read(here, monkeypatch):
    monkeypatch.setattr(pdfs, "has_ocr", lambda: False)
    write_pdf(here / "r/007.PDF")
    write_pdf(here / "r/8/scan.pdf", scan=True)
    for name, text in {
        "007_addendum.txt": "More.",
        "x2.txt": "By slide.",
        "9.txt": "Other.",
        "8.docx": "",
        "NA 2.pdf": "cut",
    }.items():
        (here / "r" / name).write_text(text)
    study = study_of(here)
    assert pipeline.patients(study).reports == {
        "007": "\n".join(LINES) + "\n\nEND OF REPORT\n\nMore.",
        "NA": "By slide.",
    }
    warnings = " ".join(pipeline.slide_table(study).report_warnings())
    assert "is a scan without a text layer (1 of 1 pages). To read it, install" in warnings
    assert re.search(r"cannot be read.*NA 2\.pdf.*", warnings) and "8.docx" in warnings
    assert "9.txt" in {*pipeline.patients(study).whats_missing()["for example"]}


@pytest.mark.skipif(not pdfs.has_ocr(), reason="Tesseract is not installed")
@pytest.mark.slow
def test_a_scan_is_read_by_ocr(here):
    write_pdf(here / "r/8.pdf", scan=True)
    study = study_of(here)
    assert pipeline.patients(study).reports["8"].split() == " ".join(LINES).split()
    assert pipeline.slide_table(study).report_warnings()[0].endswith("read by OCR. By name: 8.pdf.")


@pytest.mark.slow
def test_the_gdcs_pdfs(real_data):
    reports = read_reports(real_data / "report_pdfs")
    assert len(reports.texts) == 5 and not reports.notes
    assert all("carcinoma" in text.lower() and "\r" not in text for text in reports.texts.values())


def test_limits_on_a_reports_length_and_pages(here, monkeypatch):
    write_pdf(here / "r/8.pdf")
    monkeypatch.setattr(limits, "REPORT_CHARACTERS", 50)
    with pytest.raises(RecapError, match="patient '8' have too many characters"):
        read_reports(here / "r")
    monkeypatch.setattr(limits, "PDF_PAGES", 0)
    with pytest.raises(RecapError, match=r"8\.pdf has too many pages"):
        read_reports(here / "r")


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " \t=-"])
def test_no_prompt_starts_as_a_formula(here, start):
    (here / "r.csv").write_text(
        f"case_id,text\n8,MICROSCOPIC DESCRIPTION: {start}SUM(A1) nests of large cells.\n"
    )
    pipeline.prompts(study_of(here, "r.csv"))
    assert (
        read_csv(here / "runs/n/prompts.csv")
        .set_index("case_id")
        .at["8", "prompt"]
        .startswith("SUM")
    )


@pytest.mark.parametrize(
    ("described", "source", "expected"),
    [
        (1, "microscopic", "Only 1 of 4 reports"),
        (2, "microscopic", ""),
        (1, "morphology", "sign-out"),
    ],
)
def test_a_cohort_with_few_descriptions_is_told_what_to_set(here, described, source, expected):
    cohort = write_feature_cohort(here, 6) | {"reports": "r"}
    (here / "r").mkdir()
    for number in range(4):
        heading = "MICROSCOPIC DESCRIPTION" if number < described else "COMMENT"
        (here / f"r/00{number}.txt").write_text(f"{heading}: The cells form nests with necrosis.")
    warnings = pipeline.prompts(rl.open_study(cohort, {"prompt": {"source": source}})).warnings()
    assert len(warnings) == (1 if expected else 0)
    assert all(expected in warning for warning in warnings)


@pytest.mark.parametrize("patients", [None, {name: name for name in ("P1", "P2", "P3")}])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('case_id,text\nP1,"a, b\nc\nP2,d\n', "line 2: a quote opens and never closes"),
        ('case_id,text\nP1,"a, b\nc\nP2,"d\ne"\nP3,"f"\n', "line 2: a quote .* on line 4. Close"),
        ('case_id,text\nP1,"a, b\nc\nP2,"d, e\nf"\n', "line 2: a quote .* on line 4. Close"),
        ('case_id,text\nP1,"a\nP2,""\nP3,"f"\n', "line 2: a quote .* on line 4. Close"),
        ('case_id,text\nP1,"marked "left" side\nmore"\n', "line 2: a quote .* twice"),
        ('case_id,text\nP3,x\nP1,"a, b\nc\nP2,size 5"\n', "line 3: .* the row of 'P2'. Close"),
        ('case_id,text\nP1,"a, b\nP2,"\nd"\n', "line 2: .* the row of 'P2'"),
        ('case_id,text\nP1,"a\nP9,b"\n', "line 2: .* the row of 'P9'"),
        ('n;case_id;text\n1;P1;"a; b\n2;P2;c"\n', "line 2: .* the row of 'P2'"),
        ('text,case_id\n"a, b,P1\nc",P2\n', "line 2: .* the row of 'P1'"),
        ('text,case_id,n\n"a, b,P1,1\nc",P2,2\n', "line 2: .* the row of 'P1'"),
        ('case_id,text\nTCGA-AA-0001,"a\nTCGA-B2-A0XY,b"\n', "the row of 'TCGA-B2-A0XY'"),
        ("case_id,text\nP1,Microscopy:\nThere are nests, and cords.\n", "line 3: text stands"),
        ('case_id,text\nP1,Microscopy:\nNests."\n', "line 3: text stands"),
    ],
)
def test_a_misplaced_quote_never_merges_or_cuts_reports(tmp_path, rows, message, patients):
    (tmp_path / "r.csv").write_text(rows)
    with pytest.raises(RecapError, match=message):
        read_reports(tmp_path / "r.csv", patients)


@pytest.mark.parametrize(
    ("case", "text"),
    [("P1", 'Marked "left",\nP63, CK5 and\nP1,A'), ("1", "Size\n2,5 cm in blocks\n3, 4 and 5")],
)
def test_a_line_that_only_resembles_a_row_stays_in_its_report(tmp_path, case, text):
    quoted = text.replace('"', '""')
    (tmp_path / "r.csv").write_text(f'case_id,text\n{case}, "{quoted}" \n7,a 5" mass')
    patients = {name: name for name in (case, "2", "7")}
    assert read_reports(tmp_path / "r.csv", patients).texts == {case: text, "7": 'a 5" mass'}


@pytest.mark.slow
@pytest.mark.parametrize("cohort", ["brca", "nsclc", "rcc"])
def test_tcgas_report_tables_are_read_whole(real_data, cohort):
    path = real_data / "tcga" / f"{cohort}_reports.csv"
    expected = read_csv(path).set_index("case_id")["text"]
    texts = read_reports(path, {case: case for case in expected.index}).texts
    assert {case: text.count(",") for case, text in texts.items()} == dict(expected.str.count(","))


def study_of_case(real_data, here, case, params="params.yaml"):
    if not (folder := real_data.parent / "cases" / case).is_dir():
        pytest.skip("the folder `cases` is not beside the real data")
    cohort = yaml.safe_load((folder / params).read_text())["cohort"]
    return rl.open_study(
        cohort | {key: str(folder / cohort[key]) for key in ("table", "features", "reports")}
    )


@pytest.mark.parametrize(("case", "count"), [("10-microscopic-headings", 5), ("11-hl7-report", 6)])
def test_the_cases_of_headings_and_hl7(real_data, here, case, count):
    study = study_of_case(real_data, here, case)
    assert pipeline.prompts(study).table["prompt"].tolist() == [DESCRIPTION] * count + [""] * (
        6 - count
    )
    assert pipeline.slide_table(study).report_warnings() == []


def test_the_case_of_one_stray_byte(real_data, here):
    case = "12-stray-latin1-byte"
    control = study_of_case(real_data, here, case, "params_control.yaml")
    assert dict(pipeline.patients(control).table["label"].value_counts()) == {
        "bénin": 3,
        "sévère": 3,
    }
    assert pipeline.prompts(control).table["prompt"].tolist() == 6 * [
        "Specimen: côlon. Sections show nests of cells with nuclei of 12 µm and ≥ 3 mitoses."
    ]
    with pytest.raises(RecapError, match=r"table\.csv, line 7: byte 0xB5"):
        pipeline.prompts(study_of_case(real_data, here, case))
    with pytest.raises(RecapError, match=r"reports\.csv, line 15: byte 0xB5"):
        read_reports(real_data.parent / "cases" / case / "reports.csv")


@pytest.mark.parametrize(
    ("case", "params", "count"),
    [
        ("15-report-in-a-row-per-line", "params.yaml", 7),
        ("16-markup-in-report-text", "params.yaml", 6),
        ("28-report-columns-and-word-files", "params_files.yaml", 6),
    ],
)
def test_the_cases_of_hospitals_exports(real_data, here, case, params, count):
    study = study_of_case(real_data, here, case, params)
    assert pipeline.prompts(study).table["description"].tolist() == [DESCRIPTION] * count
    assert pipeline.slide_table(study).report_warnings() == []
