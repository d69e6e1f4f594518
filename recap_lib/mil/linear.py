"""A linear model of a bag's mean features."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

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
        x, target = mean_features(bags), targets(bags)
        mean, std = mean_and_std(x[:, None])
        ridge = tuned_ridge(task, (x - mean) / std, target, RIDGE_SCALES)
        weights = ridge.weights / std
        return cls(task, {"weights": weights, "biases": ridge.biases - weights @ mean})

    def embed(self, bags: Sequence[Bag]) -> np.ndarray:
        return mean_features(bags)

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        return mean_features(bags) @ self.weights["weights"].T + self.weights["biases"]


def mean_features(bags: Sequence[Bag]) -> np.ndarray:
    return np.stack([bag.read_features().mean(0, dtype=np.float64) for bag in bags])


class Ridge(NamedTuple):
    weights: np.ndarray  # [outputs, features]
    biases: np.ndarray
    held_out: np.ndarray  # `held_out_logits` under the same penalty


def tuned_ridge(task: Task, x: np.ndarray, target: np.ndarray, scales: np.ndarray) -> Ridge:
    """Shrinking `x` raises the penalty. Of `scales`, the one that cross-validates best is used."""
    prior = task.prior(target)
    held_out = {scale: held_out_logits(task, scale * x, target) for scale in scales}
    scale = min(held_out, key=lambda scale: task.summed_loss(prior + held_out[scale], target))
    weights, biases = task.fit_linear(scale * x, target)
    return Ridge(scale * weights, biases, held_out[scale])


def held_out_logits(task: Task, x: Any, target: np.ndarray) -> np.ndarray:
    """Each patient's logits minus the prior, from a linear fit to other patients."""
    logits = np.zeros((len(target), task.outputs))
    strata = target.reshape(len(target), -1)[:, -1]
    inner_fold = np.argsort(np.argsort(strata, kind="stable")) % INNER_FOLDS
    for held in (inner_fold == fold for fold in np.unique(inner_fold) if len(target) > 1):
        weights, biases = task.fit_linear(x[~held], target[~held])
        logits[held] = x[held] @ weights.T + biases - task.prior(target[~held])
    return logits
