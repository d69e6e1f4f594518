"""From the table to the patients who were scored: who was left out, and why."""

from collections.abc import Iterable, Mapping

import pandas as pd

from recap_lib.core.errors import format_list
from recap_lib.steps.data.patients import Patients
from recap_lib.steps.training.scoring import Evaluation


def _selection(patients: Patients) -> str:
    """`cohort.select` in words."""
    return "; ".join(
        f"{column} other than {format_list(wanted['not'], 6)}"
        if isinstance(wanted, Mapping)
        else f"{column} {format_list(wanted, 6)}"
        for column, wanted in patients.cohort.select.items()
    )


def _outcomes(patients: Patients, cases: Iterable[str]) -> str:
    """Such as "170 died, 328 censored"; "" for a number, whose classes are only its quartiles."""
    if not patients.task.labels_are_names:
        return ""
    counts = patients.table["label"][list(cases)].value_counts()
    return format_list(
        (f"{counts[name]:,} {name}" for name in patients.task.classes if name in counts), 12
    )


def patient_flow(evaluation: Evaluation) -> pd.DataFrame:
    """flow.csv: `stage, patients, slides, left_out, reason, detail`. A stage that loses neither a
    patient nor a slide has no row."""
    patients = evaluation.bags.patients
    people, selected, outcome = patients.table, patients.slides, patients.task.outcome
    labelled = selected[selected["case_id"].map(people["label"]).isin(patients.task.classes)]
    usable = labelled[labelled["slide_id"].isin(evaluation.bags.slides["slide_id"])]
    scored = usable[usable["case_id"].isin(evaluation.rows["case_id"])]
    last = ("Scored out of fold", "in no test set of the published splits")
    if evaluation.is_external:
        last = ("Scored by the locked models", "the run trained on their slide or id")
    stages = [
        ("In the table", "", patients.source.slides),
        ("Selected", f"the study takes only {_selection(patients)}", selected),
        (f"With {outcome}".replace(" or ", " and "), f"without {outcome}", labelled),
        ("With a usable slide", "their slides are missing, unreadable or empty", usable),
        (*last, scored),
    ]
    rows, before = list[list[object]](), patients.source.slides
    for stage, reason, slides in stages:
        count = slides["case_id"].nunique()
        lost = before["case_id"].nunique() - count
        if not rows or len(slides) < len(before) or slides is scored:
            rows.append([stage, count, len(slides), lost, reason * bool(lost), ""])
        before = slides
    cases = [*scored["case_id"].unique()]
    reported = f"{people['report'][cases].sum():,} with a report" * patients.source.has_reports
    rows[-1][-1] = "; ".join(filter(None, [_outcomes(patients, cases), reported]))
    columns = ["stage", "patients", "slides", "left_out", "reason", "detail"]
    return pd.DataFrame(rows, columns=columns)
