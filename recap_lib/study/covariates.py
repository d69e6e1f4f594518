"""Each patient's values of `cohort.covariates`."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from recap_lib.cohort.columns import ALTERNATIVES
from recap_lib.cohort.covariates import Covariate, read_covariate
from recap_lib.cohort.delimited import column_name
from recap_lib.errors import RecapError, no_such, some, suggest
from recap_lib.study.cohort import column_readings, slide_table, whole_table
from recap_lib.study.workspace import Study, once

MANY_UNKNOWN = 0.2
KNOWN_LATER = (
    r"(?<![a-z])(os|pf[si]|df[si]|dss|rfs)(?![a-z])|vital|death|dead|surviv|follow|last_contact|"
    r"recurr|relaps|progression|new_tumou?r|tumou?r_status|outcome|response"
)


@once
def _read(study: Study) -> dict[str, Covariate]:
    """A run's covariates are read as they were in training, however few the new patients."""
    table = whole_table(study)
    table = table[table["slide_id"].isin(slide_table(study)["slide_id"])].set_index("case_id")
    kinds, read = (study.trained or {}).get("covariates", {}), {}
    for name in dict.fromkeys(map(column_name, study.cohort.covariates)):
        _check_column(study, name, table)
        column = read_covariate(name, table[name], kinds.get(name))
        read[name] = Covariate(column.kind, _per_patient(name, column), column.unread)
        if not study.trained and read[name].values.isna().all():
            raise RecapError(
                f"cohort.covariates: no patient has a value for {name}. Name another column, or "
                "join the table that has it in cohort.clinical."
            )
    return read


def _check_column(study: Study, name: str, table: pd.DataFrame) -> None:
    outcome = ["time_days", "event"] if study.task_class.reads_follow_up else ["label"]
    origins = column_readings(study).set_index("column")["read from"][outcome]
    forbidden = {*outcome, *(origin.partition(",")[0] for origin in origins)}
    if study.task_class.reads_follow_up:
        forbidden |= {"status", *(alias for names in ALTERNATIVES for alias in names)}
    if name in forbidden:
        raise RecapError(f"cohort.covariates: {name} is what is predicted. Remove it.")
    if name not in table:
        remedy = "If another table has it, join that in cohort.clinical."
        if study.trained:
            remedy = "The run was trained with it: add it, empty where it is not known."
        raise RecapError(
            f"cohort.covariates: the table has no column '{name}'. {remedy} "
            f"{suggest(name, table.columns)[:300]}"
        )


def _per_patient(name: str, column: Covariate) -> pd.Series:
    grouped = column.values.groupby("case_id")
    if name == "age":  # slides of different years
        return grouped.min()
    if len(mixed := (counts := grouped.nunique())[counts > 1]):
        values = column.values[mixed.index[0]].dropna().unique()
        raise RecapError(
            f"Patient '{mixed.index[0]}' has more than one {name}: {some(map(str, values))} "
            f"({len(mixed)} such patients in all). Give each patient one value of a covariate."
        )
    return grouped.first()


def covariates(study: Study) -> pd.DataFrame:
    """A row per patient: numbers, stages as 0 to 4, and categories; NaN where unknown."""
    cases = pd.Index(slide_table(study)["case_id"].unique(), name="case_id")
    return pd.DataFrame({name: column.values for name, column in _read(study).items()}, cases)


def with_covariates(
    study: Study, patient: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """One patient's cells, with a cell for each of the study's covariates."""
    names = dict.fromkeys(map(column_name, study.cohort.covariates))
    cells = {column_name(name): value for name, value in given.items()}
    for name in sorted(cells.keys() - names):
        raise no_such("covariate of this run named", name, names or ["none"])
    return names | dict(patient) | cells


def covariate_kinds(study: Study) -> dict[str, str]:
    return {name: column.kind for name, column in _read(study).items()}


def covariate_readings(study: Study) -> pd.DataFrame:
    """How each covariate was read, and what it holds."""
    rows = []
    for name, column in _read(study).items():
        known = column.values.dropna()
        if column.kind == "number" and known.nunique() > 2:
            low, median, high = known.quantile([0.25, 0.5, 0.75])
            holds = f"median {median:.4g}, quartiles {low:.4g} to {high:.4g}"
        else:
            counts = known.value_counts().sort_index().rename(_shown)
            holds = some((f"{value} ({count})" for value, count in counts.items()), 8)
        rows.append((name, column.kind, holds, len(column.values) - len(known)))
    return pd.DataFrame(rows, columns=["covariate", "read as", "values", "patients without"])


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def covariate_warnings(study: Study) -> list[str]:
    sentences = []
    for name, column in _read(study).items():
        if column.unread:
            cells = some(f"'{cell}'" for cell in column.unread)
            sentences.append(
                f"These values of {name} name no one level, and count as unknown: {cells}."
            )
        if (unknown := column.values.isna()).mean() > MANY_UNKNOWN:
            sentences.append(
                f"{name} is unknown for {unknown.sum()} of {len(unknown)} patients. Models that "
                "read it know less of them, which can flatter a gain over the covariates."
            )
        if re.search(KNOWN_LATER, name):
            sentences.append(
                f"The covariate {name} sounds like something known only after the slide was made. "
                "If so, it gives the outcome away: remove it."
            )
    return sentences
