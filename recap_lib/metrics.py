"""Scores of pooled out-of-fold predictions, with intervals from resampling patients.

A resample is a row of counts: how often each patient was drawn. Every metric takes all rows at
once, and two models scored on the same rows give a paired difference.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value with its 95% percentile interval."""

    value: float
    low: float
    high: float


def resample(patients: int, seed: int) -> np.ndarray:
    """Counts [1 + RESAMPLES, patients]. The first row is the cohort itself."""
    chances = np.full(patients, 1 / patients)
    drawn = np.random.default_rng(seed).multinomial(patients, chances, RESAMPLES)
    return np.vstack([np.ones(patients), drawn])


def estimate(scores: np.ndarray) -> Estimate:
    """Summarise a metric's rows. Resamples that lack a class have no score and are skipped."""
    low, high = np.nanpercentile(scores[1:], [2.5, 97.5])
    return Estimate(float(scores[0]), float(low), float(high))


def accuracy(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return counts @ (probabilities.argmax(1) == labels) / counts.sum(1)


def balanced_accuracy(
    labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The mean of the classes' recalls."""
    members = [labels == label for label in np.unique(labels)]
    with np.errstate(invalid="ignore"):
        return np.mean([accuracy(labels[m], probabilities[m], counts[:, m]) for m in members], 0)


def auc(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Area under the ROC curve; for more than two classes, the mean of one against the rest."""
    classes = [1] if probabilities.shape[1] == 2 else np.unique(labels)
    return np.mean([_binary_auc(labels == c, probabilities[:, c], counts) for c in classes], 0)


def _binary_auc(positive: np.ndarray, score: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The share of positive-negative pairs in the right order; a tie counts half."""
    negatives = np.flatnonzero(~positive)[np.argsort(score[~positive])]
    below = np.pad(counts[:, negatives].cumsum(1), ((0, 0), (1, 0)))
    first = np.searchsorted(score[negatives], score[positive], "left")
    last = np.searchsorted(score[negatives], score[positive], "right")
    wins = (counts[:, positive] * (below[:, first] + below[:, last])).sum(1) / 2
    with np.errstate(invalid="ignore"):
        return wins / (counts[:, positive].sum(1) * below[:, -1])


METRICS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "auc": auc,
}


def majority_guess(labels: np.ndarray, classes: int) -> np.ndarray:
    """Probabilities that give every patient the cohort's class shares."""
    return np.tile(np.bincount(labels, minlength=classes) / len(labels), (len(labels), 1))


def centred_cosines(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The cosine of each pair of rows, less the reference's mean.

    Patches share most of their feature vector, so the plain cosine is near 1 even for wrong ones.
    """
    mean = reference.mean(0, dtype=np.float64)
    a, b = reference - mean, other - mean
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return (a * b).sum(1) / np.maximum(lengths, 1e-300)
