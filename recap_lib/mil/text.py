"""What the prompt's words tell without any image."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise, repeat
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

from recap_lib.mil.bags import Bag
from recap_lib.mil.fitted import Fitted, targets
from recap_lib.mil.linear import held_out_logits
from recap_lib.stats.space import COMMON
from recap_lib.tasks import Task

MAX_NGRAMS = 20_000
MIN_TEXTS_TO_DROP_RARE = (
    100  # from which training leaves rarer words out, so that an export changes nothing
)


class TextOnly(Fitted):
    """The task's linear model on the TF-IDF of words and word pairs.

    Its logits are scaled by how well they hold up in cross-validation. Text that tells nothing
    then gives the prior, and adds no noise to a fusion.
    """

    reads = ("words",)
    keeps_rare: ClassVar[bool] = False

    @classmethod
    def fit(cls, task: Task, training: Sequence[Bag], validation: Sequence[Bag], **_: Any) -> Self:
        texts, target = [bag.prompt for bag in training], targets(training)
        vocabulary, idf = common_ngrams(texts, keep_rare=cls.keeps_rare)
        x, prior = tfidf(texts, vocabulary, idf), task.prior(target)

        (held_out,) = held_out_logits(task, x, target)
        scale = minimize_scalar(
            lambda scale: task.summed_loss(prior + scale * held_out, target),
            bounds=(task.least_evidence, 3),
        ).x
        weights, biases = task.fit_linear(x, target)
        scaled = {"weights": scale * weights, "biases": prior + scale * (biases - prior)}
        return cls(task, {"idf": idf, **scaled}, {"vocabulary": vocabulary})

    def _vectors(self, texts: Sequence[str]) -> Any:
        return tfidf(texts, self.details["vocabulary"], self.weights["idf"])

    def embed(self, bags: Sequence[Bag]) -> np.ndarray:
        vectors = self._vectors([bag.prompt for bag in bags])
        return vectors if isinstance(vectors, np.ndarray) else vectors.toarray()

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        texts = list(dict.fromkeys(bag.prompt for bag in bags))  # a bag's patches share one
        logits = self._vectors(texts) @ self.weights["weights"].T + self.weights["biases"]
        by_text = dict(zip(texts, logits, strict=True))
        return np.stack([by_text[bag.prompt] for bag in bags])


class LeakProbe(TextOnly):
    """The audit's, which is never shared: a leak in a few reports is in rare words."""

    keeps_rare = True


def common_ngrams(texts: Sequence[str], *, keep_rare: bool = False) -> tuple[list[str], np.ndarray]:
    """Those that several texts share, and their inverse document frequencies."""
    fewest = COMMON if len(texts) >= MIN_TEXTS_TO_DROP_RARE and not keep_rare else 2
    counts = count_ngrams(texts)
    shared = sorted((-count, ngram) for ngram, count in counts.items() if count >= fewest)
    vocabulary = [ngram for _, ngram in shared[:MAX_NGRAMS]]
    idf = np.log((1 + len(texts)) / (1 + np.array([counts[n] for n in vocabulary]))) + 1
    return vocabulary, idf


def count_ngrams(texts: Iterable[str]) -> Counter[str]:
    """In how many of the texts each is."""
    return Counter(chain.from_iterable(_ngrams(text)[0] for text in texts))


@lru_cache(maxsize=4096)  # each fold of each model reads the same texts
def _ngrams(text: str) -> tuple[tuple[str, ...], np.ndarray]:
    """Its different words and word pairs, and their sublinear term frequencies."""
    words = re.findall(r"\w+", text.lower())
    counts = Counter([*words, *map(" ".join, pairwise(words))])
    return tuple(map(sys.intern, counts)), 1 + np.log(list(counts.values()))


def tfidf(texts: Sequence[str], vocabulary: list[str], idf: np.ndarray) -> Any:
    """[texts, vocabulary], sparse, as `TfidfVectorizer` gives it from the same n-grams."""
    if not vocabulary:
        return np.zeros((len(texts), 0))
    places = {ngram: place for place, ngram in enumerate(vocabulary)}
    ngrams, frequencies = zip(*map(_ngrams, texts), strict=True)
    columns = np.fromiter(map(places.get, chain.from_iterable(ngrams), repeat(-1)), int)
    known = columns >= 0
    rows, columns = np.repeat(np.arange(len(texts)), [*map(len, ngrams)])[known], columns[known]
    values = np.concatenate(frequencies)[known] * idf[columns]
    lengths = np.sqrt(np.bincount(rows, values**2))
    return csr_array((values / lengths[rows], (rows, columns)), (len(texts), len(vocabulary)))
