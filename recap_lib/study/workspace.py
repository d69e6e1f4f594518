"""A study: one cohort with its settings, its run folder and the store that it shares."""

import functools
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from recap_lib.errors import RecapError, some
from recap_lib.files import atomic, resolve, write_text
from recap_lib.kernel import injected_parameters
from recap_lib.params import Cohort, Params, Settings, load_params, with_settings
from recap_lib.params.captioning import CaptionCohort, CaptionParams, CaptionSettings
from recap_lib.params.load import Given, load_caption_params
from recap_lib.publishing.tables import to_csv
from recap_lib.store import Store, load_json, save_json

T = TypeVar("T")
W = TypeVar("W", bound="Workspace")
STORE_FOLDER = "_store"  # no cohort's name starts with an underscore
RECORDS = "sections/tables"  # what each file of a run was made from


@dataclass(frozen=True)
class Workspace:
    """What the studies of both papers have."""

    params: Params | CaptionParams
    publishes: bool = True
    memo: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False, compare=False)
    # By name, the key that each input had when this study read it.
    read: dict[str, str] = field(default_factory=dict, repr=False, compare=False, kw_only=True)
    opened: float = field(default_factory=time.monotonic, repr=False, compare=False, kw_only=True)

    @property
    def folder(self) -> Path:
        return resolve(self.params.settings.output) / self.params.cohort.name

    @property
    def store(self) -> Store:
        return Store(resolve(self.params.settings.output) / STORE_FOLDER)

    def write_table(self, name: str, table: pd.DataFrame, *, free_text: bool = False) -> None:
        """With `free_text`, a cell that a spreadsheet would run as a formula gets a leading '."""
        if self.publishes:
            text = to_csv(table) if free_text else table.to_csv(index=False, lineterminator="\n")
            write_text(self.folder / name, text)
            self.record(name, [name])

    def record(self, name: str, files: Iterable[str], *, add: bool = False) -> None:
        """Note the settings and inputs behind these files of the run folder.

        Other files that were recorded under `name` are deleted. With `add` they stay, if they came
        from the same settings and inputs. A change also marks what else is now out of date.
        """
        if not self.publishes:
            return
        path, params = made_with(self.folder, name), self.params.model_dump(mode="json")
        before = load_json(path) if path.exists() else {}
        then = before.get("read", {})
        same = "read" in before and all(before[part] == params[part] for part in params)
        same = same and all(then[key] == self.read[key] for key in then.keys() & self.read.keys())
        kept, read = {*files}, self.read
        if add and same:
            kept, read = kept | {*before["files"]}, then | read
        self.remove({*before.get("files", ())} - kept)
        save_json(path, params | {"read": read, "files": sorted(kept)})
        if before and not same and (self.folder / "report.html").exists():
            from recap_lib.publishing.page import write_page

            write_page(self)

    def remove(self, files: Iterable[str]) -> None:
        """Delete files that were recorded, and a subfolder that this leaves empty."""
        for name in files:
            path = self.folder / name
            inside = not Path(name).is_absolute() and ".." not in Path(name).parts
            if inside and (path.is_symlink() or path.is_file()):
                path.unlink()
                if not any(path.parent.iterdir()):
                    path.parent.rmdir()

    def link(self, subfolder: str, files: Mapping[str, Path]) -> None:
        """Make a subfolder of the run show exactly these stored files, under readable names."""
        if not self.publishes:
            return
        folder = self.folder / subfolder
        for old in folder.glob("*"):
            if old.is_symlink() and old.name not in files and STORE_FOLDER in old.readlink().parts:
                old.unlink(missing_ok=True)
        for name, stored in files.items():
            link, target = folder / name, Path(os.path.relpath(stored.resolve(), folder.resolve()))
            if link.is_symlink() and link.readlink() == target:
                continue
            try:
                with atomic(link) as temporary:
                    temporary.symlink_to(target)
            except OSError:  # a file system without links
                for own in stored.iterdir() if stored.is_dir() else [stored]:
                    with atomic(link / own.relative_to(stored)) as temporary:
                        shutil.copyfile(own, temporary)
        self.record(subfolder, (f"{subfolder}/{name}" for name in files))


@dataclass(frozen=True)
class Study(Workspace):
    params: Params
    trained: Mapping[str, Any] | None = field(default=None, repr=False)  # the run that predicts it

    @property
    def cohort(self) -> Cohort:
        return self.params.cohort

    @property
    def settings(self) -> Settings:
        return self.params.settings

    @property
    def survival(self) -> bool:
        return self.cohort.task == "survival"

    def variant(self, settings: Mapping[str, Any]) -> "Study":
        """The same cohort under other settings. Its results go to the store, not the run folder."""
        return Study(with_settings(self.params, settings), publishes=False)


@dataclass(frozen=True)
class CaptionStudy(Workspace):
    """A study of the ARCH track."""

    params: CaptionParams

    @property
    def cohort(self) -> CaptionCohort:
        return self.params.cohort

    @property
    def settings(self) -> CaptionSettings:
        return self.params.settings


def made_with(folder: Path, table: str) -> Path:
    return folder / RECORDS / f"{table}.json"


def open_study(cohort: Given, settings: Mapping[str, Any] | None = None) -> Study:
    """Validate a notebook's two parameters. `cohort` is a mapping or a params file's path."""
    _refuse_other_parameters()
    return Study(load_params(cohort, settings))


def open_caption_study(cohort: Given, settings: Mapping[str, Any] | None = None) -> CaptionStudy:
    """The same for notebooks 21 to 25."""
    _refuse_other_parameters()
    return CaptionStudy(load_caption_params(cohort, settings))


def _refuse_other_parameters() -> None:
    if unknown := [name for name in injected_parameters() if name not in {"cohort", "settings"}]:
        raise RecapError(
            f"papermill was given {some(unknown)}, and a notebook takes only `cohort` and "
            "`settings`. Correct the name, or move it under `settings`."
        )


def once(step: Callable[[W], T]) -> Callable[[W], T]:
    """Run a step once per opened study, however many later steps need it.

    Each caller gets tables of its own, so changing one in place changes no later result.
    """

    @functools.wraps(step)
    def remembered(study: W) -> T:
        if step not in study.memo:
            study.memo[step] = step(study)
        return _copied(study.memo[step])

    return remembered


def _copied(value: Any) -> Any:
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.copy()
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    fields = vars(value) if is_dataclass(value) else {}
    if any(isinstance(item, pd.DataFrame) for item in fields.values()):
        return replace(value, **_copied(fields))
    return value
