import math

import pytest

from recap_lib.reports.prompt import build_prompt
from recap_lib.reports.redact import Redactor
from recap_lib.reports.sections import microscopic_description, morphology_sentences
from recap_lib.reports.vocabulary import words

BODY = "The tumor forms nests of cells with pale cytoplasm. Mitoses are rare."
GROSS = "GROSS DESCRIPTION: Received in formalin is a tan, necrotic mass."


@pytest.mark.parametrize(
    "heading",
    [
        *("Microscopic Description:", "MICROSCOPIC", "Microscopy:", "Light Microscopy :"),
        *("MICROSCOPIC EXAM", "Microscopic/Diagnostic Dictation:", "microscopic description:"),
        *("MICROSCOPIO DESCRIPTlON:", "Micro scopic Descripton:", "M1CR0SCOPIC:"),
        "Histological description:",
    ],
)
@pytest.mark.parametrize(
    "end", ["FINAL DIAGNOSIS:", "Comment:", "DIAGNOSIS", "Flnal Diagnosls:", "Addendum:"]
)
def test_the_section_is_found_under_its_many_headings(heading, end):
    lines = [GROSS, heading, BODY, end, "Kidney tumor with nests of cells."]
    assert microscopic_description("\n".join(lines)) == BODY
    as_ocr = " ".join(line if line[-1] in ".:" else f"{line}." for line in lines)
    assert microscopic_description(as_ocr) == BODY


@pytest.mark.parametrize(
    "damaged",
    [
        "The tumor forms. nests of cells with. pale cytoplasm. Mitoses are. rare.",
        "The tumor forms\r\nnests of cells with \n\npale cytoplasm.\nMitoses are rare",
        "The tumor forms nests of\nPage 2 of 3\ncells with pale\0 cytoplasm. Mitoses are rare.",
        f"Microscopic examination is performed. {BODY} Electronically signed by Dr. Example.",
        f"Histologic type: Carcinoma. Margins: free of tumor.\nFINAL DX: x.\nMicroscopy: {BODY}",
        BODY.replace(" Mitoses", "\nSt Mary Hospital, Department of Pathology\nMitoses"),
        f"A. {BODY}\nHistologic type: Papillary carcinoma\nMargins: free of tumor cells",
    ],
)
def test_line_ends_furniture_and_checklists_are_removed(damaged):
    assert microscopic_description(f"MICROSCOPIC DESCRIPTION:\n{damaged}") == BODY


@pytest.mark.parametrize(
    "report",
    [
        *("", " \n\0", GROSS, f"MACROSCOPIC DESCRIPTION: {BODY}", f"MICROSCOPIC DIAGNOSIS: {BODY}"),
        "Microscopic Description: Microscopic examination performed.",
        "MICROSCOPIC: A microscopic examination has been performed. FINAL DIAGNOSIS: Benign tumor.",
        "Microscopic Description: The final diagnosis of each specimen incorporates the findings.",
        "Microscopic: {Not Entered}.",
        "MICROSCOPIC EXAMINATION: A. Breast, right, mastectomy: Carcinoma. No invasion is seen.",
        "MICROSCOPIC: Antibody/Antigen. CK5. Rare weakly positive cells.",
        f"Microscopic extent of tumor: limited to kidney. {BODY}",
        f"There is a microscopic focus. {BODY}",
        "MICROSCOPIC\nHISTOLOGIC TYPE\nChromophobe carcinoma\nTUMOR NECROSIS\nNot identified",
    ],
)
def test_what_is_no_description(report):
    assert microscopic_description(report) == ""


def test_morphology_comes_from_anywhere_but_the_gross_description():
    report = f"{GROSS}\nFINAL DIAGNOSIS: Margins are free.\nCOMMENT: {BODY} Dr. Example was told."
    assert morphology_sentences(report) == BODY


def test_the_prompt_of_table_9():
    def prompt(report, age, sex, specimen):
        return build_prompt(report, age, sex, specimen, "microscopic", Redactor()).prompt

    report = "Microscopy: Sections show an adenocarcinoma with necrosis.\nDiagnosis: LUAD."
    expected = "61-year-old female. Specimen: lung. Sections show with necrosis."
    assert prompt(report, 61.0, "female", "lung") == expected
    assert (
        prompt(GROSS, 61.0, "", "kidney, papillary carcinoma") == "61-year-old. Specimen: kidney."
    )
    assert prompt("", math.nan, "", "") == ""


@pytest.mark.parametrize(
    "heading",
    [
        *("Microscopic Discussion:", "MICROSCOPIC OBSERVATION", "Microscopic observations:"),
        *("MICROSCOPIC REPORT", "Micro Exam:", "Microscopy Details:", "Microscopic Appearances"),
        *("Histology:", "HISTOLOGY", "Histopathology:", "Histology report:", "Microscopically:"),
        *("Histological examination", "Histologic Features:", "Morphology:", "Histology -"),
        "Histology:\nA. Left kidney, nephrectomy:",
    ],
)
@pytest.mark.parametrize(
    "end", ["Final Diagnosis:", "DIAGNOSTIC OPINION", "Summary/Diagnosis:", "RCPath dataset:"]
)
def test_american_british_and_australian_headings(heading, end):
    lines = [GROSS, heading, BODY, end, "Kidney tumor with nests of cells."]
    description = microscopic_description("\n".join(lines))
    assert description.removeprefix("Left kidney, nephrectomy. ") == BODY


@pytest.mark.parametrize(
    "body", [BODY, "Sections show necrosis.", "Nests of pale cells with round nuclei."]
)
def test_prose_may_follow_histology_on_its_line(body):
    assert microscopic_description(f"{GROSS}\nHistology: {body}\nDiagnosis: Benign tumor.") == body


@pytest.mark.parametrize(
    "report",
    [
        "Cancer Case Summary\nHistology: Type alpha tumor\nTumor size: 3 cm\nMargins: Clear",
        "Synoptic report\nHistology: The tumor is a poorly differentiated carcinoma.",
        "Histology: Invasive carcinoma with signet ring cells, grade 3\nThe margins are free.",
        "Histology:\nPoorly differentiated squamous cell carcinoma\nNecrosis: present",
        "Tumour Size (cm). 3. Histology. Renal cell carcinoma, papillary type. Grade. III.",
        "Histology. Document Contains Addenda. Final report of the tumor.",
        "HISTOPATHOLOGY REPORT\nHISTORY\nThe biopsy shows a carcinoma.",
        "DIAGNOSIS: Carcinoma.\nHISTOLOGY REPORT\nThe tumor is a carcinoma of grade 3.",
        "CLINICAL DETAILS: MASS, PREVIOUS HISTOLOGY: THE BIOPSY SHOWS A CARCINOMA.",
        "Clinical details\nHistology: The previous biopsy shows a carcinoma.",
        f"{GROSS}\nHistology: Sections of the tumor are submitted in three cassettes.",
    ],
)
def test_histology_as_a_field_or_a_title_gives_no_description(report):
    assert microscopic_description(report) == ""


def test_a_histology_field_ends_a_description_and_a_page_header_does_not():
    field = "Histology: Invasive ductal carcinoma of no special type"
    assert microscopic_description(f"Microscopy: {BODY}\n{field}") == BODY
    paged = BODY.replace(" Mitoses", "\nHISTOLOGY REPORT\nMitoses")
    assert microscopic_description(f"Microscopy: {paged}") == BODY


def test_no_macroscopic_heading_passes_for_a_damaged_microscopic_one():
    for heading in words("microscopic_headings") + words("ambiguous_headings"):
        if "micro" in heading:
            assert microscopic_description(f"{heading.upper()}: {BODY}") == BODY
            gross = heading.replace("micro", "macro").upper()
            assert microscopic_description(f"{gross}: {BODY}") == "", gross


def test_an_accent_reads_the_same_however_it_is_composed():
    report = "Microscopy: Sections show a ne\u0301vus with pale cells."
    assert microscopic_description(report) == "Sections show a n\u00e9vus with pale cells."
