"""A table as people save it, read with every cell left as text."""

import csv
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.cohort.containers import Part, Rows, parts_of
from recap_lib.core import limits
from recap_lib.core.errors import RecapError, format_list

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
    path: Path,
    required: Sequence[str],
    names: Mapping[str, Sequence[str]] | None = None,
    *,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The rows under the first line that names all `required` columns, indexed by line number.

    `names` lists the headers that a column may have, in order of preference.
    """
    names = {ours: [column_name(name) for name in theirs] for ours, theirs in (names or {}).items()}
    choices = [names.get(ours, [ours]) for ours in required]
    table = read_under(path, find_header(path, choices, known=[*names], encoding=encoding))
    present = {ours: [name for name in theirs if name in table] for ours, theirs in names.items()}
    return table.assign(**{ours: table[theirs[0]] for ours, theirs in present.items() if theirs})


def find_header(
    path: Path,
    required: Choices,
    member: str = "",
    known: Sequence[str] = (),
    remedy: str = "",
    encoding: str | None = None,
) -> Header:
    """In a workbook, the first sheet that fits. In an archive, `member` or the one that fits.

    A title may happen to name a column, so the header is the line with most `known` names.
    """

    def lacking(header: Header) -> list[str]:
        return [choices[0] for choices in required if not {*choices} & {*header.names}]

    parts = parts_of(path, encoding)
    headers = [
        header
        for part in [candidate for candidate in parts if member and candidate.member == member]
        or parts
        for header in _first_lines(part)
    ]
    fitting = [header for header in headers if not lacking(header)]
    if len(members := sorted({header.part.member for header in fitting})) > 1:
        raise RecapError(
            f"{path} holds several tables: {format_list(members)}. Unpack the one to use."
        )
    if fitting:
        used = {*known, *(name for choices in required for name in choices)}
        same_part = [header for header in fitting if header.part is fitting[0].part]
        chosen = max(same_part, key=lambda header: (len(used & {*header.names}), _width(header)))
        if repeated := sorted(name for name in used if chosen.names.count(name) > 1):
            raise RecapError(
                f"{path} has more than one column named {format_list(repeated)}. Keep one of each."
            )
        return chosen
    likely = _above_rows(headers) or sorted(headers, key=_width, reverse=True)
    closest = min(likely, key=lambda header: len(lacking(header)), default=None)
    if closest and closest.part.text:
        closest.part.text()  # raises if a wrong encoding is why no header fits
    wanted = [choices[0] for choices in required]
    present = format_list((name[:30] for name in (closest.names if closest else ()) if name), 12)
    message = (
        f"{path} has no column named {' or '.join(lacking(closest) if closest else wanted)}. "
        f"Its header must name {' and '.join(wanted)}; it has: {present or 'nothing'}."
    )
    raise RecapError(f"{message} {remedy}" if remedy else message)


def _above_rows(headers: Sequence[Header]) -> list[Header]:
    """Those of several names whose next line fits under them, from the top. So a table's header
    comes before any line of prose in its cells, and a title is not among them."""
    filled = sorted(filter(_width, headers), key=lambda header: header.delimiter)
    above = [
        header
        for header, below in pairwise(filled)
        if below.line > header.line and 1 < _width(below) <= _width(header)
    ]
    return sorted(above, key=lambda header: (header.line, -_width(header)))


def _width(header: Header) -> int:
    return sum(map(bool, header.names))


def _first_lines(part: Part) -> list[Header]:
    if part.rows:
        rows = [(line, cells, "") for line, cells in islice(part.rows(), HEADER_WITHIN_LINES)]
    else:
        assert part.text
        # Lenient, since this may be a README beside the table. `read_under` decodes strictly.
        lines = part.text(errors="replace").split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
        csv.field_size_limit(2**31 - 1)
        rows = [
            (line, next(_reader([text[:1_000_000]], delimiter)), delimiter)
            for line, text in enumerate(lines, 1)
            for delimiter in DELIMITERS
        ]
    return [
        Header(part, line, [column_name(cell[:200]) for cell in cells], delimiter)
        for line, cells, delimiter in rows
    ]


def read_under(path: Path, header: Header, *, empty: bool = False) -> pd.DataFrame:
    """Blank rows, and rows that repeat the header, are dropped. `empty` allows no rows at all."""
    names, rows = header.names, {}
    all_rows = header.part.rows() if header.part.rows else _text_rows(path, header)
    filled = ((line, cells) for line, cells in all_rows if line > header.line and any(cells))
    kept = list(islice(filled, limits.TABLE_ROWS + 1))
    what = f"{path} has too many rows"
    limits.check(len(kept), limits.TABLE_ROWS, what, "Keep only the rows of this cohort.")
    for line, raw in kept:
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


def _reader(lines: Sequence[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _text_rows(path: Path, header: Header) -> Rows:
    assert header.part.text
    lines = [f"{text}\n" for text in header.part.text().split("\n")[header.line :]]
    reader, start = _reader(lines, header.delimiter), 0
    for cells in reader:
        line, row = header.line + start + 1, lines[start : reader.line_num]
        if len(row) > 1 or row[0].count('"') % 2:
            _check_quotes(path, line, row, header.delimiter)
        yield line, cells
        start = reader.line_num


def _check_quotes(path: Path, line: int, row: list[str], delimiter: str) -> None:
    """A quote that is left open ends at the file's end, or in the middle of a later value."""
    padding = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    reader = _reader([*(padding.sub('"', text) for text in row), ""], delimiter, strict=True)
    try:
        next(reader)
    except csv.Error as error:
        if reader.line_num > len(row):
            problem = "never closes. Close or remove it."
        else:
            problem = (
                f"ends in the middle of a value, on line {line + reader.line_num - 1}. Close it "
                'where its value ends, and write a quote inside a value twice: "".'
            )
        raise RecapError(f"{path}, line {line}: a quote opens and {problem}") from error


def _clean(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", cell))
    return cell.strip()
