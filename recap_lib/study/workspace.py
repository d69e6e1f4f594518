"""A study: one cohort with its settings, its run folder and the store that it shares."""

import functools
import os
import shutil
import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pandas as pd

from recap_lib.core.described import Described
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import atomic, resolve, write_text, writing
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.store import Store, is_stored, load_json, make_key, save_json
from recap_lib.params import Cohort, Params, Settings, with_settings
from recap_lib.params.captioning import CaptionCohort, CaptionParams, CaptionSettings
from recap_lib.tasks import Task, task_named

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag

# The layers above keep their records in the run folder with these, and never touch the store.
__all__ = ["CaptionStudy", "Study", "Workspace", "made_with", "once"]
__all__ += ["is_stored", "load_json", "save_json"]

T = TypeVar("T")
W = TypeVar("W", bound="Workspace")
STORE_FOLDER = "_store"  # no cohort's name starts with an underscore
RECORDS = "sections/tables"  # what each file of a run was made from
# The steps of these modules read neither the folds nor the models' settings.
INPUT_MODULES = {"cohort", "per_slide", "masks", "tissue", "image_encoder", "precision", "embed"}
INPUT_MODULES |= {"labels", "prompts", "tokens", "covariates", "examples", "lookalikes"}


@dataclass(frozen=True, repr=False)
class Workspace(Described):
    """What the studies of both papers have."""

    params: Params | CaptionParams
    publishes: bool = True
    memo: MutableMapping[Any, Any] = field(default_factory=dict, compare=False)
    # By name, the key that each input had when this study read it.
    read: dict[str, str] = field(default_factory=dict, compare=False, kw_only=True)
    opened: float = field(default_factory=time.monotonic, compare=False, kw_only=True)
    # Called when a file is replaced by one from other inputs, which may leave the rest stale.
    on_change: Callable[[Any], None] | None = field(default=None, compare=False, kw_only=True)

    @property
    def folder(self) -> Path:
        return resolve(self.params.settings.output) / self.params.cohort.name

    @property
    def store(self) -> Store:
        return Store(resolve(self.params.settings.output) / STORE_FOLDER)

    @property
    def inputs_key(self) -> str:
        """Changes when anything that the study has read does."""
        return make_key("inputs", 2, self.read)

    @functools.cached_property
    def unpublished(self) -> Self:
        """The same study, but it writes only to the store. It knows what this one has computed."""
        if not self.publishes:
            return self
        return replace(self, publishes=False, memo=ChainMap({}, self.memo))

    def has_run(self, step: Any) -> bool:
        """For a step that is wrapped in `once`."""
        return step.__wrapped__ in self.memo

    def assume(self, step: Any, value: Any) -> None:
        """Give such a step its result."""
        self.memo[step.__wrapped__] = value

    def cached(
        self, kind: str, code: str, inputs: Any, compute: Callable[[], Mapping[str, Any]]
    ) -> dict[str, Any]:
        """JSON data, computed only if the store has none for this `code` and these `inputs`."""
        path = self.store.path(kind, make_key(kind, code, inputs), ".json")
        if not is_stored(path):
            save_json(path, compute())
        return load_json(path)

    def __reduce__(self) -> tuple[Any, ...]:
        """A user's model may refer to its study. The copy for a worker needs only the params."""
        return type(self), (self.params, self.publishes)

    def write_json(self, name: str, data: Mapping[str, Any]) -> None:
        if self.publishes:
            save_json(self.folder / name, data)
            self.record(name, [name])

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        if self.publishes:
            self.write_text(name, to_csv(table))

    def write_text(self, name: str, text: str) -> None:
        if self.publishes:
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
        before = load_json(path) if is_stored(path) else {}
        then = before.get("read", {})
        same = "read" in before and all(before[part] == params[part] for part in params)
        same = same and all(then[key] == self.read[key] for key in then.keys() & self.read.keys())
        kept, read = {*files}, self.read
        if add and same:
            kept, read = kept | {*before["files"]}, then | read
        self.remove({*before.get("files", ())} - kept)
        save_json(path, params | {"read": read, "files": sorted(kept)})
        if before and not same and self.on_change:
            self.on_change(self)

    def remove(self, files: Iterable[str]) -> None:
        """Delete files that were recorded, and a subfolder that this leaves empty."""
        for name in files:
            path = self.folder / name
            inside = not Path(name).is_absolute() and ".." not in Path(name).parts
            if inside and (path.is_symlink() or path.is_file()):
                with writing(path.parent):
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
                with writing(folder):
                    old.unlink(missing_ok=True)
        for name, stored in files.items():
            link, target = folder / name, Path(os.path.relpath(stored.resolve(), folder.resolve()))
            if link.is_symlink() and link.readlink() == target:
                continue
            try:
                with atomic(link) as temporary:
                    temporary.symlink_to(target)
            except (OSError, RecapError):  # a file system without links
                for file in stored.iterdir() if stored.is_dir() else [stored]:
                    with atomic(link / file.relative_to(stored)) as temporary:
                        shutil.copyfile(file, temporary)
        self.record(subfolder, (f"{subfolder}/{name}" for name in files))


@dataclass(frozen=True, repr=False)
class Study(Workspace):
    """A cohort of slides and its settings. It computes what it is asked for, and stores that."""

    params: Params
    trained: Mapping[str, Any] | None = None  # the run that predicts it

    @property
    def cohort(self) -> Cohort:
        return self.params.cohort

    @property
    def settings(self) -> Settings:
        return self.params.settings

    @property
    def task_class(self) -> type[Task]:
        return task_named(self.cohort.task)

    @property
    def task(self) -> Task:
        from recap_lib.study.cohort import task

        return task(self)

    @property
    def survival(self) -> bool:
        return self.task_class.reads_follow_up

    @property
    def slides(self) -> pd.DataFrame:
        """A row per slide of the table."""
        from recap_lib.study.cohort import slide_table

        return slide_table(self)

    @property
    def patients(self) -> pd.DataFrame:
        """A row per patient, indexed by `case_id`."""
        from recap_lib.study.cohort import patients

        return patients(self)

    @property
    def folds(self) -> pd.DataFrame:
        """Laid out as folds.csv."""
        from recap_lib.study.folds import folds

        return folds(self.unpublished)

    def bag(self, case_id: str, model: Any = None) -> "Bag":
        """One patient's features, coordinates, prompt and tokens; or just what `model` reads."""
        from recap_lib.study.examples import patient_bag

        return patient_bag(self.unpublished, case_id, model)

    def variant(self, settings: Mapping[str, Any]) -> "Study":
        """The same cohort under other settings. Its results go to the store, not the run folder."""
        return Study(with_settings(self.params, settings), publishes=False)

    def variant_of_same_inputs(self, settings: Mapping[str, Any]) -> "Study":
        """The same, without reading the cohort again if only folds and models change."""
        from recap_lib.study.cohort import task

        variant = self.variant(settings)
        if settings.keys() <= {"folds", "train", "recap"}:
            for step, value in self.memo.items():
                if step.__module__.removeprefix("recap_lib.study.") in INPUT_MODULES:
                    variant.memo[step] = value
            variant.memo.pop(task.__wrapped__, None)  # type: ignore[attr-defined]
        return variant

    def _facts(self) -> Mapping[str, object]:
        cohort, settings = self.cohort, self.settings
        facts: dict[str, object] = {"name": cohort.name, "task": cohort.task}
        if cohort.synthetic:
            facts["data"] = "synthetic: it shows the method, and says nothing about patients"
        with suppress(RecapError):  # its first real use will say what is wrong
            counts = self.patients["label"].replace("", "unlabelled").value_counts()
            facts["patients"] = (
                f"{counts.sum()} ({format_list(f'{n} {k}' for k, n in counts.items())})"
            )
            facts |= {"slides": len(self.slides), "reports": self.patients["report"].sum()}
        facts["features"] = f"from {cohort.features}" if cohort.features else settings.encoder.image
        facts["folds"] = settings.folds.file or f"{settings.folds.k}, by {settings.folds.group_by}"
        return facts | {"models": format_list(settings.train.models, 20)}


@dataclass(frozen=True, repr=False)
class CaptionStudy(Workspace):
    """A study of the ARCH track."""

    params: CaptionParams

    @property
    def cohort(self) -> CaptionCohort:
        return self.params.cohort

    @property
    def settings(self) -> CaptionSettings:
        return self.params.settings

    def _facts(self) -> Mapping[str, object]:
        named = [*self.cohort.captions, *self.cohort.classes, *self.cohort.masks]
        datasets = "synthetic" if self.cohort.synthetic else format_list(named, 12)
        methods = format_list(self.settings.pretrain.methods)
        return {"name": self.cohort.name, "datasets": datasets, "methods": methods}


def made_with(folder: Path, table: str) -> Path:
    return folder / RECORDS / f"{table}.json"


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
    if is_dataclass(value) and not isinstance(value, type):
        given = {part.name: getattr(value, part.name) for part in fields(value)}
        if any(isinstance(item, pd.DataFrame) for item in given.values()):
            return replace(value, **_copied(given))
    return value
