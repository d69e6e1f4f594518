"""What each file of a run folder was made from, and so which are out of date."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recap_lib.core.errors import format_list
from recap_lib.core.step import CODE, DATA
from recap_lib.core.store import is_stored, load_json, save_json

SECTIONS = "sections"  # a record for each section of report.html
STEPS = "sections/steps"  # and for each other step's files
UNKEYED = "sections/tables"  # the same, from before steps had keys
EARLIER_VERSION = "An earlier version of ReCAP made it."


@dataclass
class Record:
    path: Path
    run: dict[str, Any]  # its params, and when, where and with which versions it was made
    files: dict[str, int | None] = field(default_factory=dict)  # by name in the folder, the size
    refined: list[str] = field(default_factory=list)  # its files that a later step wrote again
    parts: dict[str, Any] | None = None  # of its step's key
    library: str = ""  # with any other, even a caption may differ
    overrides: list[str] = field(default_factory=list)  # settings that its params file lacks
    notebook: str = ""  # that was being run
    title: str = ""
    items: list[dict[str, Any]] = field(default_factory=list)  # what report.html shows

    @property
    def name(self) -> str:
        return self.path.stem

    @classmethod
    def load(cls, path: Path) -> "Record":
        data = load_json(path)
        if "run" not in data:
            return cls(path, data, dict.fromkeys(data.get("files", [path.stem])))
        data.setdefault("files", dict.fromkeys(_files_of(data["items"])))
        return cls(path, **data)

    @classmethod
    def find(cls, path: Path) -> "Record | None":
        return cls.load(path) if is_stored(path) else None

    def save(self) -> None:
        save_json(self.path, {name: value for name, value in vars(self).items() if name != "path"})


def _files_of(items: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for item in items:
        if "image" in item:
            yield from (item["image"], item["image"].removesuffix("png") + "pdf")
        if "table" in item:
            yield from (f"{item['table']}.{suffix}" for suffix in ("csv", "md", "tex"))


def read_records(folder: Path, *kinds: str) -> list[Record]:
    """By default all of them; the sections come last, in the notebooks' order."""
    kinds = kinds or (UNKEYED, STEPS, SECTIONS)
    paths = (path for kind in kinds for path in sorted(folder.glob(f"{kind}/*.json")))
    return [*filter(None, map(Record.find, paths))]


def why_stale(then: Mapping[str, Any] | None, now: Mapping[str, Any]) -> list[str]:
    """A sentence for each kind of part in which two keys differ; none if they are the same."""
    if then is None:
        return [EARLIER_VERSION]
    changed = [name for name in {**then, **now} if then.get(name) != now.get(name)]
    data = [name.removeprefix(DATA) for name in changed if name.startswith(DATA)]
    settings = [name for name in changed if name != CODE and not name.startswith(DATA)]
    was = format_list((f"{name} was {then[name]}" for name in settings if name in then), 8)
    reasons = {
        f"It was made with other settings: {was}.": was,
        f"The data has changed since it was made: {format_list(data, 8)}.": data,
        "The code that made it has changed.": CODE in changed,
    }
    return [sentence for sentence, holds in reasons.items() if holds]
