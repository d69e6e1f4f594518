"""Finding, decoding and safely writing files."""

import codecs
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recap_lib import limits
from recap_lib.errors import RecapError


def home() -> Path:
    """What relative paths start from: the working directory, or the parent of `notebooks/`."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def resolve(path: str | Path) -> Path:
    return home() / Path(path).expanduser()


def walk(root: Path) -> Iterator[Path]:
    """The files under a folder, through links, without hidden ones."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def read_bytes(path: Path) -> bytes:
    try:
        remedy = "Check that it is the right file, and keep only what this cohort needs."
        limits.check(path.stat().st_size, limits.FILE_BYTES, f"{path} has too many bytes", remedy)
        return path.read_bytes()
    except OSError as error:
        raise RecapError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    return decode(read_bytes(path))


def decode(raw: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a BOM; lines end in LF."""
    try:
        text = raw.decode(_encoding(raw))
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", " ")


def _encoding(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    head = raw[:200]
    for start, name in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[start::2].count(0) > 0.4 * len(head):
            return name
    return "utf-8-sig"


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RecapError(
            f"Cannot create the folder {path}: {error.strerror}. "
            "Set `output` to a folder that you can write to."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block finishes."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    make_folder(path.parent)
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """As `atomic`, for a folder. If another process finishes it first, theirs stays."""
    make_folder(temporary := path.with_name(f".{uuid.uuid4().hex}.partial"))
    try:
        yield temporary
        try:
            temporary.rename(path)
        except OSError:
            if not path.is_dir():
                raise
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
