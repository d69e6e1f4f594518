"""A space for slides that their reports teach: a canonical correlation between the two."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from recap_lib.reports.topics import Topics, plain

COMMON = 10  # patients. A rarer word may be a name, and is in no model that is shared
MOST_TERMS, TEXT_AXES, SLIDE_AXES, WIDTH = 8000, 128, 512, 64
WEIGHTS = {"diagnosis": 1.0, "organ": 0.8, "description": 0.4}
SPREAD_WEIGHT = 0.5  # of a feature's standard deviation, beside its mean
TEXT_RIDGE = 0.1


def summary(features: np.ndarray) -> np.ndarray:
    """[2 D]: the mean of a slide's patches, then their spread, which is NaN for a single one."""
    spread = features.std(0, ddof=1) if len(features) > 1 else np.full(features.shape[1], np.nan)
    return np.concatenate([features.mean(0), spread]).astype(np.float32)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def terms_of(said: Topics) -> set[str]:
    """Its words, and the diagnosis's word pairs, each after the name of its part."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    terms = set()
    for part, text in said._asdict().items():
        for clause in text.split(";"):
            words = re.findall(r"\w+", clause if part == "description" else plain(clause))
            words = [word for word in words if word not in ENGLISH_STOP_WORDS]
            pairs = map(" ".join, pairwise(words)) if part == "diagnosis" else ()
            terms |= {f"{part}:{term}" for term in (*words, *pairs)}
    return terms


def terms_of_phrase(phrase: str) -> set[str]:
    return terms_of(Topics(phrase, phrase, plain(phrase)))


def term_matrix(texts: Sequence[set[str]], terms: Sequence[str], idf: np.ndarray) -> Any:
    """[texts, terms], sparse. Each part of a text has the length of its weight."""
    from scipy.sparse import csr_array

    places = {term: place for place, term in enumerate(terms)}
    parts = np.array([[*WEIGHTS].index(term.partition(":")[0]) for term in terms], int)
    found = [(row, places[term]) for row, text in enumerate(texts) for term in text & places.keys()]
    rows, columns = np.array(found, int).reshape(-1, 2).T
    groups = rows * len(WEIGHTS) + parts[columns]
    lengths = np.sqrt(np.bincount(groups, idf[columns] ** 2))[groups]
    values = np.array([*WEIGHTS.values()])[parts[columns]] * idf[columns] / lengths
    return csr_array((values, (rows, columns)), (len(texts), len(terms)))


def common_terms(texts: Iterable[set[str]]) -> tuple[list[str], np.ndarray]:
    """Of one text a patient; and their inverse document frequencies."""
    texts = [*texts]
    counts = Counter(term for text in texts for term in text)
    terms = sorted((t for t, n in counts.items() if n >= COMMON), key=lambda t: (-counts[t], t))
    terms = terms[:MOST_TERMS]
    return terms, np.log((1 + len(texts)) / (1 + np.array([counts[t] for t in terms]))) + 1


@dataclass(frozen=True, repr=False)
class Space:
    centre: np.ndarray  # [2 D]
    projection: np.ndarray  # [2 D, W]
    # For each term: its weight, and the mean place [W] of the reports that use it.
    terms: Sequence[str] = ()
    idf: np.ndarray = field(default_factory=partial(np.empty, 0))
    directions: np.ndarray = field(default_factory=partial(np.empty, 0))

    @classmethod
    def raw(cls, summaries: np.ndarray) -> Self:
        """The mean features, centred."""
        width = summaries.shape[1]
        return cls(_centre(summaries), np.eye(width, width // 2, dtype=np.float32))

    @classmethod
    def fit(cls, summaries: np.ndarray, texts: Sequence[set[str]], patients: np.ndarray) -> Self:
        """A row a slide, each with its patient's terms. Raw if the texts share no terms."""
        from sklearn.utils.extmath import randomized_svd

        terms, idf = common_terms(dict(zip(patients, texts, strict=True)).values())
        if not terms:
            return cls.raw(summaries)
        _, patient, slides = np.unique(patients, return_inverse=True, return_counts=True)
        weights = 1 / slides[patient] / len(slides)  # each patient counts once
        centre, y = _centre(summaries), term_matrix(texts, terms, idf)
        x = np.nan_to_num(summaries - centre).astype(float)
        scale = np.repeat([1, SPREAD_WEIGHT], x.shape[1] // 2) / _floored(x.std(0))
        x_axes = (
            randomized_svd(x * scale, SLIDE_AXES, n_iter=1, random_state=0)[2].T * scale[:, None]
        )
        y_axes = randomized_svd(y, TEXT_AXES, n_iter=3, random_state=0)[2].T
        a, b = ((z - weights @ z) * np.sqrt(weights)[:, None] for z in (x @ x_axes, y @ y_axes))
        white_a = _whitening(
            a, 0.05 + a.shape[1] / len(slides)
        )  # few patients get more of a penalty
        white_b = _whitening(b, TEXT_RIDGE)
        left, correlations, right = np.linalg.svd(white_a.T @ (a.T @ b) @ white_b, False)
        projection = x_axes @ white_a @ left[:, :WIDTH] * correlations[:WIDTH]
        reports = y @ y_axes @ white_b @ right[:WIDTH].T * correlations[:WIDTH]
        reports = unit(reports - weights @ reports)
        users = (y > 0).T * weights
        directions = users @ (reports - weights @ reports) / users.sum(1)[:, None]
        return cls(centre, projection, terms, idf, directions)

    def slides(self, summaries: np.ndarray) -> np.ndarray:
        """[slides, W], of unit length."""
        return unit(np.nan_to_num(summaries - self.centre) @ self.projection).astype(np.float32)

    def patches(self, features: np.ndarray) -> np.ndarray:
        """[N, W]: what each would add to its slide's place, through the mean."""
        width = features.shape[1]
        return (features - self.centre[:width]) @ self.projection[:width]

    def phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """[phrases, W], of unit length."""
        texts = [*map(terms_of_phrase, phrases)]
        return unit(term_matrix(texts, self.terms, self.idf) @ self.directions)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


def _centre(summaries: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(summaries).mean(0).filled(0)


def _floored(spreads: np.ndarray) -> np.ndarray:
    """Or a constant feature's rounding noise would swell."""
    return np.maximum(spreads, max(0.01 * spreads.mean(), 1e-9))


def _whitening(rows: np.ndarray, ridge: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(rows.T @ rows)
    return axes / np.sqrt(np.maximum(variances, 0) + ridge * variances.mean() + 1e-12)
