"""Telling a whole stored result from one that a crash or a bad copy has damaged."""

import json
import uuid
from contextlib import suppress
from pathlib import Path

import safetensors

from recap_lib.core.files import walk, writing
from recap_lib.core.store.checksums import matches_checksum
from recap_lib.core.store.formats import Damaged, open_h5, reading

ENDINGS = {".jpg": b"\xff\xd9", ".png": b"IEND\xaeB`\x82", ".csv": b"\n"}


def is_stored(path: Path) -> bool:
    """Whether a result need not be computed. One that is damaged is set aside."""
    if not path.exists():
        return False
    if damaged := is_damaged(path):
        set_aside(path)
    return not damaged


def is_damaged(path: Path) -> bool:
    """Whether a file, or one in a folder, has another checksum than it was stored with; or if it
    has none, is empty, cut short or of no such format."""
    if path.is_dir():
        return any(map(is_damaged, walk(path)))
    try:
        with reading(path):
            if (matches := matches_checksum(path)) is not None:
                return not matches
            if path.suffix == ".h5":
                with open_h5(path) as file:
                    file.visititems(lambda _, item: [*item.attrs.values()] and None)
            elif path.suffix == ".safetensors":
                with path.open("rb"):  # safetensors calls a forbidden file a missing one
                    safetensors.safe_open(path, "numpy")
            elif path.suffix in (".json", ".geojson"):
                json.loads(path.read_bytes())
            elif path.suffix in ENDINGS:
                return not path.read_bytes().endswith(ENDINGS[path.suffix])
    except Damaged:
        return True
    return False


def set_aside(path: Path) -> None:
    """Nothing is deleted: the rest of a folder may have taken hours."""
    with writing(path.parent), suppress(FileNotFoundError):  # another process was first
        path.rename(path.with_name(f".{uuid.uuid4().hex}.damaged"))
        print(f"Warning: {path} is damaged, so its step computes it again.", flush=True)
