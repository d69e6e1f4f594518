"""`train.patches`: the part of each bag that a training step sees."""

import math
from collections.abc import Sequence

import numpy as np

from recap_lib.mil.bags import Bag

# Many more would crowd out the lesion while the attention is still at random.
KEPT_SHARE = 1 / 32


class Sampler:
    """Draws `count` patches of a bag, anew for each step. Those that the network scored highest
    when it last saw the bag stay, so that a small lesion, once found, is not lost again."""

    def __init__(self, count: int | None, seed: int, kept_share: float = KEPT_SHARE) -> None:
        self._count, self._random = count, np.random.default_rng([seed, 1])
        self._kept = math.ceil(kept_share * (count or 0)) if count != 1 else 0
        self._best: dict[Bag, np.ndarray] = {}
        self._drawn: dict[Bag, np.ndarray] = {}

    def draw(self, bag: Bag) -> Bag:
        """In the bag's order. A bag that is small enough is returned whole."""
        if self._count is None or bag.size <= self._count:
            return bag
        best = self._best.get(bag, np.empty(0, int))
        others = self._random.choice(bag.size, self._count, replace=False)
        others = others[~np.isin(others, best)][: self._count - len(best)]
        self._drawn[bag] = rows = np.sort(np.concatenate([best, others]))
        return bag.take(rows)

    def note(self, bags: Sequence[Bag], attention: Sequence[np.ndarray]) -> None:
        """`attention` has the scores of each bag's last sample, or is empty."""
        for bag, scores in zip(bags, attention, strict=False):
            if (rows := self._drawn.pop(bag, None)) is not None:
                self._best[bag] = rows[np.argsort(-scores[: len(rows)])[: self._kept]]
