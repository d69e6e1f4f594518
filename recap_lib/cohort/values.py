"""Normalising typed cells: one spelling for text, and numbers parsed and checked."""

import math
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from recap_lib.cohort.columns import ALTERNATIVES, Named
from recap_lib.cohort.endpoints import Endpoint
from recap_lib.cohort.ids import patient_id
from recap_lib.cohort.missing import CELL_ERROR, is_missing, is_missing_label
from recap_lib.cohort.table import PATIENT
from recap_lib.core.errors import RecapError, format_list

_OVER, _UP = r"(?:>=?|\u2265|over|above)", r"(?:\+|(?:or|and) (?:older|over|above))"
AGE_BAND = (
    rf"[\[(]?\d+(?:\.\d+)? ?(?:[-\u2013\u2014~]|to|, ) ?<?\d+(?:\.\d+)?[\])]?|[\[(]\d+,\d+[\])]"
    rf"|\d0'?s|(?:<=?|\u2264|under|below|{_OVER}) ?\d+|\d+ ?(?:{_UP}|(?:or|and) (?:younger|under))"
)
SEXES = {"f": "female", "m": "male", "woman": "female", "man": "male"}
NO_YES = dict.fromkeys(("0", "false", "no"), 0) | dict.fromkeys(("1", "true", "yes"), 1)
DIED = {"alive": 0, "living": 0, "censored": 0, "dead": 1, "deceased": 1, "died": 1}
RECURRED = dict.fromkeys(("diseasefree", "disease free", "progressionfree", "not recurred"), 0)
RECURRED |= dict.fromkeys(("progression", "progressed", "recurred", "recurred/progressed"), 1)
RECURRED |= {"event": 1, "recurrence": 1, "relapse": 1, "no event": 0, "no recurrence": 0}


def tidy(named: Named, *, survival: bool, endpoint: Endpoint) -> pd.DataFrame:
    """`age` and `mpp` become numbers. For `survival`, so does `time_days`, and `status` is one of
    the endpoint's classes or "". Columns that the table lacks stay absent.
    """
    path, table = named.path, named.table.copy()
    for column in {"slide_id", "case_id"} & {*table}:
        if len(blank := table.index[table[column].str.fullmatch(f"({CELL_ERROR})?")]):
            raise RecapError(
                f"{path}, line {format_list(blank)}: {column} is empty. Fill it in or delete the "
                "row."
            )
        if len(broken := table.index[table[column].str.contains("\n")]):
            raise RecapError(f"{path}, line {broken[0]}: {column} spans lines. Give one in a row.")
    for column in sorted({"case_id", PATIENT} & {*table}):
        table[column] = table[column].map(patient_id)
        _refuse_two_spellings(path, table[column].drop_duplicates())
    outcome = {name for names in ALTERNATIVES for name in names} if survival else set()
    for column in {"label", "sex", "specimen", "age", "mpp", *outcome} & {*table}:
        missing = is_missing_label if column == "label" else is_missing
        table[column] = table[column].mask(missing(table[column]), "")
    if "sex" in table:
        sex = table["sex"].str.lower().replace(SEXES)
        table["sex"] = sex.mask(sex.str.fullmatch(r".|[\d.,]+"), "")  # 1 or 2 could be either
    if "label" in table:
        table["label"] = tidy_labels(table["label"])
    if "hospital" in table:
        table["hospital"] = _one_spelling(table["hospital"])
        site_code = table["hospital"].str.fullmatch("[A-Za-z]{2}")  # TCGA has sites NA and ND
        table["hospital"] = table["hospital"].mask(is_missing(table["hospital"]) & ~site_code, "")
    if "mpp" in table:
        table["mpp"] = resolutions(path, table["mpp"])
    if "age" in table:
        ages = _plain_ages(table["age"])
        meaning = "years, from 0 to 120 (a column of days is read if it is named age_days)"
        table["age"] = _numbers(path, ages.mask(ages.str.fullmatch(AGE_BAND), ""), meaning, 120)
    time, event = (next((name for name in names if name in table), "") for names in ALTERNATIVES)
    if survival and time:
        table["time_days"] = _days(path, table.pop(time), named.days_in, endpoint)
    if survival and event:
        table["status"] = _status(path, table.pop(event), endpoint)
    return table


def missing_note(cells: pd.Series) -> str:
    """A sentence on the labels or ages that hold something and count as missing, or ""."""
    if cells.name == "label" and len(labels := cells[is_missing_label(cells) & (cells != "")]):
        counts = format_list(f"'{cell}' ({count})" for cell, count in labels.value_counts().items())
        return (
            "these labels count as missing, and their patients are left out of training: "
            f"{counts}. If one is a class, give it another name."
        )
    if cells.name == "age" and len(bands := cells[_plain_ages(cells).str.fullmatch(AGE_BAND)]):
        return (
            f"{len(bands)} rows give a band of ages, such as '{bands.iloc[0]}'. Their patients get "
            "no exact age, and their prompts leave it out."
        )
    return ""


def _plain_ages(ages: pd.Series) -> pd.Series:
    """Without the unit. De-identified tables give their oldest patients as "90+" or ">89"."""
    ages = ages.str.lower().str.replace(r"(?<=[\d+]) ?(y|yo|yrs?|years?( old)?)\b", "", regex=True)
    oldest = rf"^{_OVER}? ?(8[5-9]|9\d|100) ?{_UP}?$"
    return ages.str.replace(oldest, r"\1", regex=True)


def tidy_labels(labels: pd.Series) -> pd.Series:
    """A spreadsheet's 1.0 is the class 1."""
    return _one_spelling(labels.str.replace(r"^(\d+)[.,]0$", r"\1", regex=True))


def _refuse_two_spellings(path: Path, cases: pd.Series) -> None:
    folded = cases.str.casefold()
    if len(clashing := cases[folded.duplicated(keep=False)]):
        clashing = clashing[folded == folded[clashing.index[0]]]
        raise RecapError(
            f"{path}, lines {format_list(clashing.index)}: the patients {format_list(clashing)} "
            "differ only in letter case. Spell one patient one way, or give two patients clearly "
            "different ids."
        )


def _days(path: Path, times: pd.Series, days_in: float, endpoint: Endpoint) -> pd.Series:
    event = "death" if endpoint.is_death else f"the event{endpoint.aside}"
    meaning = f"the time to {event} or to the last contact"
    if days_in != 1:
        return (_numbers(path, times, meaning, 120 * 366 / days_in) * days_in).round()
    return _numbers(path, _without_separators(path, times), meaning, 120 * 366)


def _without_separators(path: Path, days: pd.Series) -> pd.Series:
    """Remove thousands separators. Whether 1.200 is 1200 is decided from the other cells."""
    plain = days.str.fullmatch(r"[1-9]\d{3,}").any()
    days = days.str.replace(r"^([1-9]\d?)(?:\s|[,.](?=\d{3}[,.]))(\d{3})", r"\1\2", regex=True)
    for mark, other in (".,", ",."):
        grouped = days.str.fullmatch(rf"[1-9]\d?[{mark}]\d{{3}}")
        rest = days[~grouped]
        if not grouped.any() or rest.str.contains(mark, regex=False).any():
            continue
        if plain and not rest.str.contains(other, regex=False).any():
            raise RecapError(
                f"{path}, line {grouped.idxmax()}: {days.name} is {days[grouped].iloc[0]!r}, which "
                "could be a fraction or over a thousand. Write it without a separator."
            )
        days = days.mask(grouped, days.str.replace(mark, "", regex=False))
    return days


def _status(path: Path, cells: pd.Series, endpoint: Endpoint) -> pd.Series:
    """In a `censored` column 1 means no event. cBioPortal's `1:DECEASED` is read by its word, and
    for another endpoint than death, an unknown word by its number."""
    flipped = cells.name == "censored"
    codes = {word: 1 - code if flipped else code for word, code in NO_YES.items()} | DIED
    codes |= {} if endpoint.is_death else RECURRED
    statuses = {"": ""} | {word: endpoint.classes[code] for word, code in codes.items()}
    status = cells.map(lambda cell: re.sub(r"^\d:|[.,]0+$", "", cell.lower())).map(statuses)
    if not endpoint.is_death:
        status = status.fillna(cells.str.extract(r"^([01]):", expand=False).map(statuses))
    if len(bad := cells[status.isna()]):
        event = "a death" if endpoint.is_death else f"an event{endpoint.aside}"
        hint = " If the event is not death, name it in cohort.endpoint." * endpoint.is_death
        raise RecapError(
            f"{path}, line {bad.index[0]}: {cells.name} is {bad.iloc[0]!r}. Give {1 - flipped} for "
            f"{event} and {int(flipped)} for a patient last seen {endpoint.event_free}, or leave "
            f"it empty.{hint}"
        )
    return status


def _one_spelling(values: pd.Series) -> pd.Series:
    """Values that differ only in letter case or spacing take their commonest spelling."""
    values = values.str.replace(r"\s+", " ", regex=True)
    counts = Counter(values.dropna())
    rarest_first = sorted(counts, key=lambda value: (-counts[value], value), reverse=True)
    commonest = {value.casefold(): value for value in rarest_first}
    return values.str.casefold().map(commonest)


def resolutions(path: Path, column: pd.Series) -> pd.Series:
    """A table's `mpp` column as numbers."""
    return _numbers(path, column, "micrometres per pixel, such as 0.25", math.inf)


def _numbers(path: Path, values: pd.Series, meaning: str, most: float) -> pd.Series:
    numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce").astype(float)
    if len(bad := values[(values != "") & ~numbers.between(0, most)]):
        raise RecapError(
            f"{path}, line {bad.index[0]}: {values.name} is {bad.iloc[0]!r}. "
            f"Give {meaning}, or leave it empty."
        )
    return numbers
