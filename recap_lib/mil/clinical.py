"""What the covariates predict, alone and together with the slide and the report."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from recap_lib.mil.bags import Bag
from recap_lib.mil.design import apply_design, fit_design
from recap_lib.mil.fitted import Fitted, targets
from recap_lib.mil.linear import RIDGE_SCALES, Ridge, mean_features, standardised_ridge, tuned_ridge
from recap_lib.mil.text import common_ngrams, tfidf
from recap_lib.stats.ridge import stack
from recap_lib.tasks import Task

TOPICS = 150
COVARIATE_SCALES = np.geomspace(0.03, 3, 5)  # they are few, and need little shrinking
STACKING_PENALTY = 1.0


class Clinical(Fitted):
    """logits = b + sum_s a_s W_s x_s, over the sources s that the class reads.

    Each W_s is a ridge regression: on the covariates, on the bag's mean features, or on the
    report's topics. The weights a_s >= 0 are fitted to the logits of an inner cross-validation, so
    a source that only memorises its patients gets none. This class reads the covariates alone.
    """

    reads: ClassVar[tuple[str, ...]] = ("covariates",)

    @classmethod
    def fit(cls, task: Task, training: Sequence[Bag], validation: Sequence[Bag], **_: Any) -> Self:
        """It has no checkpoint to choose, so it learns from the validation patients too."""
        bags = [*training, *validation]
        target, details = targets(bags), {"design": fit_design([bag.covariates for bag in bags])}
        unfitted = cls(task, {}, details)
        if cls.reads_any("words") and any(bag.has_report for bag in bags):
            vocabulary, unfitted.weights["idf"] = common_ngrams([bag.prompt for bag in bags])
            unfitted.details["vocabulary"] = vocabulary
        asked, task = task, task.with_all_follow_up(target)
        ridges = {
            source: _ridge(task, source, x, target) for source, x in unfitted.inputs(bags).items()
        }
        prior = task.prior(target)
        held_out = np.stack([ridge.held_out for ridge in ridges.values()], -1)
        shares, biases = np.ones(1), prior
        if len(ridges) > 1:
            shares, biases = stack(task.linear_loss(target), held_out, prior, STACKING_PENALTY)
        weights, kept = unfitted.weights, slice(asked.outputs)
        for share, (source, ridge) in zip(shares, ridges.items(), strict=True):
            weights[source] = share * ridge.weights[kept]
            biases = biases + share * (ridge.biases - prior)
        stacked = {"shares": dict(zip(ridges, shares.tolist(), strict=True))}
        return cls(asked, weights | {"biases": biases[kept]}, details | stacked)

    def inputs(self, bags: Sequence[Bag]) -> dict[str, Any]:
        """For each source, an array [bags, its width]."""
        rows = [bag.covariates for bag in bags]
        inputs = {"covariates": apply_design(self.details["design"], rows)}
        if self.reads_any("patches"):
            inputs["slide"] = mean_features(bags)
        if vocabulary := self.details.get("vocabulary"):
            prompts, place = np.unique([bag.prompt for bag in bags], return_inverse=True)
            inputs["report"] = tfidf(prompts.tolist(), vocabulary, self.weights["idf"])[place]
        return inputs

    def contributions(self, bags: Sequence[Bag]) -> dict[str, np.ndarray]:
        """What each source adds to the logits [bags, outputs]."""
        return {source: x @ self.weights[source].T for source, x in self.inputs(bags).items()}

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        return sum(self.contributions(bags).values(), self.weights["biases"])

    def embed(self, bags: Sequence[Bag]) -> np.ndarray:
        return np.hstack([*self.contributions(bags).values()])


class WithSlide(Clinical):
    """The covariates and the slide."""

    reads = ("covariates", "patches")


class WithReport(Clinical):
    """The covariates and the report."""

    reads = ("covariates", "words")


class Combined(Clinical):
    """The covariates, the slide and the report."""

    reads = ("covariates", "patches", "words")
    without_reports = WithSlide


def _ridge(task: Task, source: str, x: Any, target: np.ndarray) -> Ridge:
    """Its weights apply to `x` as it is given."""
    if source == "covariates":
        return tuned_ridge(task, x, target, COVARIATE_SCALES)
    if source == "slide":
        return standardised_ridge(task, x, target)
    axes = randomized_svd(x, min(TOPICS, *x.shape), random_state=0)[2]  # [topics, n-grams]
    mean, topics = np.asarray(x.mean(0)).ravel(), x @ axes.T
    spread = max(np.sqrt(topics.var(0).mean()), 1e-6)  # one for all: minor topics stay minor
    ridge = tuned_ridge(task, (topics - topics.mean(0)) / spread, target, RIDGE_SCALES)
    weights = ridge.weights @ axes / spread
    return Ridge(weights, ridge.biases - weights @ mean, ridge.held_out)
