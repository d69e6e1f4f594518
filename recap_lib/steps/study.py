"""A study: one cohort with its settings, its run folder and the store that it shares."""

import functools
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from recap_lib.errors import RecapError, some
from recap_lib.files import atomic, resolve, write_text
from recap_lib.kernel import injected_parameters
from recap_lib.params import Cohort, Params, Settings, load_params, with_settings
from recap_lib.store import Store, save_json

T = TypeVar("T")
STORE_FOLDER = "_store"  # no cohort's name starts with an underscore


@dataclass(frozen=True)
class Study:
    params: Params
    publishes: bool = True
    memo: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def cohort(self) -> Cohort:
        return self.params.cohort

    @property
    def settings(self) -> Settings:
        return self.params.settings

    @property
    def survival(self) -> bool:
        return self.cohort.task == "survival"

    @property
    def folder(self) -> Path:
        return resolve(self.settings.output) / self.cohort.name

    @property
    def store(self) -> Store:
        return Store(resolve(self.settings.output) / STORE_FOLDER)

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        if self.publishes:
            write_text(self.folder / name, table.to_csv(index=False, lineterminator="\n"))
            # A later step can rewrite an earlier one's table, so each says what it was made with.
            save_json(made_with(self.folder, name), self.params.model_dump(mode="json"))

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
            with atomic(link) as temporary:
                try:
                    temporary.symlink_to(target)
                except OSError:  # a file system without links
                    shutil.copyfile(stored, temporary)

    def variant(self, settings: Mapping[str, Any]) -> "Study":
        """The same cohort under other settings. Its results go to the store, not the run folder."""
        return Study(with_settings(self.params, settings), publishes=False)


def made_with(folder: Path, table: str) -> Path:
    return folder / "sections" / "tables" / f"{table}.json"


def open_study(
    cohort: str | Path | Mapping[str, Any], settings: Mapping[str, Any] | None = None
) -> Study:
    """Validate a notebook's two parameters. `cohort` is a mapping or a params file's path."""
    if unknown := [name for name in injected_parameters() if name not in {"cohort", "settings"}]:
        raise RecapError(
            f"papermill was given {some(unknown)}, and a notebook takes only `cohort` and "
            "`settings`. Correct the name, or move it under `settings`."
        )
    return Study(load_params(cohort, settings))


def once(step: Callable[[Study], T]) -> Callable[[Study], T]:
    """Run a step once per opened study, however many later steps need it."""

    @functools.wraps(step)
    def remembered(study: Study) -> T:
        if step not in study.memo:
            study.memo[step] = step(study)
        return study.memo[step]

    return remembered
