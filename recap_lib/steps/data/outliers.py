"""Patches whose features are far larger than the cohort's, and so would drown the others."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from recap_lib.core.errors import SlideError
from recap_lib.core.store import (
    Store,
    create_h5,
    open_h5,
)
from recap_lib.slides.foreign import checked_norms

OUTLYING = 10  # times the usual norm


def largest_norm(store: Store, path: Path) -> float:
    """Of a stored slide's patches, read once per change of the file.

    It is a `SlideError` if the file holds broken values.
    """

    def measure() -> float:
        with open_h5(path) as file:
            return float(checked_norms(file["features"], path.name).max())

    stat = path.stat()
    return store.cached("norms", "1", (path.stem, stat.st_size, stat.st_mtime_ns), measure)


def usual_norm(largest_norms: Iterable[float]) -> float:
    """What nine slides in ten keep within: large patches that recur may be the lesions.

    The median slide bounds it, in case more than one in ten is faulty.
    """
    norms = [norm for norm in largest_norms if norm] or [0]
    median, most = np.quantile(norms, [0.5, 0.9], method="lower")
    return float(min(most, OUTLYING * median))


def outlying_rows(path: Path, usual: float) -> np.ndarray:
    """It is a `SlideError` if they are most of the slide."""
    with open_h5(path) as file:
        norms = checked_norms(file["features"], path.name)
    if 2 * len(rows := np.flatnonzero(norms > OUTLYING * usual)) > len(norms):
        raise SlideError(
            f"Its features are on another scale: {np.median(norms) / usual:.3g} times as large as "
            "is usual. Extract them with the same encoder and normalisation."
        )
    return rows


def copy_without(rows: np.ndarray, source: Path, target: Path) -> None:
    with open_h5(source) as whole, create_h5(target) as copy:
        copy.attrs.update(whole.attrs)
        for name, dataset in whole.items():
            kept = copy.create_dataset(name, data=np.delete(dataset[()], rows, axis=0))
            kept.attrs.update(dataset.attrs)
