"""Encoding a slide's patches, or a budget's share of them, and none of them twice."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from recap_lib.core import limits
from recap_lib.core.errors import SlideError
from recap_lib.core.files import write_text
from recap_lib.core.progress import track
from recap_lib.core.store import create_h5, is_stored, make_key, open_h5
from recap_lib.slides.budget import evenly_spaced, not_among
from recap_lib.slides.patches import read_patches
from recap_lib.slides.reader import Slide
from recap_lib.steps.data.encoder import StoredEncoder, open_encoder
from recap_lib.steps.data.feature_files import features_path
from recap_lib.steps.data.segmenting import read_grid
from recap_lib.steps.data.slides import SlideFile

VERSION = 1
MAX_UNREADABLE = 0.5  # the fraction of a slide's patches that may lie on corrupt tiles

Encoded = tuple[np.ndarray, np.ndarray]  # coords [B, 2], and features [B, D]


@dataclass(frozen=True)
class Encoding:
    """One slide, its grid and an encoder."""

    source: SlideFile
    grid: str  # its key
    encoder: StoredEncoder
    made_by: str

    @property
    def whole(self) -> str:
        """Store key for all its patches."""
        return make_key("features", VERSION, self.grid, self.encoder.key)

    def key_of(self, part: object) -> str:
        """Store key for a subset of the patches."""
        return make_key("some features", VERSION, self.whole, part)

    @property
    def _parts(self) -> Path:
        """A folder with an empty file named after the key of each stored subset."""
        return self.encoder.store.path("parts", self.whole, "")

    def store_budget(self, key: str, budget: int | None) -> str:
        coords, attributes = read_grid(self.encoder.store, self.grid)
        return self.store(key, evenly_spaced(coords, int(attributes["patch_size_level0"]), budget))

    def store(self, key: str, coords: np.ndarray) -> str:
        """`coords` are of the grid, and in its order."""
        attributes = read_grid(self.encoder.store, self.grid)[1]
        kept: list[np.ndarray] = []
        with (
            self.source.open() as slide,
            create_h5(features_path(self.encoder.store, key)) as file,
            closing(self._batches(slide, coords, int(attributes["patch_size_level0"]))) as batches,
        ):
            for corners, features in batches:
                if not kept:
                    width = features.shape[1]
                    chunks = (min(len(coords), 256), width)
                    stored = file.create_dataset(
                        "features", (0, width), "f4", maxshape=(None, width), chunks=chunks
                    )
                stored.resize(len(stored) + len(features), axis=0)
                stored[-len(features) :] = features
                kept.append(corners)
            lost = len(coords) - sum(map(len, kept))
            if lost > MAX_UNREADABLE * len(coords):
                raise SlideError(
                    f"{lost} of {len(coords)} patches lie on corrupt tiles. Copy the file again."
                )
            file.create_dataset("coords", data=np.concatenate(kept)).attrs.update(attributes)
            stored.attrs["encoder"] = self.made_by
            file.attrs.update(unreadable_patches=lost, mpp=slide.mpp)
            if key != self.whole:
                write_text(self._parts / key, "")
        return key

    def _batches(
        self, slide: Slide, coords: np.ndarray, side: int
    ) -> Generator[Encoded, None, None]:
        """In the grid's order. What another budget has stored is taken from there."""
        earlier: list[Encoded] = []
        for key in (self.whole, *sorted(note.name for note in self._parts.glob("[!.]*"))):
            if len(coords) and is_stored(path := features_path(self.encoder.store, key)):
                with open_h5(path) as file:
                    if (wanted := ~not_among(corners := file["coords"][()], coords)).any():
                        earlier.append((corners[wanted], file["features"][()][wanted]))
                coords = coords[not_among(coords, corners)]
        fresh = self._encode(slide, coords, side) if len(coords) else ()
        if not earlier:
            yield from fresh
            return
        corners, features = map(np.concatenate, zip(*earlier, *fresh, strict=True))
        yield corners[order := np.lexsort(corners.T)], features[order]

    def _encode(self, slide: Slide, coords: np.ndarray, side: int) -> Iterator[Encoded]:
        encode = open_encoder(self.encoder)
        read = partial(read_patches, slide, side=side, size=self.encoder.size)
        what, total = f"{self.source.path.name} batches", math.ceil(len(coords) / encode.batch_size)
        with closing(encode.stream(read, coords)) as batches:
            for corners, features in track(batches, what, total, nested=True):
                if not (np.linalg.norm(features.astype(float), axis=1) < limits.FEATURE_NORM).all():
                    raise SlideError(
                        "The encoder gave NaN or infinite features. Check its weights."
                    )
                yield corners, features
