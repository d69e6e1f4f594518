"""What the features tell of the slides: which are twins, and which another encoder made."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.progress import track
from recap_lib.core.store import Store
from recap_lib.stats.familiarity import Sketch
from recap_lib.stats.signature import of_another_encoder
from recap_lib.stats.twins import near_twins
from recap_lib.steps.data.bag_reader import bag_reader
from recap_lib.steps.data.features import Features


def slide_features(store: Store, key: str) -> np.ndarray:
    return bag_reader(store).read_slide(key)


def sketches(store: Store, keys: Sequence[str]) -> list[Sketch]:
    """Of stored slides."""
    stored = track(keys, "Comparing slides", len(keys), nested=True)
    return [Sketch.of(slide_features(store, key)) for key in stored]


def content_digests(store: Store, keys: Sequence[str]) -> list[str]:
    """For each stored slide, a hash of its features that outlasts a change of the file's format,
    of the patches' order, or to half precision. Finished runs hold these, so it never changes."""

    def digest(key: str) -> str:
        with np.errstate(over="ignore"):
            bits = slide_features(store, key).astype(np.float16).view(np.uint16)
        return hashlib.sha256(bits.sum(0, dtype=np.uint64).astype("<u8")).hexdigest()[:16]

    return store.cached("contents", "2", [*keys], lambda: [digest(key) for key in keys])


def twin_places(store: Store, keys: Sequence[str], first: int = 0) -> list[list[int]]:
    """Each place in `keys` from `first` on, with another that holds the same slide."""

    def compute() -> list[tuple[int, int]]:
        digests = pd.Series(content_digests(store, keys))
        original = digests.index.to_series().groupby(digests).transform("first")
        pairs = [(place, int(other)) for place, other in original[first:].items() if place != other]
        distinct = original.unique().tolist()
        found = near_twins(
            sketches(store, [keys[place] for place in distinct]),
            lambda i: slide_features(store, keys[distinct[i]]),
            sum(place < first for place in distinct),
        )
        return pairs + [(distinct[a], distinct[b]) for a, b in found]

    return store.cached("twins", code_key(twin_places), [keys, first], compute)


def twin_patients(store: Store, slides: pd.DataFrame) -> list[list[str]]:
    """Each set of patients who are joined by a slide that is listed under two of them."""
    cases = slides["case_id"].tolist()
    sets = {case: frozenset([case]) for case in cases}
    for one, other in twin_places(store, slides["key"].tolist()):
        joined = sets[cases[one]] | sets[cases[other]]
        sets |= dict.fromkeys(joined, joined)
    found = {*sets.values()}  # if all slides are the same, none tells a patient
    return sorted(sorted(twins) for twins in found if len(twins) > 1 and len(found) > 1)


def check_one_encoder(features: Features) -> None:
    """A model would learn which encoder made a slide, and so whatever went with that."""
    slides, store = features.usable, features.store
    if features.encoder or slides["encoder"].all():
        return
    keys, code = slides["key"].tolist(), code_key(of_another_encoder, Sketch)
    places = store.cached("foreign", code, keys, lambda: of_another_encoder(sketches(store, keys)))
    if places:
        odd, others = slides.index[places], slides.index.delete(places)
        raise RecapError(
            f"The features of {len(odd)} slides ({format_list(odd, 3)}) are unrelated to those of "
            f"the other {len(others)} ({format_list(others, 3)}), so two encoders or "
            "normalisations made them. Extract them all in one way, or leave one kind out of the "
            "table."
        )
