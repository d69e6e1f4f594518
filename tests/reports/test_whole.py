"""`prompt.source: whole`: what was known at surgery stays, and nothing later does."""

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import write_bags

import recap_lib as rl
from recap_lib.reports.redact import ListRedactor
from recap_lib.reports.whole import BETWEEN_REPORTS, report_at_surgery
from recap_lib.steps.data.prompts import WHOLE_HOLDS_ANSWER, what_whole_keeps

DIAGNOSIS = (
    "FINAL DIAGNOSIS: Kidney, left, nephrectomy: clear cell renal cell carcinoma, 7.5 x 6 cm. "
    "Fuhrman grade 3. Necrosis is present. Renal vein invasion. Margins are negative. "
    "Lymph nodes: 2/11. pT3a N1 M0. Stage III."
)
GROSS = "GROSS DESCRIPTION: The kidney weighs 1980 g."
LATER = "Sequencing shows a BAP1 mutation. Comment: The tumor is reclassified."


@pytest.mark.parametrize("line_end", [". ", "\n"])
@pytest.mark.parametrize(
    "heading",
    ["ADDENDUM:", "Addendum #2", "Adderidum", "AMMENDMENT:", "SUPPLEMENTARY REPORT",
     "Addendum Diagnosis:", "AMENDED REPORT:", "This addendum is issued for a test",
     "Follow-up report"],
)  # fmt: skip
def test_a_later_part_goes_wherever_it_is_printed(heading, line_end):
    later = f"{heading}{line_end}{LATER}"
    for parts in ([DIAGNOSIS, GROSS, later], [DIAGNOSIS, later, GROSS], [later, DIAGNOSIS, GROSS]):
        assert report_at_surgery(("\n" if line_end == "\n" else " ").join(parts)) == (
            f"{DIAGNOSIS} {GROSS}"
        )


@pytest.mark.parametrize(
    "pointer",
    ["SEE ADDENDUM.", "MODIFIED REPORT - REVIEW ADDENDUM SECTION.", "** AMENDED **",
     "Stains will be reported in an. Addendum.", "ADDENDUM REPORT TO FOLLOW.",
     "Reason For Addendum #1: Molecular Studies.",
     "Certified under the Clinical Laboratory Improvement. Amendments of 1988 (CLIA)."],
)  # fmt: skip
def test_a_pointer_to_an_addendum_costs_nothing(pointer):
    kept = report_at_surgery(f"{GROSS}\n{pointer}\nThe tumor is 3 cm.\n{DIAGNOSIS}")
    assert f"The tumor is 3 cm. {DIAGNOSIS}" in kept and kept.startswith(GROSS)
    assert "addend" not in kept.lower() and "amend" not in kept.lower()


def test_a_report_without_headings_outlasts_an_addendum_before_it():
    main = "Lung, lobectomy: adenocarcinoma, pT2a N0."
    assert report_at_surgery(f"ADDENDUM: EGFR is mutated.\n{main}") == main
    assert report_at_surgery(f"{main}\nADDENDUM: Rib, resection: 2 cm of tumor.") == main
    assert report_at_surgery(f"ADDENDUM: EGFR is mutated.{BETWEEN_REPORTS}{main}") == main


def test_an_amended_diagnosis_stays_if_it_is_the_only_one():
    amended = "AMENDED DIAGNOSIS: Papillary carcinoma, pT1a."
    assert "Papillary carcinoma, pT1a." in report_at_surgery(f"{amended} {GROSS}")
    assert report_at_surgery(f"{DIAGNOSIS} {amended}") == DIAGNOSIS


def test_tcgas_forms_go():
    stamp = (
        "Criteria\nDiagnosis Discrepancy\nPrimary Tumor Site Discrepancy\nHIPAA Discrepancy\n"
        "Prior Malignancy History\nDual/Synchronous Primary Noted\nCase is (circle): QUALIFIED"
    )
    form = "TCGA Pathologic Diagnosis Discrepancy Form\nDiagnosis: Papillary carcinoma."
    assert report_at_surgery(f"{stamp}\n{DIAGNOSIS}\n{form}") == DIAGNOSIS
    assert report_at_surgery("V3.00. The TCGA Missing Pathology Report Form. Grade: 2.") == ""


@pytest.mark.parametrize(
    "sentence",
    ["The patient died of metastatic carcinoma.", "Patient is DECEASED.", "Autopsy was declined.",
     "Follow-up shows recurrence in the liver.", "She is alive and well.",
     "Date of death: unknown.", "He developed bone metastases.",
     "A liver mass was found 14 months later.",
     "The patient. died at. home.", "Electronically signed by Jane Q. Doe, M.D."],
)  # fmt: skip
def test_the_later_course_goes(sentence):
    assert report_at_surgery(f"{DIAGNOSIS} {sentence} {GROSS}") == f"{DIAGNOSIS} {GROSS}"


@pytest.mark.parametrize(
    "sentence",
    ["Tumor cell death is extensive.", "Recurrent laryngeal nerve node: 0/1.", "ER (+), PR (-).",
     "The follow-up resection is free of carcinoma.", "Nottingham score 3/2/1.", "T2. N0.",
     "Nodes of levels 10/11/12 are negative.", "It may measure 2000 mm.", "Positive nodes. 3."],
)  # fmt: skip
def test_look_alikes_stay(sentence):
    assert ListRedactor()(report_at_surgery(sentence)) == sentence


@pytest.mark.parametrize(
    "private",
    ["03/14/2009", "2009-03-14", "14.03.09", "March 14, 2009", "14 Mar 2009", "14-Mar-09", "2009",
     "03/2009", "TCGA-AB-1234", "S09-12345", "00482913", "Dr. Jane Doe", "Dr. J. O'Neil",
     "Jane Q. Doe, M.D.", "Name: DOE, JANE", "St. Mary Hospital", "University of Utah"],
)  # fmt: skip
def test_who_where_and_when_go(private):
    assert (
        report_at_surgery(f"Margins are free; {private} grade 2.") == "Margins are free; grade 2."
    )


def test_a_blanked_name_takes_no_finding_with_it():
    assert report_at_surgery("Called to Dr. Invasive carcinoma.") == "Called to Invasive carcinoma."


@pytest.fixture
def cohort(here):
    """A high stage shortens survival. Only an addendum tells who died."""
    random, number = np.random.default_rng(0), np.arange(60)
    late, died = number % 2, (number % 3 > 0).astype(int)
    table = pd.DataFrame({"label": np.where(late, "papillary", "chromophobe"), "event": died})
    table = table.assign(
        time_days=1500 - 900 * late + random.integers(0, 400, 60), hospital="Mercy"
    )
    cohort = write_bags(here, table, [random.normal(size=(3, 4)) for _ in number])
    cases = pd.read_csv(cohort["table"])["case_id"]
    texts = [
        f"FINAL DIAGNOSIS: Papillary carcinoma of Mercy, stage {'IV' if high else 'I'}, 3 cm. "
        + "ADDENDUM: Registry closed the case." * dead
        for high, dead in zip(late, died, strict=True)
    ]
    pd.DataFrame({"case_id": cases, "text": texts}).to_csv(here / "reports.csv", index=False)
    return cohort | {"reports": "reports.csv"}


SETTINGS = {
    "prompt": {"source": "whole"},
    "folds": {"k": 2},
    "train": {"models": ["text_only"], "steps": 2, "width": 4},
}


def test_a_prognosis_reads_the_diagnosis_and_the_audit_calls_it_fair(cohort):
    study = rl.open_study(cohort | {"task": "survival"}, SETTINGS)
    assert {*pipeline.prompts(study).table["prompt"]} == {
        f"FINAL DIAGNOSIS: Papillary carcinoma of , stage {stage}, 3 cm." for stage in ("I", "IV")
    }
    assert pipeline.prompts(study).warnings() == []
    assert what_whole_keeps(study[pipeline.prompts], 256).startswith(
        "40 of 60 reports lost an addendum"
    )
    audit = pipeline.audit_table(study)
    stages = audit[audit["check"].str.startswith("text_")]["check"]
    assert {*stages} == {"text_whole_report", "text_redacted", "text_described"}
    finding = rl.verdict(audit)[0]
    assert "alone predicts the outcome (c-index 0.7" in finding.sentence and not finding.warning
    assert "leak" not in finding.sentence and "redact" not in finding.sentence
    audit.loc[audit["check"] == "text_redacted", ["value", "low", "high"]] = 0.95, 0.9, 1.0
    assert "written later" in rl.verdict(audit)[0].sentence and rl.verdict(audit)[0].warning


def test_a_prognosis_still_loses_the_terms_that_were_asked_for(cohort):
    study = rl.open_study(cohort | {"task": "survival", "redact": ["papillary"]}, SETTINGS)
    assert (
        pipeline.prompts(study)
        .table["prompt"]
        .str.startswith("FINAL DIAGNOSIS: carcinoma of")
        .all()
    )


def test_a_label_that_the_report_may_hold_stays_redacted_with_a_warning(cohort):
    study = rl.open_study(cohort, SETTINGS)
    assert (
        not pipeline.prompts(study)
        .table["prompt"]
        .str.contains("(?i)papillary|stage|registry")
        .any()
    )
    assert pipeline.prompts(study).warnings() == [WHOLE_HOLDS_ANSWER]
    assert pipeline.audit_table(study).attrs["caveats"][0] == WHOLE_HOLDS_ANSWER
