"""Tables of reports that have a row for each line of a report."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from recap_lib.cohort.dates import date_columns
from recap_lib.cohort.index_report import ACCESSION_COLUMNS
from recap_lib.core.errors import RecapError, format_list
from recap_lib.reports.sections import split_sections

LINE_COLUMNS = (
    *("line", "line_number", "line_no", "line_nr", "line_num", "line_nbr", "line_id"),
    *("linenumber", "lineno", "linenum", "note_line", "report_line", "text_line"),
)
LINE_CHARACTERS = 150  # a longer row may well be a whole report
FEW_REPORTS = 3  # of one patient, each as short as a line, with nothing to tell them apart
REMEDY = (
    "Give the table a `report_id` that tells a patient's reports apart, and a `line` that numbers "
    "each report's rows. If it has them under other names, give those in cohort.report_columns."
)


def one_report_a_row(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Rows are lines of one report only if they share their patient, report id, slide and date."""
    cases = table["case_id"]
    ids = [name for name in ACCESSION_COLUMNS if name in table]
    marks = [*ids, *({"slide_id"} & {*table}), *date_columns(table, cases)]
    # An export may give these on a report's first line alone.
    filled = table[marks].mask(table[marks] == "").groupby(cases).ffill().fillna("")
    report = table.groupby([cases, *(filled[name] for name in marks)], sort=False).ngroup()
    if not report.duplicated().any():
        return table
    texts, numbered = table["text"].replace("NULL", ""), False
    if column := next((name for name in LINE_COLUMNS if name in table), ""):
        rows = _in_order(path, table.assign(line=table[column], report=report))
        texts = texts[rows.index]
        # Numbers that run through the whole table may as well count whole reports.
        numbered = rows["line"].duplicated().any() or report.nunique() == 1
    lines = {rows.index.min(): [*rows] for _, rows in texts.groupby(report)}
    if not (numbered or _are_lines(path, lines, cases)):
        return table
    if len(unowned := table.index[(cases == "") & (texts != "")]):
        raise RecapError(
            f"{path}, line {format_list(unowned)}: the patient's id is empty. Give it on every "
            "line of a report."
        )
    for first, own in lines.items():
        headings = [line for line in own if not (numbered or ids) and _is_heading(line)]
        if len({*headings}) < len(headings):
            raise RecapError(
                f"{path}, line {first}: the rows of patient '{cases[first]}' are lines, and a "
                f"heading comes twice, so they may be of several reports. {REMEDY}"
            )
    return table.loc[[*lines]].assign(text=["\n".join(own) for own in lines.values()])


def _in_order(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """By `line`, without rows that are given twice."""
    numbers = pd.to_numeric(table["line"].str.normalize("NFKC"), errors="coerce")
    if len(bad := table["line"][~np.isfinite(numbers) & table["report"].duplicated(keep=False)]):
        raise RecapError(
            f"{path}, line {bad.index[0]}: {bad.iloc[0]!r} is no line number. Number each row of a "
            "report, or rename the column if it holds something else."
        )
    rows = table.assign(line=numbers).drop_duplicates(["report", "line", "text"])
    if len(twice := rows[rows.duplicated(["report", "line"])]):
        case, number = twice.iloc[0][["case_id", "line"]]
        raise RecapError(
            f"{path}, line {twice.index[0]}: patient '{case}' has a second row with the line "
            f"number {number:g}, so the rows are of several reports. {REMEDY}"
        )
    return rows.sort_values("line")


def _are_lines(path: Path, texts: dict[int, list[str]], cases: pd.Series) -> bool:
    """Rows without numbers are lines if most patients' show it. `texts` are by their first row."""
    several = {first: own for first, own in texts.items() if len({*own} - {""}) > 1}
    broken = {first for first, own in several.items() if _break_off(own)}
    if 2 * len(broken) > len(several):
        return True
    for first, own in several.items():
        short = {text for text in own if 0 < len(text) <= LINE_CHARACTERS and "\n" not in text}
        if first in broken or len(short) > FEW_REPORTS:
            raise RecapError(
                f"{path}, line {first}: the {len(own)} rows of patient '{cases[first]}' may be "
                f"whole reports, or the lines of one. {REMEDY}"
            )
    return False


def _break_off(texts: list[str]) -> bool:
    """Whether some row is only a heading, or leaves its sentence to the next."""
    return not any("\n" in text for text in texts) and any(
        _is_heading(text) or (text[-1] not in ".>}" and not text.islower() and after[0].islower())
        for text, after in pairwise(filter(None, texts))
    )


def _is_heading(line: str) -> bool:
    sections = split_sections(line) if len(line) <= LINE_CHARACTERS else []
    return bool(sections) and not any(section.text for section in sections)
