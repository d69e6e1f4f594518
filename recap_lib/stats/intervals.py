"""95% intervals that allow for the luck of training, and for few hospitals.

A bootstrap holds the fitted models fixed. In a cross-validation, though, each patient also trains
the models that score the others, so one chance pattern counts twice: once learned, once confirmed.
That can double the variance of a score that is all luck, and adds little to that of a model which
any training set would have given. benchmarks/intervals.py counts how often the result is wrong.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit

from recap_lib.stats.resampling import Z_95, Estimate, Scores, estimate

# The variance that training adds to an estimate at its null, as a share of the patients' own. Cox's
# model weighs patients as the training did, and a score by ranks only roughly so.
LUCK_OF_SCORES, LUCK_OF_RATIOS = 0.7, 0.9
STABLE_Z = 12  # standard errors from the null, at which half of that is left
RANGES = {
    r"(balanced_)?accuracy|auc|c_index|sensitivity|specificity|(average_)?precision|f1": (0, 1),
    r"same_label|report_similarity": (0, 1),
    r"kappa|spearman": (-1, 1),
    r"brier|mae": (0, math.inf),
}


@dataclass(frozen=True)
class Sampling:
    """How the scored patients came about. By default: drawn singly, and never trained on."""

    cross_validated: bool = False
    clusters: float = math.inf  # as many hospitals of equal size would tell as much

    @classmethod
    def of(cls, rows: pd.DataFrame, groups: pd.Series | None = None) -> Self:
        """From rows of predictions.csv, and the `groups` by `case_id` that are resampled."""
        cross_validated = "fold" in rows and rows["fold"].nunique() > 1
        if groups is None:
            return cls(cross_validated)
        sizes = groups[rows["case_id"].unique()].value_counts()
        if len(sizes) < 2:
            return cls(cross_validated, 1)
        return cls(cross_validated, max(sizes.sum() ** 2 / (sizes**2).sum(), 2))

    def error_factor(self, z: float, luck: float = LUCK_OF_SCORES) -> float:
        """By which a resampled standard error is too small, for an estimate that lies `z` of them
        from its null. NaN for a single cluster."""
        if self.clusters == 1:
            return math.nan
        luck *= self.cross_validated / (1 + (z / STABLE_Z) ** 2)
        # Clusters spread less about their own mean, and less again for what they share.
        return math.sqrt((1 + luck) / (1 - 1 / self.clusters) / (1 - luck / self.clusters))

    @property
    def critical_value(self) -> float:
        """Student's, with a degree of freedom fewer than there are clusters."""
        return Z_95 if math.isinf(self.clusters) else float(stdtrit(self.clusters - 1, 0.975))

    def p_value(self, t: float) -> float:
        """Two-sided, for an estimate that lies `t` corrected standard errors from its null."""
        tail = ndtr(-abs(t)) if math.isinf(self.clusters) else stdtr(self.clusters - 1, -abs(t))
        return 2 * float(tail)


@dataclass(frozen=True)
class Bootstrap:
    """One model's resampled scores, or two models' paired differences."""

    scores: Scores
    sampling: Sampling
    metric: str  # whose distance from `null` tells how much of the model is luck
    null: float
    paired: bool = False
    luck: float = LUCK_OF_SCORES

    def __sub__(self, other: "Bootstrap") -> Self:
        """Both must have been scored on the same resamples. The luck that they share cancels."""
        shared = [name for name in self.scores if name in other.scores]
        differences = {name: self.scores[name] - other.scores[name] for name in shared}
        alike = 0
        if self.metric in shared:
            pair = np.column_stack([self.scores[self.metric], other.scores[self.metric]])
            alike = np.nan_to_num(pd.DataFrame(pair).corr().iat[0, 1]).clip(0)
        return replace(
            self, scores=differences, null=0, paired=True, luck=self.luck * (1 - alike**2)
        )

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The percentile intervals, widened about their values."""
        factor = (
            self.sampling.error_factor(self._z, self.luck) * self.sampling.critical_value / Z_95
        )
        estimates = {}
        for name, scores in self.scores.items():
            value, *ends = estimate(scores)
            low, high = np.clip(value + factor * (np.array(ends) - value), *self._range(name))
            estimates[name] = Estimate(value, float(low), float(high))
        return estimates

    @property
    def _z(self) -> float:
        value, low, high = estimate(self.scores.get(self.metric, np.full(2, np.nan)))
        return 2 * Z_95 * abs(value - self.null) / (high - low) if high > low else 0

    def _range(self, metric: str) -> tuple[float, float]:
        known = (ends for names, ends in RANGES.items() if re.match(rf"({names})(_\d|$)", metric))
        low, high = next(known, (-math.inf, math.inf))
        return (low - high, high - low) if self.paired else (low, high)
