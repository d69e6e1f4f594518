"""Images with classes or with masks."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from recap_lib.arch.data.dataset import Sample
from recap_lib.arch.data.listing import read_listing, table_in
from recap_lib.arch.data.pictures import SUFFIXES, Picture
from recap_lib.cohort.missing import is_missing_label
from recap_lib.cohort.published import ROLE_OF
from recap_lib.cohort.values import tidy_labels
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import walk
from recap_lib.params.captioning import DatasetSource


def read_classes(path: Path, source: DatasetSource) -> list[Sample]:
    """A table of `image, label`, a folder with one as labels.csv, or a folder of classes.

    Train, val and test may be folders at either level. In a table, `a|b` gives two labels.
    """
    if table := (table_in(path, "labels") if path.is_dir() else path):
        return _class_table(table, source)
    examples, subfolders = [], dict[str, set[str]]()
    for file in _images(path):
        folders = file.relative_to(path).parts[:-1]
        roles = [ROLE_OF[folder.lower()] for folder in folders if folder.lower() in ROLE_OF]
        names = tuple(folder for folder in folders if folder.lower() not in ROLE_OF)
        name = "/".join((*folders, file.name))
        examples.append(Sample(name, (Picture(file),), labels=names[:1], role="".join(roles[:1])))
        subfolders.setdefault("".join(names[:1]), set()).update(names[1:2])
    first, *others = subfolders.values()
    if others and len(first) > 1 and all(other == first for other in others):
        raise RecapError(
            f"{path}: the folders {format_list(subfolders, 3)} each hold "
            f"{format_list(sorted(first), 3)}, so either could be the classes. Name the outer "
            "ones train and test, or write a labels.csv."
        )
    return examples


def _class_table(path: Path, source: DatasetSource) -> list[Sample]:
    table = read_listing(path, source, "label")
    names = table["label"].str.split("|", regex=False).explode().str.strip()
    names = tidy_labels(names[~is_missing_label(names)])
    labels = names.groupby(level=0).agg(lambda row_names: tuple(sorted({*row_names}))).to_dict()
    table["labels"] = pd.Series([labels.get(line, ()) for line in table.index], table.index)
    table = table.drop_duplicates(["picture", "labels", "role"])
    if len(conflicting := table[table.duplicated("picture", keep=False)]):
        lines = conflicting.index[conflicting["picture"] == conflicting["picture"].iloc[0]]
        raise RecapError(
            f"{path}: lines {format_list(lines)} give one image different labels or splits. "
            "Keep one row, with several labels as a|b."
        )
    return [
        Sample(
            row.image,
            (row.picture,),
            labels=row.labels,
            group=row.group,
            role=row.role,
            origins=row.origins,
        )
        for row in table.sort_values("picture").itertuples()
    ]


def read_masks(path: Path, _: DatasetSource) -> list[Sample]:
    """`images/` and `masks/`, paired by name; they may lie inside train, val and test."""
    files = _images(path) if path.is_dir() else []
    paired: dict[str, dict[tuple[str, ...], Path]] = {"images": {}, "masks": {}}
    for file in files:
        folders = [folder.lower() for folder in file.relative_to(path).parts[:-1]]
        for kind in paired.keys() & {*folders}:
            name = re.sub(r"[_-](mask|anno)$", "", file.stem)
            paired[kind][*(folder for folder in folders if folder != kind), name] = file
    if not (paired["images"] and paired["masks"]):
        raise RecapError(f"{path} needs the folders images and masks, with files of like names.")
    masks = paired["masks"].values()
    if lossy := [file for file in masks if file.suffix.lower() in {".jpg", ".jpeg"}]:
        raise RecapError(
            f"The mask {lossy[0]} is a JPEG, which blurs its values. Save masks as PNG."
        )
    return [
        Sample(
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
    values, objects = values[np.ix_(rows, columns)], np.zeros((side_px, side_px), np.int32)
    numbers = np.searchsorted(np.union1d(values, 0), values)
    total = 0
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        parts, count = ndimage.label(numbers[box] == number, np.ones((3, 3)))
        objects[box] += np.where(parts > 0, parts + total, 0)
        total += count
    return objects


def _images(folder: Path) -> list[Path]:
    files = (file for file in walk(folder) if "__MACOSX" not in file.parts)
    if not (images := sorted(file for file in files if file.suffix.lower() in SUFFIXES)):
        raise RecapError(f"{folder} holds no images. Correct the path, or unpack them there.")
    return images
