"""Images with classes or with masks."""

import re
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from recap_lib.captioning.data.dataset import Example
from recap_lib.captioning.data.listing import read_listing, table_in
from recap_lib.captioning.data.pictures import SUFFIXES, Picture
from recap_lib.cohort.published import ROLE_OF
from recap_lib.cohort.values import MISSING, tidy_labels
from recap_lib.errors import RecapError, some
from recap_lib.files import walk
from recap_lib.params.captioning import Source


def read_classes(path: Path, source: Source) -> list[Example]:
    """A table of `image, label`, a folder with one as labels.csv, or a folder of classes.

    The class folders may lie inside train, val and test. In a table, `a|b` gives two labels.
    """
    if table := (table_in(path, "labels") if path.is_dir() else path):
        return _class_table(table, source)
    found = []
    for file in _images(path):
        folders = file.relative_to(path).parts[:-1]
        role = ROLE_OF.get(folders[0].lower(), "") if len(folders) > 1 else ""
        labels = folders[bool(role) :][:1]
        found.append(
            Example("/".join((*folders, file.name)), (Picture(file),), labels=labels, role=role)
        )
    return found


def _class_table(path: Path, source: Source) -> list[Example]:
    table = read_listing(path, source, "label")
    each = table["label"].str.split(r"[|;]").explode().str.strip()
    each = tidy_labels(each[~each.str.lower().isin(MISSING)])
    labels = each.groupby(level=0).agg(lambda own: tuple(sorted({*own}))).to_dict()
    table["labels"] = pd.Series([labels.get(line, ()) for line in table.index], table.index)
    table = table.drop_duplicates(["picture", "labels", "role"])
    if len(twice := table[table.duplicated("picture", keep=False)]):
        lines = twice.index[twice["picture"] == twice["picture"].iloc[0]]
        raise RecapError(
            f"{path}: lines {some(lines)} give one image different labels or splits. "
            "Keep one row, with several labels as a|b."
        )
    return [
        Example(row.image, (row.picture,), labels=row.labels, group=row.group, role=row.role)
        for row in table.sort_values("picture").itertuples()
    ]


def read_masks(path: Path, _: Source) -> list[Example]:
    """`images/` and `masks/`, paired by name; they may lie inside train, val and test."""
    files = _images(path) if path.is_dir() else []
    paired: dict[str, dict[tuple[str, ...], Path]] = {"images": {}, "masks": {}}
    for file in files:
        folders = [own.lower() for own in file.relative_to(path).parts[:-1]]
        for kind in paired.keys() & {*folders}:
            name = re.sub(r"[_-](mask|anno)$", "", file.stem)
            paired[kind][*(own for own in folders if own != kind), name] = file
    if not (paired["images"] and paired["masks"]):
        raise RecapError(f"{path} needs the folders images and masks, with files of like names.")
    return [
        Example(
            "/".join(key),
            (Picture(file),),
            mask=Picture(paired["masks"][key]) if key in paired["masks"] else None,
            role=ROLE_OF.get(key[0], "") if len(key) > 1 else "",
        )
        for key, file in paired["images"].items()
    ]


def instances(mask: Picture, side_px: int) -> np.ndarray:
    """[S, S]: 0 for background, and a number for each connected region of one value."""
    values = mask.numbers()
    rows, columns = (((np.arange(side_px) + 0.5) * n / side_px).astype(int) for n in values.shape)
    values, found = values[np.ix_(rows, columns)], np.zeros((side_px, side_px), np.int32)
    for value in np.unique(values[values > 0]):
        parts = cv2.connectedComponents((values == value).astype(np.uint8))[1]
        found = np.where(parts > 0, parts + found.max(), found)
    return found


def _images(folder: Path) -> list[Path]:
    files = (own for own in walk(folder) if "__MACOSX" not in own.parts)
    if not (found := sorted(own for own in files if own.suffix.lower() in SUFFIXES)):
        raise RecapError(f"{folder} holds no images. Correct the path, or unpack them there.")
    return found
