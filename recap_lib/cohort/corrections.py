"""Values that a person has checked, read back from the sheet in which they did it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from recap_lib.cohort.delimited import read_delimited
from recap_lib.cohort.ids import look_up, patient_id
from recap_lib.core.errors import RecapError, suggest

NO_CLASS = "none"
Row = dict[str, str]  # a patient's `read`, `given` and `status`


def read_sheet(
    path: Path, cases: pd.Index, levels: Sequence[str] | None, written: Mapping[str, list[Row]]
) -> pd.DataFrame:
    """Its rows by `case_id`, with `checked` as one of `levels`, or without any as a number; as
    NO_CLASS; or as "" if nobody has looked.

    `written` has every row that was ever put there for a patient. A `read` or `given` that has
    been typed over counts as checked too.
    """
    sheet = read_delimited(path, ["case_id"]).apply(lambda cells: cells.str.removeprefix("'"))
    ids = sheet["case_id"].map(patient_id)
    known = look_up(ids, cases.to_series(), cases.to_series()).set_axis(sheet.index)
    sheet = sheet.assign(case_id=known.fillna(ids), checked=sheet.get("checked", ""))
    spelt = {_normalised(name): name for name in (NO_CLASS, *(levels or ()))}
    for line, row in sheet.to_dict("index").items():
        if not (verdict := row["checked"] or _edited_label(row, written.get(row["case_id"], []))):
            continue
        if levels is None and re.fullmatch(r"\d*[.,]?\d{1,2}|\d+", verdict):
            verdict = f"{float(verdict.replace(',', '.')):g}"
        elif _normalised(verdict) not in spelt and row["case_id"] in cases:
            cause, remedy = "a number without a unit.", ""
            if levels is not None:
                cause = f"one of the classes. {suggest(verdict, spelt.values())}"
                remedy = ", or add a class in the params file"
            raise RecapError(
                f"{path}, line {line}: '{verdict}' is not {cause} Write {NO_CLASS} for a patient "
                f"who has none{remedy}."
            )
        sheet.at[line, "checked"] = spelt.get(_normalised(verdict), verdict)
    return one_verdict_each(sheet, str(path))


def _edited_label(row: Row, versions: list[Row]) -> str:
    """A sheet that stayed open during a run is saved with older rows, which nobody typed."""

    def changed(version: Row) -> list[str]:
        return [
            name
            for name in version
            if name in row and _normalised(row[name]) != _normalised(version[name])
        ]

    fewest = min(map(changed, versions[::-1]), key=len, default=[])
    return next((row[name] or NO_CLASS for name in fewest if name != "status"), "")


def one_verdict_each(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    rows = rows.sort_values("checked", ascending=False, kind="stable")
    verdicts = rows[rows["checked"] != ""].drop_duplicates(["case_id", "checked"])
    if len(twice := verdicts["case_id"][verdicts["case_id"].duplicated()]):
        raise RecapError(f"{source}: {twice.iloc[0]} is checked as two classes. Keep one.")
    return rows.drop_duplicates("case_id").set_index("case_id")


def _normalised(cell: str) -> str:
    """A spreadsheet turns 01 into 1, and a person types any letter case."""
    return (
        " ".join(cell.casefold().replace(",", ".").removesuffix(".0").split()).lstrip("0")
        or cell[:1]
    )
