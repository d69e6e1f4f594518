"""The cohort's table: checked as a row per slide, then folded into a row per patient."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from recap_lib.cohort.delimited import column_name, read_delimited
from recap_lib.errors import RecapError, some, suggest
from recap_lib.outcomes import STATUSES

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "--", "'--", "?"}
MISSING |= {"unknown", "not reported", "[unknown]", "[not available]", "[not applicable]"}
SEXES = {"f": "female", "m": "male", "woman": "female", "man": "male"}
EVENTS = {"": ""} | dict.fromkeys(("0", "false", "no", "alive", "living", "censored"), STATUSES[0])
EVENTS |= dict.fromkeys(("1", "true", "yes", "dead", "deceased", "died"), STATUSES[1])


def read_slide_table(path: Path, *, survival: bool = False) -> pd.DataFrame:
    """A row per slide, sorted by patient and slide. `age` and `mpp` are numbers, the rest text.

    For `survival`, so is `time_days`, and `status` is died, censored, or "" if it is not known.
    """
    table = read_delimited(path, ["slide_id", "case_id", *["time_days", "event"] * survival])
    _check_ids(path, table)
    if survival:
        table["time_days"], table["status"] = _follow_up(path, table)
    for column in ("label", "sex", "specimen", "age", "mpp"):
        values = table.get(column, pd.Series("", table.index))
        table[column] = values.mask(values.str.lower().isin(MISSING), "")
    table["sex"] = table["sex"].str.lower().replace(SEXES)
    table["sex"] = table["sex"].where(table["sex"].str.len() > 1, "")  # 1 or 2 could be either
    table["label"] = tidy_labels(table["label"])
    if "hospital" in table:
        table["hospital"] = _one_spelling(table["hospital"])
        unknown = table["hospital"].str.lower().isin(MISSING - {"na"})  # NA is a TCGA site's code
        table["hospital"] = table["hospital"].mask(unknown, "")
    table["mpp"] = _numbers(path, table["mpp"], "micrometres per pixel, such as 0.25", math.inf)
    # De-identified tables give the oldest patients as "90+" or ">89".
    ages = table["age"].str.replace(r"^>=?\s*|\s*\+$", "", regex=True)
    table["age"] = _numbers(path, ages, "years, from 0 to 120", 120)
    table = table.drop_duplicates()
    if len(repeated := table[table.duplicated("slide_id", keep=False)]):
        slide = repeated["slide_id"].iloc[0]
        raise RecapError(
            f"{path}: slide '{slide}' has rows that differ, on lines "
            f"{some(repeated.index[repeated['slide_id'] == slide])}. Keep one row per slide."
        )
    return table.sort_values(["case_id", "slide_id"]).reset_index(drop=True)


def select_rows(slides: pd.DataFrame, wanted: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The slides that have one of the wanted values in each named column, in any letter case."""
    for name, values in wanted.items():
        if (column := column_name(name)) not in slides:
            raise RecapError(
                f"cohort.select: the table has no column '{name}'. "
                f"{suggest(column, slides.columns)}"
            )
        own = slides[column].map(lambda v: v if isinstance(v, str) else f"{v:g}")
        for value in values:
            if value.casefold() not in {*own.str.casefold()}:
                raise RecapError(
                    f"cohort.select: no row left has the {column} '{value}'. "
                    f"Choose from: {some(sorted({*own} - {''}), 12)}."
                )
        slides = slides[own.str.casefold().isin([value.casefold() for value in values])]
    return slides.reset_index(drop=True)


def to_patients(slides: pd.DataFrame) -> pd.DataFrame:
    """A row per patient, indexed by `case_id`: label, age, sex, specimen and slide count."""
    grouped = slides.groupby("case_id")
    return pd.DataFrame(
        {
            "label": per_patient(slides, "label"),
            "age": grouped["age"].min(),
            "sex": per_patient(slides, "sex"),
            "specimen": grouped["specimen"].agg(lambda sites: ", ".join(sorted({*sites} - {""}))),
            "slides": grouped.size(),
        }
    )


def per_patient(slides: pd.DataFrame, column: str) -> pd.Series:
    """The one value that each patient has in a column, or "" where they have none."""
    values = slides[column].fillna("").astype(str).groupby(slides["case_id"])
    distinct = values.agg(lambda own: sorted({*own} - {""}))
    if len(mixed := distinct[distinct.map(len) > 1]):
        raise RecapError(
            f"Patient '{mixed.index[0]}' has more than one {column}: {some(mixed.iloc[0])} "
            f"({len(mixed)} such patients in all). A patient's slides form one bag, "
            f"so give them one {column} in the table."
        )
    return distinct.map(lambda own: own[0] if own else "")


def _follow_up(path: Path, table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    times, events = (
        table[name].mask(table[name].str.lower().isin(MISSING), "")
        for name in ("time_days", "event")
    )
    # Nobody is followed to a thousandth of a day, so among whole numbers these group thousands.
    grouped = r"^([1-9]\d?)[,.\s](\d{3})$"
    if times.str.replace(grouped, "", regex=True).str.fullmatch(r"\d{0,3}").all():
        times = times.str.replace(grouped, r"\1\2", regex=True)
    times = times.str.replace(r"^([1-9]\d?)[,\s](\d{3}(?:\.\d+)?)$", r"\1\2", regex=True)
    days = _numbers(path, times, "the days to death or to the last contact", 120 * 366)
    status = events.str.lower().str.replace(r"[.,]0+$", "", regex=True).map(EVENTS)
    if len(bad := events[status.isna()]):
        raise RecapError(
            f"{path}, line {bad.index[0]}: event is {bad.iloc[0]!r}. "
            "Give 1 for a death and 0 for a patient last seen alive, or leave it empty."
        )
    return days.where(status != ""), status.where(days.notna(), "")


def _check_ids(path: Path, table: pd.DataFrame) -> None:
    for column in ("slide_id", "case_id"):
        if len(blank := table.index[table[column] == ""]):
            raise RecapError(
                f"{path}, line {some(blank)}: {column} is empty. Fill it in or delete the row."
            )
    for line, slide in table["slide_id"].items():
        if re.search(r"[/\\\n]", slide):
            raise RecapError(
                f"{path}, line {line}: slide_id {slide!r} is not a file name. "
                "Give the name alone; subfolders are searched."
            )


def tidy_labels(labels: pd.Series) -> pd.Series:
    """A spreadsheet's 1.0 is the class 1."""
    return _one_spelling(labels.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True))


def _one_spelling(values: pd.Series) -> pd.Series:
    """Values that differ only in letter case or spacing take their commonest spelling."""
    values = values.str.replace(r"\s+", " ", regex=True)
    return values.groupby(values.str.casefold()).transform(lambda same: same.mode().iloc[0])


def _numbers(path: Path, values: pd.Series, meaning: str, most: float) -> pd.Series:
    numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce").astype(float)
    if len(bad := values[(values != "") & ~numbers.between(0, most)]):
        raise RecapError(
            f"{path}, line {bad.index[0]}: {values.name} is {bad.iloc[0]!r}. "
            f"Give {meaning}, or leave it empty."
        )
    return numbers
