"""The one place where a run folder's files are written and deleted."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.core.errors import RecapError
from recap_lib.core.files import atomic, read_text, write_text, writing
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.store import is_damaged, save_json
from recap_lib.report.manifest import Record, read_records

UNFINISHED = {"data: its step was stopped": True}


@dataclass(frozen=True)
class Kept:
    """A file that is never out of date and never deleted, such as one that a person edits."""

    content: str | Path | Mapping[str, Any]  # a stored file is copied, if there is none yet


class WithParams(dict[str, Any]):
    """JSON data that is written with the study's whole params."""


class Writer:
    """Writes one step's files, in place of those that it wrote before."""

    def __init__(self, folder: Path, record: Record) -> None:
        self.folder, self.record, self._before = folder, record, set[str]()
        if earlier := Record.find(record.path):
            self._before = {*earlier.files}
            earlier.parts = earlier.parts and UNFINISHED
            earlier.save()

    def write(self, name: str, content: Any) -> None:
        """A table, text, bytes or JSON data; or a stored path, which is linked."""
        path = self.folder / name
        match content:
            case Kept(str(text)):
                if not path.exists() or read_text(path) != text:
                    write_text(path, text)
                return
            case Kept(Path() as stored):
                if not path.exists():
                    with atomic(path) as temporary:
                        shutil.copyfile(stored, temporary)
                return
            case Kept(data):
                save_json(path, data)  # type: ignore[arg-type]
                return
            case pd.DataFrame():
                write_text(path, to_csv(content))
            case str():
                write_text(path, content)
            case bytes():
                with atomic(path) as temporary:
                    temporary.write_bytes(content)
            case Path():
                _link(path, content)
            case WithParams():
                params = {part: self.record.run[part] for part in ("cohort", "settings")}
                save_json(path, content | {"params": params})
            case _:
                save_json(path, content)
        self.record.files[name] = _size(path)

    def finish(self) -> None:
        """Delete what the step made before and no longer does. A file has one record, so any
        other that lists one of these gives it up."""
        written = self.record.files.keys()
        before = self._before
        for other in read_records(self.folder):
            if other.path == self.record.path or not other.files.keys() & written:
                continue
            if other.parts is None and not other.items:  # it is of this step too
                before |= other.files.keys()
                other.path.unlink()
            else:
                other.refined += other.files.keys() & written
                other.files = {name: n for name, n in other.files.items() if name not in written}
                other.save()
        remove(self.folder, before - written)
        self.record.save()


def is_intact(folder: Path, record: Record) -> bool:
    """Whether its files are there as they were written."""
    return all((folder / name).exists() for name in record.refined) and all(
        (path := folder / name).exists()
        and _size(path) == size
        and not (path.is_symlink() and is_damaged(path))
        for name, size in record.files.items()
    )


def _size(path: Path) -> int:
    return 0 if path.is_symlink() or path.is_dir() else path.stat().st_size


def remove(folder: Path, files: Iterable[str]) -> None:
    """Delete files that were recorded, and a subfolder that this leaves empty."""
    for name in files:
        path = folder / name
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        if inside and (path.is_symlink() or path.is_file()):
            with writing(path.parent):
                path.unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()


def _link(link: Path, stored: Path) -> None:
    target = Path(os.path.relpath(stored.resolve(), link.parent.resolve()))
    if link.is_symlink() and link.readlink() == target:
        return
    try:
        with atomic(link) as temporary:
            temporary.symlink_to(target)
    except (OSError, RecapError):  # a file system without links
        for file in stored.iterdir() if stored.is_dir() else [stored]:
            with atomic(link / file.relative_to(stored)) as temporary:
                shutil.copyfile(file, temporary)
