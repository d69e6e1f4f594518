"""What the per-slide steps share: jobs that may fail alone, and the table of their outcomes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, SlideError
from recap_lib.core.parallel import run_all
from recap_lib.core.progress import Forecast
from recap_lib.core.store import Store, make_key
from recap_lib.slides.foreign import grid_beside
from recap_lib.slides.reader import slide_files, takes_mpp
from recap_lib.study.cohort import slide_paths, slide_table
from recap_lib.study.workspace import Study, once

T = TypeVar("T")
SLIDES = "the slides or their feature files"
STATUS_COLUMNS = ["slide_id", "status", "reason", "patches", "mpp", "unreadable_patches", "note"]


@dataclass(frozen=True)
class Source:
    """A slide's file, the mpp that overrides the file's, and the key of its content."""

    path: Path
    mpp: float | None
    key: str


@once
def sources(study: Study) -> dict[str, Source | SlideError]:
    """Each slide of the table, or why it has no file."""
    table = slide_table(study)
    by_slide: dict[str, Source | SlideError] = {}
    paths, unread = slide_paths(study), {}
    default = study.cohort.mpp if study.cohort.embeds else None
    for slide, mpp in zip(table["slide_id"], table["mpp"], strict=True):
        if isinstance(path := paths[slide], SlideError):
            by_slide[slide] = path
            continue
        job = partial(_source, study.store, path, None if math.isnan(mpp) else mpp, default)
        if study.store.knows(*slide_files(path)):
            by_slide[slide] = job()
        else:
            unread[slide] = job
    by_slide |= run_jobs(study, unread, "Fingerprinting files")
    by_slide = {slide: by_slide[slide] for slide in table["slide_id"]}
    contents = [
        [source.key, *map(study.store.digest, grid_beside(source.path))]
        for source in by_slide.values()
        if isinstance(source, Source)
    ]
    study.read[SLIDES] = make_key("slides", 1, contents)
    return by_slide


def resolution(path: Path, mpp: float | None, default: float | None) -> float | None:
    """The table's `mpp`; else None, for the file's own; else, if it has none, `cohort.mpp`."""
    return default if mpp is None and default and takes_mpp(path, default) else mpp


def _source(store: Store, path: Path, mpp: float | None, default: float | None) -> Source:
    try:
        key = store.digest(*slide_files(path))
        return Source(path, resolution(path, mpp, default), key)
    except (FileNotFoundError, PermissionError) as error:
        raise SlideError(
            f"{path.name} cannot be opened: {error.strerror}. Restore the file, or your access."
        ) from error


def run_jobs(
    study: Study,
    jobs: Mapping[str, Callable[[], T]],
    what: str,
    *,
    on_gpu: bool = False,
    forecast: Forecast | None = None,
) -> dict[str, T | SlideError]:
    """Failures are returned and never stored, so a repaired slide is tried again."""
    tasks = [partial(_attempt, job) for job in jobs.values()]
    outcomes = run_all(
        tasks, study.settings.compute, what, study.store.root, on_gpu=on_gpu, forecast=forecast
    )
    return dict(zip(jobs, outcomes, strict=True))


def _attempt(job: Callable[[], T]) -> T | SlideError:
    try:
        return job()
    except SlideError as error:
        return error


def status_table(rows: list[dict[str, object]], extra: list[str]) -> pd.DataFrame:
    """A row with a `reason` has failed."""
    table = pd.DataFrame(rows).reindex(columns=STATUS_COLUMNS + extra)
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


def example_slide(table: pd.DataFrame) -> str:
    """The usable slide of median size."""
    by_size = usable(table).sort_values("patches", kind="stable")
    return str(by_size["slide_id"].iloc[len(by_size) // 2])


def spread(total: int, count: int) -> np.ndarray:
    """Up to `count` evenly spaced indices below `total`."""
    return np.unique(np.linspace(0, total - 1, count).astype(int))
