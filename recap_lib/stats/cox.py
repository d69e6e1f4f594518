"""Hazard ratios from Cox's proportional hazards model, with Efron's handling of tied times."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from recap_lib.stats.intervals import LUCK_OF_RATIOS, Sampling
from recap_lib.stats.metrics import Z_95

if TYPE_CHECKING:
    from recap_lib.stats.survival import FollowUp

MOST_STEPS = 60
CONVERGED = 1e-10  # the gain in log-likelihood that a further step promises
REDUNDANT = 1e-9  # the share of a term's information that the earlier terms do not hold
RUNAWAY = 1e6  # growth of a term's variance during the fit, which means that it has no finite value
ABSURD = 10.0  # an interval that passes this log ratio, for a unit and for two standard deviations


class _Likelihood(NamedTuple):
    value: float
    residuals: np.ndarray  # [patients, terms]: each patient's share of the gradient
    information: np.ndarray  # [terms, terms]


class _Stratum:
    """Patients who share a baseline hazard, in order of time."""

    def __init__(self, rows: np.ndarray, days: np.ndarray, event: np.ndarray) -> None:
        self.rows = rows[np.argsort(days[rows], kind="stable")]
        self.event = event[self.rows]
        _, self.starts, self.time = np.unique(
            days[self.rows], return_index=True, return_inverse=True
        )
        self.event_time = at = self.time[self.event]
        self.ties = np.bincount(at)[at, None]
        # Efron: for the k-th of d tied events, k/d of each of them has left the risk set.
        self.left = (np.arange(len(at)) - np.searchsorted(at, at))[:, None] / self.ties

    def _by_time(self, of_events: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self.starts), of_events.shape[1]))
        np.add.at(sums, self.event_time, of_events)
        return sums

    def likelihood(self, design: np.ndarray, coefficients: np.ndarray) -> _Likelihood:
        x, event, at = design[self.rows], self.event, self.event_time
        log_hazard = x @ coefficients
        log_hazard -= log_hazard.max()
        hazard = np.exp(log_hazard)[:, None]
        weighted = hazard * np.c_[np.ones(len(x)), x]
        at_risk = weighted[::-1].cumsum(0)[::-1][self.starts[at]]
        at_risk -= self.left * self._by_time(weighted[event])[at]
        total, mean = at_risk[:, :1], at_risk[:, 1:] / at_risk[:, :1]
        # Each event's step in the baseline hazard, summed over the risk sets that a patient is in.
        steps = np.c_[np.ones(len(at)), mean] / total
        expected = self._by_time(steps).cumsum(0)[self.time]
        expected[event] -= self._by_time(self.left * steps)[at]
        expected *= hazard
        residuals = expected[:, 1:] - x * expected[:, :1]
        residuals[event] += x[event] - self._by_time(mean / self.ties)[at]
        information = x.T @ (x * expected[:, :1]) - mean.T @ mean
        return _Likelihood(log_hazard[event].sum() - np.log(total).sum(), residuals, information)


def _likelihood(strata: list[_Stratum], x: np.ndarray, coefficients: np.ndarray) -> _Likelihood:
    value, residuals, information = 0.0, np.zeros_like(x), np.zeros((x.shape[1],) * 2)
    for stratum in strata:
        part = stratum.likelihood(x, coefficients)
        value, information = value + part.value, information + part.information
        residuals[stratum.rows] = part.residuals
    return _Likelihood(value, residuals, information)


def _independent(information: np.ndarray) -> list[int]:
    """The terms that vary inside some risk set in a way that no earlier terms do."""
    remaining, terms = information.copy(), []
    for term in range(len(information)):
        if remaining[term, term] > REDUNDANT * max(information[term, term], 1):
            terms.append(term)
            remaining -= np.outer(remaining[term], remaining[term]) / remaining[term, term]
    return terms


def _fit(strata: list[_Stratum], x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By Newton's method: the coefficients, NaN where the likelihood has no peak; their variances;
    and each patient's influence on them [patients, terms]."""
    coefficients = np.zeros(x.shape[1])
    fit = _likelihood(strata, x, coefficients)
    covariance = np.linalg.inv(fit.information)
    first_variance, share = covariance.diagonal(), 1.0
    for _ in range(MOST_STEPS):
        step = covariance @ fit.residuals.sum(0)
        if abs(step @ fit.residuals.sum(0)) < CONVERGED:
            growth = covariance.diagonal() / first_variance
            finite = np.where((growth > 0) & (growth < RUNAWAY), coefficients + step, np.nan)
            return finite, covariance.diagonal(), fit.residuals @ covariance
        tried = _likelihood(strata, x, coefficients + share * step)
        if np.isfinite(tried.information).all() and tried.value >= fit.value * (1 + 1e-12):
            coefficients, fit, share = coefficients + share * step, tried, 1.0
            covariance = np.linalg.pinv(fit.information, 0, hermitian=True)
        else:
            share /= 2
    return coefficients * np.nan, first_variance, np.zeros_like(x)


def _members(names: np.ndarray) -> list[np.ndarray]:
    codes = pd.factorize(names, use_na_sentinel=False)[0]
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])


def hazard_ratios(
    truth: "FollowUp",
    design: pd.DataFrame,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    sampling: Sampling | None = None,
) -> pd.DataFrame:
    """For each column of `design`, adjusted for the others: the hazard ratio for one unit more,
    with Wald's 95% interval and p. The columns are `term, value, low, high, p`, and `inflation`:
    the standard error over the one that independent patients would give.

    Each of the `strata` has its own baseline hazard. With `groups`, such as hospitals, the variance
    is the sandwich estimate over them; one group gives no interval. `sampling` corrects it, for few
    groups and for a first column that was cross-validated. Patients with a missing value are left
    out. A term is NaN if it is constant or empty, follows from the columns before it, or (all but)
    separates those with an event from the rest.
    """
    x = design.to_numpy(float, na_value=np.nan)
    days, event = np.asarray(truth.days, float), np.asarray(truth.died, float)
    x = np.where(np.isfinite(x).any(0), x, 0)
    complete = np.isfinite(np.c_[x, days, event]).all(1)
    x, days, event = x[complete], days[complete], event[complete] == 1
    estimate, error, plain = np.full((3, x.shape[1]), np.nan)
    with np.errstate(all="ignore"):
        if event.any():
            names = np.zeros(len(x)) if strata is None else np.asarray(strata)[complete]
            sets = [_Stratum(rows, days, event) for rows in _members(names) if event[rows].any()]
            scale = np.where(np.ptp(x, axis=0) > 1e-12 * abs(x).max(0), x.std(0), np.inf)
            x = (x - x.mean(0)) / scale
            terms = _independent(_likelihood(sets, x, np.zeros(x.shape[1])).information)
            coefficients, variance, influence = _fit(sets, x[:, terms])
            plain[terms] = variance**0.5 / scale[terms]
            if groups is not None:
                members = _members(np.asarray(groups)[complete])
                robust = sum(influence[rows].sum(0) ** 2 for rows in members)
                variance = np.where(robust > variance / RUNAWAY, robust, np.nan)
            estimate[terms], error[terms] = np.stack([coefficients, variance**0.5]) / scale[terms]
            reach = abs(estimate) + Z_95 * np.nan_to_num(error)
            estimate[reach * np.minimum(2 * scale, 1) > ABSURD] = np.nan
        sampling = sampling or Sampling()
        trained = np.arange(x.shape[1]) == 0
        distances = np.where(trained, estimate / error, np.inf)
        error *= [sampling.error_factor(z, LUCK_OF_RATIOS) for z in distances]
        margin = sampling.critical_value * error
        ratios = np.exp([estimate, estimate - margin, estimate + margin])
        table = pd.DataFrame(ratios.T, columns=["value", "low", "high"])
        table["p"] = [sampling.p_value(t) for t in estimate / error]
        table["inflation"] = error / plain
    table.loc[(np.isinf(ratios) | (ratios == 0)).any(0)] = np.nan
    table.insert(0, "term", list(design.columns))
    return table
