"""Reports that came as HL7 version 2 messages."""

import csv

import pipeline
import pytest
from making import write_feature_cohort

import recap_lib as rl
from recap_lib.cohort.report_files import one_patients_reports, read_reports
from recap_lib.core.errors import RecapError
from recap_lib.reports.sections import microscopic_description, morphology_sentences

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


def text_of(report):
    return one_patients_reports("1", report).texts.get("1", "")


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
    to_predict = text_of(FORMS[form]), text_of(str(folder / "2.HL7"))
    for text in (files.texts["1"], files.texts["2"], table.texts["3"], *to_predict):
        assert microscopic_description(text) == morphology_sentences(text) == BODY
        assert not any(markup in text for markup in ("SECRET", "|", "\\", "JVBER"))


def test_escapes_are_read_once():
    value = r"H\T\E\F\10\S\3 \R\5 \XC2\\XB5\m \E\.br\E\ a^b & c\d"
    assert text_of(message(obx(value, ""))) == r"H&E|10^3 ~5 µm \.br\ a^b & c\d"


def test_a_hexadecimal_escape_is_in_the_cohorts_encoding(tmp_path):
    (tmp_path / "1.hl7").write_text(message(obx(r"5 \XB5\m", "")))
    assert read_reports(tmp_path, encoding="cp1252").texts["1"] == "5 µm"
    with pytest.raises(RecapError, match=r"1\.hl7: the HL7 escape XB5 .*cohort\.encoding"):
        read_reports(tmp_path)


def test_a_coded_field_keeps_its_words_and_is_no_description():
    field = obx("8500/3^Ductal carcinoma of high grade^ICDO3", "X^Histology", "CWE")
    text = text_of(message(obx(BODY, "MICRO"), field))
    assert text.endswith("Histology:\nDuctal carcinoma of high grade")
    assert microscopic_description(text) == BODY


def test_plain_text_is_left_alone():
    text = (
        "MLH1|MSH2|MSH6|PMS2 are retained ~ 5 \\.br\\ \x0b\nMSH...... intact. History of PID|none"
    )
    assert text_of(text) == text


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
        study = rl.open_study(cohort)
        assert pipeline.prompts(study).table.at["001", "prompt"] == f"41-year-old. {text}"
        keys.add(study.key_parts(pipeline.prompts)["data: cohort.reports"])
    assert len(keys) == 2


def sent(diagnosis, status="F", *, order="S1", at="20200101", whole="", name="22637-3"):
    request = ["OBR", "1", "", order, *[""] * 21, whole]
    result = [obx(diagnosis, name, status=status)] * (diagnosis is not None)
    return "\r".join(
        [rf"MSH|^~\&|LAB||||{at}||ORU^R01", "PID|1||7", "|".join(request), *result, ""]
    )


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("messages", "standing"),
    [
        *(([sent("old"), sent("old", status)], "") for status in "WDX"),
        *(([sent("old"), sent("", status)], "") for status in "WDX"),
        ([sent("old"), sent("Wrong patient", "W", name="NOTE")], ""),
        ([sent("old"), sent("", "X", name="HER2 FISH")], "old"),
        ([sent("old").replace("S1|", "S1|H"), sent(None, whole="X").replace("S1|", "S1|F")], "old"),
        ([sent("old"), sent(None).split("OBR")[0] + "ORC|CA||S1"], ""),
        ([sent("old"), sent("new", "C", name="A^Corrected diagnosis")], "new"),
        ([sent("old", whole="P"), sent("new")], "new"),
        ([sent("old", "P"), sent("", "U")], "old"),
        ([sent("old", "C"), sent("old", "W"), sent("new")], "new"),
        ([sent("old"), sent("new", "C").replace("OBX|1", "OBX|2")], "old new"),
        ([sent("old"), sent(None, whole="X")], ""),
        ([sent("old"), sent(None).replace("OBR|", "ORC|CA\rOBR|")], ""),
        ([sent("old"), sent("new", "C")], "new"),
        ([sent("old"), sent("new", whole="C")], "new"),
        ([sent("new", "C"), sent("old")], "new"),
        ([sent("old", "C"), sent("new", "C")], "new"),
        ([sent("new", "C", at="20200301"), sent("old", "C", at="20200201")], "new"),
        ([sent("new"), sent("old", "P")], "new"),
        ([sent("old", "P", name="prelim"), sent("new")], "new"),
        ([sent("old", "P"), sent("new", "P")], "new"),
        ([sent("old"), sent("old", "W"), sent("new")], "new"),
        ([sent("new"), sent("old", "W", order="S2")], "new"),
        ([sent("old"), sent("new", "C", name="22638-1")], "old new"),
    ],
)
def test_only_the_results_that_stand_are_read(tmp_path, messages, standing, apart):
    for number, text in enumerate(messages if apart else ["".join(messages)]):
        (tmp_path / f"P1_{number}.hl7").write_text(text)
    text = read_reports(tmp_path, {"P1": "P1"}).texts.get("P1", "")
    assert [word for word in ("old", "new") if word in text] == standing.split()


def test_a_markers_number_is_no_line_count():
    names = "HER2", "CK7", "CK20", "PD-L1", "Ki-67"
    text = text_of(message(*(obx(f"result {n}", f"{n}^{name}") for n, name in enumerate(names))))
    assert all(f"{name}:\nresult {n}" in text for n, name in enumerate(names))


def test_the_patients_name_in_a_message_leaves_their_prompt(here):
    (here / "r").mkdir()
    text = message(obx(f"Sections from Quillfeather show nests. {SECOND}", "MICRO"))
    (here / "r/001.hl7").write_text(text.replace("SECRET^NAME", "QUILLFEATHER^JANE"))
    study = rl.open_study(write_feature_cohort(here, 6) | {"reports": "r"})
    assert (
        pipeline.prompts(study).table.at["001", "description"]
        == f"Sections from show nests. {SECOND}"
    )
