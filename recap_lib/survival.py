"""Statistics of censored times: the c-index, Kaplan-Meier curves and the log-rank test."""

import math
from collections.abc import Iterable

import numpy as np

from recap_lib.outcomes import Survival


def concordant_pairs(truth: Survival, risk: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[2, resamples]: the pairs in which one is known to have died first and has the higher risk,
    and all pairs in which one is known to have died first. Equal risks count half."""
    dead, days = truth.labels == 1, truth.days
    outlived = (days[dead, None] < days) | ((days[dead, None] == days) & ~dead)
    right = outlived * (np.sign(risk[dead, None] - risk) + 1) / 2
    return np.stack([((counts[:, dead] @ own) * counts).sum(1) for own in (right, outlived)])


def c_index(truth: Survival, risk: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Harrell's, for each row of counts, among patients whom one model scored."""
    with np.errstate(invalid="ignore"):
        return np.divide(*concordant_pairs(truth, risk, counts))


def _at_risk_and_deaths(truth: Survival, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    died = (truth.days == times[:, None]) & (truth.labels == 1)
    return (truth.days >= times[:, None]).sum(1), died.sum(1)


def kaplan_meier(truth: Survival) -> np.ndarray:
    """Rows of days, the share alive from then on, and Greenwood's log-log 95% interval."""
    times = np.unique([0, *truth.days])
    at_risk, deaths = _at_risk_and_deaths(truth, times)
    alive = np.cumprod(1 - deaths / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.sqrt(np.cumsum(deaths / (at_risk * (at_risk - deaths)))) / -np.log(alive)
    spread = 1.959964 * np.where((alive > 0) & (alive < 1), spread, 0)
    return np.stack([times, alive, alive ** np.exp(spread), alive ** np.exp(-spread)], 1)


def log_rank(first: Survival, second: Survival) -> tuple[float, float]:
    """z, positive if the first die sooner, and its two-sided p; NaN without a test."""
    return stratified_log_rank([(first, second)])


def stratified_log_rank(strata: Iterable[tuple[Survival, Survival]]) -> tuple[float, float]:
    """The same, with the two groups compared inside each stratum only."""
    excess = variance = 0.0
    for first, second in strata:
        times = np.unique([*first.days[first.labels == 1], *second.days[second.labels == 1]])
        (n_first, d_first), (n_second, d_second) = (
            _at_risk_and_deaths(group, times) for group in (first, second)
        )
        n, d = n_first + n_second, d_first + d_second
        excess += (d_first - d * n_first / n).sum()
        variance += (d * (n_first / n) * (n_second / n) * (n - d) / np.maximum(n - 1, 1)).sum()
    if not variance:
        return np.nan, np.nan
    z = float(excess / math.sqrt(variance))
    return z, math.erfc(abs(z) / math.sqrt(2))
