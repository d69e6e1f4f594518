"""A study: one cohort of slides with its settings."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from recap_lib import steps
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.step import Step
from recap_lib.params import Cohort, Params, Settings, load_params
from recap_lib.params.load import Given
from recap_lib.report.workspace import Workspace
from recap_lib.steps.analysis.labels import third_opinion
from recap_lib.steps.analysis.screen.screening import questions
from recap_lib.steps.data.bags import bags
from recap_lib.steps.data.covariates import covariates
from recap_lib.steps.data.folds import drawn_folds
from recap_lib.steps.data.labels import AGAINST_READ, labels
from recap_lib.steps.data.masks import masks
from recap_lib.steps.data.models import model_named, users_models
from recap_lib.steps.data.patients import patients
from recap_lib.steps.data.table import is_synthetic, slide_table
from recap_lib.steps.training.cross_validation import CrossValidation
from recap_lib.study.patch_size import with_patch_size
from recap_lib.tasks import Task

if TYPE_CHECKING:
    from recap_lib.mil.bags import Bag


@dataclass(frozen=True, repr=False, eq=False)
class Study(Workspace):
    """It computes what it is asked for, and stores that. `study[step]` is any step's result."""

    params: Params
    sections, other_steps = steps.IN_ORDER, (third_opinion,)
    quick_steps = labels, patients, covariates, questions, drawn_folds, masks, users_models

    @property
    def cohort(self) -> Cohort:
        return self.params.cohort

    @property
    def settings(self) -> Settings:
        return self.params.settings

    @property
    def task(self) -> Task:
        return self[patients].deciding(self.settings.train.balance, self.settings.threshold)

    @property
    def slides(self) -> pd.DataFrame:
        """A row per slide of the table."""
        return self[patients].slides.copy()

    @property
    def patients(self) -> pd.DataFrame:
        """A row per patient, indexed by `case_id`."""
        return self[patients].table.copy()

    @property
    def folds(self) -> pd.DataFrame:
        """Laid out as folds.csv."""
        return self[drawn_folds].table.copy()

    def bag(self, case_id: str, model: Any = None) -> "Bag":
        """One patient's features, coordinates, prompt and tokens; or just what `model` reads."""
        return self[bags].bag(case_id, model_named(model) if isinstance(model, str) else model)

    def example_patient(self, unlike: str | None = None) -> str:
        """One to show: where there is a choice, one who is tested, has a description and a bag of
        middling size, and whose label is not that of the patient `unlike`."""
        tested: set[str] = set()
        with suppress(RecapError):  # the first steps, and new patients, need no labels
            tested = self[drawn_folds].tested
        return self[bags].example_patient(unlike, tested)

    @property
    def may_read_reports(self) -> bool:
        """Whether a model may: not if the labels are read from them."""
        return bool(self.cohort.reports) and not self[labels].are_read

    @property
    def is_synthetic(self) -> bool:
        return is_synthetic(self.cohort)

    @property
    def figure_notes(self) -> list[str]:
        read = self.cohort.classes or self.cohort.from_fields
        return [AGAINST_READ] * bool(read and self[labels].are_read)

    def wording(self, step: Step[Any]) -> Callable[[str], str]:
        reads_table = self.substitutes.get(slide_table, slide_table) in self.lineage(step)
        return self[slide_table].worded if reads_table else str

    def handed_out(self, value: Any) -> Any:
        if isinstance(value, CrossValidation):
            return replace(value, study=self)
        return super().handed_out(value)

    def _facts(self) -> Mapping[str, object]:
        cohort, settings = self.cohort, self.settings
        facts: dict[str, object] = {"name": cohort.name, "task": cohort.task}
        if cohort.synthetic:
            facts["data"] = "synthetic: it shows the method, and says nothing about patients"
        with suppress(RecapError):  # its first real use will say what is wrong
            counts = self.patients["label"].replace("", "unlabelled").value_counts()
            facts[self[slide_table].worded("patients")] = (
                f"{counts.sum()} ({format_list(f'{n} {k}' for k, n in counts.items())})"
            )
            facts |= {"slides": len(self.slides), "reports": self.patients["report"].sum()}
        facts["features"] = f"from {cohort.features}" if cohort.features else settings.encoder.image
        facts["folds"] = settings.folds.file or f"{settings.folds.k}, by {settings.folds.group_by}"
        return facts | {"models": format_list(settings.train.models, 20)}


def open_study(cohort: Given, settings: Mapping[str, Any] | None = None) -> Study:
    """`cohort` is a params file's path, or its `cohort` mapping. `settings` change the file's."""
    return Study.open(cohort, settings, lambda *given: with_patch_size(load_params(*given)))
