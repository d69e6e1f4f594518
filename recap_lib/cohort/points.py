"""A table of marked points: a row for each, with its slide, coordinates and optional kind."""

from pathlib import Path

import pandas as pd

from recap_lib.cohort.columns import USUAL
from recap_lib.cohort.delimited import read_delimited
from recap_lib.core.errors import RecapError

NAMES = {
    "slide_id": (*USUAL["slide_id"], "image"),
    "kind": ("class", "classification", "cell", "cell_type", "kind", "type", "label"),
}


def read_points(path: Path, *, encoding: str | None = None) -> pd.DataFrame:
    """`slide_id, x, y, kind`, with x and y in level-0 pixels. `kind` may be empty."""
    table = read_delimited(path, ["slide_id", "x", "y"], NAMES, encoding=encoding)
    for column in ("x", "y"):
        cells = table[column]
        numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
        grouped = cells.str.fullmatch(r"[1-9]\d{0,2}[,.]\d{3}")
        # If all other cells are integers under 1000, 1,200 probably has a thousands separator.
        ambiguous = grouped & cells[~grouped].str.fullmatch(r"\d{1,3}").all()
        if len(bad := cells[~numbers.between(-1e9, 1e9) | ambiguous]):
            raise RecapError(
                f"{path}, line {bad.index[0]}: {column} is {bad.iloc[0]!r}. Give level-0 pixels, "
                "without a separator for thousands."
            )
        table[column] = numbers.astype(float)
    return table.reindex(columns=["slide_id", "x", "y", "kind"], fill_value="")
