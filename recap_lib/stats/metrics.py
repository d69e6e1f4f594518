"""Scores of out-of-fold predictions, with intervals from resampling patients or hospitals.

AUC and c-index compare pairs of patients, and only pairs inside a test fold count. Across folds
they would also compare the folds' models: a fold with more events leaves fewer to train on, so its
model ranks everybody lower, and the score is biased downward.

A resample is a row of counts: how often each patient was drawn. Every metric takes all rows at
once, and two models scored on the same rows give a paired difference. Where training was repeated,
each row draws its seeds too.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

RESAMPLES = 2000
Z_95 = 1.959964
FEW_ERRORS = 1.5  # patients, below which resampling alone understates how many there could be
ROUNDING = 1e-5  # probabilities that differ by a smaller share are the same prediction

Scores = dict[str, np.ndarray]  # each metric on the cohort, and then on its resamples
Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Scores]  # `Task.scores`


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return ""
        if not self.low <= self.high:
            return f"{self.value:.3f}"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def wilson(successes: float, total: float) -> Estimate:
    """A share with Wilson's 95% interval, which unlike a bootstrap's has a width at 0 and at 1."""
    from statsmodels.stats.proportion import proportion_confint

    if not total:
        return Estimate(np.nan, np.nan, np.nan)
    low, high = proportion_confint(successes, total, method="wilson")
    return Estimate(successes / total, round(low, 12), round(high, 12))


def with_intervals(table: pd.DataFrame, rows: str | list[str], columns: str) -> pd.DataFrame:
    """Spread long `value, low, high` rows into cells such as "0.912 (0.890 to 0.931)". A `seed_sd`
    follows the value, after a plus-minus sign."""
    cells = []
    for row in table.itertuples():
        value, *interval = str(Estimate(row.value, row.low, row.high)).split(" ", 1)
        spread = getattr(row, "seed_sd", np.nan)
        cells.append(" ".join([value, *[f"± {spread:.3f}"] * pd.notna(spread), *interval]))
    wide = table.assign(cell=cells).pivot_table("cell", rows, columns, "first", sort=False)
    return wide.fillna("").rename_axis(columns=None).reset_index()


def resample(patients: int, seed: int) -> np.ndarray:
    """Counts [1 + RESAMPLES, patients]. The first row is the cohort itself."""
    chances = np.full(patients, 1 / patients)
    drawn = np.random.default_rng(seed).multinomial(patients, chances, RESAMPLES)
    return np.vstack([np.ones(patients), drawn])


def resample_cases(cases: Sequence[str], seed: int, groups: pd.Series | None = None) -> np.ndarray:
    """The same with a column for each of `cases`. The patients of one of `groups`, such as a
    hospital, are always drawn together."""
    if groups is None:
        return resample(len(cases), seed)
    names, group = np.unique(groups[list(cases)].tolist(), return_inverse=True)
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
    return Estimate(float(scores[0]), float(min(low, scores[0])), float(max(high, scores[0])))


def with_unseen_errors(scores: np.ndarray, patients: float, centre: float = 0.5) -> np.ndarray:
    """A resample holds no kind of error that the cohort lacks, so a perfect score would be certain.

    Each resample is given a little of the opposite result, as Jeffreys' prior does for a share of
    so many `patients`; less of it the more errors were seen. The cohort's own score stays, and so
    does one at the `centre` of the scale.
    """
    errors = patients * (1 - abs(scores[0] - centre) / (1 - centre)) / 2
    if not errors < FEW_ERRORS:
        return scores
    opposite = np.random.default_rng(0).beta(0.5, max(patients, 1) + 0.5, len(scores))
    opposite *= 1 - max(errors, 0) / FEW_ERRORS
    opposite[0] = 0
    return scores - 2 * opposite * (scores - centre)


def share(hits: np.ndarray, counts: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
    """Of the patients `among`, the share that are `hits`."""
    among = np.broadcast_to(among, hits.shape)
    total = counts @ among
    return with_unseen_errors(counts @ (hits & among) / total, total[0])


def accuracy(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return share(probabilities.argmax(1) == labels, counts)


def balanced_accuracy(
    labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The mean of the classes' recalls."""
    members, right = labels[:, None] == np.unique(labels), probabilities.argmax(1) == labels
    sizes = counts @ members
    with np.errstate(invalid="ignore"):
        recalls = counts @ (members & right[:, None]) / sizes
    return with_unseen_errors(recalls.mean(1), members.shape[1] ** 2 / (1 / sizes[0]).sum())


def brier(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Half the squared error summed over the classes: for two, the usual (p - y)^2."""
    errors = (probabilities - np.eye(probabilities.shape[1])[labels]) ** 2
    return counts @ errors.sum(1) / (2 * counts.sum(1))


def fold_members(folds: np.ndarray | None, patients: int) -> list[np.ndarray]:
    """A mask for each fold. Without `folds`, one model scored everybody."""
    folds = np.zeros(patients) if folds is None else folds
    return [folds == fold for fold in np.unique(folds)]


def share_of_pairs(pairs: Iterable[np.ndarray], patients: float) -> np.ndarray:
    """Of all folds' pairs, those in the right order; NaN for a resample that has none. `patients`
    counts the rarer side, such as the deaths."""
    right, total = np.sum(list(pairs), 0)
    with np.errstate(invalid="ignore"):
        return with_unseen_errors((right / total).clip(max=1), min(patients, total[0]))


def ranked_pairs(positive: np.ndarray, score: np.ndarray, counts: np.ndarray) -> np.ndarray:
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
    members = fold_members(folds, len(score))
    rarer = min(counts[0, positive].sum(), counts[0, ~positive].sum())
    if rarer.round() < len(members):
        return np.full(len(counts), np.nan)
    pairs = (ranked_pairs(positive[m], score[m], counts[:, m]) for m in members)
    return share_of_pairs(pairs, rarer)


def auc(
    labels: np.ndarray,
    probabilities: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray | None = None,
) -> np.ndarray:
    """Area under the ROC curve; for more than two classes, the mean of one against the rest,
    over the classes that have one."""
    classes = [1] if probabilities.shape[1] == 2 else np.unique(labels)
    aucs = [binary_auc(labels == c, probabilities[:, c], counts, folds) for c in classes]
    return np.mean([values for values in aucs if not np.isnan(values[0])] or aucs, 0)


def average_precision(
    positive: np.ndarray, score: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> np.ndarray:
    """The mean, over the positive patients, of the precision in their fold at their own score."""
    total = np.zeros(len(counts))
    for members in fold_members(folds, len(score)):
        order = np.flatnonzero(members)[np.argsort(-score[members])]
        hits = order[positive[order]]
        last = np.searchsorted(-score[order], -score[hits], "right") - 1
        called = counts[:, order].cumsum(1)[:, last]
        found = (counts[:, order] * positive[order]).cumsum(1)[:, last]
        total += (counts[:, hits] * found / np.maximum(called, 1e-12)).sum(1)
    with np.errstate(invalid="ignore"):
        return with_unseen_errors(total / (counts @ positive), counts[0] @ positive)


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

    members = [m for m in fold_members(folds, len(score)) if 0 < positive[m].sum() < m.sum()]
    curves = [one_curve(positive[m], score[m])[:2] for m in members]
    weights = [positive[m].sum() * (~positive[m]).sum() if by_pairs else 1 for m in members]
    corners = np.unique(np.concatenate([false for false, _ in curves]))
    rates = np.add.outer(corners, [-1e-9, 1e-9]).ravel()  # on both sides of each vertical step
    true = np.average([np.interp(rates, *curve) for curve in curves], 0, weights)
    return rates.clip(0, 1), true


def _score_once(
    scorer: Scorer, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
) -> Scores:
    predicted = predicted.astype(float)
    for members in fold_members(folds, len(folds)):
        predicted[members] = without_rounding_error(predicted[members])
    with np.errstate(invalid="ignore"):  # a resample may hold none of these patients
        scores = scorer(target, predicted, counts, folds)
    return {name: values for name, values in scores.items() if not np.isnan(values[0])}


def score_splits(
    scorer: Scorer,
    target: np.ndarray,
    predicted: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray,
    patients: np.ndarray,
) -> Scores:
    """Every metric that these rows allow. `patients` gives each row's column of `counts`.

    Splits that overlap are scored apart and averaged, as their authors report them. A patient with
    several rows in one fold counts once in all.
    """
    tests, place, repeats = np.unique(
        np.stack([patients, folds], 1), axis=0, return_inverse=True, return_counts=True
    )
    counts = counts[:, patients] / repeats[place.ravel()]
    if len(tests) == len(np.unique(patients)):
        return _score_once(scorer, target, predicted, counts, folds)
    return mean_scores(
        _score_once(scorer, target[m], predicted[m], counts[:, m], folds[m])
        for m in fold_members(folds, len(folds))
    )


def score_rows(
    scorer: Scorer,
    rows: pd.DataFrame,
    target: np.ndarray,
    predicted: np.ndarray,
    seed: int,
    groups: pd.Series | None = None,
) -> Scores:
    """The same for one model's rows of predictions.csv, as the mean over its seeds."""
    counts = resample_cases(np.unique(rows["case_id"]).tolist(), seed, groups)
    return over_seeds(score_seeds(scorer, rows, target, predicted, counts), seed)


def score_seeds(
    scorer: Scorer,
    rows: pd.DataFrame,
    target: np.ndarray,
    predicted: np.ndarray,
    counts: np.ndarray,
) -> list[Scores]:
    """Each seed's scores; one in all, if the seed changes no prediction. `counts` has a column for
    each patient, in the order of their ids."""
    patients, fits = np.unique(rows["case_id"], return_inverse=True)[1], fits_of(rows)
    seeds = fold_members(np.asarray(rows.get("seed", np.zeros(len(rows)))), len(rows))
    if all(np.array_equal(predicted[m], predicted[seeds[0]]) for m in seeds):
        seeds = seeds[:1]
    return [
        score_splits(scorer, target[m], predicted[m], counts, fits[m], patients[m]) for m in seeds
    ]


def over_seeds(by_seed: Sequence[Scores], seed: int) -> Scores:
    """Each metric's mean: over all seeds for the cohort, and over drawn seeds for a resample.

    A resample draws one seed fewer than there are. Drawing all S would give only (S - 1) / S of
    the mean's variance, which matters when S is 2 or 3.
    """
    means = mean_scores(by_seed)
    for name, mean in means.items():
        values = np.array([scores[name] for scores in by_seed if name in scores])
        if (count := len(values)) > 1:
            drawn = np.random.default_rng([seed, count]).integers(
                count, size=(count - 1, len(mean))
            )
            mean[1:] = np.take_along_axis(values, drawn, 0).mean(0)[1:]
    return means


def one_seed(rows: pd.DataFrame) -> pd.DataFrame:
    """Of rows of predictions.csv, the first seed's: for what does not depend on the seed."""
    return rows[rows["seed"] == rows["seed"].min()] if "seed" in rows else rows


def splits_overlap(rows: pd.DataFrame) -> bool:
    """Whether one cross-validation of a model tests some patient more than once."""
    return bool(rows.filter(["model", "seed", "case_id"]).duplicated().any())


def fits_of(rows: pd.DataFrame) -> np.ndarray:
    """For rows of predictions.csv, a number for the fitted model that gave each."""
    columns = [name for name in ("seed", "fold") if name in rows]
    return rows.groupby(columns).ngroup().to_numpy() if columns else np.zeros(len(rows), int)


def mean_scores(repeats: Iterable[Scores]) -> Scores:
    """Each metric's mean over the splits, seeds or draws that have it."""
    by_name: dict[str, list[np.ndarray]] = {}
    for scores in repeats:
        for name, values in scores.items():
            by_name.setdefault(name, []).append(values)
    return {name: np.mean(values, 0) for name, values in by_name.items()}


def centred_cosines(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The cosine of each pair of rows, after subtracting the reference's mean.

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
