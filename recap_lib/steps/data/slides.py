"""Each slide's file and its pixels; and jobs on slides, each of which may fail alone."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from recap_lib.cohort.sources import Folder
from recap_lib.core.errors import RecapError, SlideError, format_list, without_names
from recap_lib.core.step import source, step
from recap_lib.core.store import Store, make_key
from recap_lib.params import Params
from recap_lib.report.section import Page
from recap_lib.slides.foreign import grid_beside
from recap_lib.slides.overview import Overview, read_overview
from recap_lib.slides.reader import Slide, slide_files, takes_mpp, was_misread
from recap_lib.steps.data.patients import Patients, patients
from recap_lib.steps.data.table import slide_folder

T = TypeVar("T")
STATUS_COLUMNS = ["slide_id", "status", "reason", "patches", "mpp", "unreadable_patches", "note"]


@dataclass(frozen=True)
class SlideFile:
    """A slide or its features made elsewhere."""

    path: Path
    mpp: float | None  # overrides the file's
    key: str  # of its content
    grids: tuple[str, ...] = ()  # the same for files of coordinates beside it
    was_misread: bool = False  # by an earlier version

    @property
    def pixels_key(self) -> str:
        return make_key("read again", 1, self.key) if self.was_misread else self.key

    def open(self) -> Slide:
        return Slide(self.path, self.mpp)


@dataclass(frozen=True)
class Slides:
    """All by `slide_id`."""

    names: dict[str, str]  # as the table gives them, for each selected slide
    files: dict[str, SlideFile]
    failures: dict[str, SlideError]  # of the others
    embeds: bool  # false if the files are features
    default_mpp: float | None


@source(needs=[patients], settings=["cohort.features", "cohort.mpp"])
def slides(patients: Patients, params: Params, store: Store) -> tuple[Slides, dict[str, Any]]:
    """Hash each selected slide's file."""
    table, cohort, found, unread = patients.slides, params.cohort, dict[str, Any](), {}
    for slide, mpp in zip(table["slide_id"], table["mpp"], strict=True):
        if isinstance(path := patients.source.paths[slide], SlideError):
            found[slide] = path
            continue
        default = cohort.mpp if cohort.embeds else None
        job = partial(_slide_file, store, path, None if math.isnan(mpp) else mpp, default)
        if store.knows(*slide_files(path)):
            found[slide] = job()
        else:
            unread[slide] = job
    found |= run_jobs(store, unread, "Fingerprinting files")
    names = dict(zip(table["slide_id"], table["slide_file"], strict=True))
    files = {slide: found[slide] for slide in names if isinstance(found[slide], SlideFile)}
    contents = [(slide, file.key, file.mpp, file.grids) for slide, file in files.items()]
    result = Slides(names, files, failures(found), cohort.embeds, cohort.mpp)
    return result, {"the slides or their features": [names, contents, cohort.embeds, cohort.mpp]}


def _resolution(path: Path, mpp: float | None, default: float | None) -> float | None:
    """The table's `mpp`; else None, for the file's own; else, if it has none, `cohort.mpp`."""
    return default if mpp is None and default and takes_mpp(path, default) else mpp


def _slide_file(store: Store, path: Path, mpp: float | None, default: float | None) -> SlideFile:
    try:
        key, grids = store.digest(*slide_files(path)), map(store.digest, grid_beside(path))
        return SlideFile(path, _resolution(path, mpp, default), key, (*grids,), was_misread(path))
    except (FileNotFoundError, PermissionError) as error:
        raise SlideError(
            f"{path.name} cannot be opened: {error.strerror}. Restore the file, or your access."
        ) from error


@source(settings=["cohort.slides", "cohort.features"])
def backdrops(params: Params, store: Store) -> tuple[Folder | None, dict[str, Any]]:
    """The slides beside ready-made features. They are not hashed: sizes and dates identify them."""
    cohort = params.cohort
    folder = slide_folder(cohort.slides, store) if cohort.slides and cohort.features else None
    stats = [file.stat() for file in folder.files if file.exists()] if folder else []
    return folder, {"the slides behind the heatmaps": [(s.st_size, s.st_mtime_ns) for s in stats]}


@dataclass(frozen=True)
class Pixels:
    slides: Slides
    backdrops: Folder | None

    @property
    def available(self) -> bool:
        return self.slides.embeds or self.backdrops is not None

    def open(self, slide_id: str) -> Slide:
        if not (file := self.slides.files.get(slide_id)):
            absent = "It is not in the table. Check its slide_id."
            raise SlideError(f"{slide_id}: {self.slides.failures.get(slide_id, absent)}")
        if self.slides.embeds:
            return file.open()
        if not self.backdrops:
            raise SlideError(f"{slide_id}: The cohort gives only features. Set cohort.slides too.")
        path = self.backdrops.find(self.slides.names[slide_id])
        return Slide(path, _resolution(path, file.mpp, self.slides.default_mpp))

    def thumbnail(self, slide_id: str, long_side_px: int = 1000) -> Overview:
        with self.open(slide_id) as slide:
            return overview_of(slide, long_side_px)


@step(needs=[slides, backdrops])
def pixels(slides: Slides, backdrops: Folder | None) -> Pixels:
    """The slides, to look at."""
    return Pixels(slides, backdrops)


def overview_of(slide: Slide, long_side_px: int) -> Overview:
    return read_overview(slide, max(slide.width, slide.height) * slide.mpp / long_side_px)


def run_jobs(
    store: Store, jobs: Mapping[str, Callable[[], T]], what: str, **options: Any
) -> dict[str, T | SlideError]:
    """Failures are returned and never stored, so a repaired slide is tried again."""
    return store.run(
        {slide: partial(_attempt, job) for slide, job in jobs.items()}, what, **options
    )


def _attempt(job: Callable[[], T]) -> T | SlideError:
    try:
        return job()
    except SlideError as error:
        return error


def failures(outcomes: Mapping[str, object]) -> dict[str, SlideError]:
    return {slide: error for slide, error in outcomes.items() if isinstance(error, SlideError)}


def status_table(rows: Mapping[str, Mapping[str, object]], extra: list[str]) -> pd.DataFrame:
    """From rows by `slide_id`. One with a `reason` has failed."""
    table = pd.DataFrame([{"slide_id": slide, **row} for slide, row in rows.items()])
    table = table.reindex(columns=STATUS_COLUMNS + extra)
    table[["reason", "note"]] = table[["reason", "note"]].astype(object).fillna("")
    table["status"] = table["reason"].map(lambda reason: "failed" if reason else "ok")
    for column in ("patches", "unreadable_patches"):
        table[column] = table[column].fillna(0).astype(int)
    return table


def usable(table: pd.DataFrame) -> pd.DataFrame:
    """The `ok` rows of a status table. It is an error if there are none."""
    if not len(good := table[table["status"] == "ok"]):
        first = table.iloc[0]
        raise RecapError(
            f"No slide can be used; slides.csv gives each reason. "
            f"{first['slide_id']}: {first['reason']}"
        )
    return good


def problems(table: pd.DataFrame) -> pd.DataFrame:
    """The slides of a status table that failed, or that carry a note."""
    messages = (table["reason"] + " " + table["note"]).str.strip()
    return table[["slide_id", "status"]].assign(reason=messages)[messages != ""]


def add_problems(table: pd.DataFrame, page: Page) -> None:
    """A batch log shows no tables, so the failed slides are also named there."""
    found = problems(table)
    found = found.assign(reason=found["reason"].map(without_names))
    page.table(found, "problems", "Slides that failed, or that carry a note.")
    if len(failed := found["slide_id"][found["status"] != "ok"]):
        page.warn([f"These slides failed, and report.html says why: {format_list(failed)}."])


def example_slide(table: pd.DataFrame) -> str:
    """The usable slide of median size."""
    by_size = usable(table).sort_values("patches", kind="stable")
    return str(by_size["slide_id"].iloc[len(by_size) // 2])


def spread(total: int, count: int) -> np.ndarray:
    """Up to `count` evenly spaced indices below `total`."""
    return np.unique(np.linspace(0, total - 1, count).astype(int))
