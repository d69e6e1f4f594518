"""Reports that came as HL7 version 2 messages."""

import csv

import pytest
from making import write_feature_cohort

from recap_lib import steps
from recap_lib.cohort.hl7 import plain_report
from recap_lib.cohort.report_files import read_reports
from recap_lib.errors import RecapError
from recap_lib.reports.sections import microscopic_description, morphology_sentences
from recap_lib.study.run import _report_text

FIRST, SECOND = "Sections show nests of pale cells.", "The nuclei are round and mitoses are rare."
BODY = f"{FIRST} {SECOND}"
LINES = ["GROSS:", "A tan piece.", "MICROSCOPIC:", FIRST, SECOND, "DIAGNOSIS:", "A benign tumor."]
HEAD = [
    r"MSH|^~\&|LAB|SECRET|||200001010000||ORU^R01|1|T|2.5.1",
    "PID|1||SECRET1^^^LAB~SECRET2||SECRET^NAME",
    "NTE|1||SECRET lives in a nested necrotic house.",
    "PV1|1|I|SECRET",
    "OBR|1||SECRET|PATH^Tissue report",
]
PDF = "^application^pdf^Base64^" + "JVBERi0x" * 20


def obx(value, name="TXT^Report text^L", kind="TX", status="F"):
    return f"OBX|1|{kind}|{name}||{value}||||||{status}|||||SECRET^DOCTOR"


def message(*segments, end="\r"):
    return end.join([*HEAD, *segments, "ZDS|SECRET", "NTE|1||SECRET", ""])


BY_LINE = [obx(line) for line in LINES]
DIAGNOSIS = obx("The tumor is benign.", "FD^Our words")
FORMS = {
    "an OBX a line": message(*BY_LINE),
    **{f"ends in {end!r}": message(*BY_LINE, end=end) for end in ("\n", "\r\n", " ", "_x000D_")},
    **{
        f"lines joined by {joint!r}": message(obx(joint.join(LINES), kind="FT"))
        for joint in ("\\.br\\", "~", "\\X0D0A\\", "\\X0D\\\\X0A\\", "\\.sp 2\\\\.in+4\\", "\n")
    },
    "highlighted": message(*(obx(f"\\H\\{line}\\N\\") for line in LINES)),
    "counted in OBX-3": message(*(obx(line, f"L{n}^Line {n}") for n, line in enumerate(LINES))),
    "other delimiters": message(obx("\\.br\\".join(LINES))).translate(
        str.maketrans("|^~\\&", "#$*!@")
    ),
    "five delimiters": message(*BY_LINE).replace("&|", "&#|"),
    **{
        f"named {name}": message(obx(FIRST, name), obx("", name), obx(SECOND, name), DIAGNOSIS)
        for name in (
            *("22635-7", "22635-7^Befund^LN", "7^Befund^L^22635-7^^LN", "88305&MDT", "MICRO"),
            *("M^Microscopic Description", "M^Path report.microscopic observation", "H^Histology"),
        )
    },
    "in notes": message(*(f"NTE|{n}||{line}" for n, line in enumerate(LINES))),
    "in an observation's notes": message(obx("See note", "MICRO"), f"NTE|1||{BODY}", DIAGNOSIS),
    "with a note between": message(*BY_LINE[:4], "NTE|1||The tumor is benign.", *BY_LINE[4:]),
    "continued": message(obx(BODY, "MICRO").replace("pale", "pa\rADD|le")),
    "framed": f"\x0b{message(*BY_LINE)}\x1c\r",
    "in a batch": f"FHS|^~\\&|SECRET\rBHS|^~\\&|SECRET\r{message(*BY_LINE)}BTS|1\rFTS|1\r",
    "sent twice": f"\x0b{message(*BY_LINE)}\x1c\r" * 2,
    "in two messages": message(obx(BODY, "MICRO")) + message(obx("The tumor is benign.", "")),
    "without its header": "\n".join([HEAD[1], *BY_LINE]),
    "with attachments": message(
        *BY_LINE[:4], obx(PDF, "PDF", "ED"), obx(PDF), obx("JVBERi0x" * 20), *BY_LINE[4:]
    ),
    "with a name": message(*BY_LINE[:4], obx("SECRET^NAME", kind="XPN"), *BY_LINE[4:]),
    "with a withdrawn line": message(*BY_LINE[:4], obx("SECRET.", status="W"), *BY_LINE[4:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_message_gives_its_description_and_nothing_of_the_person(tmp_path, form):
    (folder := tmp_path / "r").mkdir()
    for name in ("1.txt", "2.HL7"):
        (folder / name).write_bytes(FORMS[form].encode())
    with (tmp_path / "r.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("case_id", "text"), ("3", FORMS[form])])
    files, table = read_reports(folder), read_reports(tmp_path / "r.csv")
    assert not files.notes + table.notes
    to_predict = _report_text(FORMS[form]), _report_text(str(folder / "2.HL7"))
    for text in (files.texts["1"], files.texts["2"], table.texts["3"], *to_predict):
        assert microscopic_description(text) == morphology_sentences(text) == BODY
        assert not any(markup in text for markup in ("SECRET", "|", "\\", "JVBER"))


def test_escapes_are_read_once():
    value = r"H\T\E\F\10\S\3 \R\5 \XC2\\XB5\m \E\.br\E\ a^b & c\d"
    assert plain_report(message(obx(value, "")), "").text == r"H&E|10^3 ~5 µm \.br\ a^b & c\d"


def test_a_hexadecimal_escape_is_in_the_cohorts_encoding():
    latin = message(obx(r"5 \XB5\m", ""))
    assert plain_report(latin, "", "cp1252").text == "5 µm"
    with pytest.raises(RecapError, match=r"1\.hl7: the HL7 escape XB5 .*cohort\.encoding"):
        plain_report(latin, "1.hl7")


def test_a_coded_field_keeps_its_words_and_is_no_description():
    field = obx("8500/3^Ductal carcinoma of high grade^ICDO3", "X^Histology", "CWE")
    text = plain_report(message(obx(BODY, "MICRO"), field), "").text
    assert text.endswith("Histology:\nDuctal carcinoma of high grade")
    assert microscopic_description(text) == BODY


def test_plain_text_is_left_alone():
    text = (
        "MLH1|MSH2|MSH6|PMS2 are retained ~ 5 \\.br\\ \x0b\nMSH...... intact. History of PID|none"
    )
    assert plain_report(text, "").text == text


def test_messages_of_several_patients_are_not_joined(tmp_path):
    other = message(*BY_LINE).replace("SECRET1", "A").replace("SECRET2", "B")
    (tmp_path / "1.hl7").write_text(message(*BY_LINE) + other)
    with pytest.raises(RecapError, match=r"1\.hl7 holds HL7 messages of several patients"):
        read_reports(tmp_path)
    with pytest.raises(RecapError, match="give the folder"):
        read_reports(tmp_path / "1.hl7")


def test_a_file_without_report_text_is_named(tmp_path):
    (tmp_path / "1.hl7").write_text(message(obx(PDF, "PDF", "ED")))
    (tmp_path / "2.hl7").write_text("<ClinicalDocument>SECRET</ClinicalDocument>")
    reports = read_reports(tmp_path)
    assert reports.texts == {}
    assert "attachment" in dict(reports.notes)["1.hl7"]
    assert "no HL7 version 2" in dict(reports.notes)["2.hl7"]


def test_an_edited_file_is_a_changed_input(here):
    cohort, keys = write_feature_cohort(here, 6) | {"reports": "r"}, set()
    (here / "r").mkdir()
    for text in (FIRST, BODY):
        (here / "r/001.hl7").write_text(message(obx(text, "MICRO")))
        study = steps.open_study(cohort)
        assert steps.prompts(study).at["001", "prompt"] == f"41-year-old. {text}"
        keys.add(study.read["cohort.reports"])
    assert len(keys) == 2
