"""Tables with a row per patient that list the patient's slides in one cell."""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePath

import pandas as pd

from recap_lib.cohort.ids import ENDINGS, bare_name, without_uuid

_ENDING = rf"(?i:{ENDINGS})"
_SEPARATOR = re.compile(r"\s*[;,|\n]\s*")
_AFTER_FILE = re.compile(rf"({_ENDING})['\"]?(?:\s*[;,|]\s*|\s+)['\"]?")


def one_slide_a_row(table: pd.DataFrame, files: Callable[[], Sequence[PurePath]]) -> pd.DataFrame:
    """Rows keep their line numbers. `a.svs;b.svs`, `a, b` and `['a', 'b']` are two slides each.

    Scanners also put `;` and `,` into one slide's name. So a cell that names a file is never
    split, and names without extensions only where the column lists some file before another.
    """
    cells = table["slide_id"]
    if not cells.str.contains(rf"[;,|\n]|^\[|{_ENDING}\s").any():
        return table
    paths = files()
    names = {_name(path.name) for path in paths}
    folders = {part.casefold() for path in paths for part in path.parts[:-1]}

    def is_one(cell: str) -> bool:
        *parents, _ = re.split(r"[/\\]", cell.casefold())
        split_parents = {parent for parent in parents if _SEPARATOR.search(parent)}
        return _name(cell) in names and split_parents <= folders and not _AFTER_FILE.search(cell)

    several = {cell: _pieces(cell) for cell in cells if not is_one(cell)}
    lists = any(_name(piece) in names for pieces in several.values() for piece in pieces[:-1])
    chosen = {
        cell: pieces
        for cell, pieces in several.items()
        if (lists and any(_name(piece) in names for piece in pieces))
        or (pieces and (_AFTER_FILE.search(cell) or re.match(r"\[['\"]", cell)))
    }
    return table.assign(slide_id=[chosen.get(cell, [cell]) for cell in cells]).explode("slide_id")


def _name(file: str) -> str:
    return without_uuid(bare_name(file)).casefold()


def _pieces(cell: str) -> list[str]:
    if re.fullmatch(r"\[.*\]|\(.*\)|\{.*\}", cell, re.S):
        cell = cell[1:-1]
    by_ending = _AFTER_FILE.sub("\\1\0", cell).split("\0")
    pieces = by_ending if len(by_ending) > 1 else _SEPARATOR.split(cell)
    return [name for piece in pieces if (name := piece.strip(" '\""))]
