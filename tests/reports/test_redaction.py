import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap_lib.reports.prompt import build_prompt
from recap_lib.reports.redact import Redactor, paper_redaction

redact = Redactor(["oncocytoma", "high-grade serous carcinoma", "Seminoma", "GIST", "0", "1"])

DIAGNOSES = [
    *("LUAD", "an adenocarcinoma", "a squamous cell carcinoma", "SOUAMOUS CELL CARCINOMA"),
    *("squa. mous cell carcinoma", "adeno-carcinoma", "ADENOCARClNOMA", "adenocarcinomas"),
    *("epidermoid carcinoma", "non-small cell carcinoma", "carcinoma planoepitheliale", "SqCC"),
    *("an invasive ductal carcinoma", "carcinoma ductale invasivum", "infiltrating duct carcinoma"),
    *("lobular carcinoma in situ (LCIS)", "DC1S", "I.D.C.", "invasive carcinoma, no special type"),
    *("ductal and lobular carcinoma", "intraductal carcinoma", "lobuIar carcínoma"),
    *("renal cell carcinoma, clear cell type", "conventional (clear) cell carcinoma", "ccRCC"),
    *("papiliary renal cell carcinoma, type 2", "chromophebe RCC", "C H R O M O P H O B E"),
    *("renalcellcarcinoma", "clear-cell features", "a papillary architecture", "chromo\u00adphobe"),
    *("an oncocytoma", "oncocytomas", "oncocytic neoplasm", "onco cytorna", "serous carcinoma"),
    *("clear cellcarcinoma", "clear cellsof"),
    *("chromophobe carcinoma, eosinophilic variant", "lobular carcinoma, pleomorphic type"),
    *("seminomatous tumor", "serninoma", "a GIST"),
]
CARRIERS = [
    "Sections show {} with necrosis.",
    "{} is present.",
    "Left kidney: {}, grade 2.",
    "The findings are those of {}. Mitoses are rare.",
    "A mass ({}) is seen.",
]


@pytest.mark.parametrize("carrier", CARRIERS)
def test_every_diagnosis_leaves_the_same_sentence(carrier):
    expected = redact(carrier.format("carcinoma"))
    assert "carc" not in expected and len(expected) > 10
    left = {diagnosis: redact(carrier.format(diagnosis)) for diagnosis in DIAGNOSES}
    assert {diagnosis: text for diagnosis, text in left.items() if text != expected} == {}


@pytest.mark.parametrize(
    "code",
    [
        *("TCGA-AB-12C4", "TCGA-B0-5697-01A-PR", "tcga-2k-a9we-01z-00-dx1", "TCGA - AB - 1234"),
        *("UUID:F93e6089 -SDC7-4BS2-A61D-FCEF2A1D2AB7", "90f67fdf-dff9-46ca-af71-0978d7c221ba"),
        *("8260/3", "M-8500/3", "ICD-O-3 8070 / 3", "C64.9", "pT2a N0 MX", "pT1bN1M0", "ypTlc"),
        *("stage IIIA", "Pathologic stage: pT3", "S09-12345", "12/03/2009"),
    ],
)
def test_codes_and_staging_are_removed(code):
    assert redact(f"Nuclei are round, {code} and small.") == "Nuclei are round, and small."


@pytest.mark.parametrize(
    "sentence",
    [
        "A rich capillary network surrounds nests of cells with clear cytoplasm.",
        "Axillary nodes, a capiliary and the maxillary sinus are free.",
        "Invasive tubular glands, papillae, ducts and lobules are seen.",
        "Keratinization and intercellular bridges are present.",
        "Mononuclear cells lie in fibrous stroma; this is a serious, 1.5 cm lesion.",
        "Grade 1 nuclei, 3/10 mitoses, 0 of 12 nodes, 95% solid (p63 is positive).",
        "The tumor cells are large, and the margins are clear.",
    ],
)
def test_morphology_and_look_alikes_stay(sentence):
    assert redact(sentence) == sentence


def test_the_grade_beside_a_diagnosis_stays():
    assert (
        redact("It is poorly differentiated squamous carcinoma.") == "It is poorly differentiated."
    )


@pytest.mark.parametrize(
    ("terms", "text", "left"),
    [
        (
            ["READ", "CHOL"],
            "Cholesterol and spread in READwith, SPREAD.",
            "Cholesterol and spread in, SPREAD.",
        ),
        (["Grade 2", "grade_3"], "Nests, grade III, and cords, grade 4.", "Nests, and cords."),
        (["Gleason 7"], "Glands, Gleason score 6, are small.", "Glands, are small."),
        (["3+4", "4+3"], "Glands (3 + 4) in 3 cores.", "Glands in 3 cores."),
        (["nevus"], "Nests of a naevus or nevi.", "Nests."),
        ([], "TCGA-A1-A0SB THE BIG NEST; tcga a1 a0sb FIGO IB", "THE BIG NEST"),
        ([], "Margins are clear. Cells are large.", "Margins are clear. Cells are large."),
    ],
)
def test_other_cohorts_terms(terms, text, left):
    assert Redactor(terms)(text) == left


def test_hospitals_are_removed_as_written():
    redact = Redactor(names=["St Mary", "Central", "NA", ""])
    assert redact("ST MARY Nests with central necrosis. Central") == "Nests with central necrosis."


def test_a_spared_word_goes_when_it_is_a_class_name():
    assert Redactor(["capillary"])("Many capillary vessels.") == "Many vessels."


def test_table_10_alone_misses_real_spellings():
    assert paper_redaction("Invasive ductal, IDC, ductale").split() == [",", ",", "ductale"]


@st.composite
def damaged_terms(draw):
    term = draw(
        st.sampled_from(["adenocarcinoma", "squamous", "chromophobe", "oncocytoma", "seminoma"])
    )
    at, letter = draw(st.integers(1, len(term) - 2)), draw(st.sampled_from(string.ascii_lowercase))
    middle = draw(
        st.sampled_from(
            ["", letter, letter + term[at], f" {term[at]}", f". {term[at]}", f"-{term[at]}"]
        )
    )
    return draw(st.sampled_from([str.upper, str.lower, str.title]))(
        term[:at] + middle + term[at + 1 :]
    )


@given(damaged_terms(), st.sampled_from(CARRIERS))
def test_a_term_with_any_one_wrong_letter_is_still_removed(term, carrier):
    assert redact(carrier.format(term)) == redact(carrier.format("carcinoma"))


PIECES = st.sampled_from([*DIAGNOSES, "nests", "squa", "mous", "clear", "cell", "pT1", *"(),.;-\n"])


@given(st.lists(PIECES | st.text(max_size=6), max_size=10).map(" ".join))
def test_redaction_is_final_and_leaves_no_mark(text):
    once = redact(text)
    assert redact(once) == once
    assert not re.search(r"  |\( *\)| [,;]|,,|^[=+@,.-]", once)
    assert not re.search("squamous|carcinoma|chromophobe", once, re.I)


@given(st.permutations(["alpha tumor", "betaoma", "GAMMA"]))
def test_the_order_of_the_class_names_does_not_matter(names):
    assert Redactor(names)("Alpha tumor or betaomas or GAMMA grow in nests.") == "grow in nests."


@pytest.mark.parametrize("filler", [" ", "-", ", ", "("])
def test_a_long_run_of_layout_characters_is_parsed_quickly(filler):
    """Patterns that start again at each character would take minutes here."""
    report = f"MICROSCOPIC: The cells form nests {filler * 100_000} and show necrosis."
    description = build_prompt(report, 60, "", "", "microscopic", Redactor()).description
    assert " ".join(re.findall(r"\w+", description)) == "The cells form nests and show necrosis"
