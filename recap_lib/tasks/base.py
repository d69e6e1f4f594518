"""What every task must say, and the defaults that follow from its loss."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from recap_lib.core.described import Described
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.titles import class_title, listed
from recap_lib.params import Cohort, Threshold
from recap_lib.stats.cuts import Cut, refuse_threshold
from recap_lib.stats.resampling import Scores
from recap_lib.stats.ridge import Linear, Loss, ridge_path
from recap_lib.stats.usefulness import Risk

if TYPE_CHECKING:
    from torch import Tensor


class ColourBar(NamedTuple):
    """How a heatmap draws evidence that is no chance."""

    title: str
    low: float
    high: float
    ticks: Sequence[str] = ()  # names for 0, 1, 2...


class Task(Described, ABC):
    """What is predicted: the target, the number of outputs, the loss, the scores and the plots.

    A `target` has a row for each patient. `logits` [patients, outputs] are what a model gives,
    and `predicted` [patients, outputs] what the task makes of them, such as probabilities.
    The `classes` are the values of the `label` column, by which the folds are stratified.
    """

    metric: ClassVar[str]  # the score that models are ranked by; higher is better
    metric_name: ClassVar[str]
    chance: ClassVar[float]  # that score for a model that knows nothing
    second_metric: ClassVar[str] = ""  # for a first screen, if not the first of the others
    # What `recap figures` gives beside it, with titles. Other summaries give the first.
    other_metrics: ClassVar[Mapping[str, str]] = {"accuracy": "Accuracy", "auc": "AUC"}
    guess: ClassVar[str] = "the commonest outcome"  # what `majority_guess` is

    # By file name: a function of the predictions table, or its name in `plots`; and a caption.
    plots: ClassVar[Mapping[str, tuple[str | Callable[[pd.DataFrame], Any], str]]] = {}
    columns: ClassVar[tuple[str, ...]] = ()  # numbers of the slide table that `targets` reads
    reads_follow_up: ClassVar[bool] = False  # whether the table must give a time and an event
    labels_are_names: ClassVar[bool] = True  # whether the table's labels are redacted from prompts
    report_holds_answer: ClassVar[bool] = True  # false if the outcome comes after the report
    outputs_are_classes: ClassVar[bool] = False
    starts_from_prior: ClassVar[bool] = True  # whether a network's first logits are `prior`
    # Whether a linear model's outputs differ only in their biases, which are drawn to the prior.
    shares_weights: ClassVar[bool] = False
    least_evidence: ClassVar[float] = 0.0  # the share of a text model's logits that always stays
    outcome: ClassVar[str] = "a label"  # what a patient needs in order to be trained on
    wording: ClassVar[Mapping[str, str]] = {}  # replacements in the audit's sentences

    threshold = Threshold()  # as the params give it
    note = ""  # a sentence on what is predicted, where the classes do not say it

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self.classes = tuple(classes)

    @classmethod
    def of_cohort(cls, cohort: Cohort, classes: Sequence[str]) -> Self:
        """For a task that a key of `cohort` changes."""
        return cls(classes)

    def balanced(self, counts: Mapping[str, int]) -> Self:
        """For `train.balance`, with the training cohort's patients of each class."""
        raise RecapError("train.balance weighs the classes of `task: subtype`. Remove it.")

    @property
    def identity(self) -> Any:
        """Plain data. If it changes, a fit means something else, and is trained again."""
        return self.classes

    def _facts(self) -> Mapping[str, object]:
        classes = format_list(self.classes, 8)
        return {"classes": classes, "outputs": self.outputs, "ranked by": self.metric_name}

    @property
    @abstractmethod
    def outputs(self) -> int: ...

    # From the table to the target

    @classmethod
    def check_cohort(cls, cohort: Cohort) -> None:
        """Raise a `RecapError` if a key of `cohort` is meant for another task."""
        if cohort.order:
            raise RecapError(
                f"cohort.order lists the levels of `task: ordinal`, and the task is {cohort.task}. "
                "Set cohort.task, or remove cohort.order."
            )

    @classmethod
    def read_labels(
        cls, labels: pd.Series, cohort: Cohort, lines: Mapping[str, str], *, new: bool = False
    ) -> pd.Series:
        """The selected slides' labels, checked and in one spelling. `lines` says where each stands
        in its file, and `new` that a finished run predicts these patients."""
        return labels

    @classmethod
    def prepare(cls, slides: pd.DataFrame) -> pd.DataFrame:
        """The slide table with its `columns`, and with a class in `label`; "" if unknown."""
        return slides

    @classmethod
    def classes_among(cls, labels: pd.Series) -> list[str]:
        return sorted({*labels} - {""})

    def lacks(self, labels: set[str]) -> str:
        """What training needs that patients of only these classes do not give; "" if nothing."""
        return "" if labels else f"patients with {self.outcome}"

    def check(self, labels: pd.Series) -> None:
        """Raise a `RecapError` if the patients' labels are meant for another task."""
        return

    def check_targets(self, target: np.ndarray) -> list[str]:
        """Warnings on what these patients cannot teach; a `RecapError` if they teach nothing."""
        return []

    def fold_warnings(self, folds: pd.DataFrame) -> list[str]:
        """Sentences on what the folds of folds.csv cannot learn or cannot score."""
        return []

    @abstractmethod
    def targets(self, patients: pd.DataFrame) -> np.ndarray:
        """For rows of `study.patients` whose label is one of the classes."""

    def outcome_group(self, label: str, target: Any) -> tuple[Any, ...]:
        """The audit swaps reports among the patients for whom this is the same."""
        return (label,)

    def swap_groups(self, labels: Sequence[str], targets: Sequence[Any]) -> list[Hashable]:
        """The same for a test fold's patients at once, for a task that must compare them."""
        return [self.outcome_group(*patient) for patient in zip(labels, targets, strict=True)]

    def plotted_group(self, label: str, target: Any) -> str | None:
        """What colours a patient in a UMAP; None if their outcome is unknown."""
        return label

    # Training

    units: Sequence[float] = ()  # of one fit's targets and logits

    def units_of(self, targets: Sequence[Any]) -> list[float]:
        """From a fit's training patients, for a target that has no scale of its own."""
        return []

    def in_units(self, units: Sequence[float]) -> Self:
        """The task as that fit has it."""
        task = copy.copy(self)
        task.units = units
        return task

    def with_all_follow_up(self, target: np.ndarray) -> Self:
        """The task with further outputs, after its own, for what these targets hold beyond them.
        A model whose outputs share their weights learns from those too."""
        return self

    def as_trained(self, target: Any) -> Any:
        """One patient's target in those `units`."""
        return target

    @abstractmethod
    def loss(self, logits: "Tensor", target: "Tensor") -> "Tensor":
        """The mean over the patients."""

    def predict(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def logits_of(self, predicted: np.ndarray) -> np.ndarray:
        """The inverse of `predict`."""
        return predicted

    def linear_loss(self, target: np.ndarray) -> Loss:
        """What linear models minimise: from logits to the summed loss, and its slopes."""
        import torch

        def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
            given = torch.tensor(logits, requires_grad=True)
            with torch.enable_grad():
                value = len(target) * self.loss(given, torch.tensor(target))
            return value.item(), torch.autograd.grad(value, given)[0].numpy()

        return loss

    def summed_loss(self, logits: np.ndarray, target: np.ndarray) -> float:
        """What the linear models are judged by."""
        return self.linear_loss(target)(logits)[0]

    def ridge_penalty(self, target: np.ndarray) -> float:
        return 1.0

    def fit_linear_path(self, x: Any, target: np.ndarray, scales: np.ndarray) -> Iterator[Linear]:
        """`fit_linear` on `x` times each of the rising `scales`, with weights that apply to `x`."""
        penalty = self.ridge_penalty(target)
        return ridge_path(
            self.linear_loss(target),
            x,
            self.prior(target),
            penalty / scales**2,
            shared=self.shares_weights,
            bias_penalty=penalty * self.shares_weights,
        )

    def fit_linear(self, x: Any, target: np.ndarray) -> Linear:
        """Weights [outputs, features] under a ridge penalty, and biases. `x` may be sparse."""
        return next(self.fit_linear_path(x, target, np.ones(1)))

    def prior(self, target: np.ndarray) -> np.ndarray:
        """The logits [outputs] of a model that knows nothing but these targets."""
        no_features, start = np.zeros((len(target), 0)), np.zeros(self.outputs)
        return next(ridge_path(self.linear_loss(target), no_features, start, [0]))[1]

    def majority_guess(self, target: np.ndarray) -> np.ndarray:
        return self.predict(np.tile(self.prior(target), (len(target), 1)))

    # The predictions table, and its scores

    @abstractmethod
    def table(self, patients: pd.DataFrame, predicted: np.ndarray) -> dict[str, Any]:
        """The columns of predictions.csv after `case_id`: the truth, then the prediction."""

    def table_for_new(self, patients: pd.DataFrame, predicted: np.ndarray) -> dict[str, Any]:
        """The same for new patients, whose truth may be unknown."""
        return self.table(patients, predicted)

    @abstractmethod
    def read(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """`target` and `predicted` again, from rows of that table."""

    @abstractmethod
    def scores(
        self, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> Scores:
        """Each metric for each row of `counts` [resamples, patients], which weighs the patients.

        A metric that ranks must compare only patients of the same test fold. One that is NaN on
        the first row is dropped.
        """

    def guess_scores(
        self, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
    ) -> Scores:
        """The same for `majority_guess`, for a task whose metrics differ in their best guess."""
        return self.scores(target, predicted, counts, folds)

    def pairs(self, target: np.ndarray) -> int | None:
        """How many pairs of one fold's patients the metric compares; None if it ranks none."""
        return None

    def cut(self, setting: Threshold, labels: pd.Series) -> Cut | None:
        """How a prediction is cut in two, at a threshold that a run stores; None if it is not."""
        refuse_threshold(setting)
        return None

    def at_threshold(self, cut: Cut, threshold: float) -> Self:
        """The task whose decisions follow that cut."""
        return self

    def tables(self, predictions: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, str]]:
        """Further tables for the report, by file name, with their captions."""
        return {}

    def evidence(self, predicted: np.ndarray) -> pd.DataFrame:
        """What a heatmap draws of each patch's prediction: a column a class, or one in all."""
        return pd.DataFrame({"prediction": predicted.mean(1)})

    def colour_bar(self, evidence: pd.Series, patient: float) -> ColourBar | None:
        """For a bag's evidence and the patient's own; None if they are chances, from 0 to 1."""
        return None

    def risks(self, target: np.ndarray, predicted: np.ndarray) -> list[Risk]:
        """What it predicts of these patients, for calibration and net benefit."""
        return []

    def question(self, column: str) -> str:
        """What is predicted, to follow "The outcome was". `column` names the label, or is ""."""
        names = [*map(class_title, self.classes)]
        classes = " against ".join(names) if len(names) == 2 else f"one of {listed(names, 20)}"
        return f"{column} ({classes})" if column else classes

    def describe_outcome(self) -> str:
        """For a methods paragraph: how it is modelled, if that needs saying."""
        return ""

    def describe_label(self, patient: Any) -> str:
        """A labelled row of `study.patients`, to follow "labelled"."""
        return patient["label"]

    def describe(self, predicted: np.ndarray) -> str:
        """One patient's prediction [outputs], to follow "the model gives"."""
        return ", ".join(f"{value:.3g}" for value in predicted)
