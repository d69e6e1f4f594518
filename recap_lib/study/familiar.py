"""What a run remembers of its patients' features, and which new patients are unlike them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from recap_lib.core.progress import track
from recap_lib.core.store import is_stored, load_tensors, make_key, save_tensors
from recap_lib.stats.familiarity import FEWEST_PATIENTS, Familiarity, Sketch
from recap_lib.study.examples import Example, examples
from recap_lib.study.features import open_features
from recap_lib.study.per_slide import spread
from recap_lib.study.workspace import Study

VERSION = 1
STATISTICS = "familiarity.safetensors"  # in models/
MOST_PATIENTS = 1000  # that the statistics are taken from


def slide_features(study: Study, key: str) -> np.ndarray:
    with open_features(study.store, key) as file:
        return file["features"][()].astype(np.float32, copy=False)


def sketches(study: Study, keys: Sequence[str]) -> list[Sketch]:
    """Of stored slides."""
    stored = track(keys, "Comparing slides", len(keys), nested=True)
    return [Sketch.of(slide_features(study, key)) for key in stored]


def _sketch(study: Study, person: Example) -> Sketch:
    return Sketch.of(np.concatenate([slide_features(study, key) for key in person.features]))


def stored_statistics(study: Study) -> Path | None:
    """Of the patients that a study trains on; None if they are too few."""
    people = [*examples(study).values()]
    if len(people) < FEWEST_PATIENTS:
        return None
    people = [people[i] for i in spread(len(people), MOST_PATIENTS)]
    key = make_key("familiarity", VERSION, [person.features for person in people])
    if not is_stored(path := study.store.path("familiarity", key, ".safetensors")):
        save_tensors(path, Familiarity.fit([_sketch(study, p) for p in people]).arrays(), {})
    return path


def runs_statistics(study: Study) -> Familiarity | None:
    """Those of the run that predicts it."""
    if not (file := (trained := study.trained or {}).get("familiarity")):
        return None
    return Familiarity.from_arrays(load_tensors(trained["folder"] / "models" / file)[0])


def distances(study: Study) -> pd.Series:
    """By `case_id`, in multiples of the run's limit. NaN if the run has no statistics."""
    people = examples(study, unlabelled=True)
    if not (known := runs_statistics(study)):
        return pd.Series(np.nan, [*people])
    return pd.Series({c: known.distances([_sketch(study, p)])[0] for c, p in people.items()})


def content_digests(study: Study, keys: Sequence[str]) -> list[str]:
    """For each stored slide, a hash of its features that outlasts a change of the file's format,
    of the patches' order, or to half precision."""

    def digest(key: str) -> str:
        with np.errstate(over="ignore"):
            bits = slide_features(study, key).astype(np.float16).view(np.uint16)
        return hashlib.sha256(bits.sum(0, dtype=np.uint64).astype("<u8")).hexdigest()[:16]

    def compute() -> dict[str, list[str]]:
        return {"digests": [digest(key) for key in keys]}

    return study.cached("contents", str(VERSION), [*keys], compute)["digests"]
