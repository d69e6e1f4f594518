"""Intervals that cover the luck of training. benchmarks/intervals.py does this with real models."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from recap_lib.params import Threshold
from recap_lib.stats import resampling
from recap_lib.stats.cuts import RiskGroups
from recap_lib.stats.intervals import Sampling
from recap_lib.stats.survival import compare_risk_groups, in_risk_groups, risk_curves, risk_ratios
from recap_lib.steps.training.scoring import resampled_scores
from recap_lib.tasks.ordinal import Ordinal
from recap_lib.tasks.regression import Regression
from recap_lib.tasks.subtype import Subtype

TASK = Subtype("ab")


def out_of_fold(random, y, folds, effect=0):
    """Each patient's score from the other folds' covariance of features and outcome."""
    x = random.normal(size=(len(y), 20)) + effect * y[:, None]
    weights = np.stack([x[folds != k].T @ stats.zscore(y[folds != k]) for k in np.unique(folds)])
    return (x * weights[folds]).sum(1) / np.linalg.norm(weights, axis=1)[folds]


def classified(random, count=100, effect=0):
    y, folds = np.arange(count) % 2, np.arange(count) % 5
    p = expit(out_of_fold(random, y, folds, effect))
    columns = {"case_id": [f"p{i}" for i in range(count)], "fold": folds}
    return pd.DataFrame(columns | {"label": np.take(["a", "b"], y), "p_a": 1 - p, "p_b": p})


def followed(random, count=90, folds=5):
    days, fold = random.exponential(900, count), np.arange(count) % folds
    columns = {"model": "m", "case_id": [f"p{i}" for i in range(count)], "fold": fold}
    risk = out_of_fold(random, -np.log(days), fold) + fold
    return pd.DataFrame(columns | {"time_days": days, "event": 1, "risk": risk})


def test_scores_and_differences_of_noise_miss_the_truth_in_about_one_cohort_of_twenty(monkeypatch):
    monkeypatch.setattr(resampling, "RESAMPLES", 300)
    random, missed = np.random.default_rng(0), []
    for _ in range(300):
        one, other = (resampled_scores(TASK, classified(random), 0) for _ in range(2))
        plain = resampling.estimate(one.scores["auc"])
        stated = (plain, 0.5), (one.estimates["auc"], 0.5), ((one - other).estimates["auc"], 0)
        missed.append([not low <= truth <= high for (_, low, high), truth in stated])
    plain, *widened = np.mean(missed, 0)
    assert plain > 0.11 and all(0.02 < share < 0.08 for share in widened)


@pytest.mark.parametrize("hospitals", [None, 3])
def test_null_hazard_ratios_and_log_rank_tests_keep_their_level(hospitals):
    random, p = np.random.default_rng(0), []
    for _ in range(60):
        people = in_risk_groups(followed(random, 45, hospitals or 5))
        groups = people.set_index("case_id")["fold"] if hospitals else None
        ratio = risk_ratios(people, people[["risk"]], groups)
        p.append([ratio["p"][0], compare_risk_groups(people, groups)["p"]])
    assert (np.mean(np.less(p, 0.05), 0) < 0.09).all() and np.mean(np.less(p, 0.5)) > 0.3


def test_a_strong_model_is_hardly_widened_and_new_patients_are_not():
    def widening(rows):
        scores = resampled_scores(TASK, rows, 0)
        ours, plain = scores.estimates["auc"], resampling.estimate(scores.scores["auc"])
        return (ours.high - ours.low) / (plain.high - plain.low)

    random = np.random.default_rng(0)
    assert 1 < widening(classified(random, 500, effect=0.5)) < 1.05
    assert widening(classified(random)) > 1.25
    assert widening(classified(random).drop(columns="fold")) == pytest.approx(1)
    assert widening(classified(random).assign(fold=0)) == pytest.approx(1)


def test_unequal_hospitals_count_as_fewer():
    rows = pd.DataFrame({"case_id": range(100)})
    even = Sampling.of(rows, pd.Series(np.arange(100) % 4))
    assert even.critical_value == pytest.approx(stats.t.ppf(0.975, 3))
    assert Sampling.of(rows, pd.Series(np.repeat([*"abcd"], [60, 20, 10, 10]))).clusters < 2.5


@pytest.mark.parametrize("task", [TASK, Ordinal("ab"), Regression()])
def test_a_perfect_score_of_twelve_patients_is_not_certain(task):
    rows = classified(np.random.default_rng(0), 12).drop(columns="fold")
    rows["p_b"] = (rows["label"] == "b") * 0.8 + 0.1
    rows["p_a"] = 1 - rows["p_b"]
    if isinstance(task, Regression):
        rows["label"] = rows["predicted"] = np.arange(12.0)
    for name, (value, low, high) in resampled_scores(task, rows, 0).estimates.items():
        assert name in ("brier", "mae") or (value == high == 1 and 0.5 < low < 0.85), name


def test_the_curves_show_the_groups_of_the_thresholds_table():
    rows, cut = followed(np.random.default_rng(0)), RiskGroups(Threshold())
    rows["event"] = (rows["fold"] > 2).astype(int)
    table = cut.scores(rows, cut.choose(rows)).set_index("risk_group")
    drawn = risk_curves(rows).groupby("group")["at_risk"].max()
    assert table["patients"].to_dict() == drawn.to_dict()
    assert table["events"].tolist() == [18, 18]
