"""A linear model of a bag's mean features."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from recap_lib.mil.bags import Bag, mean_and_std
from recap_lib.mil.fitted import Fitted, targets
from recap_lib.tasks import Task

INNER_FOLDS = 5
RIDGE_SCALES = np.geomspace(0.003, 0.3, 7)


class MeanLinear(Fitted):
    """logits = W mean_i x_i + b, with the ridge penalty chosen by cross-validation."""

    @classmethod
    def fit(cls, task: Task, training: Sequence[Bag], validation: Sequence[Bag], **_: Any) -> Self:
        """It has no checkpoint to choose, so it learns from the validation patients too."""
        bags = [*training, *validation]
        x, target = _means(bags), targets(bags)
        mean, std = mean_and_std(x[:, None])
        standard, prior = (x - mean) / std, task.prior(target)

        def held_out_loss(scale: float) -> float:  # shrinking the features raises the penalty
            return task.summed_loss(prior + held_out_logits(task, scale * standard, target), target)

        scale = min(RIDGE_SCALES, key=held_out_loss)
        weights, biases = task.fit_linear(scale * standard, target)
        weights = weights * scale / std
        return cls(task, {"weights": weights, "biases": biases - weights @ mean})

    def embed(self, bags: Sequence[Bag]) -> np.ndarray:
        return _means(bags)

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        return _means(bags) @ self.weights["weights"].T + self.weights["biases"]


def _means(bags: Sequence[Bag]) -> np.ndarray:
    return np.stack([bag.read_features().mean(0, dtype=np.float64) for bag in bags])


def held_out_logits(task: Task, x: Any, target: np.ndarray) -> np.ndarray:
    """Each patient's logits minus the prior, from a linear fit to other patients."""
    logits = np.zeros((len(target), task.outputs))
    strata = target.reshape(len(target), -1)[:, -1]
    inner_fold = np.argsort(np.argsort(strata, kind="stable")) % INNER_FOLDS
    for held in (inner_fold == fold for fold in np.unique(inner_fold) if len(target) > 1):
        weights, biases = task.fit_linear(x[~held], target[~held])
        logits[held] = x[held] @ weights.T + biases - task.prior(target[~held])
    return logits
