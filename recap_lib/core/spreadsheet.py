"""CSV that is safe to open in a spreadsheet."""

import re

import pandas as pd

_NUMBER = r"[+-]?(?:\d[\d.,]*|\.\d+)(?:e[+-]?\d+)?%?"
# What starts with a sign and computes nothing: a result with its spread, or a stain's grade.
_ORDINARY = rf"{_NUMBER}(?: ± {_NUMBER})?(?: \({_NUMBER} to {_NUMBER}\))?|[+/-]+"
_FORMULA = rf"\s*(?!(?:{_ORDINARY})\Z)[=@+-]"


def to_csv(table: pd.DataFrame) -> str:
    """A cell that a spreadsheet would run as a formula gets a leading '."""

    def defuse(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value

    table = table.rename(columns=defuse)
    for place, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            table.isetitem(place, table.iloc[:, place].map(defuse))
    # A bare carriage return would start a row, and is quoted only if it can end one.
    return re.sub(r'("[^"]*")|\r\n', _line_end, table.to_csv(index=False, lineterminator="\r\n"))


def _line_end(match: re.Match[str]) -> str:
    return match[1] or "\n"


def as_written(cell: str) -> str:
    """A cell of such a file, without that '."""
    return re.sub(rf"^'(?={_FORMULA})", "", cell)
