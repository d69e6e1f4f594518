"""Patients as training examples: keys into the store, and the bags that they open into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recap_lib.errors import RecapError, some
from recap_lib.outcomes import Classes, Outcome, Survival
from recap_lib.store import Store, open_h5
from recap_lib.study.cohort import class_names, patients, slide_table
from recap_lib.study.embed import embed_slides, features_path
from recap_lib.study.per_slide import usable
from recap_lib.study.prompts import prompts
from recap_lib.study.tokens import embed_prompts, read_tokens
from recap_lib.study.workspace import Study, once

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag

READS_TOKENS = ("vision_language", "recap", "recap_printed", "recap_plus", "recap_fused")
READS_WORDS = ("text_only", "recap_fused")
CACHE_BYTES = 2**30
UNLABELLED = -1


@dataclass(frozen=True)
class Example:
    """One patient. A field that a model does not read stays empty, and so out of its key."""

    case_id: str
    label: int
    features: tuple[str, ...] = ()  # a key per slide
    size: int = 0  # patches in all
    prompt: str = ""
    tokens: str | None = None  # a key
    has_report: bool = False
    pooled: bool = False  # whether the model reads the prompt's one vector, and not its tokens
    days: float | None = None  # for survival; `label` is then 1 for a death

    def with_report_of(self, other: "Example") -> "Example":
        return replace(self, prompt=other.prompt, tokens=other.tokens, has_report=other.has_report)

    def with_slides_of(self, other: "Example") -> "Example":
        return replace(self, features=other.features, size=other.size)


def outcome_of(people: Sequence[Example], classes: int) -> Outcome:
    labels = np.array([own.label for own in people])
    if people[0].days is None:
        return Classes(labels, classes)
    return Survival(labels, np.array([own.days for own in people]))


def uses_tokens(study: Study) -> bool:
    """Whether the cohort has reports, and a model that needs their token features."""
    return bool(study.cohort.reports) and any(
        model in READS_TOKENS for model in study.settings.train.models
    )


def bag_slides(study: Study) -> pd.DataFrame:
    """The usable slides with their `case_id`, in the order in which they fill each bag."""
    return usable(embed_slides(study)).merge(slide_table(study)[["slide_id", "case_id"]])


@once
def _with_slides(study: Study) -> dict[str, Example]:
    slides = bag_slides(study)
    numbers = {name: i for i, name in enumerate(class_names(study))}
    labels = patients(study)["label"].to_dict()
    days = patients(study)["time_days"].to_dict() if study.survival else {}
    keys: dict[str, list[str]] = {}
    for row in slides.itertuples():
        keys.setdefault(row.case_id, []).append(row.key)
    found = {
        case: Example(
            case,
            numbers.get(labels[case], UNLABELLED),
            tuple(keys[case]),
            size,
            days=days.get(case),
        )
        for case, size in slides.groupby("case_id")["patches"].sum().to_dict().items()
    }
    present = {example.label for example in found.values()} - {UNLABELLED}
    if not study.trained and (1 not in present if study.survival else len(present) < 2):
        needs = "a patient who died" if study.survival else "two classes or more"
        lost = [name for name, i in numbers.items() if i not in present and not study.survival]
        raise RecapError(
            f"Training needs {needs}, with a usable slide"
            + f", and no patient of {some(lost)} has one" * bool(lost)
            + ". Mend the failed slides in slides.csv."
        )
    return found


def examples(study: Study, model: str, *, unlabelled: bool = False) -> dict[str, Example]:
    """The labelled patients with a usable slide, with what `model` reads of each.

    Every model gets the same patients, so that their scores can be compared.
    """
    found = {
        case: own
        for case, own in _with_slides(study).items()
        if unlabelled or own.label != UNLABELLED
    }
    if model == "text_only":
        found = {case: replace(own, features=(), size=0) for case, own in found.items()}
    if model in READS_WORDS + READS_TOKENS:
        described = (prompts(study)["description"] != "").to_dict()
        found = {case: replace(own, has_report=described[case]) for case, own in found.items()}
    if model in READS_WORDS:
        texts = prompts(study)["prompt"].to_dict()
        found = {case: replace(own, prompt=texts[case]) for case, own in found.items()}
    if model in READS_TOKENS:
        keys = embed_prompts(study)["key"].to_dict()
        pooled = model == "vision_language"
        found = {
            case: replace(own, tokens=keys[case], pooled=pooled) for case, own in found.items()
        }
    return found


@lru_cache(maxsize=1)
def bag_reader(store: Store) -> "BagReader":
    """One for the process, so that a cohort's many fits read its small bags once."""
    return BagReader(store)


class BagReader:
    """Opens examples into bags. The first `CACHE_BYTES` stay in memory; the rest are re-read.

    Batches are drawn at random, so keeping the first comers does as well as any eviction rule.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[object, np.ndarray] = {}
        self._room = CACHE_BYTES

    def __call__(self, examples: Sequence[Example]) -> list["Bag"]:
        from recap_lib.mil.bags import Bag

        return [
            Bag(
                partial(self._get, own.features, partial(self._patches, own.features)),
                own.size,
                own.label,
                partial(self._tokens, own.tokens, own.pooled) if own.tokens else None,
                own.has_report,
                own.days,
            )
            for own in examples
        ]

    def _get(self, key: object, read: Callable[[], np.ndarray]) -> np.ndarray:
        if key in self._kept:
            return self._kept[key]
        array = read()
        if array.nbytes <= self._room:
            self._kept[key] = array
            self._room -= array.nbytes
        return array

    def _tokens(self, key: str, pooled: bool) -> np.ndarray:
        return self._get((key, pooled), partial(read_tokens, self._store, key, pooled))

    def _patches(self, keys: tuple[str, ...]) -> np.ndarray:
        slides = []
        for key in keys:
            with open_h5(features_path(self._store, key)) as file:
                slides.append(file["features"][()].astype(np.float32, copy=False))
        return slides[0] if len(slides) == 1 else np.concatenate(slides)
