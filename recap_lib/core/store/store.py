"""Where each result lives, and computing those that are missing."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from recap_lib.core.files import walk, write_text
from recap_lib.core.parallel import run_all
from recap_lib.core.store.checksums import sha256
from recap_lib.core.store.damage import is_stored
from recap_lib.core.store.formats import load_json, save_json
from recap_lib.core.store.keys import make_key
from recap_lib.params import Compute

T = TypeVar("T")
K = TypeVar("K")


@dataclass(frozen=True)
class Store:
    """A folder of results. A file exists only once it is complete, so there are no locks."""

    root: Path
    compute: Compute = field(default_factory=Compute, compare=False)

    def path(self, kind: str, key: str, suffix: str) -> Path:
        return self.root / kind / key[:2] / f"{key}{suffix}"

    def cached(self, kind: str, code: str, inputs: Any, compute: Callable[[], Any]) -> Any:
        """JSON data, computed only if there is none for this `code` and these `inputs`."""
        path = self.path(kind, make_key(kind, code, inputs), ".json")
        if not is_stored(path):
            save_json(path, {"value": compute()})
        return load_json(path)["value"]

    def fill(self, jobs: Mapping[Path, Callable[[], Any]], what: str, **options: Any) -> None:
        """Run each job whose file is not stored. `options` are those of `run_all`."""
        self.run({path: job for path, job in jobs.items() if not is_stored(path)}, what, **options)

    def run(self, jobs: Mapping[K, Callable[[], T]], what: str, **options: Any) -> dict[K, T]:
        results = run_all([*jobs.values()], self.compute, what, self.root, **options)
        return dict(zip(jobs, results, strict=True))

    def digest(self, *files: Path) -> str:
        """The key of input files: a hash of their content, read once per change of each file."""
        return make_key("files", 1, [self._digest(file) for file in files])

    def contents(self, root: Path, suffixes: Collection[str] = ()) -> list[Any]:
        """What stands for a file, or for those of a folder's files that have one of `suffixes`."""
        files = [root]
        if root.is_dir():
            files = [file for file in sorted(walk(root)) if file.suffix.lower() in suffixes]
            if (output := self.root.parent) not in root.parents:
                files = [file for file in files if output not in file.parents]
        readable = [file for file in files if file.is_file() and os.access(file, os.R_OK)]
        return [[file.relative_to(root).as_posix() for file in files], self.digest_many(readable)]

    def digest_many(self, files: Sequence[Path]) -> str:
        """The key of thousands of small files, with one note for them all."""
        note = self.path("digests", make_key("stats", 1, [_seen(file) for file in files]), ".txt")
        if not (digest := _noted(note, 32)):
            write_text(note, digest := make_key("files", 1, [sha256(file) for file in files]))
        return digest

    def knows(self, *files: Path) -> bool:
        """Whether `digest` can answer without reading these files."""
        return all(file.exists() and _noted(self._note(file), 64) for file in files)

    def _note(self, file: Path) -> Path:
        return self.path("digests", make_key("stat", 1, _seen(file)), ".txt")

    def _digest(self, file: Path) -> str:
        note = self._note(file)
        if not (digest := _noted(note, 64)):
            write_text(note, digest := sha256(file))
        return digest


def _noted(note: Path, digits: int) -> str:
    """The hash in a note; "" if there is none, or it is damaged."""
    text = note.read_text("latin-1") if note.exists() else ""
    return text if re.fullmatch(f"[0-9a-f]{{{digits}}}", text) else ""


def _seen(file: Path) -> tuple[str, int, int, int]:
    stat = file.stat()
    return str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
