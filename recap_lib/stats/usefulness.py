"""What TRIPOD+AI asks of a predicted risk beside its ranking: calibration, and net benefit."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from recap_lib.stats.cox import FollowUp
from recap_lib.stats.intervals import Sampling
from recap_lib.stats.resampling import Estimate
from recap_lib.stats.survival import YEAR_DAYS, share_event_free

THRESHOLDS = np.arange(1, 100) / 100
FEWEST_EVENTS = 5
UNKNOWN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Risk:
    """Of one outcome, a value for each patient."""

    name: str  # such as "death by 5 years"
    predicted: np.ndarray
    observed: np.ndarray  # 1 or 0; or a number, if `is_number`
    is_number: bool = False
    # For a censored outcome: the horizon, the days of follow-up, and the events that the model
    # expects of each patient while they were followed.
    years: float = 0
    days: Any = None
    expected: Any = None

    def share(self, among: np.ndarray) -> float:
        """Of those patients, the share that has the outcome."""
        if not self.years:
            return self.observed[among].mean()
        return 1 - share_event_free(FollowUp(self.observed, self.days)[among], self.years)[0]

    def calibration(self, sampling: Sampling, groups: Any = None) -> dict[str, Estimate]:
        """The intercept is that at a slope of 1, so 0 and 1 are ideal. They are on the scale of
        log odds; or of log hazard, from Poisson models (Crowson et al., 2016)."""
        from statsmodels.genmod import families

        p, y = self.predicted.clip(1e-6, 1 - 1e-6), self.observed
        family, x, offset = families.Binomial(), logit(p), 0 * p
        if self.is_number:
            family, x = families.Gaussian(), self.predicted
        elif self.years:
            family, x = families.Poisson(), np.log(-np.log1p(-p))
            y, offset = y * (self.days <= self.years * YEAR_DAYS), np.log(self.expected + 1e-12) - x
        if min(y.sum(), (1 - y).sum()) < FEWEST_EVENTS and not self.is_number:
            return {"intercept": UNKNOWN, "slope": UNKNOWN}
        ones, given = np.ones((len(x), 1)), (family, sampling, groups)
        slope = _last_term(y, np.c_[ones, x], offset, *given) if np.ptp(x) > 1e-6 else UNKNOWN
        return {"intercept": _last_term(y, ones, offset + x, *given), "slope": slope}

    def net_benefit(self) -> pd.DataFrame:
        """Vickers and Elkin's: true positives less weighted false ones, for each patient. By
        `threshold`, of acting on the `model`, and on `all` patients."""

        def benefit(acted: np.ndarray, threshold: Any) -> Any:
            share = self.share(acted) if acted.any() else 0
            return acted.mean() * (share - (1 - share) * threshold / (1 - threshold))

        model = [benefit(self.predicted >= threshold, threshold) for threshold in THRESHOLDS]
        everybody = benefit(np.ones(len(self.predicted), bool), THRESHOLDS)
        return pd.DataFrame({"threshold": THRESHOLDS, "net_benefit": model, "all": everybody})


def _last_term(
    y: np.ndarray, x: np.ndarray, offset: np.ndarray, family: Any, sampling: Sampling, groups: Any
) -> Estimate:
    """With Wald's interval. With `groups`, the larger of its own and their sandwich error."""
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        fits = [(model := GLM(y, x, family, offset=offset)).fit()]
        if groups is not None and len({*groups}) > 1:
            fits.append(model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(groups)[0]}))
        value, error = fits[0].params[-1], max(fit.bse[-1] for fit in fits)
    separated = any(warning.category is PerfectSeparationWarning for warning in raised)
    if separated:
        return UNKNOWN
    margin = sampling.critical_value * error
    return Estimate(value, value - margin, value + margin)
