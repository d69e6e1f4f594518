"""Bags with captions: the ARCH release, a table of `image, caption, bag`, or COCO's captions."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from recap_lib.captioning.data.dataset import Example
from recap_lib.captioning.data.listing import read_listing, table_in
from recap_lib.captioning.data.pictures import SUFFIXES, Picture, open_zip
from recap_lib.errors import RecapError
from recap_lib.files import read_text, resolve, walk
from recap_lib.params.captioning import Source

RELEASE = "captions.json"
KEEP = dict.fromkeys(("yes", "y", "1", "true", "x"), True)
KEEP |= dict.fromkeys(("no", "n", "0", "false", ""), False)


def read_bags(path: Path, source: Source) -> list[Example]:
    """Every bag that is listed, whether or not its images are there."""
    if path.is_dir() and (table := table_in(path, "captions")):
        path = table
    if path.suffix.lower() == ".json" and path.is_file():
        if "annotations" in (data := parse_json(read_text(path), path)):
            return _coco(data, path, resolve(source.images) if source.images else path.parent)
        return _release(data, path, _by_stem(Picture(own) for own in walk(path.parent)))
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


def _releases(path: Path) -> Iterator[list[Example]]:
    """A folder may hold both sets, as archives, unpacked, or both ways."""
    if path.is_dir():
        files = [Picture(own) for own in sorted(walk(path))]
        for own in files:
            if own.file.suffix.lower() == ".zip" and not own.file.with_suffix("").is_dir():
                yield from _releases(own.file)
    else:
        files = [Picture(path, name) for name in sorted(open_zip(path).namelist())]
    files = [own for own in files if "__MACOSX" not in Path(str(own)).parts]
    for own in files:
        if own.name == RELEASE:
            raw = open_zip(path).read(own.member) if own.member else None
            text = read_text(own.file) if raw is None else raw.decode("utf-8-sig", "replace")
            beside = (
                each for each in files if str(each).startswith(str(own).removesuffix(RELEASE))
            )
            yield _release(parse_json(text, own), Path(str(own)), _by_stem(beside))


def _by_stem(files: Iterator[Picture]) -> dict[str, Picture]:
    named = ((PurePosixPath(own.name), own) for own in files)
    return {name.stem: own for name, own in named if name.suffix.lower() in SUFFIXES}


def _release(data: Any, origin: Path, pictures: dict[str, Picture]) -> list[Example]:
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
        bags[
            str(row.get("figure_id", "")), "" if "figure_id" in row else caption or row["uuid"]
        ].append(row)
    return [
        Example(
            f"{origin.parent.name}/{figure or rows[0]['uuid']}",
            tuple(
                pictures.get(row["uuid"]) or Picture(origin.parent / "images" / row["uuid"])
                for row in rows
            ),
            _joined([row["caption"] or "" for row in rows]),
        )
        for (figure, _), rows in bags.items()
    ]


def _table(path: Path, source: Source) -> list[Example]:
    """Without a `bag`, an image is its own. With a `keep` column, only rows marked yes count."""
    table = read_listing(path, source, "caption")
    if "keep" in table:
        marks = table["keep"].str.lower()
        if len(bad := marks[~marks.isin(KEEP)]):
            raise RecapError(
                f"{path}, line {bad.index[0]}: keep is {bad.iloc[0]!r}. Give yes or no."
            )
        table = table[marks.map(KEEP).astype(bool)]
    bags = table["bag"].where(table["bag"] != "", table["image"]) if "bag" in table else "image"
    return [
        Example(
            str(name),
            tuple(dict.fromkeys(rows["picture"])),
            _joined([re.sub(r"^'(?=[=+@-])", "", own) for own in rows["caption"]]),
            group=rows["group"].max(),
            role=next(
                (own for own in ("test", "validation", "train") if own in {*rows["role"]}), ""
            ),
        )
        for name, rows in table.groupby(bags)
    ]


def _coco(data: dict[str, Any], origin: Path, root: Path) -> list[Example]:
    try:
        captions = defaultdict(list)
        for own in data["annotations"]:
            captions[own["image_id"]].append(_tidy(own["caption"]))
        return [
            Example(
                str(own["id"]),
                (Picture(root / own["file_name"]),),
                tuple(filter(None, captions[own["id"]])),
            )
            for own in data["images"]
        ]
    except (KeyError, TypeError) as error:
        raise RecapError(
            f"{origin} lacks {error}, which COCO's captions have. Give a captions_*.json."
        ) from error


def _tidy(caption: str) -> str:
    return " ".join(str(caption).split())


def _joined(captions: list[str]) -> tuple[str, ...]:
    """A bag has one caption: that of its images, or each distinct one in turn."""
    whole = " ".join(dict.fromkeys(filter(None, map(_tidy, captions))))
    return (whole,) if whole else ()
