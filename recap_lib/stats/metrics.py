"""Metrics of predictions, each on every row of `counts`: the cohort, and then its resamples.

AUC and c-index compare pairs of patients, and only pairs inside a test fold count. Across folds
they would also compare the folds' models: a fold with more events leaves fewer to train on, so its
model ranks everybody lower, and the score is biased downward.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from recap_lib.stats.resampling import with_unseen_errors

BLOCK_VALUES = 2**17  # counts that are ranked at once, so that they stay in the processor's cache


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
