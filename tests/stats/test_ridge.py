"""The linear models' solver, against scikit-learn's run to convergence."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression, Ridge

from recap_lib.stats import ridge
from recap_lib.tasks.regression import Regression
from recap_lib.tasks.subtype import INVERSE_PENALTY, Subtype
from recap_lib.tasks.survival import Survival

SCALES = np.geomspace(0.01, 0.3, 4)


def correlated(patients, features):
    random = np.random.default_rng(0)
    hidden = random.normal(size=(patients, 3))
    x = hidden @ random.normal(size=(3, features)) + random.normal(0, 0.3, (patients, features))
    return x, hidden + random.normal(size=hidden.shape)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["tall", "wide", "sparse", "float32"])
def test_each_penalty_gives_the_logistic_regression(classes, kind, monkeypatch):
    x, noisy = correlated(80, 120 if kind == "wide" else 10)
    task, target = Subtype("abc"[:classes]), noisy[:, :classes].argmax(1)
    if kind == "float32":
        monkeypatch.setattr(ridge, "LARGE_PRODUCT", 0)
    path = task.fit_linear_path(csr_array(x) if kind == "sparse" else x, target, SCALES)
    for scale, (weights, biases) in zip(SCALES, path, strict=True):
        theirs = LogisticRegression(C=INVERSE_PENALTY, tol=1e-9, max_iter=9999)
        expected = theirs.fit(scale * x, target).predict_proba(scale * x)
        np.testing.assert_allclose(task.predict(x @ weights.T + biases), expected, atol=1e-3)


@pytest.mark.parametrize("features", [10, 60])
def test_the_principal_axes_keep_every_product_of_two_patients(features):
    x, _ = correlated(40, features)
    rotated = x @ ridge.principal_axes(x)
    np.testing.assert_allclose(rotated @ rotated.T, x @ x.T, atol=1e-8)
    np.testing.assert_allclose(np.tril(rotated.T @ rotated, -1), 0, atol=1e-8)


def test_a_number_gets_the_ridge_regression_also_from_constant_features():
    x, noisy = correlated(40, 60)
    task, target = Regression(), noisy[:, :1]
    weights, biases = task.fit_linear(x, target)
    expected = Ridge(task.ridge_penalty(target)).fit(x, target[:, 0]).predict(x)
    np.testing.assert_allclose(x @ weights[0] + biases, expected, atol=1e-3)
    weights, biases = task.fit_linear(0 * x, target)
    assert not weights.any() and biases == pytest.approx(target.mean())


def test_shared_weights_are_at_the_optimum():
    x, noisy = correlated(80, 10)
    task, target = Survival(), np.stack([500 * np.exp(noisy[:, 0]), np.arange(80) % 2], 1)
    weights, biases = task.fit_linear(x, target)
    _, slopes = task.linear_loss(target)(x @ weights.T + biases)
    np.testing.assert_allclose(weights, [-x.T @ slopes.sum(1)] * 3, atol=0.01)
    np.testing.assert_allclose(biases - task.prior(target), -slopes.sum(0), atol=0.01)


def test_a_class_without_patients_keeps_its_prior():
    x, noisy = correlated(80, 10)
    task, target = Subtype("abcd"), noisy.argmax(1)
    *_, (_, biases) = task.fit_linear_path(x, target, SCALES)
    assert biases[3] == pytest.approx(task.prior(target)[3], abs=0.01)
