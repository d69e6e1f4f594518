"""Redaction for labels that are test results, and of diagnoses that nobody listed."""

import pandas as pd
import pipeline
import pytest
from making import write_bags

import recap_lib as rl
from recap_lib.reports.redact import Redactor

PLAIN = "Sections show nests of cells, negative for invasion. Normal glands with low cells remain."


def redactor(here, labels, column="label", **cohort):
    cohort |= write_bags(here, pd.DataFrame({column: labels}), [[[0]]] * len(labels))
    return pipeline.prompts(rl.open_study(cohort | {"columns": {"label": column}})).redact


@pytest.mark.parametrize("labels", [["Positive", "Negative"], ["Normal", "Tumor"], ["low", "high"]])
def test_a_generic_class_name_is_no_term(here, labels):
    assert redactor(here, labels)(PLAIN) == PLAIN


def test_a_generic_word_goes_if_the_user_asks(here):
    assert "Normal" not in redactor(here, ["a1", "b2"], redact=["normal"])(PLAIN)


@pytest.mark.parametrize(
    ("column", "labels", "statement"),
    [
        ("ER Status By IHC", ["Positive", "Negative"], "The cells are positive for ER and PR."),
        ("ERStatus", ["0", "1"], "Oestrogen receptors found in 90% of nuclei."),
        ("label", ["ER+", "ER-"], "Estrogen receptor. Positive. Allred score 8."),
        ("label", ["Positive", "Negative"], "Strongly positive, both ER and HER2/neu."),
        ("HER2", ["Positive", "Negative"], "c-erbB-2: 3+."),
        ("ERBB2 status", ["amplified", "not amplified"], "Her-2 is negative (score 1+)."),
        ("SOX10 status", ["Positive", "Negative"], "The cells stain for SOX10."),
        ("label", ["G1", "G3"], "Fuhrman nuclear grade III of IV."),
        ("histological_grade", ["1", "2"], "The tumor is poorly differentiated."),
        ("label", ["high grade", "low grade"], "Furhman 2. Gleason 3+4=7."),
    ],
)
def test_statements_of_the_named_test_go(here, column, labels, statement):
    assert redactor(here, labels, column)(f"{statement} {PLAIN}") == PLAIN


def test_what_precedes_the_result_stays_and_other_cohorts_keep_it(here):
    text = "Sections show nests of cells, ER 90, with Fuhrman grade 3 nuclei."
    assert (
        redactor(here / "a", ["a1", "b2"], redact=["ER"])(text) == "Sections show nests of cells."
    )
    assert redactor(here / "b", ["G1", "G2"])(text) == "Sections show nests of cells, ER 90."
    assert redactor(here / "c", ["a1", "b2"])(text) == text


def test_the_phrases_of_classes_go(here):
    (here / "r.csv").write_text("case_id,text\np000,x\n")
    classes = {"a1": ["hobnail"], "b2": ["negative"]}
    redact = redactor(here, ["a1", "b2"], classes=classes, reports="r.csv")
    assert redact(f"Hobnail nests. {PLAIN}") == f"nests. {PLAIN}"


@pytest.mark.parametrize(
    "diagnosis",
    [
        *("oncocytoma", "an angiomyolipoma", "serous carcinoma", "follicular lymphoma"),
        *("signet ring cell carcinoma", "Wilms' tumor", "MYXOID LIPOSARCOMA"),
        "adenocarcinoma, intestinal type",
    ],
)
def test_a_diagnosis_that_nobody_listed_goes(diagnosis):
    left = Redactor()(f"Fibrous stroma, psammoma bodies and a granuloma. Features of {diagnosis}.")
    assert left == "Fibrous stroma, psammoma bodies and a granuloma. Features."
