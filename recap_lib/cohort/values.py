"""Cells as people type them, to one spelling or to numbers."""

import math
import re
from pathlib import Path

import pandas as pd

from recap_lib.cohort.columns import ALTERNATIVES, Named
from recap_lib.cohort.ids import patient_id
from recap_lib.errors import RecapError, some
from recap_lib.outcomes import STATUSES

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "--", "'--", "?"}
MISSING |= {"unknown", "not reported", "[unknown]", "[not available]", "[not applicable]"}
MISSING |= {"[not evaluated]", "[discrepancy]"}
SEXES = {"f": "female", "m": "male", "woman": "female", "man": "male"}
NO_YES = dict.fromkeys(("0", "false", "no"), 0) | dict.fromkeys(("1", "true", "yes"), 1)
DIED = dict.fromkeys(("alive", "living", "censored"), 0) | dict.fromkeys(
    ("dead", "deceased", "died"), 1
)


def tidy(named: Named, *, survival: bool) -> pd.DataFrame:
    """`age` and `mpp` become numbers. For `survival`, so does `time_days`, and `status` is died,
    censored or "". Columns that the table lacks stay absent.
    """
    path, table = named.path, named.table.copy()
    for column in {"slide_id", "case_id"} & {*table}:
        if len(blank := table.index[table[column] == ""]):
            raise RecapError(
                f"{path}, line {some(blank)}: {column} is empty. Fill it in or delete the row."
            )
        if len(broken := table.index[table[column].str.contains("\n")]):
            raise RecapError(f"{path}, line {broken[0]}: {column} spans lines. Give one in a row.")
    if "case_id" in table:
        table["case_id"] = table["case_id"].map(patient_id)
    outcome = {name for names in ALTERNATIVES for name in names} if survival else set()
    for column in {"label", "sex", "specimen", "age", "mpp", *outcome} & {*table}:
        table[column] = table[column].mask(table[column].str.lower().isin(MISSING), "")
    if "sex" in table:
        sex = table["sex"].str.lower().replace(SEXES)
        table["sex"] = sex.mask(sex.str.fullmatch(r".|[\d.,]+"), "")  # 1 or 2 could be either
    if "label" in table:
        table["label"] = tidy_labels(table["label"])
    if "hospital" in table:
        table["hospital"] = _one_spelling(table["hospital"])
        unknown = table["hospital"].str.lower().isin(MISSING - {"na"})  # NA is a TCGA site's code
        table["hospital"] = table["hospital"].mask(unknown, "")
    if "mpp" in table:
        table["mpp"] = _numbers(path, table["mpp"], "micrometres per pixel, such as 0.25", math.inf)
    if "age" in table:  # de-identified tables give the oldest patients as "90+" or ">89"
        ages = table["age"].str.replace(r"^>=?\s*|\s*\+$", "", regex=True)
        table["age"] = _numbers(path, ages, "years, from 0 to 120", 120)
    time, event = (next((own for own in names if own in table), "") for names in ALTERNATIVES)
    if survival and time:
        table["time_days"] = _days(path, table.pop(time), named.days_in)
    if survival and event:
        table["status"] = _status(path, table.pop(event))
    return table


def tidy_labels(labels: pd.Series) -> pd.Series:
    """A spreadsheet's 1.0 is the class 1."""
    return _one_spelling(labels.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True))


def _days(path: Path, times: pd.Series, days_in: float) -> pd.Series:
    meaning = "the time to death or to the last contact"
    if days_in != 1:
        return (_numbers(path, times, meaning, 120 * 366 / days_in) * days_in).round()
    # Nobody is followed to a thousandth of a day, so among whole numbers these group thousands.
    grouped = r"^([1-9]\d?)[,.\s](\d{3})$"
    if times.str.replace(grouped, "", regex=True).str.fullmatch(r"\d{0,3}").all():
        times = times.str.replace(grouped, r"\1\2", regex=True)
    times = times.str.replace(r"^([1-9]\d?)[,\s](\d{3}(?:\.\d+)?)$", r"\1\2", regex=True)
    return _numbers(path, times, meaning, 120 * 366)


def _status(path: Path, cells: pd.Series) -> pd.Series:
    """In a `censored` column 1 means alive. cBioPortal's `1:DECEASED` is read by its word."""
    flipped = cells.name == "censored"
    died = {word: 1 - own if flipped else own for word, own in NO_YES.items()} | DIED
    words = cells.map(lambda own: re.sub(r"^\d:|[.,]0+$", "", own.lower()))
    status = words.map({"": ""} | {word: STATUSES[own] for word, own in died.items()})
    if len(bad := cells[status.isna()]):
        raise RecapError(
            f"{path}, line {bad.index[0]}: {cells.name} is {bad.iloc[0]!r}. Give {1 - flipped} for "
            f"a death and {int(flipped)} for a patient last seen alive, or leave it empty."
        )
    return status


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
