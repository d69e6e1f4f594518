"""A linear model of a bag's mean features."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from recap_lib.mil.bags import Bag, mean_and_std
from recap_lib.mil.fitted import Fitted, targets
from recap_lib.stats.ridge import principal_axes
from recap_lib.tasks import Task

INNER_FOLDS = 5
RIDGE_SCALES = np.geomspace(0.003, 0.3, 7)


class MeanLinear(Fitted):
    """logits = W mean_i x_i + b, with the ridge penalty chosen by cross-validation."""

    @classmethod
    def fit(cls, task: Task, training: Sequence[Bag], validation: Sequence[Bag], **_: Any) -> Self:
        """It has no checkpoint to choose, so it learns from the validation patients too."""
        bags = [*training, *validation]
        ridge = standardised_ridge(task, mean_features(bags), targets(bags))
        return cls(task, {"weights": ridge.weights, "biases": ridge.biases})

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


def standardised_ridge(task: Task, x: np.ndarray, target: np.ndarray) -> Ridge:
    """`tuned_ridge` on standardised features. Its weights apply to `x` as it is given."""
    mean, std = mean_and_std(x[:, None])
    ridge = tuned_ridge(task, (x - mean) / std, target, RIDGE_SCALES)
    weights = ridge.weights / std
    return Ridge(weights, ridge.biases - weights @ mean, ridge.held_out)


def tuned_ridge(task: Task, x: np.ndarray, target: np.ndarray, scales: np.ndarray) -> Ridge:
    """Shrinking `x` raises the penalty. Of `scales`, the one that cross-validates best is used."""
    rotated = x @ principal_axes(x)  # changes no fit's logits, so held-out patients tell nothing
    prior, held_out = task.prior(target), held_out_logits(task, rotated, target, scales)
    best = np.argmin([task.summed_loss(prior + logits, target) for logits in held_out])
    weights, biases = task.fit_linear(scales[best] * x, target)
    return Ridge(scales[best] * weights, biases, held_out[best])


def held_out_logits(
    task: Task, x: Any, target: np.ndarray, scales: np.ndarray | None = None
) -> np.ndarray:
    """[scales or 1, patients, outputs]: the logits minus the prior, from fits to other patients."""
    logits = np.zeros((1 if scales is None else len(scales), len(target), task.outputs))
    strata = target.reshape(len(target), -1)[:, -1]
    inner_fold = np.argsort(np.argsort(strata, kind="stable")) % INNER_FOLDS
    for held in (inner_fold == fold for fold in np.unique(inner_fold) if len(target) > 1):
        given, prior = (x[~held], target[~held]), task.prior(target[~held])
        path = [task.fit_linear(*given)] if scales is None else task.fit_linear_path(*given, scales)
        logits[:, held] = [x[held] @ weights.T + biases - prior for weights, biases in path]
    return logits
