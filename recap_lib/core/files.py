"""Finding, decoding and safely writing files."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recap_lib.core import limits
from recap_lib.core.errors import RecapError

FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
FORBIDDEN = errno.EROFS, errno.EACCES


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
    single_bytes = len(text) == len(raw)  # in other codecs, a short line can pass for UTF-8
    for number, line in enumerate(raw.splitlines() if single_bytes else (), 1):
        if not line.isascii() and line.decode(errors="ignore").encode() == line:
            raise RecapError(
                f"{source} is Unicode on line {number}, but cohort.encoding is {encoding}. Save "
                "all of the cohort's tables and reports as UTF-8, and remove cohort.encoding."
            )
    with suppress(UnicodeDecodeError):
        if raw.decode(json.detect_encoding(raw)) != text:
            raise RecapError(
                f"{source} is Unicode, but cohort.encoding is {encoding}. Save all of the "
                "cohort's tables and reports as UTF-8, and remove cohort.encoding."
            )


def _normalise(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", " ")


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Turn a full disk, a spent quota or a read-only folder into an error that names the folder.

    HDF5, safetensors and tokenizers raise errors of their own, which quote the system's words.
    """
    try:
        yield
    except RecapError:
        raise
    except Exception as error:
        code = next((code for code in FULL + FORBIDDEN if os.strerror(code) in str(error)), None)
        file = getattr(error, "filename", None) or folder
        if code is None or (code == errno.EACCES and not Path(file).is_relative_to(folder)):
            raise  # such as an input that may not be read
        remedy = "Free some space there" if code in FULL else "Get write access to it"
        raise RecapError(
            f"Cannot write to {folder}: {os.strerror(code)}. {remedy}, or choose another folder "
            "(a run's is the setting `output`). Then run again: finished results are kept."
        ) from error


def make_folder(path: Path) -> None:
    try:
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RecapError(
            f"Cannot create the folder {path}: {error.strerror}. "
            "Choose a folder that you can write to (a run's is the setting `output`)."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block finishes."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    make_folder(path.parent)
    with writing(path.parent):
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """As `atomic`, for a folder. If another process finishes first, its folder is kept."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    make_folder(path.parent)
    with writing(path.parent):
        try:
            temporary.mkdir()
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
