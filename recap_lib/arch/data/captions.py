"""Bags with captions: the ARCH release, a table of `image, caption, bag`, or COCO's captions."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from recap_lib.arch.data.dataset import Sample
from recap_lib.arch.data.listing import read_listing, table_in
from recap_lib.arch.data.pictures import SUFFIXES, Picture, open_zip
from recap_lib.core.errors import RecapError
from recap_lib.core.files import decode, read_text, resolve, walk
from recap_lib.params.captioning import DatasetSource

RELEASE = "captions.json"
KEEP = dict.fromkeys(("yes", "y", "1", "true", "x"), True)
KEEP |= dict.fromkeys(("no", "n", "0", "false", ""), False)


def read_bags(path: Path, source: DatasetSource) -> list[Sample]:
    """Every bag that is listed, whether or not its images are there."""
    if path.is_dir() and (table := table_in(path, "captions")):
        path = table
    if path.suffix.lower() == ".json" and path.is_file():
        if "annotations" in (data := parse_json(read_text(path), path)):
            return _coco(data, path, resolve(source.images) if source.images else path.parent)
        return _release(data, path, _by_stem(Picture(file) for file in walk(path.parent)))
    if path.is_dir() or path.suffix.lower() == ".zip":
        if bags := [bag for part in _releases(path) for bag in part]:
            return bags
        raise RecapError(
            f"{path} holds no {RELEASE} and no captions.csv. Give ARCH's zip or folder as it was "
            "downloaded, a table of image, caption and bag, or COCO's captions file."
        )
    return _table(path, source)


def parse_json(text: str, origin: object) -> Any:
    try:
        if isinstance(data := json.loads(text), dict | list):
            return data
        raise ValueError("it holds a single value")
    except ValueError as error:
        raise RecapError(f"{origin} is not valid JSON ({error}). Get it again.") from error


def _releases(path: Path) -> Iterator[list[Sample]]:
    """A folder may hold both sets, as archives, unpacked, or both ways."""
    if path.is_dir():
        entries = [Picture(file) for file in sorted(walk(path))]
        for entry in entries:
            if entry.file.suffix.lower() == ".zip" and not entry.file.with_suffix("").is_dir():
                yield from _releases(entry.file)
    else:
        entries = [Picture(path, name) for name in sorted(open_zip(path).namelist())]
    entries = [entry for entry in entries if "__MACOSX" not in Path(str(entry)).parts]
    for entry in entries:
        if entry.name == RELEASE:
            raw = open_zip(path).read(entry.member) if entry.member else None
            text = read_text(entry.file) if raw is None else decode(raw, str(entry))
            folder = str(entry).removesuffix(RELEASE)
            in_folder = (other for other in entries if str(other).startswith(folder))
            yield _release(parse_json(text, entry), Path(str(entry)), _by_stem(in_folder))


def _by_stem(pictures: Iterator[Picture]) -> dict[str, Picture]:
    named = ((PurePosixPath(picture.name), picture) for picture in pictures)
    return {name.stem: picture for name, picture in named if name.suffix.lower() in SUFFIXES}


def _release(data: Any, origin: Path, pictures: dict[str, Picture]) -> list[Sample]:
    """A figure is a bag; its id stays text, since "010" and "10" differ. PubMed's rows have no
    figure, so there the images of one caption form the bag.
    """
    bags: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for row in data.values() if isinstance(data, dict) else data:
        if not (isinstance(row, dict) and {"uuid", "caption"} <= row.keys()):
            raise RecapError(
                f"{origin} is not in ARCH's layout: each entry needs `uuid` and `caption`. "
                "Give other data as a table of image, caption and bag."
            )
        caption = _tidy(row["caption"] or "")
        if "figure_id" in row:
            bags[str(row["figure_id"]), ""].append(row)
        else:
            bags["", caption or row["uuid"]].append(row)
    samples, folder = [], origin.parent
    for (figure, _), rows in bags.items():
        ids = [row["uuid"] for row in rows]
        images = tuple(pictures.get(uuid) or Picture(folder / "images" / uuid) for uuid in ids)
        captions = one_caption([row["caption"] or "" for row in rows])
        samples.append(Sample(f"{folder.name}/{figure or ids[0]}", images, captions))
    return samples


def kept_rows(path: Path, source: DatasetSource) -> pd.DataFrame:
    """With a `keep` column, only rows marked yes count."""
    table = read_listing(path, source, "caption")
    if "keep" not in table:
        return table
    marks = table["keep"].str.lower()
    if len(bad := marks[~marks.isin(KEEP)]):
        raise RecapError(f"{path}, line {bad.index[0]}: keep is {bad.iloc[0]!r}. Give yes or no.")
    return table[marks.map(KEEP).astype(bool)]


def _table(path: Path, source: DatasetSource) -> list[Sample]:
    """Without a `bag`, each image is a bag."""
    table = kept_rows(path, source)
    bags = table["bag"].where(table["bag"] != "", table["image"]) if "bag" in table else "image"
    return [
        Sample(
            str(name),
            tuple(dict.fromkeys(rows["picture"])),
            one_caption([re.sub(r"^'(?=[=+@-])", "", caption) for caption in rows["caption"]]),
            group=rows["group"].max(),
            origins=tuple(rows["origins"].explode().dropna().unique()),
            role=min(rows["role"], key=("test", "validation", "train", "").index),
        )
        for name, rows in table.groupby(bags)
    ]


def _coco(data: dict[str, Any], origin: Path, root: Path) -> list[Sample]:
    try:
        captions = defaultdict(list)
        for annotation in data["annotations"]:
            captions[annotation["image_id"]].append(_tidy(annotation["caption"]))
        samples = []
        for image in data["images"]:
            texts = tuple(filter(None, captions[image["id"]]))
            samples.append(Sample(str(image["id"]), (Picture(root / image["file_name"]),), texts))
        return samples
    except (KeyError, TypeError) as error:
        raise RecapError(
            f"{origin} lacks {error}, which COCO's captions have. Give a captions_*.json."
        ) from error


def _tidy(caption: str) -> str:
    return " ".join(str(caption).split())


def one_caption(captions: list[str]) -> tuple[str, ...]:
    """A bag has one caption: the distinct captions of its images, joined in order."""
    whole = " ".join(dict.fromkeys(filter(None, map(_tidy, captions))))
    return (whole,) if whole else ()
