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
from recap_lib.params import Patches
from recap_lib.slides.budget import evenly_spaced, not_among
from recap_lib.slides.patches import read_patches
from recap_lib.slides.reader import Slide
from recap_lib.steps.data.encoder import StoredEncoder, open_encoder
from recap_lib.steps.data.feature_files import features_path
from recap_lib.steps.data.segmenting import read_grid
from recap_lib.steps.data.slides import SlideFile
from recap_lib.steps.data.tissue import Grids

VERSION = 1
MAX_UNREADABLE = 0.5  # the fraction of a slide's patches that may lie on corrupt tiles

Encoded = tuple[np.ndarray, np.ndarray]  # coords [B, 2], and features [B, D]


@dataclass(frozen=True)
class Encoding:
    """One slide, its grid and an encoder."""

    source: SlideFile
    grid: str  # its key
    encoder: StoredEncoder
    patches: Patches
    is_revised: bool  # earlier versions stored another grid under that key
    likely_grids: tuple[str, ...]  # the keys of grids that they may have embedded

    @property
    def whole(self) -> str:
        """Store key for all its patches."""
        return self._key_for(self.grid, "revised") if self.is_revised else self._key_for(self.grid)

    def _key_for(self, grid: str, *more: str) -> str:
        return make_key("features", VERSION, grid, self.encoder.key, *more)

    def key_of(self, part: object) -> str:
        """Store key for a subset of the patches."""
        return make_key("some features", VERSION, self.whole, part)

    @property
    def _index(self) -> Path:
        """A folder with an empty file named after each key of such patches, whatever their grid."""
        cut = self.source.pixels_key, self.source.mpp, self.patches.size, self.patches.mpp
        key = make_key("patches", VERSION, *cut, self.encoder.key)
        return self.encoder.store.path("parts", key, "")

    def note(self, key: str) -> None:
        """Let other grids and budgets find the features under this key."""
        if not (self._index / key).exists():
            write_text(self._index / key, "")

    def stored_files(self) -> list[Path]:
        """Those that may hold some of its patches. Earlier versions had an index for each grid."""
        store, wholes = self.encoder.store, [*map(self._key_for, self.likely_grids)]
        folders = self._index, *(store.path("parts", whole, "") for whole in wholes)
        noted = sorted(note.name for folder in folders for note in folder.glob("[!.]*"))
        files = (features_path(store, key) for key in dict.fromkeys([*wholes, *noted]))
        return [file for file in files if file.exists()]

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
            stored.attrs["encoder"] = (
                f"ReCAP encoder {self.encoder.key[:12]} on {self.patches.size} px at "
                f"{self.patches.mpp:g} mpp"
            )
            file.attrs.update(unreadable_patches=lost, mpp=slide.mpp)
            self.note(key)
        return key

    def _batches(
        self, slide: Slide, coords: np.ndarray, side: int
    ) -> Generator[Encoded, None, None]:
        """In the grid's order. What another grid or budget has stored is taken from there."""
        earlier: list[Encoded] = []
        for path in self.stored_files():
            if len(coords) and is_stored(path):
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


def encoding_of(
    grids: Grids, slide_id: str, encoder: StoredEncoder, is_revised: bool = False
) -> Encoding:
    keys = grids.likely_keys(slide_id)
    return Encoding(grids.slides.files[slide_id], keys[0], encoder, grids.patches, is_revised, keys)
