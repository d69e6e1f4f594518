"""What an audit check is made of. Each is one file in `checks/`; docs/audit.md gives the rules."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from recap_lib.stats.resampling import Estimate
from recap_lib.steps.training.cross_validation import CrossValidation
from recap_lib.steps.training.experiment import Experiment
from recap_lib.tasks import Task

CLEAR = 0.05  # a score whose whole interval lies this far above chance is no accident
MATTERS = 0.005  # a smaller difference in AUC is not worth a sentence, however certain
VERBATIM = "\0"  # on both sides of a model's name, which is never reworded
QUESTIONS = WITHOUT_IMAGE, TRAINED, DIFFERENCES = (
    "Without the image",
    "The trained models",
    "Differences in AUC",
)
# By row and model: for each draw, predictions by `case_id` and `fold`; or a model that gives them.
Predicted = Mapping[tuple[str, str], list[pd.DataFrame] | CrossValidation]


@dataclass(frozen=True)
class Subject:
    """What is audited."""

    experiment: Experiment
    models: Mapping[str, CrossValidation]  # ABMIL is always among them
    refolded: Callable[[Mapping[str, Any]], Experiment]  # with these of the `folds` settings
    caveats: list[str] = field(default_factory=list)  # a check adds why it could not run

    @property
    def by_patient(self) -> Experiment:
        """Shortcuts are sought with these folds: no hospital can be learned when it is held out."""
        return self.refolded({"group_by": "case_id", "file": None})


@dataclass(frozen=True)
class Row:
    """A `check` of audit.csv. Sentences say AUC and label, and are reworded for other tasks."""

    name: str
    question: str  # "" for one that only the file shows
    what: str = ""
    resamples: Literal["study", "patient", "hospital"] = "study"  # what its folds hold out
    difference: tuple[str, str | None] | None = None  # one row minus another, or minus chance
    of_some: bool = False  # whether it scores only the patients that it predicts


@dataclass(frozen=True)
class Finding:
    topic: str  # leak, reads_report, steering, vs_abmil, chance, hospital, metadata or caveat
    warning: bool
    sentence: str

    def __str__(self) -> str:
        return f"Warning: {self.sentence}" if self.warning else self.sentence


@dataclass(frozen=True)
class Scored:
    """The main score of audit.csv, from which alone the findings follow."""

    task: type[Task]
    scores: Mapping[tuple[str, str], Estimate]  # by row and model

    @property
    def models(self) -> list[str]:
        return [model for row, model in self.scores if row == "intact"]

    def clearly_predicts(self, row: str, model: str) -> bool:
        return (row, model) in self.scores and self.scores[
            row, model
        ].low > self.task.chance + CLEAR


@dataclass(frozen=True)
class Check:
    order: int  # among the checks
    rows: Sequence[Row]
    predict: Callable[[Subject], Predicted]
    findings: Callable[[Scored], Iterable[Finding]]


def verbatim(*models: str) -> str:
    return ", ".join(f"{VERBATIM}{model}{VERBATIM}" for model in models)


def with_interval(auc: Estimate, sign: str = "") -> str:
    return f"{auc.value:{sign}.3f}, 95% interval {auc.low:{sign}.3f} to {auc.high:{sign}.3f}"


def is_gain(auc: Estimate) -> bool:
    return auc.low > 0 and auc.value >= MATTERS


def is_loss(auc: Estimate) -> bool:
    return auc.high < 0 and auc.value <= -MATTERS
