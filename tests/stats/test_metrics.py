import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from recap_lib.stats import metrics
from recap_lib.tasks.subtype import Subtype

METRICS = {f.__name__: f for f in (metrics.accuracy, metrics.balanced_accuracy, metrics.auc)}


@pytest.mark.parametrize("classes", [2, 3])
def test_each_resample_agrees_with_scikit_learn(classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=60)
    p = random.integers(1, 4, (60, classes)) + np.eye(classes)[labels]  # many ties
    p /= p.sum(1, keepdims=True)
    counts = metrics.resample(60, 0)[:5]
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
        labels, Subtype("ab").majority_guess(labels), metrics.resample(400, 0)
    )
    assert metrics.estimate(scores) == pytest.approx((0.8, 0.8 - 0.0392, 0.8 + 0.0392), abs=0.004)


def test_resamples_without_a_rare_class_leave_no_nan():
    labels = np.array([0] * 9 + [1])
    for metric in METRICS.values():
        value, low, high = metrics.estimate(
            metric(labels, np.eye(2)[labels], metrics.resample(10, 0))
        )
        assert value == high == 1 and 0 < low < 0.8
