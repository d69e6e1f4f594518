"""The image's prediction joined with what the prompt's words tell."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from recap_lib.mil.bags import Bag
from recap_lib.mil.fitted import Fitted, targets
from recap_lib.stats.ridge import stack
from recap_lib.tasks import Task

PENALTY = 50.0


class RecapFused(Fitted):
    """logits = a log p_image + b log(p_text / class shares) + bias, with a and b at least 0.

    For survival, log event rates take the place of log p.
    """

    reads = ("patches", "tokens", "words")
    joins = ("recap_plus", "text_only")

    @classmethod
    def fit(
        cls,
        task: Task,
        training: Sequence[Bag],
        validation: Sequence[Bag],
        parts: Sequence[Fitted] = (),
        **_: Any,
    ) -> Self:
        """On the validation patients, whom neither part trained on.

        They are few, so the weights are held near a = b = 1: Bayes' rule for independent evidence.
        """
        prior, target = task.prior(targets(training)), targets(validation)
        sources = _logs(task, parts, validation) - np.outer(prior, [0, 1])
        weights, biases = stack(task.linear_loss(target), sources, 0 * prior, PENALTY)
        return cls(task, {"weights": weights, "biases": biases - weights[1] * prior}, {}, parts)

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        logs = _logs(self.task, self.fitted_parts, bags)
        return logs @ self.weights["weights"] + self.weights["biases"]


def _logs(task: Task, parts: Sequence[Fitted], bags: Sequence[Bag]) -> np.ndarray:
    """[bags, outputs, parts]"""
    return np.stack([task.logits_of(part.predict(bags)) for part in parts], -1)
