"""The date of a report or of a specimen, as laboratories write it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta

import pandas as pd

ORDERS = ("mdy", "dmy", "ymd")
Readings = tuple[date | None, ...]  # under each of ORDERS; one that cannot be has another's
UNDATED: Readings = (None,) * len(ORDERS)
EXCEL_EPOCH = date(1899, 12, 30)

_OF_SPECIMEN = "slide|specimen|sample|collect|accession|receiv|report|sign"
_OF_PATIENT = "surgery|operation|(?<![a-z])op(?![a-z])|procedure|biopsy|resection|service"
_DATE = re.compile(
    r"(?<!\d)(?:(?P<iso>(?:19|20)\d\d(?:[-/._]\d\d?[-/._]\d\d?(?!\d)|[01]\d[0-3]\d))"
    r"|(?P<numbers>\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}(?!\d))"
    r"|\d\d?[-. ]*[A-Za-z]{3,9}[-., ]*(?:\d\d){1,2}(?!\d)|[A-Za-z]{3,9}\.? \d\d?,? \d{4})"
)
_DATED_LINE = re.compile(
    r"(?im)(?:^|[.;\t]| {2}) *(?:(?:(?:specimen )?(?:collect|accession|receiv|report)\w*"
    rf"|signed(?: out)?)(?: date| on)?|(?:(?:{_OF_PATIENT}) )?date(?:(?: of)? (?:{_OF_SPECIMEN}"
    rf"|{_OF_PATIENT})\w*)?)(?:/time)?\s*:\s*({_DATE.pattern})"
)


def written_date(text: str) -> str:
    """The first in a short text, such as a file's name; "" if it has none."""
    return match[0] if (match := _DATE.search(text)) else ""


def stated_date(report: str) -> str:
    """The first that a report labels as its own or its specimen's."""
    return match[1] if (match := _DATED_LINE.search(report)) else ""


def date_columns(table: pd.DataFrame, cases: pd.Series) -> list[str]:
    """Those that date a row. One such as `surgery_date` may be the patient's, repeated on each of
    their rows, so it counts only if some patient has two."""

    def dates_a_row(name: str) -> bool:
        if re.search(r"(?<![a-z])(scan|birth|dob|death|follow|contact|last|export|updat)", name):
            return False
        if re.search(_OF_SPECIMEN, name) and re.search(r"date|_on$|(?:collect|receiv)ed$", name):
            return True
        named = name == "date" or ("date" in name and re.search(_OF_PATIENT, name))
        return bool(named) and (table[name].groupby(cases.to_numpy()).nunique() > 1).any()

    return [name for name in table if dates_a_row(name)]


def read_dates(cells: Iterable[str]) -> list[Readings]:
    """A column's dates. One such as 25/02/2015 settles the order of day and month for all."""
    parsed = [[_day(cell, order) for order in ORDERS] for cell in cells]
    dated = [days for days in parsed if any(days)]
    fits = [all(days[place] for days in dated) for place in range(len(ORDERS))]
    readings = []
    for days in parsed:
        days = [day if fit or not any(fits) else None for day, fit in zip(days, fits, strict=True)]
        readings.append(tuple(day or next(filter(None, days), None) for day in days))
    return readings


def latest(columns: Iterable[Readings]) -> Readings:
    """Of one row's dates: a specimen is taken, received and then reported."""
    return tuple(
        max(filter(None, days), default=None) for days in zip(UNDATED, *columns, strict=True)
    )


def _day(cell: str, order: str) -> date | None:
    if re.fullmatch(r"[2-5]\d{4}", cell):  # a workbook's date without its format
        return EXCEL_EPOCH + timedelta(int(cell))
    if not (match := _DATE.search(cell)):
        return None
    parts = re.findall(r"[A-Za-z]+|\d+", match[0])
    if match["iso"]:
        forms = ["%Y %m %d", "%Y%m%d"]
    elif match["numbers"] and order == "ymd":
        forms = ["%y %m %d"] * ("-" in match[0])
    elif match["numbers"]:
        forms = [f"%{order[0]} %{order[1]} %{year}" for year in "Yy"]
    else:
        parts = [part[:3] if part.isalpha() else part for part in parts]
        forms = ["%d %b %Y", "%d %b %y", "%b %d %Y"]
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(" ".join(parts), form).date()
    return None
