"""A level on an ordered scale, such as a grade or a stage."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit

from recap_lib.cohort.folds import missing_classes
from recap_lib.core import limits
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.titles import class_title
from recap_lib.params import Cohort
from recap_lib.stats import metrics, resampling
from recap_lib.stats.resampling import Scores
from recap_lib.stats.ridge import Loss
from recap_lib.stats.usefulness import Risk
from recap_lib.tasks.base import ColourBar, Task
from recap_lib.tasks.subtype import CALIBRATION

if TYPE_CHECKING:
    from torch import Tensor

MAX_UNLISTED_LEVELS = 20  # of numbers that order themselves
RARE_LEVEL = (
    "The level {label} has {count} of the patients, fewer than the {folds} folds, so the models "
    "can learn little of it. Add patients, merge it with its neighbour, or lower folds.k."
)
ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
DEGREES = (  # from the least; they only serve to propose an order
    "no|none|negative|absent|normal|benign",
    "minimal|very low",
    "low|mild|weak|well",
    "intermediate|moderate|medium|equivocal|borderline",
    "high|severe|strong|marked|poor|positive|malignant",
    "very high|undifferentiated",
)


def _normalised(level: str) -> str:
    """The same for a level however it is typed. A spreadsheet's 1.0 is 1."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(level.casefold().split()))


def by_number(levels: Sequence[str]) -> list[str]:
    """From the lowest, if the levels are different numbers; else empty."""
    numbers = pd.to_numeric(pd.Series(levels, levels, str).str.replace(",", "."), errors="coerce")
    return [*numbers.sort_values().index] if numbers.nunique() == len(levels) else []


def likely_order(levels: Iterable[str]) -> list[str]:
    """By words of degree, and by Arabic or Roman numbers."""

    def key(level: str) -> tuple[int, str]:
        text = level.casefold()
        degrees = (i for i, words in enumerate(DEGREES) if re.match(rf"({words})(ly)?\b", text))
        roman = rf"\b({'|'.join(ROMAN)})(?=[abc]?\d?\b)"
        text = re.sub(roman, lambda numeral: str(ROMAN.index(numeral[1]) + 1), text)
        return next(degrees, len(DEGREES)), re.sub(r"\d+", lambda digits: digits[0].zfill(9), text)

    return sorted(levels, key=key)


def _as_yaml(levels: Sequence[str]) -> str:
    return yaml.safe_dump([*levels], default_flow_style=True, allow_unicode=True, width=999).strip()


def median_level(probabilities: np.ndarray) -> np.ndarray:
    """[patients]: the level that is wrong by the fewest steps, on average."""
    return (probabilities.cumsum(1)[:, :-1] < 0.5).sum(1)


def mean_level(probabilities: np.ndarray) -> np.ndarray:
    """[patients]: 0 is the lowest level."""
    return probabilities @ np.arange(probabilities.shape[1])


def kappa(
    truth: np.ndarray, decided: np.ndarray, counts: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Cohen's kappa with quadratic weights. Chance pairs a patient's level only with the decisions
    of their own fold, so a model that gives each fold one answer has exactly 0."""
    observed, expected, varies = np.zeros(len(counts)), np.zeros(len(counts)), False
    for members in metrics.fold_members(folds, len(truth)):
        drawn, a, b = counts[:, members], truth[members], decided[members]
        products = (drawn @ a) * (drawn @ b) / np.maximum(drawn.sum(1), 1e-12)
        observed += drawn @ (a - b) ** 2
        expected += drawn @ (a**2 + b**2) - 2 * products
        varies |= np.ptp(a) > 0
    expected[(expected < 1e-9) | (not varies)] = np.nan
    agreement = (1 - observed / expected).round(12) + 0.0
    return resampling.with_unseen_errors(agreement, counts[0].sum(), centre=0)


class Ordinal(Task):
    """The target is the level's number [B]. Logit k is the log odds of lying above level k.

    Every cut of the scale is learned from all patients, so a mistake costs more for each level
    that it is off. Logits out of order are sorted, which makes any logits a distribution.
    """

    metric, metric_name, chance = "kappa", "quadratic kappa", 0
    least_evidence = 0.01  # enough to keep the patients' order
    shares_weights = True  # proportional odds
    plots: ClassVar[Mapping[str, Any]] = {
        "confusion": ("level_confusion", "Patients by true and predicted level."),
        "levels": (
            "level_spread",
            "Each patient's expected level, by their true one. A box holds the middle half.",
        ),
        "calibration": ("calibration", CALIBRATION),
    }
    wording: ClassVar[Mapping[str, str]] = {
        "class": "level",
        "quadratic kappa falls": "Kappa falls",
    }

    @classmethod
    def of_table(cls, predictions: pd.DataFrame) -> Self:
        return cls([name.removeprefix("p_") for name in predictions if name.startswith("p_")])

    @classmethod
    def of_cohort(cls, cohort: Cohort, classes: Sequence[str]) -> Self:
        return cls(cohort.order or by_number(classes))

    @property
    def outputs(self) -> int:
        return len(self.classes) - 1

    @classmethod
    def check_cohort(cls, cohort: Cohort) -> None:
        what = f"cohort.order has too many levels ({len(cohort.order):,})"
        remedy = "Merge neighbouring levels, or for measurements set `task: regression`."
        limits.check(len(cohort.order), limits.CLASSES, what, remedy)
        folded = [*map(_normalised, cohort.order)]
        if twice := [level for level in cohort.order if folded.count(_normalised(level)) > 1]:
            raise RecapError(
                f"cohort.order has a level twice: {format_list(twice)}. Give each once."
            )
        if len(cohort.order) == 1:
            raise RecapError(
                f"cohort.order has the one level '{cohort.order[0]}'. List all, from the lowest, "
                "as in [G1, G2, G3]."
            )

    @classmethod
    def read_labels(
        cls, labels: pd.Series, cohort: Cohort, lines: Mapping[str, str], *, new: bool = False
    ) -> pd.Series:
        """As `cohort.order` spells them. A new patient's level that the run lacks is not scored."""
        spelt = {_normalised(level): level for level in cohort.order}
        labels = labels.map(lambda label: spelt.get(_normalised(label), label))
        others = [label for label in labels.unique() if label and label not in cohort.order]
        if new or not others:
            return labels
        if cohort.order:
            raise RecapError(
                f"{lines.get(others[0], 'The labels')}: {format_list(map(repr, others))} is not in "
                f"cohort.order, {_as_yaml(cohort.order)}. Add it there in its place, correct or "
                "empty the cell, or leave its patients out with cohort.select."
            )
        if len(others) > MAX_UNLISTED_LEVELS:
            raise RecapError(
                f"The label has {len(others):,} different values, such as "
                f"{format_list(others, 3)}. For measurements, set `task: regression`. If they are "
                "levels, list them in cohort.order; or else name another column in "
                "cohort.columns."
            )
        if not by_number(others):
            raise RecapError(
                "The levels are not plain numbers, so cohort.order must list them from the lowest "
                f"to the highest. Check this guess, and add it under `cohort:`\n"
                f"  order: {_as_yaml(likely_order(others))}"
            )
        return labels

    def lacks(self, labels: set[str]) -> str:
        return "two levels or more in the `label` column" if len(labels) < 2 else ""

    def fold_warnings(self, folds: pd.DataFrame) -> list[str]:
        return [
            f"No patient has the level {level}, so the models cannot learn it. It still counts as "
            "a step of the scale; if it is none, take it out of cohort.order."
            for level in self.classes
            if level not in {*folds["label"]}
        ] + missing_classes(folds, too_few=RARE_LEVEL)

    def targets(self, patients: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(patients["label"].astype(str))

    def _above(self, target: np.ndarray) -> np.ndarray:
        """[patients, cuts]"""
        return target[:, None] > np.arange(self.outputs)

    def loss(self, logits: "Tensor", target: "Tensor") -> "Tensor":
        """Binary cross-entropy, summed over the cuts."""
        import torch

        above = target[:, None] > torch.arange(logits.shape[1], device=logits.device)
        return torch.nn.functional.softplus(torch.where(above, -logits, logits)).sum(1).mean()

    def predict(self, logits: np.ndarray) -> np.ndarray:
        """[patients, levels]"""
        return np.diff(expit(np.sort(-logits, 1)), prepend=0, append=1)

    def logits_of(self, predicted: np.ndarray) -> np.ndarray:
        up_to = predicted.cumsum(-1)[..., :-1]
        above = predicted[..., ::-1].cumsum(-1)[..., -2::-1]
        return np.log(np.maximum(above, 1e-9) / np.maximum(up_to, 1e-9))

    def prior(self, target: np.ndarray) -> np.ndarray:
        """A tenth of a patient at each level keeps every cut finite."""
        return self.logits_of(np.bincount(target, minlength=len(self.classes)) + 0.1)

    def majority_guess(self, target: np.ndarray) -> np.ndarray:
        return np.tile(np.eye(len(self.classes))[np.bincount(target).argmax()], (len(target), 1))

    def linear_loss(self, target: np.ndarray) -> Loss:
        above = self._above(target)
        return lambda logits: (
            (np.logaddexp(0, logits) - above * logits).sum(),
            expit(logits) - above,
        )

    def ridge_penalty(self, target: np.ndarray) -> float:
        return 0.1

    def table(self, patients: pd.DataFrame, predicted: np.ndarray) -> dict[str, Any]:
        decided = np.take(self.classes, median_level(predicted))
        probabilities = {f"p_{level}": predicted[:, i] for i, level in enumerate(self.classes)}
        return {"label": patients["label"].to_numpy(), "predicted": decided, **probabilities}

    def read(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return self.targets(rows), rows[[f"p_{level}" for level in self.classes]].to_numpy()

    def scores(
        self, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> Scores:
        """`auc` is the mean over the cuts that have one, and needs no decision."""
        decided = median_level(predicted)
        certain = np.eye(len(self.classes))[decided]
        above, odds = self._above(target).T, self.logits_of(predicted).T
        return {
            "kappa": kappa(target, decided, counts, folds),
            "accuracy": metrics.accuracy(target, certain, counts),
            "balanced_accuracy": metrics.balanced_accuracy(target, certain, counts),
            "auc": metrics.mean_auc(above, odds, counts, folds),
            "brier": metrics.brier(target, predicted, counts),
        }

    def evidence(self, predicted: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"level": mean_level(predicted)})

    def colour_bar(self, evidence: pd.Series, patient: float) -> ColourBar:
        return ColourBar("Expected level", 0, self.outputs, self.classes)

    def risks(self, target: np.ndarray, predicted: np.ndarray) -> list[Risk]:
        above = predicted[:, ::-1].cumsum(1)[:, ::-1]
        return [
            Risk(f"{class_title(level)} or higher", above[:, i], (target >= i) * 1.0)
            for i, level in enumerate(self.classes)
            if i
        ]

    def question(self, column: str) -> str:
        return f"{column or 'a level'} ({', '.join(map(class_title, self.classes))})"

    def describe_outcome(self) -> str:
        return "Its ordered levels were modelled by cumulative logits (McCullagh, 1980)."

    def describe(self, predicted: np.ndarray) -> str:
        (level,) = median_level(predicted[None])
        return f"{self.classes[level]}, with a chance of {predicted[level]:.0%}"
