"""A stored file's checksum, in a hidden file beside it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recap_lib.core.files import atomic, atomic_folder, walk

STORE_FOLDER = "_store"  # no cohort's name starts with an underscore


@contextmanager
def checksummed(path: Path) -> Iterator[Path]:
    """As `atomic`. Two processes may store one result in different bytes, so each adds its own."""
    with atomic(path) as temporary:
        yield temporary
        if STORE_FOLDER in path.parts:  # a folder for people holds no hidden files
            _add(path, sha256(temporary))


@contextmanager
def checksummed_folder(path: Path) -> Iterator[Path]:
    with atomic_folder(path) as temporary:
        yield temporary
        for file in [*walk(temporary)]:
            _add(file, sha256(file))


def matches_checksum(path: Path) -> bool | None:
    """None for a file that was stored without one. It is read once after each change or copy."""
    if not (beside := _beside(path := path.resolve())).exists():
        return None
    lines, stat = beside.read_text("latin-1").splitlines(), path.stat()
    if (verified := f"verified {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}") in lines:
        return True
    if not (sums := [line for line in lines if len(line) == 64 and line.isalnum()]):
        return None
    if matches := sha256(path) in sums:
        with suppress(OSError):  # a store that may only be read
            _add(path, verified)
    return matches


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _add(path: Path, line: str) -> None:
    with _beside(path).open("a", encoding="ascii") as file:
        file.write(f"{line}\n")
