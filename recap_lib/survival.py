"""Statistics of censored times: the c-index, Kaplan-Meier curves and the log-rank test."""

import numpy as np

from recap_lib.outcomes import Survival


def c_index(truth: Survival, risk: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Harrell's, for each row of counts: of the pairs in which one is known to have died first,
    the share in which that one has the higher risk. Equal risks count half."""
    dead, days = truth.labels == 1, truth.days
    outlived = (days[dead, None] < days) | ((days[dead, None] == days) & ~dead)
    right = outlived * (np.sign(risk[dead, None] - risk) + 1) / 2
    wins, pairs = (((counts[:, dead] @ own) * counts).sum(1) for own in (right, outlived))
    with np.errstate(invalid="ignore"):
        return wins / pairs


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
    from scipy import stats  # slow to import, and every kernel and worker loads this module

    if not (len(first.days) and len(second.days) and first.labels.sum() + second.labels.sum()):
        return np.nan, np.nan
    samples = (stats.CensoredData.right_censored(g.days, g.labels == 0) for g in (first, second))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = stats.logrank(*samples)
    return float(found.statistic), float(found.pvalue)
