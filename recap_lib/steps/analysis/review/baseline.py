"""The table of baseline characteristics."""

import numpy as np
import pandas as pd

from recap_lib.core.titles import capitalised, class_title, column_title
from recap_lib.stats.cox import FollowUp
from recap_lib.stats.survival import median_follow_up
from recap_lib.steps.analysis.review.subgroups import members, subgroups
from recap_lib.steps.training.scoring import Evaluation


def baseline(evaluation: Evaluation, held: Evaluation | None) -> pd.DataFrame:
    """Of the patients who were scored: a row for each characteristic, and a column a cohort."""
    cohorts = {"Development": evaluation, "Validation": held} if held else {"All": evaluation}
    table = pd.concat({name: _described(one) for name, one in cohorts.items()}, axis=1)
    names = table.index.get_level_values(0)
    table = table.iloc[np.argsort(pd.factorize(names)[0], kind="stable")].fillna("0")
    return table.rename_axis(["characteristic", "level"]).reset_index()


def follow_up_years(evaluation: Evaluation) -> str:
    years = median_follow_up(FollowUp.of(evaluation.rows.drop_duplicates("case_id")))
    return "not reached" if np.isnan(years) else f"{years:.1f} years"


def _described(evaluation: Evaluation) -> pd.Series:
    covariates = evaluation.bags.covariates
    task = evaluation.task
    cases = evaluation.rows["case_id"].unique()
    people, groups = covariates.patients.table.loc[cases], subgroups(covariates).loc[cases]
    cells = {("Patients", ""): f"{covariates.patients.people[cases].nunique():,}"}
    if covariates.patients.source.has_several_cases:
        cells["Cases", "as counted below"] = f"{len(cases):,}"
    cells["Slides", ""] = f"{evaluation.bags.slides['case_id'].isin(cases).sum():,}"
    if "hospital" in groups:
        cells["Hospitals", ""] = str(covariates.patients.hospital_count(cases))
        del groups["hospital"]
    numbers = [name for name, kind in covariates.kinds.items() if kind == "number"]
    columns = {**groups, "age": people["age"], **covariates.table.loc[cases, numbers]}
    columns["outcome"] = people["label" if task.labels_are_names else "label_value"]
    for name, values in columns.items():
        title = capitalised(column_title(name))
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > 2:
            low, median, high = values.quantile([0.25, 0.5, 0.75])
            cells[title, "median (quartiles)"] = f"{median:.4g} ({low:.4g} to {high:.4g})"
            values = values.isna().map({True: "not given", False: "given"})
        for level, own in members(
            groups[name] if name in numbers and values.dtype == float else values
        ).items():
            if level != "given":
                level = class_title(level) if name == "outcome" else level
                cells[title, level] = f"{len(own):,} ({len(own) / len(cases):.0%})"
    if task.reads_follow_up:
        cells["Follow-up", "median"] = follow_up_years(evaluation)
    return pd.Series(cells)
