"""Keys, and where the result of each lives."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from recap_lib.core.files import write_text


def make_key(step: str, version: int | str, *inputs: Any) -> str:
    """Hash a step's version, or its code's fingerprint, with its inputs: whole settings objects,
    parents' keys, plain data.

    Paths are refused, so that moving a file or a study never changes a key.
    """
    text = json.dumps([step, version, inputs], sort_keys=True, default=_settings_as_data)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _settings_as_data(value: Any) -> Any:
    if isinstance(value, BaseModel):
        added = getattr(value, "ADDED", {})
        return value.model_dump(exclude={k for k, v in added.items() if getattr(value, k) == v})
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

    def digest_many(self, files: Sequence[Path]) -> str:
        """The same for thousands of small files, with one note for them all."""
        note = self.path("digests", make_key("stats", 1, [_seen(file) for file in files]), ".txt")
        if not (digest := _noted(note, 32)):
            write_text(note, digest := make_key("files", 1, [_sha256(file) for file in files]))
        return digest

    def knows(self, *files: Path) -> bool:
        """Whether `digest` can answer without reading these files."""
        return all(file.exists() and _noted(self._note(file), 64) for file in files)

    def _note(self, file: Path) -> Path:
        return self.path("digests", make_key("stat", 1, _seen(file)), ".txt")

    def _digest(self, file: Path) -> str:
        note = self._note(file)
        if not (digest := _noted(note, 64)):
            write_text(note, digest := _sha256(file))
        return digest


def _noted(note: Path, digits: int) -> str:
    """The hash in a note; "" if there is none, or it is damaged."""
    text = note.read_text("latin-1") if note.exists() else ""
    return text if re.fullmatch(f"[0-9a-f]{{{digits}}}", text) else ""


def _seen(file: Path) -> tuple[str, int, int, int]:
    stat = file.stat()
    return str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
