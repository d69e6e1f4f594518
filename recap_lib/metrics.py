"""Scores of out-of-fold predictions, with intervals from resampling patients or hospitals.

AUC and c-index compare pairs of patients, and only pairs inside a test fold count. Across folds
they would also compare the folds' models: a fold with more events leaves fewer to train on, so its
model ranks everybody lower, and the score is biased downward.

A resample is a row of counts: how often each patient was drawn. Every metric takes all rows at
once, and two models scored on the same rows give a paired difference.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from recap_lib.outcomes import HORIZONS, Outcome, Survival, risk
from recap_lib.survival import concordant_pairs

RESAMPLES = 2000
FEWEST_DEATHS = 5  # for a horizon to have an AUC
ROUNDING = 1e-5  # probabilities that differ by a smaller share are the same prediction


class Estimate(NamedTuple):
    """A value with its 95% percentile interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return ""
        return f"{self.value:.3f}" + f" ({self.low:.3f} to {self.high:.3f})" * (
            self.low <= self.high
        )


def with_intervals(table: pd.DataFrame, rows: str | list[str], columns: str) -> pd.DataFrame:
    """Spread long `value, low, high` rows into cells such as "0.912 (0.890 to 0.931)"."""
    cells = [str(Estimate(row.value, row.low, row.high)) for row in table.itertuples()]
    wide = table.assign(cell=cells).pivot_table("cell", rows, columns, "first", sort=False)
    return wide.fillna("").rename_axis(columns=None).reset_index()


def resample(patients: int, seed: int) -> np.ndarray:
    """Counts [1 + RESAMPLES, patients]. The first row is the cohort itself."""
    chances = np.full(patients, 1 / patients)
    drawn = np.random.default_rng(seed).multinomial(patients, chances, RESAMPLES)
    return np.vstack([np.ones(patients), drawn])


def resample_groups(groups: Sequence[str], seed: int) -> np.ndarray:
    """The same, with the patients of a group, such as a hospital, always drawn together."""
    names, group = np.unique(groups, return_inverse=True)
    return resample(len(names), seed)[:, group]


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


def _members(folds: np.ndarray | None, patients: int) -> list[np.ndarray]:
    """A mask for each fold. Without `folds`, one model scored everybody."""
    folds = np.zeros(patients) if folds is None else folds
    return [folds == fold for fold in np.unique(folds)]


def _share(pairs: Iterable[np.ndarray]) -> np.ndarray:
    """Of all folds' pairs, those in the right order; NaN for a resample that has none."""
    with np.errstate(invalid="ignore"):
        return np.divide(*np.sum(list(pairs), 0))


def _ranked_pairs(positive: np.ndarray, score: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[2, resamples]: the positive-negative pairs in the right order, and all. A tie is half."""
    negatives = np.flatnonzero(~positive)[np.argsort(score[~positive])]
    below = np.pad(counts[:, negatives].cumsum(1), ((0, 0), (1, 0)))
    first = np.searchsorted(score[negatives], score[positive], "left")
    last = np.searchsorted(score[negatives], score[positive], "right")
    wins = (counts[:, positive] * (below[:, first] + below[:, last])).sum(1) / 2
    return np.stack([wins, counts[:, positive].sum(1) * below[:, -1]])


def binary_auc(
    positive: np.ndarray, score: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> np.ndarray:
    """NaN if either side has fewer patients than there are folds."""
    members = _members(folds, len(score))
    if min(counts[0, positive].sum(), counts[0, ~positive].sum()).round() < len(members):
        return np.full(len(counts), np.nan)
    return _share(_ranked_pairs(positive[m], score[m], counts[:, m]) for m in members)


def auc(
    labels: np.ndarray,
    probabilities: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray | None = None,
) -> np.ndarray:
    """Area under the ROC curve; for more than two classes, the mean of one against the rest,
    over the classes that have one."""
    classes = [1] if probabilities.shape[1] == 2 else np.unique(labels)
    return mean_of_scored(
        [binary_auc(labels == c, probabilities[:, c], counts, folds) for c in classes]
    )


def c_index_within(
    truth: Survival, risks: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> np.ndarray:
    """NaN if there are fewer deaths than folds."""
    members = _members(folds, len(risks))
    if counts[0, truth.labels == 1].sum().round() < len(members):
        return np.full(len(counts), np.nan)
    return _share(concordant_pairs(truth[m], risks[m], counts[:, m]) for m in members)


def mean_of_scored(scores: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of those that the cohort itself has a value for."""
    return np.mean([values for values in scores if not np.isnan(values[0])] or scores, 0)


def count_pairs(truth: Outcome, folds: np.ndarray | None = None) -> list[int]:
    """For each fold, the pairs of patients that the AUC or the c-index can compare."""
    pairs = []
    for members in _members(folds, len(truth.labels)):
        part, ones = truth[members], np.ones((1, members.sum()))
        if isinstance(part, Survival):
            pairs.append(int(concordant_pairs(part, ones[0], ones)[1, 0]))
        else:
            pairs.append(int(members.sum() ** 2 - (np.bincount(part.labels) ** 2).sum()) // 2)
    return pairs


def without_rounding_error(probabilities: np.ndarray) -> np.ndarray:
    """One model's predictions. If they are all the same but for rounding, they are made equal:
    rounding follows a patient's place in the batch, and so the order of the table."""
    same = np.allclose(probabilities, probabilities[:1], rtol=ROUNDING, atol=0)
    return probabilities[[0] * len(probabilities)] if same else probabilities


def roc_curve(
    positive: np.ndarray, score: np.ndarray, folds: np.ndarray, by_pairs: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates: the mean of the folds' curves, each weighted by its pairs
    or else equally. The area under it is the AUC within folds."""
    from sklearn.metrics import roc_curve as one_curve

    members = [m for m in _members(folds, len(score)) if 0 < positive[m].sum() < m.sum()]
    curves = [one_curve(positive[m], score[m])[:2] for m in members]
    weights = [positive[m].sum() * (~positive[m]).sum() if by_pairs else 1 for m in members]
    corners = np.unique(np.concatenate([false for false, _ in curves]))
    rates = np.add.outer(corners, [-1e-9, 1e-9]).ravel()  # on both sides of each vertical step
    true = np.average([np.interp(rates, *curve) for curve in curves], 0, weights)
    return rates.clip(0, 1), true


METRICS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "auc": auc,
}


def score_all(
    truth: Outcome, probabilities: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Every metric that these patients allow, by name. `folds` gives each one's test fold.

    For survival, a horizon is scored on the patients whose status at it is known. `accuracy` and
    `auc` are the means over the horizons that have one.
    """
    folds = np.zeros(len(probabilities)) if folds is None else folds
    probabilities = probabilities.copy()
    for members in _members(folds, len(folds)):
        probabilities[members] = without_rounding_error(probabilities[members])
    with np.errstate(invalid="ignore"):  # a resample may hold none of these patients
        if isinstance(truth, Survival):
            return _survival_scores(truth, probabilities, counts, folds)
        given = truth.labels, probabilities, counts
        scores = {"accuracy": accuracy(*given), "balanced_accuracy": balanced_accuracy(*given)}
        return _scored(scores | {"auc": auc(*given, folds)})


def _scored(scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values for name, values in scores.items() if not np.isnan(values[0])}


def _survival_scores(
    truth: Survival, probabilities: np.ndarray, counts: np.ndarray, folds: np.ndarray
) -> dict[str, np.ndarray]:
    accuracies, aucs = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for horizon, status, alive in zip(HORIZONS, truth.status().T, probabilities.T, strict=True):
        if not (status == 0).any():  # or the dead alone would be scored
            continue
        known = status >= 0
        given = status[known], np.stack([alive, 1 - alive], 1)[known], counts[:, known]
        accuracies[f"accuracy_{horizon}"] = accuracy(*given)
        if counts[0, status == 1].sum().round() >= FEWEST_DEATHS:
            aucs |= _scored({f"auc_{horizon}": auc(*given, folds[known])})
    by_horizon = {"accuracy": accuracies, "auc": aucs}
    means = {name: np.mean([*each.values()], 0) for name, each in by_horizon.items() if each}
    ranking = _scored({"c_index": c_index_within(truth, risk(probabilities), counts, folds)})
    return ranking | means | accuracies | aucs


def splits_overlap(patients: Sequence[object], folds: Sequence[object]) -> bool:
    """Whether a patient is tested in more than one split."""
    return len({*zip(patients, folds, strict=True)}) > len({*patients})


def score_splits(
    truth: Outcome,
    probabilities: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray,
    patients: np.ndarray,
) -> dict[str, np.ndarray]:
    """`score_all` of rows that each belong to a column of `counts`, their patient's.

    Splits that overlap are scored apart and averaged, as their authors report them. A patient with
    several rows in one fold counts once in all.
    """
    _, place, repeats = np.unique(
        np.stack([patients, folds], 1), axis=0, return_inverse=True, return_counts=True
    )
    counts = counts[:, patients] / repeats[place.ravel()]
    if not splits_overlap(patients.tolist(), folds.tolist()):
        return score_all(truth, probabilities, counts, folds)
    each = [
        score_all(truth[m], probabilities[m], counts[:, m]) for m in _members(folds, len(folds))
    ]
    names = dict.fromkeys(name for scores in each for name in scores)
    return {name: np.mean([scores[name] for scores in each if name in scores], 0) for name in names}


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
