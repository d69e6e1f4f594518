"""Images with classes or with masks."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from recap_lib.captioning.data.dataset import Example
from recap_lib.captioning.data.listing import read_listing, table_in
from recap_lib.captioning.data.pictures import SUFFIXES, Picture
from recap_lib.cohort.published import ROLE_OF
from recap_lib.cohort.values import missing_labels, tidy_labels
from recap_lib.errors import RecapError, some
from recap_lib.files import walk
from recap_lib.params.captioning import Source


def read_classes(path: Path, source: Source) -> list[Example]:
    """A table of `image, label`, a folder with one as labels.csv, or a folder of classes.

    Train, val and test may be folders at either level. In a table, `a|b` gives two labels.
    """
    if table := (table_in(path, "labels") if path.is_dir() else path):
        return _class_table(table, source)
    found, inner = [], dict[str, set[str]]()
    for file in _images(path):
        folders = file.relative_to(path).parts[:-1]
        roles = [ROLE_OF[own.lower()] for own in folders if own.lower() in ROLE_OF]
        names = tuple(own for own in folders if own.lower() not in ROLE_OF)
        name = "/".join((*folders, file.name))
        found.append(Example(name, (Picture(file),), labels=names[:1], role="".join(roles[:1])))
        inner.setdefault("".join(names[:1]), set()).update(names[1:2])
    first, *others = inner.values()
    if others and len(first) > 1 and all(own == first for own in others):
        raise RecapError(
            f"{path}: the folders {some(inner, 3)} each hold {some(sorted(first), 3)}, so either "
            "could be the classes. Name the outer ones train and test, or write a labels.csv."
        )
    return found


def _class_table(path: Path, source: Source) -> list[Example]:
    table = read_listing(path, source, "label")
    each = table["label"].str.split("|", regex=False).explode().str.strip()
    each = tidy_labels(each[~each.str.lower().isin(missing_labels(each))])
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
    if lossy := [
        own for own in paired["masks"].values() if own.suffix.lower() in {".jpg", ".jpeg"}
    ]:
        raise RecapError(
            f"The mask {lossy[0]} is a JPEG, which blurs its values. Save masks as PNG."
        )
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
    numbers = np.searchsorted(np.union1d(values, 0), values)
    total = 0
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        parts, count = ndimage.label(numbers[box] == number, np.ones((3, 3)))
        found[box] += np.where(parts > 0, parts + total, 0)
        total += count
    return found


def _images(folder: Path) -> list[Path]:
    files = (own for own in walk(folder) if "__MACOSX" not in own.parts)
    if not (found := sorted(own for own in files if own.suffix.lower() in SUFFIXES)):
        raise RecapError(f"{folder} holds no images. Correct the path, or unpack them there.")
    return found
