"""A linear model in a space that other patients' reports have taught."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from recap_lib.mil.bags import Bag
from recap_lib.mil.fitted import Fitted, targets
from recap_lib.mil.linear import tuned_ridge
from recap_lib.stats.space import Space, summary
from recap_lib.tasks import Task

TERM_SEPARATOR = "\n"
SCALES = np.geomspace(0.3, 10, 7)


class ArchiveLinear(Fitted):
    """It reads no report of a patient that it predicts. The `teachers` need no label."""

    is_taught = True

    @classmethod
    def fit(
        cls,
        task: Task,
        training: Sequence[Bag],
        validation: Sequence[Bag],
        teachers: Sequence[Bag] = (),
        **_: Any,
    ) -> Self:
        """A teacher's `prompt` holds the terms of their report."""
        x = _summaries(bags := [*training, *validation])
        space = Space.raw(x)
        if teachers:
            texts = [{*bag.prompt.split(TERM_SEPARATOR)} for bag in teachers]
            space = Space.fit(_summaries(teachers), texts, np.arange(len(teachers)))
        places = space.slides(x).astype(float)
        ridge = tuned_ridge(task, places, targets(bags), SCALES)
        weights = {"weights": ridge.weights, "biases": ridge.biases}
        return cls(task, weights | {"centre": space.centre, "projection": space.projection})

    def embed(self, bags: Sequence[Bag]) -> np.ndarray:
        return Space(self.weights["centre"], self.weights["projection"]).slides(_summaries(bags))

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        return self.embed(bags) @ self.weights["weights"].T + self.weights["biases"]


def _summaries(bags: Sequence[Bag]) -> np.ndarray:
    return np.stack([summary(bag.read_features()) for bag in bags])
