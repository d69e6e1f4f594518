"""Finding, decoding and safely writing files."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


def read_text(path: Path, *, encoding: str | None = None) -> str:
    return decode(read_bytes(path), str(path), encoding)


def decode(raw: bytes, source: str, encoding: str | None = None, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a BOM, unless `encoding` names another codec.

    Lines end in LF. `source` names the file in errors.
    """
    try:
        text = raw.decode(encoding or json.detect_encoding(raw), errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        line = _normalise(before).count("\n") + 1
        raise RecapError(
            f"{source}, line {line}: byte 0x{error.object[error.start]:02X} is not valid "
            f"{encoding or error.encoding}. Correct that character, or save the file as UTF-8. If "
            "a slide cohort's tables and reports are all in another encoding, name it in "
            "cohort.encoding, such as cp1252."
        ) from error
    if encoding and errors == "strict":
        _refuse_misread_unicode(raw, text, source, encoding)
    return _normalise(text)


def _refuse_misread_unicode(raw: bytes, text: str, source: str, encoding: str) -> None:
    """A codec such as cp1252 accepts UTF-8 too, and turns each accent into two wrong letters."""
    with suppress(UnicodeDecodeError):
        if raw.decode(json.detect_encoding(raw)) != text:
            raise RecapError(
                f"{source} is Unicode, but cohort.encoding is {encoding}. Save all of the "
                "cohort's tables and reports as UTF-8, and remove cohort.encoding."
            )


def _normalise(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", " ")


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
    """As `atomic`, for a folder. If another process finishes first, its folder is kept."""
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
