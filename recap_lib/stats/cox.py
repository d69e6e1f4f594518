"""Hazard ratios from Cox's proportional hazards model, with Efron's handling of tied times."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recap_lib.stats.intervals import LUCK_OF_RATIOS, Sampling
from recap_lib.stats.resampling import Z_95

if TYPE_CHECKING:
    from statsmodels.duration.hazard_regression import PHReg

MAX_STEPS = 60
MAX_GAIN_LEFT = 1e-6  # in log-likelihood, that a further step may promise at a peak
MIN_OWN_INFORMATION = 1e-9  # the share of a term's information that the earlier terms do not hold
MAX_VARIANCE_GROWTH = 1e6  # during the fit; beyond it, a term has no finite value
MAX_LOG_RATIO = 10.0  # of an interval's end, for a unit and for two standard deviations


@dataclass(frozen=True)
class FollowUp:
    died: np.ndarray  # 1 for the event, whichever it is, or 0
    days: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "FollowUp":
        return cls(rows["event"].to_numpy(), rows["time_days"].to_numpy())

    def __getitem__(self, rows: np.ndarray) -> "FollowUp":
        return FollowUp(self.died[rows], self.days[rows])


def _independent_terms(information: np.ndarray) -> list[int]:
    """The terms that vary inside some risk set in a way that no earlier terms do."""
    remaining, terms = information.copy(), []
    for term in range(len(information)):
        if remaining[term, term] > MIN_OWN_INFORMATION * max(information[term, term], 1):
            terms.append(term)
            remaining -= np.outer(remaining[term], remaining[term]) / remaining[term, term]
    return terms


def _maximise(model: "PHReg") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coefficients, whether the likelihood has a peak in each, and their covariance.

    `PHReg.fit` takes whole Newton steps, which overshoot on a rare term with a large effect.
    """
    from scipy.optimize import minimize

    start = np.zeros(model.exog.shape[1])
    first = np.linalg.inv(-model.hessian(start))
    try:
        best = minimize(
            lambda coefficients: -model.loglike(coefficients),
            start,
            method="trust-exact",
            jac=lambda coefficients: -model.score(coefficients),
            hess=lambda coefficients: -model.hessian(coefficients),
            options={"gtol": 1e-8, "maxiter": MAX_STEPS},
        )
        covariance = np.linalg.inv(best.hess)
    except ValueError:  # the hazards left the range of a float, as for patients in perfect order
        return start, np.zeros(len(start), bool), first
    growth = covariance.diagonal() / first.diagonal()
    converged = abs(best.jac @ covariance @ best.jac) < MAX_GAIN_LEFT
    finite = converged & (growth > 0) & (growth < MAX_VARIANCE_GROWTH)
    return best.x, finite, covariance


def _score_residuals(
    x: np.ndarray, days: np.ndarray, event: np.ndarray, log_hazard: np.ndarray
) -> np.ndarray:
    """[patients, terms]: each one's share of the gradient, for one stratum in order of time.

    Those of statsmodels are Breslow's whatever the ties, and NaN for a patient who is censored
    before the first event, so its sandwich estimate is not used.
    """
    _, starts, time = np.unique(days, return_index=True, return_inverse=True)
    at = time[event]
    ties = np.bincount(at)[at, None]
    # Efron: for the k-th of d tied events, k/d of each of them has left the risk set.
    left = (np.arange(len(at)) - np.searchsorted(at, at))[:, None] / ties

    def by_time(of_events: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(starts), of_events.shape[1]))
        np.add.at(sums, at, of_events)
        return sums

    hazard = np.exp(log_hazard - log_hazard.max())[:, None]
    weighted = hazard * np.c_[np.ones(len(x)), x]
    at_risk = weighted[::-1].cumsum(0)[::-1][starts[at]] - left * by_time(weighted[event])[at]
    total, mean = at_risk[:, :1], at_risk[:, 1:] / at_risk[:, :1]
    # Each event's step in the baseline hazard, summed over the risk sets that a patient is in.
    steps = np.c_[np.ones(len(at)), mean] / total
    expected = by_time(steps).cumsum(0)[time]
    expected[event] -= by_time(left * steps)[at]
    residuals = hazard * (expected[:, 1:] - x * expected[:, :1])
    residuals[event] += x[event] - by_time(mean / ties)[at]
    return residuals


def _fit(
    x: np.ndarray,
    days: np.ndarray,
    event: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray | None,
) -> np.ndarray:
    """[3, terms]: the coefficients, their standard errors, and those for independent patients."""
    from statsmodels.duration.hazard_regression import PHReg

    fitted = np.full((3, x.shape[1]), np.nan)
    model = PHReg(days, x, event, strata=strata, ties="efron")
    if not (terms := _independent_terms(-model.hessian(np.zeros(x.shape[1])))):
        return fitted
    x = x[:, terms]
    model = PHReg(days, x, event, strata=strata, ties="efron")
    coefficients, finite, covariance = _maximise(model)
    variance = plain = covariance.diagonal()
    if groups is not None:
        by_group = np.zeros((groups.max() + 1, len(terms)))
        for rows in model.surv.stratum_rows:
            residuals = _score_residuals(x[rows], days[rows], event[rows], x[rows] @ coefficients)
            np.add.at(by_group, groups[rows], residuals)
        sandwich = ((by_group @ covariance) ** 2).sum(0)
        variance = np.where(sandwich > plain / MAX_VARIANCE_GROWTH, sandwich, np.nan)
    fitted[:, terms] = np.where(finite, coefficients, np.nan), variance**0.5, plain**0.5
    return fitted


def _codes(names: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return pd.factorize(np.asarray(names)[rows], use_na_sentinel=False)[0]


def hazard_ratios(
    truth: FollowUp,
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
            scale = np.where(np.ptp(x, axis=0) > 1e-12 * abs(x).max(0), x.std(0), np.inf)
            strata = np.zeros(len(x)) if strata is None else _codes(strata, complete)
            groups = None if groups is None else _codes(groups, complete)
            standardised = (x - x.mean(0)) / scale
            estimate, error, plain = _fit(standardised, days, event, strata, groups) / scale
            reach = abs(estimate) + Z_95 * np.nan_to_num(error)
            estimate[reach * np.minimum(2 * scale, 1) > MAX_LOG_RATIO] = np.nan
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


def proportionality(
    truth: FollowUp, design: pd.DataFrame, ratios: pd.Series, strata: np.ndarray | None = None
) -> np.ndarray:
    """For each term with a hazard ratio, the p value of Grambsch and Therneau's test that it stays
    the same: Schoenfeld's scaled residuals against the rank of time."""
    from scipy.stats import chi2, rankdata
    from statsmodels.duration.hazard_regression import PHReg, PHRegResults

    p, known, event = np.full(len(ratios), np.nan), ratios.notna().to_numpy(), truth.died == 1
    if known.any() and len({*truth.days[event]}) > 1:
        x, coefficients = design.to_numpy(float)[:, known], np.log(ratios[known].to_numpy())
        model = PHReg(truth.days, x - x.mean(0), event, strata=strata, ties="efron")
        covariance = np.linalg.pinv(-model.hessian(coefficients))
        residuals = PHRegResults(model, coefficients, covariance).schoenfeld_residuals[event]
        time = rankdata(truth.days[event]) - (event.sum() + 1) / 2
        trend = time @ residuals @ covariance
        p[known] = chi2.sf(event.sum() * trend**2 / (covariance.diagonal() * (time @ time)), 1)
    return p
