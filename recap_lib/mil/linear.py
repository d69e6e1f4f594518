"""Linear models: of a bag's mean features, of text alone, and the fusion of image and text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from recap_lib.outcomes import Outcome, Survival, to_logits, to_probabilities

NGRAMS = (1, 2)
INVERSE_PENALTY = 10.0
HAZARD_PENALTY = 1.0
MAX_NGRAMS = 20_000
CALIBRATION_FOLDS = 5
FUSION_PENALTY = 50.0
RIDGE_SCALES = np.geomspace(0.003, 0.3, 7)


def fit_linear(x: Any, truth: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Penalised weights [outputs, features] and biases, even when the patients lack a class."""
    if isinstance(truth, Survival):
        return _proportional_hazards(x, truth)
    weights, biases = np.zeros((truth.outputs, x.shape[1])), truth.prior()
    if len(present := np.unique(truth.labels)) < 2 or not x.shape[1]:
        return weights, biases
    model = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000).fit(x, truth.labels)
    halves = np.array([[-0.5], [0.5]]) if len(present) == 2 else np.ones((1, 1))
    weights[present], biases[present] = halves * model.coef_, halves[:, 0] * model.intercept_
    return weights, biases


def _proportional_hazards(x: Any, truth: Survival) -> tuple[np.ndarray, np.ndarray]:
    """One set of weights for all three intervals. The biases are drawn towards the prior."""
    prior, exposure, deaths = truth.prior(), truth.exposure(), truth.deaths()

    def loss(own: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (x @ own[len(prior) :])[:, None] + prior + own[: len(prior)]
        slopes = np.exp(logits) * exposure - deaths
        gradient = np.concatenate([slopes.sum(0), x.T @ slopes.sum(1)])
        return truth.loss(logits) + HAZARD_PENALTY * own @ own / 2, gradient + HAZARD_PENALTY * own

    best = minimize(loss, np.zeros(len(prior) + x.shape[1]), jac=True, method="L-BFGS-B").x
    return np.tile(best[len(prior) :], (len(prior), 1)), prior + best[: len(prior)]


def _held_out_evidence(x: Any, truth: Outcome) -> np.ndarray:
    """Each patient's logits minus the prior, from `fit_linear` on the other patients."""
    evidence = np.zeros((len(truth.labels), truth.outputs))
    part = np.argsort(np.argsort(truth.labels, kind="stable")) % CALIBRATION_FOLDS
    for held in (part == own for own in np.unique(part) if len(part) > 1):
        weights, biases = fit_linear(x[~held], truth[~held])
        evidence[held] = x[held] @ weights.T + biases - truth[~held].prior()
    return evidence


def fit_ridge(x: np.ndarray, truth: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """`fit_linear` on standardised features, with its penalty chosen by cross-validation.

    Shrinking the features raises the penalty. The weights returned are for the raw features.
    """
    mean, std = x.mean(0), x.std(0)
    std = np.maximum(std, max(0.05 * std.mean(), 1e-6))  # as for the networks
    standard = (x - mean) / std
    scale = min(
        RIDGE_SCALES,
        key=lambda scale: truth.loss(truth.prior() + _held_out_evidence(scale * standard, truth)),
    )
    weights, biases = fit_linear(scale * standard, truth)
    weights = weights * scale / std
    return weights, biases - weights @ mean


def _calibrated(x: Any, truth: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """`fit_linear`, with its evidence scaled by how well that holds up in cross-validation.

    Text that tells nothing then gives the prior, and adds no noise to a fusion.
    """
    prior, evidence = truth.prior(), _held_out_evidence(x, truth)
    least = 0.01 * isinstance(truth, Survival)  # enough to keep the patients' order
    scale = minimize_scalar(lambda s: truth.loss(prior + s * evidence), bounds=(least, 3)).x
    weights, biases = fit_linear(x, truth)
    return scale * weights, prior + scale * (biases - prior)


@dataclass(frozen=True)
class TextClassifier:
    """Logistic or hazard regression on the TF-IDF of words and word pairs."""

    vocabulary: list[str]
    idf: np.ndarray
    weights: np.ndarray  # [outputs, vocabulary]
    biases: np.ndarray
    survival: bool = False

    @classmethod
    def fit(cls, texts: Sequence[str], truth: Outcome) -> Self:
        analyse = _vectoriser(None).build_analyzer()
        counts = Counter(ngram for text in texts for ngram in {*analyse(text)})
        shared = sorted((n for n in counts if counts[n] > 1), key=lambda n: (-counts[n], n))
        vocabulary = shared[:MAX_NGRAMS]
        idf = np.log((1 + len(texts)) / (1 + np.array([counts[n] for n in vocabulary]))) + 1
        fitted = _calibrated(_tfidf(texts, vocabulary, idf), truth)
        return cls(vocabulary, idf, *fitted, isinstance(truth, Survival))

    def vectors(self, texts: Sequence[str]) -> Any:
        return _tfidf(texts, self.vocabulary, self.idf)

    def predict(self, texts: Sequence[str]) -> np.ndarray:
        return to_probabilities(self.vectors(texts) @ self.weights.T + self.biases, self.survival)


def _vectoriser(vocabulary: list[str] | None) -> TfidfVectorizer:
    return TfidfVectorizer(
        ngram_range=NGRAMS, sublinear_tf=True, token_pattern=r"\w+", vocabulary=vocabulary
    )


def _tfidf(texts: Sequence[str], vocabulary: list[str], idf: np.ndarray) -> Any:
    if not vocabulary:
        return np.zeros((len(texts), 0))
    vectoriser = _vectoriser(vocabulary)
    vectoriser.idf_ = idf
    return vectoriser.transform(texts)


@dataclass(frozen=True)
class Fusion:
    """logits = a log p_image + b log(p_text / class shares) + bias, with a and b at least 0."""

    weights: np.ndarray  # a, b
    biases: np.ndarray
    survival: bool = False  # then log death rates take the place of log p

    @classmethod
    def fit(
        cls, image: np.ndarray, text: np.ndarray, truth: Outcome, trained_on: Outcome
    ) -> "Fusion":
        """Fit on patients whom neither model trained on; `trained_on` is the others.

        They are few, so the weights are held near a = b = 1: Bayes' rule for independent evidence.
        """
        prior = trained_on.prior()
        start = np.array([1.0, 1.0, *np.zeros(len(prior))])

        def fusion(own: np.ndarray) -> "Fusion":
            return cls(own[:2], own[2:] - own[1] * prior, isinstance(truth, Survival))

        def loss(own: np.ndarray) -> float:
            pull = FUSION_PENALTY * ((own - start) ** 2).sum() / 2
            return truth.loss(fusion(own)._logits(image, text)) + pull

        bounds = [(0, None)] * 2 + [(None, None)] * len(prior)
        return fusion(minimize(loss, start, method="L-BFGS-B", bounds=bounds).x)

    def predict(self, image: np.ndarray, text: np.ndarray) -> np.ndarray:
        return to_probabilities(self._logits(image, text), self.survival)

    def _logits(self, image: np.ndarray, text: np.ndarray) -> np.ndarray:
        logs = np.stack([to_logits(own, self.survival) for own in (image, text)], -1)
        return logs @ self.weights + self.biases
