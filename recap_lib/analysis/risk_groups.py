"""Survival predictions as a reader checks them: who can be scored, and risk groups' curves."""

import numpy as np
import pandas as pd

from recap_lib.outcomes import HORIZONS, YEAR_DAYS, YEARS, Survival
from recap_lib.study.scoring import resampled_scores
from recap_lib.survival import kaplan_meier, stratified_log_rank


def _truth(rows: pd.DataFrame) -> Survival:
    return Survival(rows["event"].to_numpy(), rows["time_days"].to_numpy())


def horizons(predictions: pd.DataFrame) -> pd.DataFrame:
    """At each horizon: the patients whose status is known, and predicted against observed survival.

    The observed share is Kaplan-Meier's over all patients, which censoring does not bias.
    """
    truth = _truth(predictions.drop_duplicates("case_id"))
    status, curve = truth.status(), kaplan_meier(truth)
    at = np.searchsorted(curve[:, 0], np.multiply(YEARS, YEAR_DAYS), "right") - 1
    deaths, reached = (status == 1).sum(0), (status == 0).any(0)
    first = predictions[predictions["model"] == predictions["model"].iloc[0]]
    scored = resampled_scores(first, 0)
    table = {
        "horizon": HORIZONS,
        "status known": (status >= 0).sum(0),
        "deaths": deaths,
        "has an AUC": ["yes" if f"auc_{horizon}" in scored else "no" for horizon in HORIZONS],
        "alive: observed": np.where(reached | (curve[at, 1] == 0), curve[at, 1].round(3), np.nan),
    }
    means = predictions.groupby("model", sort=False)[[f"p_{own}" for own in HORIZONS]].mean()
    return pd.DataFrame(table | {model: own.round(3).tolist() for model, own in means.iterrows()})


def risk_curves(predictions: pd.DataFrame) -> pd.DataFrame:
    """Kaplan-Meier curves of each model's high and low risk halves, with the log-rank `p`.

    Patients are halved within their fold, since each fold's model has a scale of its own, and the
    test is stratified by fold. `reversed` is true where it is the low risk half that dies sooner.
    """
    tables = []
    for model, own in predictions.groupby("model", sort=False):
        above = own["risk"] > own.groupby("fold")["risk"].transform("median")
        high = own["case_id"].map(above.groupby(own["case_id"]).mean() > 0.5)
        groups = {"low risk": own[~high], "high risk": own[high]}
        truths = {name: _truth(rows.drop_duplicates("case_id")) for name, rows in groups.items()}
        once_each = own.assign(high=high).drop_duplicates("case_id")
        z, p = stratified_log_rank(
            (_truth(fold[~fold["high"]]), _truth(fold[fold["high"]]))
            for _, fold in once_each.groupby("fold")
        )
        for group, truth in truths.items():
            if len(truth.days):
                curve = pd.DataFrame(kaplan_meier(truth), columns=["years", "alive", "low", "high"])
                curve["at_risk"] = (truth.days >= curve["years"].to_numpy()[:, None]).sum(1)
                curve["years"] /= YEAR_DAYS
                tables.append(curve.assign(model=model, group=group, p=p, reversed=z > 0))
    return pd.concat(tables, ignore_index=True)
