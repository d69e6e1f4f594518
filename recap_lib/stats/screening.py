"""Whether features predict a label: a ridge regression out of fold, and its permutation test.

Holding hospitals out is not enough for a p value. A label whose rate only differs by hospital
still follows the stain. So labels are exchanged, and patients compared, only within a hospital.
The predictions are linear in the labels, so one decomposition of each training fold serves every
label and every permutation, and each permutation is a whole new cross-validation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

FOLDS, FALSE_DISCOVERY_RATE = 5, 0.05
FEWEST_TRAINED, LEAST_SHARE = 10, 0.15
# Permuting stops at that many results as good as the real one (Besag and Clifford, 1991).
ENOUGH, MOST_PERMUTATIONS, BATCH_VALUES = 30, 20_000, 400_000


def folds_of(sites: np.ndarray, seed: int) -> np.ndarray | None:
    """Each patient's fold. Sites stay whole, and the labels play no part. None if some fold would
    leave too few patients of a known site to train on."""
    from sklearn.model_selection import GroupKFold

    codes = np.unique(sites, return_inverse=True)[1]
    codes, folds = np.random.default_rng(seed).permutation(codes.max() + 1)[codes], codes * 0
    if not codes.any():
        return None
    splitter = GroupKFold(min(FOLDS, codes.max() + 1))
    for fold, (_, test) in enumerate(splitter.split(codes, groups=codes)):
        folds[test] = fold
    trained = min((sites[folds != fold] != "").sum() for fold in np.unique(folds))
    return folds if trained >= max(FEWEST_TRAINED, LEAST_SHARE * len(sites)) else None


@dataclass(frozen=True)
class OutOfFold:
    """A ridge regression on standardised features, for any responses of the same patients.

    The penalty is the number of features, which suits features that explain half of a response's
    variance. Nothing is tuned.
    """

    folds: np.ndarray
    factors: list[tuple[np.ndarray, np.ndarray]]  # [tested, K] and [K, trained], for each fold

    @classmethod
    def of(cls, x: np.ndarray, folds: np.ndarray) -> Self:
        factors = []
        for fold in range(folds.max() + 1):
            known = x[folds != fold]
            z = (x - known.mean(0)) / np.maximum(known.std(0), 1e-6 * abs(known).max() + 1e-30)
            left, sizes, right = np.linalg.svd(z[folds != fold], full_matrices=False)
            tested = z[folds == fold] @ right.T * (sizes / (sizes**2 + x.shape[1]))
            factors.append((tested.astype("f4"), left.T.astype("f4")))
        return cls(folds, factors)

    def predict(self, responses: np.ndarray) -> np.ndarray:
        """[patients, K] from [patients, K]."""
        predicted = np.empty_like(responses)
        for fold, (tested, trained) in enumerate(self.factors):
            predicted[self.folds == fold] = tested @ (trained @ responses[self.folds != fold])
        return predicted

    def p_value(self, responses: np.ndarray, blocks: np.ndarray, seed: int) -> float:
        """One-sided, for the covariance of responses and predictions within the `blocks`."""
        members = [np.flatnonzero(blocks == block) for block in np.unique(blocks)]
        responses, random = responses.astype("f4"), np.random.default_rng(seed)
        centred = responses.copy()
        for rows in members:
            centred[rows] -= centred[rows].mean(0)

        def covariances(orders: np.ndarray) -> np.ndarray:
            predicted = self.predict(responses[orders].reshape(len(orders), -1))
            return np.einsum("npk,npk->p", centred[orders], predicted.reshape(*orders.shape, -1))

        unmoved, batch = np.arange(len(blocks))[:, None], 1 + BATCH_VALUES // responses.size
        (real,), drawn, as_good = covariances(unmoved), 0, 0
        while as_good < ENOUGH and drawn < MOST_PERMUTATIONS:
            orders = np.tile(unmoved, min(batch, max(drawn, 100)))
            for rows in members:
                orders[rows] = random.permuted(orders[rows], axis=0)
            as_good += (covariances(orders) >= real - 1e-4 * abs(real) - 1e-9).sum()
            drawn += orders.shape[1]
        return (1 + as_good) / (1 + drawn)


def by_site_alone(responses: np.ndarray, sites: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Out of fold, the mean response of the other patients of each one's site."""
    predicted, member = np.empty_like(responses), sites[:, None] == np.unique(sites)
    for fold in np.unique(folds):
        known, of_site = responses[folds != fold], member[folds != fold].T
        means = (of_site @ known + known.mean(0)) / (of_site.sum(1, keepdims=True) + 1)
        predicted[folds == fold] = member[folds == fold] @ means
    return predicted
