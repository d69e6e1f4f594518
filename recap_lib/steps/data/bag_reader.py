"""A patient as keys into the store, and the bag that those open into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from recap_lib.core.store import Store
from recap_lib.steps.data.feature_files import FeatureReader
from recap_lib.steps.data.tokens import read_tokens

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag

CACHE_BYTES = 2**30


@dataclass(frozen=True)
class Example:
    """One patient. A field that a model does not read stays empty, and so out of its key."""

    case_id: str
    label: int = 0  # the number of their class
    target: Any = None  # None if they have no label
    features: tuple[str, ...] = ()  # a key per slide
    size: int = 0  # patches in all
    prompt: str = ""
    tokens: str | None = None  # a key
    has_report: bool = False
    pooled: bool = False  # whether the model reads the prompt's one vector, and not its tokens
    covariates: tuple[tuple[str, float | str | None], ...] = ()

    def with_report_of(self, other: "Example") -> "Example":
        return replace(self, prompt=other.prompt, tokens=other.tokens, has_report=other.has_report)

    def with_slides_of(self, other: "Example") -> "Example":
        return replace(self, features=other.features, size=other.size)


@lru_cache(maxsize=1)
def bag_reader(store: Store) -> "BagReader":
    """One for the process, so that a cohort's many fits read its small bags once."""
    return BagReader(store)


class BagReader:
    """Opens examples into bags. The first `CACHE_BYTES` stay in memory; the rest are re-read.

    Batches are drawn at random, so keeping the first to come does as well as any eviction rule.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.read_slide = FeatureReader(store)
        self._kept: dict[object, np.ndarray] = {}
        self._room = CACHE_BYTES

    def __call__(self, people: Sequence[Example]) -> list["Bag"]:
        from recap_lib.mil.bags import Bag

        return [
            Bag(
                _Patches(self, person.features),
                person.size,
                partial(self._tokens, person.tokens, person.pooled) if person.tokens else None,
                person.prompt,
                person.has_report,
                person.target,
                person.label,
                person.case_id,
                covariates=dict(person.covariates),
            )
            for person in people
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

    def patches(self, keys: tuple[str, ...]) -> np.ndarray:
        return self._get(keys, lambda: _joined([self.read_slide(key) for key in keys]))

    def rows(self, keys: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
        """Of these slides' patches, end to end."""
        if keys in self._kept:
            return self._kept[keys][rows]
        parts, first = [], 0
        for key in keys:
            end = first + self.read_slide.size(key)
            if len(inside := rows[(first <= rows) & (rows < end)]):
                parts.append(self.read_slide(key, inside - first))
            first = end
        return _joined(parts)


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


@dataclass(frozen=True)
class _Patches:
    """A bag's `read_features`, which can also read only some `rows`."""

    reader: BagReader
    keys: tuple[str, ...]

    def __call__(self) -> np.ndarray:
        return self.reader.patches(self.keys)

    def rows(self, rows: np.ndarray) -> np.ndarray:
        return self.reader.rows(self.keys, rows)
