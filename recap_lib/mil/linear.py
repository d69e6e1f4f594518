"""Linear models: the classifier of text alone, and its fusion with an image model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from recap_lib.metrics import majority_guess

NGRAMS = (1, 2)
INVERSE_PENALTY = 10.0
MAX_NGRAMS = 20_000


def fit_logistic(x: Any, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Softmax weights [classes, features] and biases, even when the labels lack a class."""
    weights = np.zeros((classes, x.shape[1]))
    biases = np.log(np.maximum(majority_guess(labels, classes)[0], 1e-9))
    present = np.unique(labels)
    if len(present) > 1 and x.shape[1]:
        model = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000).fit(x, labels)
        halves = np.array([[-0.5], [0.5]]) if len(present) == 2 else np.ones((1, 1))
        weights[present], biases[present] = halves * model.coef_, halves[:, 0] * model.intercept_
    return weights, biases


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
        return cls(vocabulary, idf, *fit_logistic(_tfidf(texts, vocabulary, idf), labels, classes))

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
    """logits = a log p_image + b log p_text + bias, with a and b at least 0."""

    weights: np.ndarray  # a, b
    biases: np.ndarray

    @classmethod
    def fit(cls, image: np.ndarray, text: np.ndarray, labels: np.ndarray) -> Self:
        """Fit on patients whom neither model trained on. Few of them leave it near the image."""
        start = np.array([1.0, 0.0, *np.zeros(image.shape[1])])

        def loss(own: np.ndarray) -> float:
            log_p = log_softmax(cls(own[:2], own[2:])._logits(image, text), 1)
            return -log_p[np.arange(len(labels)), labels].sum() + ((own - start) ** 2).sum() / 2

        bounds = [(0, None)] * 2 + [(None, None)] * image.shape[1]
        best = minimize(loss, start, method="L-BFGS-B", bounds=bounds).x
        return cls(best[:2], best[2:])

    def predict(self, image: np.ndarray, text: np.ndarray) -> np.ndarray:
        return softmax(self._logits(image, text), 1)

    def _logits(self, image: np.ndarray, text: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(np.stack([image, text], -1), 1e-9))
        return logs @ self.weights + self.biases
