"""Scores of out-of-fold predictions, with intervals from resampling patients or hospitals.

AUC and c-index compare pairs of patients, and only pairs inside a test fold count. Across folds
they would also compare the folds' models: a fold with more events leaves fewer to train on, so its
model ranks everybody lower, and the score is biased downward.

A resample is a row of counts: how often each patient was drawn. Every metric takes all rows at
once, and two models scored on the same rows give a paired difference. Where training was repeated,
each row draws its seeds too. In memory a patient's counts lie side by side, so that picking or
adding patients moves whole runs of numbers.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

RESAMPLES = 2000
Z_95 = 1.959964
MIN_ERRORS = 1.5  # patients, below which resampling alone understates how many there could be
ROUNDING_TOLERANCE = 1e-5  # probabilities that differ by a smaller share are the same prediction
# Counting picks has the multinomial's distribution and is several times quicker. Smaller cohorts
# keep the draws that their released intervals came from.
MAX_MULTINOMIAL = 2000
BLOCK_VALUES = 2**17  # counts that are ranked at once, so that they stay in the processor's cache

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


def grouped_wilson(successes: pd.Series, totals: pd.Series, groups: pd.Series | None) -> Estimate:
    """The same from counts by `case_id`. The cases of one of `groups` are taken to stand or fall
    together, so the sample has Kish's effective size."""
    part, whole = successes.sum(), totals.sum()
    if groups is None or not whole:
        return wilson(part, whole)
    design_effect = max(1, (totals.groupby(groups).sum() ** 2).sum() / whole)
    return wilson(part / design_effect, whole / design_effect)


def with_intervals(table: pd.DataFrame, rows: str | list[str], columns: str) -> pd.DataFrame:
    """Spread long `value, low, high` rows into cells such as "0.912 (0.890 to 0.931)". A `seed_sd`
    follows the value, after a plus-minus sign. Each `cohort` has its own rows."""
    cells = []
    rows = [
        *["cohort"] * ("cohort" in table and "cohort" not in (*np.ravel(rows), columns)),
        *np.ravel(rows).tolist(),
    ]
    for row in table.itertuples():
        value, *interval = str(Estimate(row.value, row.low, row.high)).split(" ", 1)
        spread = getattr(row, "seed_sd", np.nan)
        cells.append(" ".join([value, *[f"± {spread:.3f}"] * pd.notna(spread), *interval]))
    wide = table.assign(cell=cells).pivot_table("cell", rows, columns, "first", sort=False)
    return wide.fillna("").rename_axis(columns=None).reset_index()


def resample(patients: int, seed: int) -> np.ndarray:
    """Counts [1 + RESAMPLES, patients], read-only. The first row is the cohort itself."""
    return _draw_counts(tuple(range(patients)), seed, RESAMPLES)


def resample_cases(cases: Sequence[str], seed: int, groups: pd.Series | None = None) -> np.ndarray:
    """`resample` with a column for each of `cases`. The patients of one of `groups`, such as a
    hospital, are always drawn together."""
    if groups is None:
        return resample(len(cases), seed)
    units = np.unique(groups[list(cases)].tolist(), return_inverse=True)[1]
    return _draw_counts(tuple(units.tolist()), seed, RESAMPLES)


@lru_cache(maxsize=2)  # every model, class and check of a cohort is scored on the same draws
def _draw_counts(units: tuple[int, ...], seed: int, resamples: int) -> np.ndarray:
    """`units` has, for each patient, the number of what is drawn."""
    random, size, columns = np.random.default_rng(seed), max(units) + 1, np.array(units)
    counts = np.ones((1 + resamples, len(units)), order="F")
    for block in np.array_split(counts[1:], 40):
        if size <= MAX_MULTINOMIAL:
            drawn = random.multinomial(size, np.full(size, 1 / size), len(block))
        else:
            picks = random.integers(size, size=(len(block), size))
            drawn = np.array([np.bincount(row, minlength=size) for row in picks])
        block[:] = drawn.reshape(-1, size)[:, columns]
    counts.flags.writeable = False
    return counts


def resampled_means(values: np.ndarray, seed: int) -> np.ndarray:
    """The column means [1 + RESAMPLES, K] of values [N, K], for an N too large for `resample`."""
    rows, counts = np.unique(values, axis=0, return_counts=True)
    drawn = np.random.default_rng(seed).multinomial(len(values), counts / len(values), RESAMPLES)
    return np.vstack([counts, drawn]) @ rows / len(values)


def estimate(scores: np.ndarray) -> Estimate:
    """Summarise a metric's rows. Resamples that lack a class have no score and are skipped."""
    if not len(known := scores[1:][~np.isnan(scores[1:])]):
        return Estimate(float(scores[0]), np.nan, np.nan)
    low, high = np.percentile(known, [2.5, 97.5])
    return Estimate(float(scores[0]), float(min(low, scores[0])), float(max(high, scores[0])))


def with_unseen_errors(scores: np.ndarray, patients: float, centre: float = 0.5) -> np.ndarray:
    """A resample holds no kind of error that the cohort lacks, so a perfect score would be certain.

    Each resample is given a little of the opposite result, as Jeffreys' prior does for a share of
    so many `patients`; less of it the more errors were seen. The cohort's own score stays, and so
    does one at the `centre` of the scale.
    """
    errors = patients * (1 - abs(scores[0] - centre) / (1 - centre)) / 2
    if not errors < MIN_ERRORS:
        return scores
    opposite = np.random.default_rng(0).beta(0.5, max(patients, 1) + 0.5, len(scores))
    opposite *= 1 - max(errors, 0) / MIN_ERRORS
    opposite[0] = 0
    return scores - 2 * opposite * (scores - centre)


def count_among(counts: np.ndarray, masks: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """[masks, resamples]: the drawn patients in each mask. The others' counts are not read."""
    return csr_array(np.asarray(masks, float)) @ counts.T


def share(hits: np.ndarray, counts: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
    """Of the patients `among`, the share that are `hits`."""
    found, missed = count_among(counts, [hits & among, ~hits & among])
    return with_unseen_errors(found / (found + missed), found[0] + missed[0])


def accuracy(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return share(probabilities.argmax(1) == labels, counts)


def balanced_accuracy(
    labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The mean of the classes' recalls."""
    members, right = np.unique(labels)[:, None] == labels, probabilities.argmax(1) == labels
    found = count_among(counts, members & right)
    sizes = found + count_among(counts, members & ~right)
    with np.errstate(invalid="ignore"):
        recalls = found / sizes
    return with_unseen_errors(recalls.mean(0), len(members) ** 2 / (1 / sizes[:, 0]).sum())


def brier(labels: np.ndarray, probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Half the squared error summed over the classes: for two, the usual (p - y)^2."""
    errors = (probabilities - np.eye(probabilities.shape[1])[labels]) ** 2
    return counts @ errors.sum(1) / (2 * counts.sum(1))


def fold_members(folds: np.ndarray | None, patients: int) -> list[np.ndarray]:
    """A mask for each fold. Without `folds`, one model scored everybody."""
    folds = np.zeros(patients) if folds is None else folds
    return [folds == fold for fold in np.unique(folds)]


def share_of_pairs(pairs: np.ndarray, patients: float) -> np.ndarray:
    """Of all folds' pairs, those in the right order; NaN for a resample that has none. `patients`
    counts the rarer side, such as the deaths."""
    right, total = pairs
    with np.errstate(invalid="ignore"):
        return with_unseen_errors((right / total).clip(0, 1), min(patients, total[0]))


def _blocks(counts: np.ndarray, members: np.ndarray) -> Iterator[np.ndarray]:
    """The counts of the patients in a mask, as [patients, some resamples]."""
    rows = np.flatnonzero(members)
    step = max(BLOCK_VALUES // max(len(rows), 1), 16)
    return (counts.T[rows, start : start + step] for start in range(0, len(counts), step))


class _Ranking:
    """The positive patients from the highest score down, and the negatives between them."""

    def __init__(self, positive: np.ndarray, score: np.ndarray, tie_share: float) -> None:
        """`tie_share` of a negative is ahead of a positive with the same score."""
        self.positives = np.flatnonzero(positive)[np.argsort(-score[positive])]
        negatives, ordered = np.flatnonzero(~positive), -score[self.positives]
        self.last_tied = np.searchsorted(ordered, ordered, "right") - 1
        gaps = [np.searchsorted(ordered, -score[negatives], side) for side in ("left", "right")]
        shares = np.repeat([tie_share, 1 - tie_share], len(negatives))
        places = np.concatenate(gaps), np.tile(negatives, 2)
        self.gaps = csr_array((shares, places), (len(ordered) + 1, len(score)))

    def negatives_ahead(self, block: np.ndarray) -> np.ndarray:
        """[positives + 1, resamples]: those ahead of each positive, and last all of them."""
        return (self.gaps @ block).cumsum(0)

    def pairs(self, block: np.ndarray) -> np.ndarray:
        ahead, drawn = self.negatives_ahead(block), block[self.positives]
        total = drawn.sum(0) * ahead[-1]
        return np.stack([total - np.einsum("pr,pr->r", drawn, ahead[:-1]), total])

    def summed_precision(self, block: np.ndarray) -> np.ndarray:
        drawn = block[self.positives]
        found = drawn.cumsum(0)[self.last_tied]
        return (drawn * found / np.maximum(found + self.negatives_ahead(block)[:-1], 1e-12)).sum(0)


def ranked_pairs(
    positive: np.ndarray, score: np.ndarray, counts: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """[K, 2, resamples], for `positive` and `score` [K, patients]: the positive-negative pairs of
    the `members` that are in the right order, and all of them. A tie is half."""
    rankings = [
        _Ranking(*given, tie_share=0.5)
        for given in zip(positive[:, members], score[:, members], strict=True)
    ]
    blocks = _blocks(counts, members)
    return np.concatenate([[ranking.pairs(block) for ranking in rankings] for block in blocks], -1)


def binary_aucs(
    positive: np.ndarray, score: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> list[np.ndarray]:
    """An AUC for each row of `positive` and `score` [K, patients]. It is NaN if either side has
    fewer patients than there are folds."""
    members = fold_members(folds, counts.shape[1])
    pairs = np.sum([ranked_pairs(positive, score, counts, fold) for fold in members], 0)
    rarer = np.minimum(positive @ counts[0], ~positive @ counts[0])
    return [
        share_of_pairs(pairs[k], patients) * (1 if patients.round() >= len(members) else np.nan)
        for k, patients in enumerate(rarer)
    ]


def binary_auc(
    positive: np.ndarray, score: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> np.ndarray:
    return binary_aucs(positive[None], score[None], counts, folds)[0]


def mean_auc(
    positive: np.ndarray, score: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> np.ndarray:
    """The mean of those `binary_aucs` that the cohort has."""
    aucs = binary_aucs(positive, score, counts, folds)
    return np.mean([values for values in aucs if not np.isnan(values[0])] or aucs, 0)


def auc(
    labels: np.ndarray,
    probabilities: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray | None = None,
) -> np.ndarray:
    """Area under the ROC curve; for more than two classes, the mean of one against the rest,
    over the classes that have one."""
    classes = np.array([1]) if probabilities.shape[1] == 2 else np.unique(labels)
    return mean_auc(classes[:, None] == labels, probabilities.T[classes], counts, folds)


def average_precision(
    positive: np.ndarray, score: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> np.ndarray:
    """The mean, over the positive patients, of the precision in their fold at their own score."""
    total = np.zeros(len(counts))
    for members in fold_members(folds, len(score)):
        ranking = _Ranking(positive[members], score[members], tie_share=1)
        total += np.concatenate([*map(ranking.summed_precision, _blocks(counts, members))])
    (positives,) = count_among(counts, [positive])
    with np.errstate(invalid="ignore"):
        return with_unseen_errors(total / positives, positives[0])


def without_rounding_error(probabilities: np.ndarray) -> np.ndarray:
    """One model's predictions. If they are all the same but for rounding, they are made equal:
    rounding follows a patient's place in the batch, and so the order of the table."""
    same = np.allclose(probabilities, probabilities[:1], rtol=ROUNDING_TOLERANCE, atol=0)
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
    order = np.argsort(patients)
    if np.array_equal(patients[order], np.arange(counts.shape[1])):  # counts need not be copied
        return _score_once(scorer, target[order], predicted[order], counts, folds[order])
    tests, place, repeats = np.unique(
        np.stack([patients, folds], 1), axis=0, return_inverse=True, return_counts=True
    )
    counts = counts[:, patients] / repeats[place.ravel()]
    if len(tests) == len(np.unique(patients)):
        return _score_once(scorer, target, predicted, counts, folds)
    # The mean rests on all the patients, so a split counts as that many in `with_unseen_errors`.
    return mean_scores(
        _score_once(
            scorer,
            target[m],
            predicted[m],
            counts[:, m] * len({*patients}) / len({*patients[m]}),
            folds[m],
        )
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
    counts = resample_cases(sorted(rows["case_id"].unique()), seed, groups)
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
    patients, fits = pd.factorize(rows["case_id"], sort=True)[0], fits_of(rows)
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
