"""From the table to the patients who were scored: who was left out, and why."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from recap_lib.core.errors import format_list
from recap_lib.core.titles import class_title, column_title, listed
from recap_lib.steps.data.patients import Patients
from recap_lib.steps.training.scoring import Evaluation, by_cohort

Stage = tuple[str, str, pd.DataFrame]  # its name, what those who are lost did, and the slides left


def selection(wanted: Mapping[str, Any]) -> str:
    """`cohort.select` or `folds.holdout` in words."""
    return "; ".join(
        f"{column_title(column)} other than {listed(values['not'], 6)}"
        if isinstance(values, Mapping)
        else f"{column_title(column)} {listed(values, 6, 'or')}"
        for column, values in wanted.items()
    )


def _outcomes(patients: Patients, cases: Iterable[str]) -> str:
    """Such as "170 died, 328 censored"; "" for a number, whose classes are only its quartiles."""
    if not patients.task.labels_are_names:
        return ""
    counts = patients.table["label"][list(cases)].value_counts()
    classes = (name for name in patients.task.classes if name in counts)
    return format_list(
        (f"{counts[name]:,} {'at ' * name[0].isdigit()}{class_title(name)}" for name in classes), 12
    )


def patient_flow(evaluation: Evaluation, held: Evaluation | None = None) -> pd.DataFrame:
    """flow.csv: `stage, patients, slides, left_out, reason, detail`; with `held` out patients, also
    the `cohort` of each stage after they part. One that loses nothing has no row."""
    patients = evaluation.bags.patients
    selected = pd.concat([patients.slides, *([held.bags.patients.slides] if held else [])])
    criteria = f"did not meet the inclusion criteria ({selection(patients.cohort.select)})"
    if patients.holdout and not held:
        aside = "were held out, and could not be scored"
        criteria = f"{criteria}, or {aside}" if patients.cohort.select else aside
    shared = [("In the table", "", patients.source.slides), ("Eligible", criteria, selected)]
    if not held:
        return _arm(evaluation, shared)

    def arm(one: Evaluation) -> pd.DataFrame:
        name = "Held out for validation" if one is held else "For development"
        return _arm(one, [(name, "", one.bags.patients.slides)])

    arms = by_cohort(evaluation, held, arm)
    return pd.concat([_counted(shared).assign(cohort=""), arms], ignore_index=True)


def _arm(evaluation: Evaluation, first: list[Stage]) -> pd.DataFrame:
    patients = evaluation.bags.patients
    people, selected, outcome = patients.table, patients.slides, patients.task.outcome
    labels = selected["case_id"].map(people["label"])
    labelled, known = selected[labels != ""], selected[labels.isin(patients.task.classes)]
    usable = known[known["slide_id"].isin(evaluation.bags.slides["slide_id"])]
    scored = usable[usable["case_id"].isin(evaluation.rows["case_id"])]
    last = ("Scored out of fold", "were in no test set of the published splits")
    if evaluation.is_external:
        last = ("Scored by the locked models", "shared a slide or an id with a training patient")
    stages = [
        (f"With {outcome}".replace(" or ", " and "), f"lacked {outcome}", labelled),
        ("Of a known class", "had a class that no training patient had", known),
        ("With a usable slide", "had no readable slide with tissue", usable),
        (*last, scored),
    ]
    table, cases = _counted([*first, *stages], always=last[0]), [*scored["case_id"].unique()]
    reported = f"{people['report'][cases].sum():,} with a report" * patients.source.has_reports
    detail = "; ".join(filter(None, [_outcomes(patients, cases), reported]))
    return table.assign(detail=[*[""] * (len(table) - 1), detail])


def _counted(stages: list[Stage], always: str = "") -> pd.DataFrame:
    rows, before = list[list[object]](), stages[0][2]
    for stage, reason, slides in stages:
        count = slides["case_id"].nunique()
        lost = before["case_id"].nunique() - count
        if not rows or len(slides) < len(before) or stage == always:
            rows.append([stage, count, len(slides), lost, reason * bool(lost), ""])
        before = slides
    columns = ["stage", "patients", "slides", "left_out", "reason", "detail"]
    return pd.DataFrame(rows, columns=columns)
