"""Statistics of censored times: c-index, Kaplan-Meier curves, log-rank test and calibration."""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from recap_lib.cohort.endpoints import Endpoint
from recap_lib.stats.cox import FollowUp, hazard_ratios
from recap_lib.stats.intervals import LUCK_OF_RATIOS, Sampling
from recap_lib.stats.metrics import fold_members, ranked_pairs, share_of_pairs
from recap_lib.stats.resampling import Z_95

MAX_PAIRWISE_PATIENTS = 400  # up to here, it is quickest to compare every pair
YEAR_DAYS = 365.25
REACHED_DAYS = 365  # a year of follow-up: five years are often 1825 days
RISK_GROUPS = ("low risk", "high risk")
MAX_QUANTILES, MIN_QUANTILE_PATIENTS = 5, 20
CURVE_COLUMNS = ["years", "alive", "low", "high"]


def concordant_pairs(truth: FollowUp, risk: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[2, resamples]: the pairs in which one is known to have died first and has the higher risk,
    and all pairs in which one is known to have died first. Equal risks count half."""
    dead, days = truth.died == 1, truth.days
    if len(days) > MAX_PAIRWISE_PATIENTS and not (early := days <= np.median(days)).all():
        across = dead | ~early  # every later patient outlived every early death
        halves = (concordant_pairs(truth[m], risk[m], counts[:, m]) for m in (early, ~early))
        return sum(halves, ranked_pairs(early[None], risk[None], counts, across)[0])
    outlived = (days[dead, None] < days) | ((days[dead, None] == days) & ~dead)
    right = outlived * (np.sign(risk[dead, None] - risk) + 1) / 2
    return np.einsum("kdr,dr->kr", np.stack([right, outlived]) @ counts.T, counts.T[dead])


def c_index(
    truth: FollowUp, risk: np.ndarray, counts: np.ndarray, folds: np.ndarray | None = None
) -> np.ndarray:
    """Harrell's, within folds, for each row of counts. NaN if there are fewer deaths than folds."""
    members = fold_members(folds, len(risk))
    if (deaths := counts[0, truth.died == 1].sum()).round() < len(members):
        return np.full(len(counts), np.nan)
    pairs = np.sum([concordant_pairs(truth[m], risk[m], counts[:, m]) for m in members], 0)
    return share_of_pairs(pairs, deaths)


def kaplan_meier(truth: FollowUp) -> np.ndarray:
    """Rows of days, the share alive from then on, and Greenwood's log-log 95% interval."""
    from statsmodels.duration.survfunc import SurvfuncRight

    curve, times = SurvfuncRight(truth.days, truth.died), np.unique([0, *truth.days])
    step = np.searchsorted(curve.surv_times, times, "right")
    alive, error = np.r_[1, curve.surv_prob][step], np.r_[0, curve.surv_prob_se][step]
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.where((alive > 0) & (alive < 1), Z_95 * error / (alive * -np.log(alive)), 0)
    return np.stack([times, alive, alive ** np.exp(spread), alive ** np.exp(-spread)], 1)


def log_rank(strata: Iterable[tuple[FollowUp, FollowUp]]) -> tuple[float, float]:
    """Two groups, compared inside each stratum: z, positive if the first die sooner, and its
    two-sided p. NaN without a test."""
    from statsmodels.duration.hazard_regression import PHReg
    from statsmodels.duration.survfunc import survdiff

    patients = [
        np.broadcast_arrays(group.days, group.died, side == 0, number)
        for number, pair in enumerate(strata)
        for side, group in enumerate(pair)
    ]
    days, died, is_first, stratum = np.hstack(patients)
    try:
        squared, _ = survdiff(days, died, is_first, strata=stratum)
    except ValueError:  # there is one group, or no death while both have somebody at risk
        return np.nan, np.nan
    # survdiff gives no sign. Cox's gradient at 0 is the observed deaths minus the expected.
    excess = PHReg(days, is_first, died, strata=stratum).score(np.zeros(1))
    z = math.copysign(math.sqrt(squared), excess.item()) if squared else 0.0
    return z, math.erfc(abs(z) / math.sqrt(2))


def share_event_free(truth: FollowUp, years: float) -> np.ndarray:
    """Kaplan-Meier's share at a horizon, and its interval. NaN if follow-up ends before it."""
    curve = kaplan_meier(truth)
    share = curve[np.searchsorted(curve[:, 0], years * YEAR_DAYS, "right") - 1, 1:]
    return share if curve[-1, 0] >= years * REACHED_DAYS or share[0] == 0 else share * np.nan


def median_follow_up(truth: FollowUp) -> float:
    """In years, by the reverse Kaplan-Meier method; NaN if too few patients are censored."""
    curve = kaplan_meier(FollowUp(1 - truth.died, truth.days))
    return next(iter(curve[curve[:, 1] <= 0.5, 0]), np.nan) / YEAR_DAYS


def censoring_weights(truth: FollowUp, counts: np.ndarray, horizon_days: float) -> np.ndarray:
    """[resamples, patients]: each patient's count over the chance of being followed for as long as
    they were, or until the horizon. That is Kaplan-Meier's estimate with censoring as the event,
    made anew in each resample. Of those who share a day, the censored leave last."""
    weights, at_risk, followed = np.empty_like(counts, float), counts.sum(1), np.ones(len(counts))
    day, before_day = -np.inf, followed
    for patient in np.lexsort((truth.died == 0, truth.days)):
        if (until := min(truth.days[patient], horizon_days)) > day:
            day, before_day = until, np.maximum(followed, 1e-12)
        weights[:, patient] = counts[:, patient] / before_day
        if day < horizon_days:
            if truth.died[patient] == 0:
                followed = followed * (1 - counts[:, patient] / np.maximum(at_risk, 1e-12))
            at_risk -= counts[:, patient]
    return weights


def horizon_name(years: float) -> str:
    return f"{years:g}y"


def in_years(years: float) -> str:
    return f"{years:g} year{'s' * (years != 1)}"


def horizons_of(predictions: pd.DataFrame) -> list[float]:
    """The years of its columns, such as `p_0.5y`."""
    return [float(name[2:-1]) for name in predictions if re.fullmatch(r"p_[\d.]+y", name)]


def followed_up(predictions: pd.DataFrame) -> pd.DataFrame:
    """The rows with a time and an event, which new patients may lack."""
    rows = predictions.dropna(subset=["time_days", "event"]).reset_index(drop=True)
    return rows.astype({"time_days": float, "event": int})


def in_risk_groups(rows: pd.DataFrame) -> pd.DataFrame:
    """Of one model's rows, one for each patient, with their `fold` and whether they are `high`.

    Unless a column `risk_group` sorts them, patients are halved within their fold, since each
    fold's model has a scale of its own.
    """
    rows = rows.assign(fold=rows.get("fold", 0))
    if "risk_group" in rows and (given := rows["risk_group"].isin(RISK_GROUPS)).any():
        rows = rows[given]
        above = rows["risk_group"] == RISK_GROUPS[1]
    else:
        over_seeds = rows.groupby(["fold", "case_id"])["risk"].transform("mean")
        rows = rows.assign(risk=over_seeds).drop_duplicates(["fold", "case_id"])
        above = rows["risk"] > rows.groupby("fold")["risk"].transform("median")
    high = above.groupby(rows["case_id"]).transform("mean") > 0.5
    return rows.assign(high=high).drop_duplicates("case_id")


def risk_ratios(
    people: pd.DataFrame, design: pd.DataFrame, groups: pd.Series | None = None
) -> pd.DataFrame:
    """Cox's model for a row of predictions a patient, stratified by their `fold`. The first column
    of `design` comes from those predictions. `groups` by `case_id` were held out whole."""
    units = None if groups is None else groups[people["case_id"]].to_numpy()
    given = FollowUp.of(people), design, people.get("fold"), units
    return hazard_ratios(*given, Sampling.of(people, groups))


def compare_risk_groups(people: pd.DataFrame, groups: pd.Series | None = None) -> dict[str, float]:
    """High against low risk, within folds. The log-rank test's error is corrected as the hazard
    ratio's is. `reversed` is true where the low risk patients have the event sooner."""
    z, _ = log_rank(
        (FollowUp.of(fold[~fold["high"]]), FollowUp.of(fold[fold["high"]]))
        for _, fold in people.groupby("fold")
    )
    ratio = risk_ratios(people, people[["high"]], groups).iloc[0]
    sampling = Sampling.of(people, groups)
    inflation = (
        sampling.error_factor(z, LUCK_OF_RATIOS) if np.isnan(ratio["value"]) else ratio["inflation"]
    )
    test = {"p": sampling.p_value(z / inflation), "reversed": z > 0}
    ends = {"ratio_low": ratio["low"], "ratio_high": ratio["high"]}
    return test | {"hazard_ratio": ratio["value"]} | ends


def risk_curves(predictions: pd.DataFrame, groups: pd.Series | None = None) -> pd.DataFrame:
    """Kaplan-Meier curves of each model's high and low risk patients, with the log-rank `p` and the
    `hazard_ratio` of high against low, from `ratio_low` to `ratio_high`. `alive` is the share
    without the event.

    The test and the ratio are those of `compare_risk_groups`.
    """
    tables = []
    for model, rows in followed_up(predictions).groupby("model", sort=False):
        people = in_risk_groups(rows)
        test = compare_risk_groups(people, groups)
        for is_high, half in people.groupby("high"):
            truth = FollowUp.of(half)
            curve = pd.DataFrame(kaplan_meier(truth), columns=CURVE_COLUMNS)
            curve["at_risk"] = len(half) - np.searchsorted(np.sort(truth.days), curve["years"])
            curve["censored"] = curve["years"].isin(truth.days[truth.died == 0])
            curve["years"] /= YEAR_DAYS
            tables.append(curve.assign(model=model, group=RISK_GROUPS[int(is_high)], **test))
    if not tables:
        return pd.DataFrame(columns=[*CURVE_COLUMNS, "at_risk", "model", "group"])
    return pd.concat(tables, ignore_index=True).assign(**Endpoint.of_table(predictions).column)


def calibration_by_risk(predictions: pd.DataFrame) -> pd.DataFrame:
    """For each model, horizon and quantile of risk: the mean `predicted` chance of an event by
    then, and Kaplan-Meier's `observed` one from `low` to `high`. A patient counts once, with their
    mean over seeds."""
    columns = {years: f"p_{horizon_name(years)}" for years in horizons_of(predictions)}
    table = []
    for model, rows in followed_up(predictions).groupby("model", sort=False):
        people = rows.groupby("case_id")[["time_days", "event", *columns.values()]].mean()
        count = np.clip(len(people) // MIN_QUANTILE_PATIENTS, 1, MAX_QUANTILES)
        for years, column in columns.items():
            chance = 1 - people[column]
            quantiles = (chance.rank(method="min") - 1) * count // len(people)
            for _, members in people.groupby(quantiles):
                observed, high, low = 1 - share_event_free(FollowUp.of(members), years)
                predicted = chance[members.index].mean()
                table.append((model, years, len(members), predicted, observed, low, high))
    names = ["model", "years", "patients", "predicted", "observed", "low", "high"]
    return pd.DataFrame(table, columns=names)
