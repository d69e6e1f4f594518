"""Reading reports from tables, text files and PDFs."""

import pytest
from making import read_csv, write_feature_cohort
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from recap_lib import limits, steps
from recap_lib.cohort import pdfs
from recap_lib.cohort.report_files import read_reports
from recap_lib.errors import RecapError

LINES = [
    "MICROSCOPIC DESCRIPTION:",
    "The cells form nests and cords in a dense stroma.",
    "There is no necrosis, and mitotic figures are rare.",
]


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
    return steps.open_study({"name": "n", "table": "t.csv", "slides": "s", "reports": reports})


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
    assert steps.reports(study) == {
        "007": "\n".join(LINES) + "\n\nEND OF REPORT\n\nMore.",
        "NA": "By slide.",
    }
    warnings = " ".join(steps.report_warnings(study))
    assert (
        "8/scan.pdf: is a scan without a text layer (1 of 1 pages). To read it, install" in warnings
    )
    assert "NA 2.pdf: cannot be read" in warnings and "8.docx: is neither" in warnings
    assert "9.txt" in {*steps.whats_missing(study)["for example"]}


@pytest.mark.skipif(not pdfs.has_ocr(), reason="Tesseract is not installed")
@pytest.mark.slow
def test_a_scan_is_read_by_ocr(here):
    write_pdf(here / "r/8.pdf", scan=True)
    study = study_of(here)
    assert steps.reports(study)["8"].split() == " ".join(LINES).split()
    assert steps.report_warnings(study)[0].endswith("read by OCR.")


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
    steps.prompts(study_of(here, "r.csv"))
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
    warnings = steps.prompt_warnings(steps.open_study(cohort, {"prompt": {"source": source}}))
    assert len(warnings) == (1 if expected else 0)
    assert all(expected in warning for warning in warnings)
