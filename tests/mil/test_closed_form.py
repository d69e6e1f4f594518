"""The models that are fitted without the training loop: linear, text and fusion."""

import numpy as np
from networks import THREE
from sklearn.feature_extraction.text import TfidfVectorizer

from recap_lib.mil.bags import Bag
from recap_lib.mil.fusion import RecapFused
from recap_lib.mil.linear import MeanLinear
from recap_lib.mil.text import TextOnly, common_ngrams, tfidf
from recap_lib.tasks.subtype import Subtype

TWO = Subtype("ab")


def test_ridge_finds_a_signal_among_many_features_on_any_scale():
    random = np.random.default_rng(0)
    labels, x = np.arange(400) % 2, random.normal(size=(400, 100))
    x[:, :20] += labels[:, None]
    logits = []
    for features in (x, 1000 * x + 50):
        people = [Bag.of(row[None], label) for row, label in zip(features, labels, strict=True)]
        logits.append(MeanLinear.fit(TWO, people[:60], people[60:80]).logits(people[80:]))
    assert (logits[0].argmax(1) == labels[80:]).mean() > 0.95
    np.testing.assert_allclose(*logits, atol=1e-3)


def prompted(texts, labels=None):
    labels = [None] * len(texts) if labels is None else labels
    return [Bag.of([], label, prompt=text) for text, label in zip(texts, labels, strict=True)]


class Given:
    """A fitted model that predicts what it is told to."""

    def __init__(self, predicted):
        self.predict = lambda _: predicted


def test_the_text_classifier_learns_and_copes_without_words_or_a_class():
    people = prompted(["pale cells", "dense cells"] * 10, [0, 2] * 10)
    p = TextOnly.fit(THREE, people, []).predict(prompted(["dense", "pale", ""]))
    assert p.argmax(1)[:2].tolist() == [2, 0]
    np.testing.assert_allclose(p[2], [0.5, 0, 0.5], atol=1e-3)
    blank = TextOnly.fit(TWO, prompted([""] * 4, [0, 0, 0, 1]), [])
    np.testing.assert_allclose(blank.predict(prompted(["new"])), [[0.75, 0.25]])


def test_tfidf_is_scikit_learns():
    texts = ["Pale cells, pale cells; G2.", "pale CELLS à 3 mm", "", "à 3 mm g2", "unshared"]
    vocabulary, idf = common_ngrams(texts)
    options = {"ngram_range": (1, 2), "sublinear_tf": True, "token_pattern": r"\w+"}
    assert sorted(vocabulary) == sorted(TfidfVectorizer(min_df=2, **options).fit(texts).vocabulary_)
    expected = TfidfVectorizer(vocabulary=vocabulary, **options).fit_transform(texts)
    np.testing.assert_allclose(tfidf(texts, vocabulary, idf).toarray(), expected.toarray())


def test_fusion_leans_on_the_informative_model():
    random = np.random.default_rng(0)
    people = prompted([""] * 300, labels := random.integers(2, size=300))
    noise, good = Given(random.dirichlet([1, 1], 300)), Given(np.eye(2)[labels] * 0.6 + 0.2)
    image, text = RecapFused.fit(TWO, people, people, [noise, good]).weights["weights"]
    assert image < 0.7 and text > 1.3
    assert RecapFused.fit(TWO, people, people, [good, noise]).weights["weights"][1] < 0.7


def test_text_that_tells_nothing_leaves_the_images_probabilities_alone():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{i}" for i in random.integers(200, size=20)) for _ in range(600)]
    image = random.dirichlet([1, 4], 600)
    people = prompted(texts, (random.random(600) < image[:, 1]).astype(int))
    parts = Given(image[400:]), TextOnly.fit(TWO, people[:400], [])
    fused = RecapFused.fit(TWO, people[:400], people[400:], parts)
    assert np.abs(fused.predict(people[400:]) - image[400:]).mean() < 0.04
