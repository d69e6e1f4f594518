"""Each patient's values of `cohort.covariates`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.cohort.columns import ALTERNATIVES
from recap_lib.cohort.copies import MIN_PATIENTS, copied_class, copies_number
from recap_lib.cohort.covariates import Covariate, plain_cells, read_covariate
from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.known_values import KnownValues
from recap_lib.core.errors import RecapError, format_list, no_such, suggest
from recap_lib.core.store import load_tensors
from recap_lib.study.cohort import column_readings, patients, slide_paths, slide_table, whole_table
from recap_lib.study.workspace import Study, once

MANY_UNKNOWN = 0.2
KNOWN_LATER = (
    r"(?<![a-z])(os|pf[si]|df[si]|dss|[er]fs|ttp|dod)(?![a-z])|vital|death|dead|surviv|follow|last_contact|"
    r"recurr|relaps|progress|mortal|new_tumou?r|tumou?r_status|outcome|response|died|deceased|alive|"
    r"censor|time_to"
)


@once
def _read(study: Study) -> dict[str, Covariate]:
    """A run's covariates are read as they were in training, however few the new patients."""
    table = whole_table(study)
    table = table[table["slide_id"].isin(slide_table(study)["slide_id"])].set_index("case_id")
    read: dict[str, Covariate] = {}
    for name in dict.fromkeys(map(column_name, study.cohort.covariates)):
        _check_column(study, name, table)
        if study.trained:
            column = runs_values(study.trained, name).read(name, table[name])
        else:
            column = read_covariate(name, table[name])
        column = replace(column, values=_per_patient(name, column))
        if not study.trained:
            _check_values(study, name, column.values, read)
        read[name] = column
    return read


def runs_values(trained: Mapping[str, Any], name: str) -> KnownValues:
    if "covariate_values" in trained:
        return KnownValues(**trained["covariate_values"][name])
    fits = [load_tensors(trained["folder"] / "models" / f)[1] for f in trained["files"].values()]
    designs = (fit.get("design") or fit.get("shape", {}).get("design") or () for fit in fits)
    columns = [column for design in designs for column in design]
    return KnownValues.of_design(name, trained["covariates"][name], columns)


def known_values(study: Study) -> dict[str, KnownValues]:
    """For trained.json."""
    return {name: KnownValues.of(name, column) for name, column in _analysed(study).items()}


def _analysed(study: Study) -> dict[str, Covariate]:
    """Of the patients who have a slide's file and, unless they are new, an outcome."""
    slides, paths = slide_table(study), slide_paths(study)
    slides = slides[[isinstance(paths[slide], Path) for slide in slides["slide_id"]]]
    cases = slides["case_id"][(slides["label"] != "") | bool(study.trained)]
    table = whole_table(study).set_index("case_id").loc[cases.unique()]
    return {
        name: replace(
            column,
            values=column.values[column.values.index.isin(cases)],
            unread=sorted({*column.unread} & {*plain_cells(table[name])}),
        )
        for name, column in _read(study).items()
    }


def _check_values(
    study: Study, name: str, values: pd.Series, earlier: Mapping[str, Covariate]
) -> None:
    """Also less each of the `earlier` numbers: two ages give the time between them."""
    people = patients(study)
    people = people[people["label"] != ""] if people["label"].any() else people
    if (values := values[people.index]).isna().all():
        raise RecapError(
            f"cohort.covariates: no patient has a value for {name}. Name another column, or "
            "join the table that has it in cohort.clinical."
        )
    timed = people
    if study.task_class.reads_follow_up:  # the others' times may follow the year of diagnosis
        events = people[people["label"] == study.task.classes[1]]
        timed = events if len(events) >= MIN_PATIENTS else people
    numbers = (other.values for other in earlier.values() if other.kind == "number")
    forms = [values, *(values - other for other in numbers if values.dtype != object)]
    copied = [
        column
        for column in study.task_class.columns
        if any(copies_number(form[timed.index], timed[column]) for form in forms)
    ]
    if study.task_class.labels_are_names and (label := copied_class(values, people["label"])):
        copied.append(f"who is '{label}'")
    if copied:
        raise RecapError(
            f"cohort.covariates: the values of {name} tell {copied[0]} all but perfectly, so it is "
            "the outcome under another name, or was recorded after it. Remove it."
        )
    if re.search(KNOWN_LATER, name) and name not in map(
        column_name, study.cohort.known_at_baseline
    ):
        raise RecapError(
            f"cohort.covariates: {name} sounds like something known only after the slide was made, "
            "which gives the outcome away. Remove it; or if it was known at baseline, list it in "
            "cohort.known_at_baseline too."
        )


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
            f"Patient '{mixed.index[0]}' has more than one {name}: {format_list(map(str, values))} "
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
    for name, column in _analysed(study).items():
        known = column.values.dropna()
        if column.kind == "number" and known.nunique() > 2:
            low, median, high = known.quantile([0.25, 0.5, 0.75])
            holds = f"median {median:.4g}, quartiles {low:.4g} to {high:.4g} {column.unit}".strip()
        else:
            counts = known.value_counts().sort_index().rename(_shown)
            holds = format_list((f"{value} ({count})" for value, count in counts.items()), 8)
        rows.append((name, column.kind, holds, len(column.values) - len(known)))
    return pd.DataFrame(rows, columns=["covariate", "read as", "values", "patients without"])


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def covariate_warnings(study: Study) -> list[str]:
    sentences = []
    for name, column in _analysed(study).items():
        if column.unread:
            cells = format_list(f"'{cell}'" for cell in column.unread)
            sentences.append(
                f"These values of {name} name no one level, and count as unknown: {cells}."
            )
        if (unknown := column.values.isna()).mean() > MANY_UNKNOWN:
            sentences.append(
                f"{name} is unknown for {unknown.sum()} of {len(unknown)} patients. Models that "
                "read it know less of them, which can flatter a gain over the covariates."
            )
    return sentences
