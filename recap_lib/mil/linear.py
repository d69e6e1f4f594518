"""Linear models: the classifier of text alone, and its fusion with an image model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from recap_lib.metrics import majority_guess

NGRAMS = (1, 2)
INVERSE_PENALTY = 10.0
MAX_NGRAMS = 20_000
CALIBRATION_FOLDS = 5
FUSION_PENALTY = 50.0


def _log_shares(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.log(np.maximum(majority_guess(labels, classes)[0], 1e-9))


def _log_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    return -log_softmax(logits, 1)[np.arange(len(labels)), labels].sum()


def fit_logistic(x: Any, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Softmax weights [classes, features] and biases, even when the labels lack a class."""
    weights = np.zeros((classes, x.shape[1]))
    biases = _log_shares(labels, classes)
    present = np.unique(labels)
    if len(present) > 1 and x.shape[1]:
        model = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000).fit(x, labels)
        halves = np.array([[-0.5], [0.5]]) if len(present) == 2 else np.ones((1, 1))
        weights[present], biases[present] = halves * model.coef_, halves[:, 0] * model.intercept_
    return weights, biases


def _calibrated(x: Any, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """`fit_logistic`, with its evidence scaled by how well that holds up in cross-validation.

    Text that tells nothing then gives the class shares, and adds no noise to a fusion.
    """
    prior, evidence = _log_shares(labels, classes), np.zeros((len(labels), classes))
    part = np.argsort(np.argsort(labels, kind="stable")) % CALIBRATION_FOLDS
    for held in (part == own for own in np.unique(part) if len(labels) > 1):
        weights, biases = fit_logistic(x[~held], labels[~held], classes)
        evidence[held] = x[held] @ weights.T + biases - _log_shares(labels[~held], classes)
    scale = minimize_scalar(lambda s: _log_loss(prior + s * evidence, labels), bounds=(0, 3)).x
    weights, biases = fit_logistic(x, labels, classes)
    return scale * weights, prior + scale * (biases - prior)


@dataclass(frozen=True)
class TextClassifier:
    """Logistic regression on the TF-IDF of words and word pairs."""

    vocabulary: list[str]
    idf: np.ndarray
    weights: np.ndarray  # [classes, vocabulary]
    biases: np.ndarray

    @classmethod
    def fit(cls, texts: Sequence[str], labels: np.ndarray, classes: int) -> Self:
        analyse = _vectoriser(None).build_analyzer()
        counts = Counter(ngram for text in texts for ngram in {*analyse(text)})
        shared = sorted((n for n in counts if counts[n] > 1), key=lambda n: (-counts[n], n))
        vocabulary = shared[:MAX_NGRAMS]
        idf = np.log((1 + len(texts)) / (1 + np.array([counts[n] for n in vocabulary]))) + 1
        return cls(vocabulary, idf, *_calibrated(_tfidf(texts, vocabulary, idf), labels, classes))

    def predict(self, texts: Sequence[str]) -> np.ndarray:
        return softmax(_tfidf(texts, self.vocabulary, self.idf) @ self.weights.T + self.biases, 1)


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

    @classmethod
    def fit(
        cls, image: np.ndarray, text: np.ndarray, labels: np.ndarray, trained_on: np.ndarray
    ) -> "Fusion":
        """Fit on patients whom neither model trained on; `trained_on` is the others' labels.

        They are few, so the weights are held near a = b = 1: Bayes' rule for independent evidence.
        """
        prior = _log_shares(trained_on, image.shape[1])
        start = np.array([1.0, 1.0, *np.zeros(len(prior))])

        def fusion(own: np.ndarray) -> "Fusion":
            return cls(own[:2], own[2:] - own[1] * prior)

        def loss(own: np.ndarray) -> float:
            pull = FUSION_PENALTY * ((own - start) ** 2).sum() / 2
            return _log_loss(fusion(own)._logits(image, text), labels) + pull

        bounds = [(0, None)] * 2 + [(None, None)] * len(prior)
        return fusion(minimize(loss, start, method="L-BFGS-B", bounds=bounds).x)

    def predict(self, image: np.ndarray, text: np.ndarray) -> np.ndarray:
        return softmax(self._logits(image, text), 1)

    def _logits(self, image: np.ndarray, text: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(np.stack([image, text], -1), 1e-9))
        return logs @ self.weights + self.biases
