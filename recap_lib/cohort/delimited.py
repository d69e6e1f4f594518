"""Delimited text as people save it, read with every cell left as text."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from recap_lib.errors import RecapError, some
from recap_lib.files import read_text

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 30


def column_name(header: str) -> str:
    """`Case ID` and `case-id` are both `case_id`."""
    return re.sub(r"[\s_-]+", "_", _clean(header).lower())


def read_delimited(
    path: Path, required: Sequence[str], names: Mapping[str, Sequence[str]] | None = None
) -> pd.DataFrame:
    """The rows under the first line that names all `required` columns, indexed by line number.

    `names` lists the headers that a column may have, in order of preference.
    """
    names = {ours: [column_name(own) for own in theirs] for ours, theirs in (names or {}).items()}
    if path.suffix.lower() in {".xlsx", ".xls", ".ods", ".zip", ".gz"}:
        raise RecapError(f"{path} is not a text table. Save or unpack it as CSV.")
    lines = read_text(path).replace("\0", " ").split("\n")
    start, delimiter = _find_header(path, lines, [names.get(own, [own]) for own in required])
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        io.StringIO("\n".join(lines[start:])), delimiter=delimiter, skipinitialspace=True
    )
    header = [column_name(cell) for cell in next(reader)]
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise RecapError(f"{path} has more than one column named {some(twice)}. Keep one of each.")
    rows: dict[int, list[str]] = {}
    line = start + reader.line_num + 1
    for raw in reader:
        cells = [_clean(cell) for cell in raw]
        if any(cells[len(header) :]):
            raise RecapError(
                f"{path}, line {line}: {len(cells)} values under {len(header)} columns. "
                f"Put quotes around any value that holds {delimiter!r}."
            )
        if any(cells) and [column_name(cell[:100]) for cell in cells] != header:
            rows[line] = (cells + [""] * len(header))[: len(header)]
        last, line = line, start + reader.line_num + 1
    if not rows:
        raise RecapError(f"{path} has a header and no rows. Add a row for each entry.")
    if _quote_left_open(lines[last - 1 :], delimiter):
        raise RecapError(
            f"{path}, line {last}: a quote opens and never closes. Close or remove it."
        )
    table = pd.DataFrame.from_dict(rows, orient="index", columns=header, dtype=object)
    found = {
        ours: next((own for own in theirs if own in header), "") for ours, theirs in names.items()
    }
    renamed = {ours: table[theirs] for ours, theirs in found.items() if theirs}
    return table[[name for name in header if name]].assign(**renamed)


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", cell)).strip()


def _quote_left_open(last_row: list[str], delimiter: str) -> bool:
    """An open quote would silently take the rest of the file into one cell."""
    rows = csv.reader([*last_row, "end"], delimiter=delimiter, skipinitialspace=True)
    return list(rows)[-1] != ["end"]


def _find_header(path: Path, lines: list[str], required: list[Sequence[str]]) -> tuple[int, str]:
    def lacking(names: list[str]) -> list[str]:
        return [choices[0] for choices in required if not {*choices} & {*names}]

    widest: list[str] = []
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            names = [column_name(cell) for cell in cells]
            if not lacking(names):
                return number, delimiter
            widest = max(widest, names, key=lambda found: (-len(lacking(found)), len(found)))
        if len(widest) > 1 and len(lacking(widest)) < len(required):
            break
    raise RecapError(
        f"{path} has no column named {' or '.join(lacking(widest))}. "
        f"Its header must name {' and '.join(lacking([]))}; "
        f"it has: {some((name[:30] for name in widest), 12) or 'nothing'}."
    )
