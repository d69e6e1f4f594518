"""Tables that list images."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from recap_lib.arch.data.pictures import SUFFIXES, Picture
from recap_lib.cohort.delimited import read_delimited
from recap_lib.cohort.published import ROLE_OF
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import resolve
from recap_lib.params.captioning import DatasetSource

NAMES: Mapping[str, Sequence[str]] = {
    "image": ("image", "path", "file", "filename", "file_name", "image_path"),
    "label": ("label", "labels", "class"),
    "group": ("group", "case_id", "patient_id", "patient", "slide_id", "slide", "wsi"),
}


def read_listing(path: Path, source: DatasetSource, target: str) -> pd.DataFrame:
    """The table's rows, with a `picture` and a `role` for each. It must have a `target` column."""
    chosen = {str(ours): [theirs] for ours, theirs in source.columns.items()}
    required = [*dict.fromkeys(["image", target, *chosen])]
    table = read_delimited(path, required, {**NAMES, **chosen})
    if len(blank := table.index[table["image"] == ""]):
        raise RecapError(
            f"{path}, line {format_list(blank)}: the image is not named. Fill it in or delete the "
            "row."
        )
    root = resolve(source.images) if source.images else path.parent
    roles = table.get("split", pd.Series("", table.index)).str.lower()
    if len(bad := roles[(roles != "") & ~roles.isin(ROLE_OF)]):
        raise RecapError(
            f"{path}, line {bad.index[0]}: the split is {bad.iloc[0]!r}. "
            "Give train, val or test, or leave it empty."
        )
    return table.assign(
        picture=[Picture(_find(root, name)) for name in table["image"]],
        role=roles.map({"": "", **ROLE_OF}),
        group=table.get("group", ""),
        origins=[tuple(row) for row in table.filter(NAMES["group"]).to_numpy()],
    )


def _find(root: Path, name: str) -> Path:
    """The image file, named with either kind of slash, and with or without the extension."""
    path = Path(os.path.normpath(root / name.replace("\\", "/")))
    if path.suffix.lower() in SUFFIXES:
        return path
    candidates = (Path(f"{path}{suffix}") for suffix in SUFFIXES)
    return next(filter(Path.is_file, candidates), path)


def table_in(folder: Path, stem: str) -> Path | None:
    """`labels.csv`, say, in any of a table's formats."""
    files = (folder / f"{stem}.{suffix}" for suffix in ("csv", "tsv", "xlsx"))
    return next(filter(Path.is_file, files), None)
