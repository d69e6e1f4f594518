"""Scores of pooled out-of-fold predictions, with intervals from resampling patients.

A resample is a row of counts: how often each patient was drawn. Every metric takes all rows at
once, and two models scored on the same rows give a paired difference.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from recap_lib.outcomes import HORIZONS, Outcome, Survival, risk
from recap_lib.survival import c_index

RESAMPLES = 2000
FEWEST_DEATHS = 5  # for a horizon to have an AUC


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


def resampled_means(values: np.ndarray, seed: int) -> np.ndarray:
    """The column means [1 + RESAMPLES, K] of values [N, K], for an N too large for `resample`."""
    rows, counts = np.unique(values, axis=0, return_counts=True)
    drawn = np.random.default_rng(seed).multinomial(len(values), counts / len(values), RESAMPLES)
    return np.vstack([counts, drawn]) @ rows / len(values)


def estimate(scores: np.ndarray) -> Estimate:
    """Summarise a metric's rows. Resamples that lack a class have no score and are skipped."""
    if np.isnan(scores[1:]).all():
        return Estimate(float(scores[0]), np.nan, np.nan)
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


def score_all(
    truth: Outcome, probabilities: np.ndarray, counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Every metric that applies, by name.

    For survival, a horizon is scored on the patients whose status at it is known. `accuracy` and
    `auc` are the means over the horizons that have one.
    """
    if not isinstance(truth, Survival):
        return {name: own(truth.labels, probabilities, counts) for name, own in METRICS.items()}
    found: dict[str, dict[str, np.ndarray]] = {"accuracy": {}, "auc": {}}
    for horizon, status, alive in zip(HORIZONS, truth.status().T, probabilities.T, strict=True):
        known = status >= 0
        own = status[known], np.stack([alive, 1 - alive], 1)[known], counts[:, known]
        if (status == 0).any():  # or the dead alone would be scored
            with np.errstate(invalid="ignore"):
                found["accuracy"][f"accuracy_{horizon}"] = accuracy(*own)
        if (status == 1).sum() >= FEWEST_DEATHS and (status == 0).any():
            found["auc"][f"auc_{horizon}"] = auc(*own)
    means = {name: np.mean([*own.values()], 0) for name, own in found.items() if own}
    ranking = {"c_index": c_index(truth, risk(probabilities), counts)}
    return ranking | means | found["accuracy"] | found["auc"]


def headline(truth: Outcome) -> str:
    """The metric that models are compared by."""
    return "c_index" if isinstance(truth, Survival) else "auc"


def headline_among(names: Iterable[str]) -> str:
    """The same, from a table's column of metrics."""
    return "c_index" if "c_index" in {*names} else "auc"


def majority_guess(truth: Outcome) -> np.ndarray:
    """Every patient gets the class shares, or each horizon's share alive among the known."""
    if isinstance(truth, Survival):
        shares = (truth.status() == 0).sum(0) / np.maximum((truth.status() >= 0).sum(0), 1)
    else:
        shares = np.bincount(truth.labels, minlength=truth.outputs) / len(truth.labels)
    return np.tile(shares, (len(truth.labels), 1))


def centred_cosines(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The cosine of each pair of rows, less the reference's mean.

    Patches share most of their feature vector, so the plain cosine is near 1 even for wrong ones.
    """
    mean = reference.mean(0, dtype=np.float64)
    a, b = reference - mean, other - mean
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return (a * b).sum(1) / np.maximum(lengths, 1e-300)


def percentiles(scores: np.ndarray) -> np.ndarray:
    """Each score's rank, from 0 to 100. Ties share theirs."""
    ordered = np.sort(scores)
    below, through = (np.searchsorted(ordered, scores, side) for side in ("left", "right"))
    return 50 * (below + through) / len(scores)
