"""A slide's stored features: a file that holds them, or one that points into another tool's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np

from recap_lib.core.errors import RecapError
from recap_lib.core.rows import RowLayout, stamp
from recap_lib.core.store import Damaged, Store, create_h5, open_h5
from recap_lib.slides.foreign import read_features


def features_path(store: Store, key: str) -> Path:
    return store.path("features", key, ".h5")


def import_features(store: Store, key: str, path: Path) -> str:
    """Check another tool's file. Its array is copied only if it cannot be read where it lies."""
    before, imported = stamp(path), read_features(path)
    with create_h5(features_path(store, key)) as file:
        if imported.in_place:
            file["features"] = h5py.ExternalLink(str(path.resolve()), imported.in_place)
            file.attrs.update(encoder=imported.encoder, source_stamp=before)
        else:
            file["features"] = imported.features
            file["features"].attrs["encoder"] = imported.encoder
        if imported.coords is not None:
            file.create_dataset("coords", data=imported.coords).attrs.update(imported.attributes)
    return key


def _changed_source(file: h5py.File) -> Path | None:
    """The file that this one points into, if that has since moved or changed."""
    if isinstance(link := file.get("features", getlink=True), h5py.ExternalLink):
        source = Path(link.filename)
        return None if stamp(source) == tuple(file.attrs["source_stamp"]) else source
    return None


def source_changed(path: Path) -> bool:
    """Its key is of the content, so such a file needs only to be pointed there again."""
    with suppress(Damaged), open_h5(path) as file:
        return _changed_source(file) is not None
    return False


@contextmanager
def open_features(store: Store, key: str) -> Iterator[h5py.File]:
    with open_h5(features_path(store, key)) as file:
        if source := _changed_source(file):
            raise RecapError(
                f"{source} has been changed, moved or deleted since this study read it. Open the "
                "study again, or run the command again."
            )
        yield file


class FeatureReader:
    """Reads a slide's features, or only some of their rows, and remembers where those lie."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._layouts: dict[str, RowLayout] = {}

    def __call__(self, key: str, rows: np.ndarray | None = None) -> np.ndarray:
        """float32 [rows, D]. `rows` rise."""
        layout = self._layout(key)
        if layout is None:
            with open_features(self._store, key) as file:
                return file["features"][() if rows is None else rows].astype("f4", copy=False)
        return layout.read(rows)

    def size(self, key: str) -> int:
        if layout := self._layout(key):
            return layout.shape[0]
        with open_features(self._store, key) as file:
            return len(file["features"])

    def _layout(self, key: str) -> RowLayout | None:
        layout = self._layouts.get(key)
        if layout is None or stamp(layout.path) != layout.stamp:
            with open_features(self._store, key) as file:
                if layout := RowLayout.of(file["features"]):
                    self._layouts[key] = layout
        return layout
