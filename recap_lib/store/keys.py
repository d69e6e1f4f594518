"""Keys, and where the result of each lives."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from recap_lib.files import write_text


def make_key(step: str, version: int, *inputs: Any) -> str:
    """Hash a step's version with its inputs: whole settings objects, parents' keys, plain data.

    Paths are refused, so that moving a file or a study never changes a key.
    """
    text = json.dumps([step, version, inputs], sort_keys=True, default=_settings_as_data)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _settings_as_data(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    raise TypeError(f"a {type(value).__name__} cannot be part of a key")


@dataclass(frozen=True)
class Store:
    """A folder of results. A file exists only once it is complete, so there are no locks."""

    root: Path

    def path(self, kind: str, key: str, suffix: str) -> Path:
        return self.root / kind / key[:2] / f"{key}{suffix}"

    def digest(self, *files: Path) -> str:
        """The key of input files: a hash of their content, read once per change of each file."""
        return make_key("files", 1, [self._digest(file) for file in files])

    def knows(self, *files: Path) -> bool:
        """Whether `digest` can answer without reading these files."""
        return all(file.exists() and self._note(file).exists() for file in files)

    def _note(self, file: Path) -> Path:
        stat = file.stat()
        seen = (str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return self.path("digests", make_key("stat", 1, seen), ".txt")

    def _digest(self, file: Path) -> str:
        note = self._note(file)
        if note.exists() and (digest := note.read_text()):
            return digest
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        write_text(note, digest)
        return digest
