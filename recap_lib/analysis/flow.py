"""From the table to the patients who were scored: who was left out, and why."""

from collections.abc import Iterable, Mapping

import pandas as pd

from recap_lib.analysis.validation import labelled_rows
from recap_lib.core.errors import format_list
from recap_lib.study.cohort import patients, slide_table, whole_table
from recap_lib.study.examples import bag_slides
from recap_lib.study.workspace import Study, once


def selection(study: Study) -> str:
    """`cohort.select` in words."""
    return "; ".join(
        f"{column} other than {format_list(wanted['not'], 6)}"
        if isinstance(wanted, Mapping)
        else f"{column} {format_list(wanted, 6)}"
        for column, wanted in study.cohort.select.items()
    )


def outcomes(study: Study, cases: Iterable[str]) -> str:
    """Such as "170 died, 328 censored"; "" for a number, whose classes are only its quartiles."""
    if not study.task.labels_are_names:
        return ""
    counts = patients(study)["label"][list(cases)].value_counts()
    return format_list(
        (f"{counts[name]:,} {name}" for name in study.task.classes if name in counts), 12
    )


@once
def patient_flow(study: Study) -> pd.DataFrame:
    """flow.csv: `stage, patients, slides, left_out, reason, detail`. A stage that loses neither a
    patient nor a slide has no row."""
    people, selected, outcome = patients(study), slide_table(study), study.task.outcome
    labelled = selected[selected["case_id"].map(people["label"]).isin(study.task.classes)]
    usable = labelled[labelled["slide_id"].isin(bag_slides(study)["slide_id"])]
    scored = usable[usable["case_id"].isin(labelled_rows(study)["case_id"])]
    last = ("Scored out of fold", "in no test set of the published splits")
    if study.trained:
        last = ("Scored by the locked models", "the run trained on their slide or id")
    stages = [
        ("In the table", "", whole_table(study)),
        ("Selected", f"the study takes only {selection(study)}", selected),
        (f"With {outcome}".replace(" or ", " and "), f"without {outcome}", labelled),
        ("With a usable slide", "their slides are missing, unreadable or empty", usable),
        (*last, scored),
    ]
    rows, before = list[list[object]](), whole_table(study)
    for stage, reason, slides in stages:
        count = slides["case_id"].nunique()
        lost = before["case_id"].nunique() - count
        if not rows or len(slides) < len(before) or slides is scored:
            rows.append([stage, count, len(slides), lost, reason * bool(lost), ""])
        before = slides
    cases = [*scored["case_id"].unique()]
    reported = f"{people['report'][cases].sum():,} with a report" * bool(study.cohort.reports)
    rows[-1][-1] = "; ".join(filter(None, [outcomes(study, cases), reported]))
    columns = ["stage", "patients", "slides", "left_out", "reason", "detail"]
    study.write_table("flow.csv", table := pd.DataFrame(rows, columns=columns))
    return table
