"""A table as people save it, read with every cell left as text."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib import limits
from recap_lib.cohort.containers import Part, Rows, parts_of
from recap_lib.errors import RecapError, some

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 30
Choices = Sequence[Sequence[str]]  # for each column that must be there, the names that it may have


@dataclass(frozen=True)
class Header:
    part: Part
    line: int
    names: list[str]
    delimiter: str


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
    table = read_under(
        path, find_header(path, [names.get(own, [own]) for own in required], known=[*names])
    )
    found = {ours: [own for own in theirs if own in table] for ours, theirs in names.items()}
    return table.assign(**{ours: table[theirs[0]] for ours, theirs in found.items() if theirs})


def find_header(
    path: Path, required: Choices, member: str = "", known: Sequence[str] = (), remedy: str = ""
) -> Header:
    """In a workbook, the first sheet that fits. In an archive, `member` or the one that fits.

    A title may happen to name a column, so the header is the line with most `known` names.
    """

    def lacking(header: Header) -> list[str]:
        return [choices[0] for choices in required if not {*choices} & {*header.names}]

    parts = parts_of(path)
    headers = [
        header
        for part in [own for own in parts if member and own.member == member] or parts
        for header in _first_lines(part)
    ]
    fitting = [own for own in headers if not lacking(own)]
    if len(members := sorted({own.part.member for own in fitting})) > 1:
        raise RecapError(f"{path} holds several tables: {some(members)}. Unpack the one to use.")
    if fitting:
        used = {*known, *(name for choices in required for name in choices)}
        same = [own for own in fitting if own.part is fitting[0].part]
        found = max(same, key=lambda own: (len(used & {*own.names}), _width(own)))
        if twice := sorted(name for name in used if found.names.count(name) > 1):
            raise RecapError(
                f"{path} has more than one column named {some(twice)}. Keep one of each."
            )
        return found
    best = max(headers, key=lambda own: (-len(lacking(own)), _width(own)), default=None)
    wanted = [choices[0] for choices in required]
    raise RecapError(
        f"{path} has no column named {' or '.join(lacking(best) if best else wanted)}. "
        f"Its header must name {' and '.join(wanted)}; "
        "it has: "
        f"{some((name[:30] for name in (best.names if best else ()) if name), 12) or 'nothing'}."
        f"{remedy and ' '}{remedy}"
    )


def _width(header: Header) -> int:
    return sum(map(bool, header.names))


def _first_lines(part: Part) -> list[Header]:
    if part.rows:
        rows = [(line, cells, "") for line, cells in islice(part.rows(), HEADER_WITHIN_LINES)]
    else:
        lines = part.text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
        csv.field_size_limit(2**31 - 1)
        rows = [
            (line, next(_reader([text[:1_000_000]], delimiter)), delimiter)
            for line, text in enumerate(lines, 1)
            for delimiter in DELIMITERS
        ]
    return [Header(part, line, [column_name(c[:200]) for c in cells], d) for line, cells, d in rows]


def read_under(path: Path, header: Header, *, empty: bool = False) -> pd.DataFrame:
    """Blank rows, and rows that repeat the header, are dropped. It may be `empty` if told so."""
    names, rows = header.names, {}
    every = header.part.rows() if header.part.rows else _text_rows(path, header)
    filled = (own for own in every if own[0] > header.line and any(own[1]))
    found = list(islice(filled, limits.TABLE_ROWS + 1))
    what = f"{path} has too many rows"
    limits.check(len(found), limits.TABLE_ROWS, what, "Keep only the rows of this cohort.")
    for line, raw in found:
        cells = [_clean(cell) for cell in raw]
        if header.delimiter and any(cells[len(names) :]):
            raise RecapError(
                f"{path}, line {line}: {len(cells)} values under {len(names)} columns. "
                f"Put quotes around any value that holds {header.delimiter!r}."
            )
        cells = (cells + [""] * len(names))[: len(names)]
        repeats = all(
            column_name(cell[:200]) == name for cell, name in zip(cells, names, strict=True)
        )
        if any(cells) and not repeats:
            rows[line] = cells
    if not (rows or empty):
        raise RecapError(f"{path} has a header and no rows. Add a row for each entry.")
    table = pd.DataFrame(list(rows.values()), list(rows), names, dtype=object)
    return table.loc[:, (table.columns != "") & ~table.columns.duplicated()]


def _reader(lines: Sequence[str] | io.StringIO, delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _text_rows(path: Path, header: Header) -> Rows:
    """A line `end` is added, since an open quote would silently take the rest into one cell."""
    body = "".join(header.part.text.split("\n", header.line)[header.line :])
    reader = _reader(io.StringIO(f"{body}\nend"), header.delimiter)
    line, held = header.line + 1, (header.line, list[str]())
    for cells in reader:
        yield held
        held, line = (line, cells), header.line + reader.line_num + 1
    if held[1] != ["end"]:
        raise RecapError(
            f"{path}, line {held[0]}: a quote opens and never closes. Close or remove it."
        )


def _clean(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", cell))
    return cell.strip()
