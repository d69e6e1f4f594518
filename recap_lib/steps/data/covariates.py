"""Each patient's values of `cohort.covariates`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from recap_lib.cohort.columns import ALTERNATIVES
from recap_lib.cohort.copies import MIN_PATIENTS, copied_class, copies_number
from recap_lib.cohort.covariates import Covariate, plain_cells, read_covariate
from recap_lib.cohort.delimited import column_name
from recap_lib.core.errors import RecapError, format_list, suggest
from recap_lib.core.step import step
from recap_lib.params import Params
from recap_lib.report.section import Page
from recap_lib.steps.data.patients import Patients, patients

MANY_UNKNOWN = 0.2
KNOWN_LATER = (
    r"(?<![a-z])(os|pf[si]|df[si]|dss|[er]fs|ttp|dod)(?![a-z])|vital|death|dead|surviv|follow|last_contact|"
    r"recurr|relaps|progress|mortal|new_tumou?r|tumou?r_status|outcome|response|died|deceased|alive|"
    r"censor|time_to"
)


@dataclass(frozen=True)
class Covariates:
    patients: Patients
    names: Sequence[str]  # as the params spell them
    columns: dict[str, Covariate]
    needs_outcome: bool  # whether a patient without one is left out

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per patient: numbers, stages as 0 to 4, and categories; NaN where unknown."""
        cases = pd.Index(self.patients.slides["case_id"].unique(), name="case_id")
        return pd.DataFrame({name: column.values for name, column in self.columns.items()}, cases)

    @property
    def kinds(self) -> dict[str, str]:
        return {name: column.kind for name, column in self.columns.items()}

    @cached_property
    def analysed(self) -> dict[str, Covariate]:
        """Of the patients who are not left out, and have a slide's file."""
        slides, source = self.patients.slides, self.patients.source
        slides = slides[[isinstance(source.paths[slide], Path) for slide in slides["slide_id"]]]
        cases = slides["case_id"][(slides["label"] != "") | (not self.needs_outcome)]
        cells = source.slides.set_index("case_id").loc[cases.unique()]
        return {
            name: replace(
                column,
                values=column.values[column.values.index.isin(cases)],
                unread=sorted({*column.unread} & {*plain_cells(cells[name])}),
            )
            for name, column in self.columns.items()
        }

    @property
    def readings(self) -> pd.DataFrame:
        """How each was read, and what it holds."""
        rows = []
        for name, column in self.analysed.items():
            known = column.values.dropna()
            if column.kind == "number" and known.nunique() > 2:
                low, median, high = known.quantile([0.25, 0.5, 0.75])
                holds = f"median {median:.4g}, quartiles {low:.4g} to {high:.4g} {column.unit}"
            else:
                counts = known.value_counts().sort_index().items()
                holds = format_list((f"{_shown(value)} ({count})" for value, count in counts), 8)
            rows.append((name, column.kind, holds.strip(), len(column.values) - len(known)))
        return pd.DataFrame(rows, columns=["covariate", "read as", "values", "patients without"])

    def warnings(self) -> list[str]:
        sentences = []
        for name, column in self.analysed.items():
            if column.unread:
                cells = format_list(f"'{cell}'" for cell in column.unread)
                sentences.append(
                    f"These values of {name} name no one level that is known, and count as "
                    f"unknown: {cells}."
                )
            if (unknown := column.values.isna()).mean() > MANY_UNKNOWN:
                sentences.append(
                    f"{name} is unknown for {unknown.sum()} of {len(unknown)} patients. Models "
                    "that read it know less of them, which can flatter a gain over the "
                    "covariates."
                )
        return sentences

    def add_to(self, page: Page) -> None:
        if self.columns:
            page.table(self.readings, "covariates", "How each covariate was read.")
            page.warn(self.warnings())


def _shown(value: object) -> str:
    return value if isinstance(value, str) else f"{value:g}"


@step(needs=[patients], settings=["cohort.covariates", "cohort.known_at_baseline"])
def covariates(patients: Patients, params: Params) -> Covariates:
    """Read the covariates, and refuse any that gives the outcome away."""
    names = params.cohort.covariates
    remedy = "If another table has it, join that in cohort.clinical."
    columns, earlier = read_columns(patients, names, read_covariate, remedy), dict[str, Covariate]()
    for name, column in columns.items():
        _check_values(patients, name, column.values, earlier)
        earlier[name] = column
        allowed = map(column_name, params.cohort.known_at_baseline)
        if re.search(KNOWN_LATER, name) and name not in allowed:
            raise RecapError(
                f"cohort.covariates: {name} sounds like something known only after the slide was "
                "made, which gives the outcome away. Remove it; or if it was known at baseline, "
                "list it in cohort.known_at_baseline too."
            )
    return Covariates(patients, names, columns, needs_outcome=True)


def read_columns(
    patients: Patients,
    names: Sequence[str],
    read: Callable[[str, pd.Series], Covariate],
    remedy: str,
) -> dict[str, Covariate]:
    """`remedy` is for a column that the table lacks."""
    table, columns = patients.source.slides, {}
    table = table[table["slide_id"].isin(patients.slides["slide_id"])].set_index("case_id")
    for name in dict.fromkeys(map(column_name, names)):
        if name in _outcome_columns(patients):
            raise RecapError(f"cohort.covariates: {name} is what is predicted. Remove it.")
        if name not in table:
            raise RecapError(
                f"cohort.covariates: the table has no column '{name}'. {remedy} "
                f"{suggest(name, table.columns)[:300]}"
            )
        column = read(name, table[name])
        columns[name] = replace(column, values=_per_patient(name, column))
    return columns


def _outcome_columns(patients: Patients) -> set[str]:
    outcome, aliases = ["label"], set[str]()
    if patients.task.reads_follow_up:
        outcome = ["time_days", "event"]
        aliases = {"status", *(alias for names in ALTERNATIVES for alias in names)}
    origins = patients.readings.set_index("column")["read from"][outcome]
    return {*outcome, *aliases, *(origin.partition(",")[0] for origin in origins)}


def _per_patient(name: str, column: Covariate) -> pd.Series:
    grouped = column.values.groupby("case_id")
    if name == "age":  # slides of different years
        return grouped.min()
    if len(mixed := (counts := grouped.nunique())[counts > 1]):
        values = column.values[mixed.index[0]].dropna().unique()
        raise RecapError(
            f"Patient '{mixed.index[0]}' has more than one {name}: {format_list(values)} "
            f"({len(mixed)} such patients in all). Give each patient one value of a covariate."
        )
    return grouped.first()


def _check_values(
    patients: Patients, name: str, values: pd.Series, earlier: Mapping[str, Covariate]
) -> None:
    """Also less each of the `earlier` numbers: two ages give the time between them."""
    people, task = patients.table, patients.task
    timed = people = people[people["label"] != ""] if people["label"].any() else people
    if (values := values[people.index]).isna().all():
        raise RecapError(
            f"cohort.covariates: no patient has a value for {name}. Name another column, or "
            "join the table that has it in cohort.clinical."
        )
    if task.reads_follow_up:  # the others' times may follow the year of diagnosis
        events = people[people["label"] == task.classes[1]]
        timed = events if len(events) >= MIN_PATIENTS else people
    numbers = (other.values for other in earlier.values() if other.kind == "number")
    forms = [values, *(values - other for other in numbers if values.dtype != object)]
    copied = [
        column
        for column in task.columns
        if any(copies_number(form[timed.index], timed[column]) for form in forms)
    ]
    if task.labels_are_names and (label := copied_class(values, people["label"])):
        copied.append(f"who is '{label}'")
    if copied:
        raise RecapError(
            f"cohort.covariates: the values of {name} tell {copied[0]} all but perfectly, so it is "
            "the outcome under another name, or was recorded after it. Remove it."
        )
