"""Statistics of censored times: the c-index, Kaplan-Meier curves and the log-rank test."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recap_lib.metrics import fold_members, share_of_pairs

YEAR_DAYS = 365.25


@dataclass(frozen=True)
class FollowUp:
    died: np.ndarray  # 1 or 0
    days: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "FollowUp":
        return cls(rows["event"].to_numpy(), rows["time_days"].to_numpy())

    def __getitem__(self, rows: np.ndarray) -> "FollowUp":
        return FollowUp(self.died[rows], self.days[rows])


def concordant_pairs(truth: FollowUp, risk: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[2, resamples]: the pairs in which one is known to have died first and has the higher risk,
    and all pairs in which one is known to have died first. Equal risks count half."""
    dead, days = truth.died == 1, truth.days
    outlived = (days[dead, None] < days) | ((days[dead, None] == days) & ~dead)
    right = outlived * (np.sign(risk[dead, None] - risk) + 1) / 2
    return np.stack([((counts[:, dead] @ pairs) * counts).sum(1) for pairs in (right, outlived)])


def c_index(
    truth: FollowUp, risk: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> np.ndarray:
    """Harrell's, within folds, for each row of counts. NaN if there are fewer deaths than folds."""
    members = fold_members(folds, len(risk))
    if counts[0, truth.died == 1].sum().round() < len(members):
        return np.full(len(counts), np.nan)
    return share_of_pairs(concordant_pairs(truth[m], risk[m], counts[:, m]) for m in members)


def _at_risk_and_deaths(truth: FollowUp, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    died = (truth.days == times[:, None]) & (truth.died == 1)
    return (truth.days >= times[:, None]).sum(1), died.sum(1)


def kaplan_meier(truth: FollowUp) -> np.ndarray:
    """Rows of days, the share alive from then on, and Greenwood's log-log 95% interval."""
    times = np.unique([0, *truth.days])
    at_risk, deaths = _at_risk_and_deaths(truth, times)
    alive = np.cumprod(1 - deaths / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.sqrt(np.cumsum(deaths / (at_risk * (at_risk - deaths)))) / -np.log(alive)
    spread = 1.959964 * np.where((alive > 0) & (alive < 1), spread, 0)
    return np.stack([times, alive, alive ** np.exp(spread), alive ** np.exp(-spread)], 1)


def log_rank(strata: Iterable[tuple[FollowUp, FollowUp]]) -> tuple[float, float]:
    """Two groups, compared inside each stratum: z, positive if the first die sooner, and its
    two-sided p. NaN without a test."""
    excess = variance = 0.0
    for first, second in strata:
        times = np.unique([*first.days[first.died == 1], *second.days[second.died == 1]])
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


def risk_curves(predictions: pd.DataFrame) -> pd.DataFrame:
    """Kaplan-Meier curves of each model's high and low risk halves, with the log-rank `p`.

    Patients are halved within their fold, since each fold's model has a scale of its own, and the
    test is stratified by fold. `reversed` is true where it is the low risk half that dies sooner.
    """
    tables = []
    for model, rows in predictions.groupby("model", sort=False):
        above = rows["risk"] > rows.groupby("fold")["risk"].transform("median")
        high = rows["case_id"].map(above.groupby(rows["case_id"]).mean() > 0.5)
        people = rows.assign(high=high).drop_duplicates("case_id")
        z, p = log_rank(
            (FollowUp.of(fold[~fold["high"]]), FollowUp.of(fold[fold["high"]]))
            for _, fold in people.groupby("fold")
        )
        for is_high, half in people.groupby("high"):
            truth = FollowUp.of(half)
            curve = pd.DataFrame(kaplan_meier(truth), columns=["years", "alive", "low", "high"])
            curve["at_risk"] = (truth.days >= curve["years"].to_numpy()[:, None]).sum(1)
            curve["years"] /= YEAR_DAYS
            group = "high risk" if is_high else "low risk"
            tables.append(curve.assign(model=model, group=group, p=p, reversed=z > 0))
    return pd.concat(tables, ignore_index=True)
