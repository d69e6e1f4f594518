import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from recap_lib.stats import metrics, resampling
from recap_lib.tasks.subtype import Subtype

METRICS = {f.__name__: f for f in (metrics.accuracy, metrics.balanced_accuracy, metrics.auc)}


@pytest.mark.parametrize("classes", [2, 3])
def test_each_resample_agrees_with_scikit_learn(classes, monkeypatch):
    monkeypatch.setattr(metrics, "BLOCK_VALUES", 1)  # so that the resamples span two blocks
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=60)
    p = random.integers(1, 4, (60, classes)) + np.eye(classes)[labels]  # many ties
    p /= p.sum(1, keepdims=True)
    counts = resampling.resample(60, 0)[:20]
    for row, repeats in enumerate(counts):
        y, q = np.repeat(labels, repeats.astype(int)), np.repeat(p, repeats.astype(int), 0)
        expected = {
            "accuracy": accuracy_score(y, q.argmax(1)),
            "balanced_accuracy": balanced_accuracy_score(y, q.argmax(1)),
            "auc": roc_auc_score(y, q[:, 1] if classes == 2 else q, multi_class="ovr"),
        }
        scores = {name: metric(labels, p, counts)[row] for name, metric in METRICS.items()}
        assert scores == pytest.approx(expected)


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    labels = np.array([0] * 320 + [1] * 80)
    scores = metrics.accuracy(
        labels, Subtype("ab").majority_guess(labels), resampling.resample(400, 0)
    )
    assert resampling.estimate(scores) == pytest.approx(
        (0.8, 0.8 - 0.0392, 0.8 + 0.0392), abs=0.004
    )


def test_resamples_without_a_rare_class_leave_no_nan():
    labels = np.array([0] * 9 + [1])
    for metric in METRICS.values():
        value, low, high = resampling.estimate(
            metric(labels, np.eye(2)[labels], resampling.resample(10, 0))
        )
        assert value == high == 1 and 0 < low < 0.8


def test_the_draws_are_one_multinomial_and_follow_the_seed_and_the_groups():
    for seed in (0, 1):
        drawn = np.random.default_rng(seed).multinomial(3, [1 / 3] * 3, resampling.RESAMPLES)
        np.testing.assert_array_equal(resampling.resample(3, seed), [[1, 1, 1], *drawn])
    hospitals = pd.Series({"p": "B", "q": "A", "r": "C", "s": "B"})
    together = resampling.resample_cases([*"pqrs"], 1, hospitals)
    np.testing.assert_array_equal(together[1:], drawn[:, [1, 0, 2, 1]])
    with pytest.raises(ValueError, match="read-only"):  # or the next model would get these counts
        together[0] = 0


def test_a_large_cohorts_draws_are_multinomial_too(monkeypatch):
    monkeypatch.setattr(resampling, "MAX_MULTINOMIAL", 10)
    counts = resampling.resample(41, 7)
    assert (counts.sum(1) == 41).all() and (counts[0] == 1).all()
    np.testing.assert_allclose(np.cov(counts[1:].T), np.eye(41) - 1 / 41, atol=0.15)
    np.testing.assert_allclose(counts.mean(0), 1, atol=0.1)


def test_wilsons_interval_at_its_ends():
    assert resampling.wilson(0, 7) == (0, 0, pytest.approx(0.35433, abs=1e-5))
    assert resampling.wilson(7, 7) == (1, pytest.approx(0.64567, abs=1e-5), 1)
    assert np.isnan(resampling.wilson(0, 0)).all()


def test_importing_statistics_and_tasks_loads_no_large_library():
    program = """
import importlib, pkgutil, sys
from recap_lib import stats, tasks
for package in (stats, tasks):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
print(*{"torch", "sklearn", "scipy.stats", "matplotlib", "statsmodels"} & {*sys.modules})
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
