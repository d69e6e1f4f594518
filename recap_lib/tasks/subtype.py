"""Which of several classes a patient belongs to."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from recap_lib.cohort.folds import missing_classes
from recap_lib.core import limits
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.titles import class_title
from recap_lib.params import Threshold
from recap_lib.stats import metrics
from recap_lib.stats.cuts import Call, Cut
from recap_lib.stats.resampling import Scores
from recap_lib.stats.ridge import Linear, Loss
from recap_lib.stats.usefulness import Risk
from recap_lib.tasks.base import Task

if TYPE_CHECKING:
    from torch import Tensor

CALIBRATION = (
    "Predicted against observed shares, with Wilson's 95% intervals. A calibrated model lies on "
    "the diagonal."
)
INVERSE_PENALTY = 10.0
MAX_NUMERIC_CLASSES = 12  # different numbers that can still be the grades of a score


class Subtype(Task):
    """The target is the class's number [B]. A softmax turns the logits into probabilities."""

    metric, metric_name, chance = "auc", "AUC", 0.5
    outputs_are_classes, starts_from_prior, second_metric = True, False, "balanced_accuracy"
    plots: ClassVar[Mapping[str, Any]] = {
        "roc": ("roc", "ROC curves, each the mean of its folds' curves. A dot is a threshold."),
        "confusion": ("confusion", "Patients by true and predicted class."),
        "precision_recall": (
            "precision_recall",
            "Precision against recall, each the mean of its folds' curves, with the average "
            "precision (AP). The dashed line is the class's share, which a guess reaches.",
        ),
        "calibration": ("calibration", CALIBRATION),
    }

    class_weights: np.ndarray | None = None  # by which a decision multiplies the probabilities
    called: tuple[int, float] | None = None  # a class, and the probability from which it is given

    def balanced(self, counts: Mapping[str, int]) -> Self:
        """Missing a patient costs the inverse of their class's size. That is the rule with the
        highest balanced accuracy, and it leaves the probabilities alone."""
        task = copy.copy(self)
        task.class_weights = 1 / np.array([counts[name] for name in self.classes])
        return task

    def decide(self, predicted: np.ndarray) -> np.ndarray:
        """[patients]: the number of the class that each is given."""
        weighted = predicted * (1.0 if self.class_weights is None else self.class_weights)
        if self.called:
            positive, threshold = self.called
            reached = predicted[:, positive].astype(float) >= threshold
            weighted[:, positive] = np.where(reached, np.inf, -np.inf)
        return weighted.argmax(1)

    def at_threshold(self, cut: Cut, threshold: float) -> Self:
        task = copy.copy(self)
        task.called = self.classes.index(cut.of.removeprefix("p_")), threshold
        return task

    @classmethod
    def of_table(cls, predictions: pd.DataFrame) -> Self:
        return cls([name.removeprefix("p_") for name in predictions if name.startswith("p_")])

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def lacks(self, labels: set[str]) -> str:
        return "two classes or more in the `label` column" if len(labels) < 2 else ""

    def check(self, labels: pd.Series) -> None:
        counts = labels[labels != ""].value_counts()
        numbers = pd.to_numeric(counts.index.str.replace(",", "."), errors="coerce").dropna()
        numeric = len(numbers) >= 0.9 * len(counts)
        codes = {*numbers} <= {*range(len(counts) + 1)}  # classes that are numbered in turn
        mostly_alone = len(counts) > 5 and (counts == 1).sum() > counts.sum() / 2
        if not (mostly_alone or (numeric and not codes and len(counts) > MAX_NUMERIC_CLASSES)):
            limits.check(
                len(counts),
                limits.CLASSES,
                f"The label has too many classes ({len(counts):,})",
                "Merge the rare ones, or keep the classes to compare with cohort.select.",
            )
            return
        remedy = (
            "These look like measurements, which need `task: regression`. For the steps of a "
            "scale, set cohort.task to ordinal; for times to an event, to survival."
            if numeric
            else "These look like ids or free text. Name another column in cohort.columns, or "
            "keep the classes to compare with cohort.select."
        )
        raise RecapError(
            f"The label has {len(counts):,} different values among {counts.sum():,} patients, "
            f"such as {format_list(counts.index, 3)}, so they cannot be classes. {remedy}"
        )

    def fold_warnings(self, folds: pd.DataFrame) -> list[str]:
        return missing_classes(folds)

    def targets(self, patients: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(patients["label"])

    def loss(self, logits: "Tensor", target: "Tensor") -> "Tensor":
        """Eq. 11: binary cross-entropy of each class's softmax probability, summed over classes."""
        import torch

        same_class = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
        log_p = logits.log_softmax(1)  # [B, C]
        # log(1 - p) from the other classes, which stays finite when p rounds to 1.
        log_not_p = log_p[:, None].masked_fill(same_class, -torch.inf).logsumexp(2)
        return -torch.where(same_class[target], log_p, log_not_p).sum(1).mean()

    def predict(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits, 1)

    def logits_of(self, predicted: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(predicted, 1e-9))

    def prior(self, target: np.ndarray) -> np.ndarray:
        return self.logits_of(np.bincount(target, minlength=self.outputs) / len(target))

    def linear_loss(self, target: np.ndarray) -> Loss:
        """Cross-entropy."""
        own = np.arange(len(target)), target

        def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
            shifted = logits - logits.max(1, keepdims=True)
            slopes = np.exp(shifted)
            slopes /= (totals := slopes.sum(1, keepdims=True))
            slopes[own] -= 1
            return np.log(totals).sum() - shifted[own].sum(), slopes

        return loss

    def ridge_penalty(self, target: np.ndarray) -> float:
        """As in scikit-learn, the penalty of two classes is on the difference of their weights."""
        return (2 if len(np.unique(target)) == 2 else 1) / INVERSE_PENALTY

    def fit_linear(self, x: Any, target: np.ndarray) -> Linear:
        """scikit-learn's logistic regression, even when the patients lack a class. It stops short
        of the optimum that `fit_linear_path` finds, and released predictions depend on where."""
        from sklearn.linear_model import LogisticRegression

        weights, biases = np.zeros((self.outputs, x.shape[1])), self.prior(target)
        if len(present := np.unique(target)) < 2 or not x.shape[1]:
            return weights, biases
        model = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000).fit(x, target)
        halves = np.array([[-0.5], [0.5]]) if len(present) == 2 else np.ones((1, 1))
        weights[present], biases[present] = halves * model.coef_, halves[:, 0] * model.intercept_
        return weights, biases

    def table(self, patients: pd.DataFrame, predicted: np.ndarray) -> dict[str, Any]:
        probabilities = {f"p_{name}": predicted[:, i] for i, name in enumerate(self.classes)}
        decided = {} if self.class_weights is None else self._decided(predicted)
        return {"label": patients["label"].to_numpy(), **decided, **probabilities}

    def _decided(self, predicted: np.ndarray) -> dict[str, np.ndarray]:
        return {"predicted": np.take(self.classes, self.decide(predicted))}

    def table_for_new(self, patients: pd.DataFrame, predicted: np.ndarray) -> dict[str, Any]:
        return {"label": None, **self._decided(predicted)} | self.table(patients, predicted)

    def read(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return self.targets(rows), rows[[f"p_{name}" for name in self.classes]].to_numpy()

    def scores(
        self, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> Scores:
        certain = np.eye(self.outputs)[self.decide(predicted)]
        return {
            "accuracy": metrics.accuracy(target, certain, counts),
            "balanced_accuracy": metrics.balanced_accuracy(target, certain, counts),
            "auc": metrics.auc(target, predicted, counts, folds),
            "brier": metrics.brier(target, predicted, counts),
        }

    def guess_scores(
        self, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> Scores:
        """The commonest class, balanced or not."""
        return Subtype(self.classes).scores(target, predicted, counts, folds)

    def pairs(self, target: np.ndarray) -> int:
        return int(len(target) ** 2 - (np.bincount(target) ** 2).sum()) // 2

    def cut(self, setting: Threshold, labels: pd.Series) -> Call | None:
        return Call.among(self.classes, setting, labels)

    def risks(self, target: np.ndarray, predicted: np.ndarray) -> list[Risk]:
        """Of two classes, the one that the threshold finds says it all."""
        named = self.threshold.positive if self.outputs == 2 else None
        return [
            Risk(class_title(name), predicted[:, i], (target == i) * 1.0)
            for i, name in enumerate(self.classes)
            if named in (None, name) and (target == i).any()
        ]

    def evidence(self, predicted: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(predicted, columns=list(self.classes))

    def describe(self, predicted: np.ndarray) -> str:
        return f"a {predicted.max():.0%} chance of {class_title(self.classes[predicted.argmax()])}"


def decisions(rows: pd.DataFrame) -> np.ndarray:
    """The class that each row of predictions.csv was given."""
    if "predicted" in rows:
        return rows["predicted"].to_numpy(str)
    task = Subtype.of_table(rows)
    return np.take(task.classes, task.decide(task.read(rows)[1]))
