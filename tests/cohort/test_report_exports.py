"""Reports as hospitals export them: a row for each line, markup, own columns and Word files."""

import zipfile

import pandas as pd
import pipeline
import pytest
from making import write_bags

import recap_lib as rl
from recap_lib.cohort.markup import plain_text
from recap_lib.cohort.report_files import one_patients_reports, read_reports
from recap_lib.core import limits
from recap_lib.core.errors import RecapError
from recap_lib.reports.prompt import SOURCES

LINES = [
    "MICROSCOPIC DESCRIPTION:",
    "Sections show nests of cells <1 mm wide, with",
    "pale cytoplasm in >90% of them.",
    "GROSS DESCRIPTION:",
    "A kidney with a yellow mass.",
]
REPORT, DESCRIPTION = "\n".join(LINES), " ".join(LINES[1:3])
LATER = ["MICROSCOPIC DESCRIPTION:", "A liver with nests of metastatic cells."]
RTF = r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 " + "\\par\n".join(LINES) + "}"
HTML = "<html><head><title>T</title><style>p {}</style></head><p>" + "</p>\n<p>".join(LINES)


def read(tmp_path, rows, **options):
    pd.DataFrame(rows).to_csv(tmp_path / "r.csv", index=False)
    return read_reports(tmp_path / "r.csv", **options)


def rows_of(lines, case="P1", number="line", **cells):
    numbers = [{number: i} if number else {} for i in range(1, len(lines) + 1)]
    return [{"case_id": case, "text": t} | n | cells for t, n in zip(lines, numbers, strict=True)]


def write_docx(path):
    body = "".join(f"<p><r><t>{line.replace('<', '&lt;')}</t></r></p>" for line in LINES)
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        xml = f'<document xmlns="{space}"><body>{body}{" " * 5000}</body></document>'
        file.writestr("word/document.xml", xml)


@pytest.mark.parametrize("number", ["line", "Line No", "LINE_NUM", "seq"])
def test_lines_are_joined_by_their_numbers(tmp_path, number):
    lines = [*LINES, "", *(f"Block {n}" for n in "ZYXWAA")]
    rows = rows_of(lines, "P1", number) + rows_of(LINES, "P2", number)
    columns = {"line": "Seq"} if number == "seq" else {}
    texts = read(tmp_path, rows[::-1] + rows[:2], columns=columns).texts
    assert texts == {"P1": "\n".join(lines), "P2": REPORT}


@pytest.mark.parametrize("lines", [LINES, LINES[1:3], ["FINAL DIAGNOSIS", "Oncocytoma."]])
def test_lines_without_numbers_keep_their_order(tmp_path, lines):
    rows = rows_of(lines, "P1", "") + rows_of(LINES, "P2", "") + rows_of(["Z.", "A."], "P3", "")
    assert read(tmp_path, rows).texts == {"P1": "\n".join(lines), "P2": REPORT, "P3": "Z.\nA."}


@pytest.mark.parametrize("texts", [[REPORT, "\n".join(LATER)], ["tubular adenoma", "polyp"]])
@pytest.mark.parametrize("counted", [False, True])
def test_whole_reports_stay_apart(tmp_path, texts, counted):
    rows = pd.DataFrame({"case_id": ["P1", "P1", "P2"], "text": [*texts, "One."]})
    reports = read(tmp_path, rows.assign(line=[1, 2, 3]) if counted else rows)
    assert [report.text for report in reports.each["P1"]] == texts


@pytest.mark.parametrize("number", ["line", ""])
@pytest.mark.parametrize("on_first_line_alone", [False, True])
def test_the_index_report_is_found_among_lines(here, number, on_first_line_alone):
    rows = pd.DataFrame(
        rows_of(LATER, "p000", number, Signed="2018-01-11")
        + rows_of(LINES, "p000", number, Signed="2015-03-02")
    )
    if on_first_line_alone:
        rows["Signed"] = rows["Signed"].mask(rows["Signed"].duplicated(), "")
    rows.to_csv("r.csv", index=False)
    cohort = write_bags(here, pd.DataFrame({"time_days": [1300], "event": 1}), [[[1, 2]]])
    cohort |= {"task": "survival", "reports": "r.csv", "report_columns": {"report_date": "Signed"}}
    assert pipeline.patients(rl.open_study(cohort)).reports == {"p000": REPORT}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (rows_of(LINES) + rows_of(LATER), "line 8: .*second row with the line number 2.*report_id"),
        (rows_of(LINES + LATER, number=""), "a heading comes twice"),
        (rows_of(["A.", "B.", "C.", "D."], number=""), "whole reports, or the lines of one"),
        (rows_of(LINES, number="", line="first"), "line 2: 'first' is no line number"),
        (rows_of(LINES, number="", line="inf"), "line 2: 'inf' is no line number"),
        (rows_of(LINES[:1]) + rows_of(LINES, "")[1:], "line 3, .*the patient's id is empty"),
    ],
)
def test_rows_that_may_be_either_stop_the_run(tmp_path, rows, message):
    with pytest.raises(RecapError, match=message):
        read(tmp_path, rows)


@pytest.mark.parametrize(
    "text",
    [
        *(
            end.join(LINES)
            for end in ("_x000D_\n", "_x000d__x000a_", "_x000D_", "<br>", "<BR />\n")
        ),
        *(end.join(LINES) for end in (r"\n", r"\r\n", r"\\n", "\\r\n", "&lt;br&gt;", r"<br>\n")),
        RTF,
        RTF.replace("\n", "_x000D_\n"),
        "".join(rf"{{\rtf1 {line}}}" for line in LINES),
        HTML,
        "".join(f'<div class="a b" dir=ltr>{line}&nbsp;<o:p></o:p></div>' for line in LINES),
        f"<table><tr><td>{'<br>'.join(LINES).replace('GROSS DESCRIPTION:', 'Diagnosis')}</table>",
        f"<table><tr><td>{LINES[0]}<td>{DESCRIPTION}<tr><td>{LINES[3]}<td>{LINES[4]}</table>",
        f"<pre>{REPORT}</pre>",
        REPORT.replace("nests", "<b>nests</b><!-- x -->"),
        REPORT.replace("<", "&lt;").replace(">", "&#62;"),
        "MSH|^~\\&|LAB\nOBX|1|TX|||" + "<br>".join(LINES),
    ],
)
def test_markup_is_in_no_description(tmp_path, text):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/P1.txt").write_text(text)
    for reports in (
        read(tmp_path, rows_of([text], number="")),
        read_reports(tmp_path / "files"),
        one_patients_reports("P1", text),
    ):
        assert SOURCES["microscopic"](reports.texts["P1"]) == DESCRIPTION


@pytest.mark.parametrize(
    "text",
    [
        "Margin <1 mm. ER <10%, PR >90%.",
        "Necrosis in <a third, p<b and q>c. <none> <Not Available> H&E; R&D",
        "left\\right, w\\necrosis\nER\\PR, pT2\\nx",
    ],
)
def test_text_that_resembles_markup_stays(text):
    assert plain_text(text) == text
    assert plain_text(f"<b>Note:</b>\n{text}") == f"Note:\n{text}"


def test_rtf_keeps_its_characters():
    assert plain_text(r"{\rtf1\ansi 5 \'b5m \u8805?3 \u-10187?\u-8446?}") == "5 µm ≥3 \U0001d702"


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_tables_own_columns(tmp_path, delimiter):
    rows = pd.DataFrame({"MRN": ["P1", "P2"], "ReportValue": "Kidney, left, biopsy:\nREPORT\nA."})
    (file := tmp_path / "r.csv").write_text("Export\n" + rows.to_csv(index=False, sep=delimiter))
    columns = {"case_id": "MRN", "text": "ReportValue"}
    assert read_reports(file, columns=columns).texts == dict(rows.to_numpy())
    for wrong in ({}, columns | {"line": "Nr"}):
        with pytest.raises(RecapError, match=r"it has: mrn, reportvalue\. .*cohort.report_columns"):
            read_reports(file, columns=wrong)


def test_word_rtf_and_html_files(tmp_path):
    write_docx(tmp_path / "P1.DOCX")
    (tmp_path / "P2.rtf").write_text(RTF)
    (tmp_path / "P3.html").write_text(HTML, encoding="utf-16")
    (tmp_path / "P4.docx").write_bytes((tmp_path / "P1.DOCX").read_bytes()[:-40])
    (tmp_path / "P5.rtf").write_text(RTF[:-9])
    (tmp_path / "P6.htm").write_text("<html><img src=scan.png>")
    reports = read_reports(tmp_path)
    assert [*map(SOURCES["microscopic"], reports.texts.values())] == [DESCRIPTION] * 3
    assert [(name, note[:14]) for name, note in reports.notes] == [
        ("P4.docx", "cannot be read"),
        ("P5.rtf", "cannot be read"),
        ("P6.htm", "holds no text."),
    ]
    assert one_patients_reports("P1", str(tmp_path / "P1.DOCX")).each["P1"] == reports.each["P1"]


def test_a_word_file_that_unpacks_too_far(tmp_path, monkeypatch):
    write_docx(tmp_path / "P1.docx")
    monkeypatch.setattr(limits, "FILE_BYTES", 2000)
    with pytest.raises(RecapError, match="unpacks to too many bytes"):
        read_reports(tmp_path)
