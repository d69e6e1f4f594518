"""Estimates with 95% intervals, and the resamples of patients or hospitals that they come from.

A resample is a row of counts: how often each patient was drawn. Every metric takes all rows at
once, and two models scored on the same rows give a paired difference. In memory a patient's counts
lie side by side, so that picking or adding patients moves whole runs of numbers.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

RESAMPLES = 2000
Z_95 = 1.959964
MIN_ERRORS = 1.5  # patients, below which resampling alone understates how many there could be
# Counting picks has the multinomial's distribution and is several times quicker. Smaller cohorts
# keep the draws that their released intervals came from.
MAX_MULTINOMIAL = 2000

Scores = dict[str, np.ndarray]  # each metric on the cohort, and then on its resamples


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
