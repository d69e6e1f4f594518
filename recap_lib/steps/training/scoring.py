"""The scores of a table of predictions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from recap_lib.names import MAJORITY
from recap_lib.report.section import Page
from recap_lib.stats import fold_scores, metrics, resampling
from recap_lib.stats.cuts import Cut
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.steps.data.bags import Bags
from recap_lib.steps.data.labels import AGAINST_READ
from recap_lib.steps.data.patients import BY_PATIENT
from recap_lib.tasks import Task

T = TypeVar("T")


def resampled_scores(
    task: Task,
    rows: pd.DataFrame,
    seed: int,
    groups: pd.Series | None = None,
    *,
    majority: bool = False,
) -> Bootstrap:
    """Each metric of one model's rows, as the mean over its seeds if it has several.

    `groups` are resampled in place of patients. With `majority`, that guess is scored instead.
    """
    rows = fold_scores.one_seed(rows) if majority else rows
    target, predicted = task.read(rows)
    if majority:  # one guess for the cohort, or one for each split if they overlap
        predicted = predicted.astype(float)
        parts = np.zeros(len(rows)) if rows["case_id"].is_unique else fold_scores.fits_of(rows)
        for members in metrics.fold_members(parts, len(rows)):
            predicted[members] = task.majority_guess(target[members])
    scorer = task.guess_scores if majority else task.scores
    scores = fold_scores.score_rows(scorer, rows, target, predicted, seed, groups)
    sampling = Sampling.of(rows[["case_id"]] if majority else rows, groups)
    return Bootstrap(scores, sampling, task.metric, task.chance)


def seed_spread(task: Task, rows: pd.DataFrame) -> dict[str, float]:
    """Each metric's standard deviation over one model's seeds; NaN if the seed changes nothing.

    Empty if its training was not repeated.
    """
    if "seed" not in rows:
        return {}
    once_each = np.ones((1, rows["case_id"].nunique()))
    by_seed = fold_scores.score_seeds(task.scores, rows, *task.read(rows), once_each)
    return pd.concat(map(pd.DataFrame, by_seed)).std().to_dict()


def score_models(
    task: Task,
    predictions: pd.DataFrame,
    seed: int = 0,
    groups: pd.Series | None = None,
    deciding: Mapping[str, Task] | None = None,
) -> dict[str, Bootstrap]:
    """Each model's scores. `deciding` has the task of each model that decides at a threshold."""
    return {
        model: resampled_scores((deciding or {}).get(model, task), rows, seed, groups)
        for model, rows in predictions.groupby("model", sort=False)
    }


def metrics_table(
    scored: Mapping[str, Bootstrap], spreads: Mapping[str, Mapping[str, float]] | None = None
) -> pd.DataFrame:
    """With `seed_sd`, if `spreads` has a `seed_spread` for any model."""
    rows = [
        (model, name, *estimate)
        for model, scores in scored.items()
        for name, estimate in scores.estimates.items()
    ]
    table = pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high"])
    if spreads and any(spreads.values()):
        table["seed_sd"] = [spreads.get(model, {}).get(name, np.nan) for model, name, *_ in rows]
    return table


def differences_table(scored: Mapping[str, Bootstrap], metric: str) -> pd.DataFrame:
    """Each model minus each `other` one that scores no higher, in pairs."""
    models = [model for model in scored if metric in scored[model].scores and model != MAJORITY]
    ranked = sorted(models, key=lambda model: -scored[model].scores[metric][0])
    rows = [
        (model, other, metric, *(scored[model] - scored[other]).estimates[metric])
        for model, other in combinations(ranked, 2)
    ]
    return pd.DataFrame(rows, columns=["model", "other", "metric", "value", "low", "high"])


@dataclass(frozen=True)
class Evaluation:
    """Labelled patients' predictions, out of fold or by a finished run, and their scores."""

    bags: Bags
    task: Task
    models: Mapping[str, Any]  # their classes
    rows: pd.DataFrame  # laid out as predictions.csv
    scored: Mapping[str, Bootstrap]
    seed: int
    cut: Cut | None
    thresholds: Mapping[str, float]  # by model
    is_external: bool = False
    groups: pd.Series | None = None  # what the intervals resample; None for patients
    spreads: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # over seeds

    @property
    def resamples_patients(self) -> bool:
        """And not hospitals or the like."""
        return self.groups is None or self.groups.name == BY_PATIENT

    @property
    def resampled_units(self) -> str:
        if (groups := self.groups) is None or self.resamples_patients:
            return "whole patients" if self.bags.patients.source.has_several_cases else "patients"
        units = "hospitals" if groups.name == "hospital" else f"values of {groups.name}"
        return f"the {groups[self.rows['case_id']].nunique()} {units}"

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.bags.patients.labels.marked(table)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """metrics.csv, with the majority guess."""
        scored = dict(self.scored)
        if scored:
            rows = self.rows[self.rows["model"] == next(iter(scored))]
            scored[MAJORITY] = resampled_scores(
                self.task, rows, self.seed, self.groups, majority=True
            )
        return self.marked(metrics_table(scored, self.spreads))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """comparisons.csv: each `model` minus each `other` that it outscores."""
        return self.marked(differences_table(self.scored, self.task.metric))

    @cached_property
    def at_thresholds(self) -> pd.DataFrame:
        """thresholds.csv: what each model's threshold gives. Empty without one."""
        tables, people = [], self.bags.patients.groups
        chosen_on = "the training cohort" if self.is_external else "these same patients"
        for model, rows in self.rows.groupby("model", sort=False):
            if self.cut and (threshold := self.thresholds.get(model)) is not None:
                first = {"model": model, "threshold": threshold, "chosen_on": chosen_on}
                tables.append(pd.DataFrame(first | {**self.cut.scores(rows, threshold, people)}))
        empty = pd.DataFrame(columns=["model", "threshold", "chosen_on"])
        return self.marked(pd.concat(tables or [empty], ignore_index=True))

    def threshold_warnings(self) -> list[str]:
        return (
            self.cut.shortfalls(self.at_thresholds) if self.cut and len(self.at_thresholds) else []
        )

    def only(self, names: Collection[str]) -> Self:
        """Of those of its models."""
        models = {name: model for name, model in self.models.items() if name in names}
        scored = {name: scores for name, scores in self.scored.items() if name in names}
        return replace(
            self, models=models, rows=self.rows[self.rows["model"].isin(models)], scored=scored
        )

    def add_to(
        self, page: Page, held: "Evaluation | None" = None, shown: Sequence[str] = ()
    ) -> None:
        """Beside the `held` out patients' scores. The figures have the `shown` models, or all."""
        from recap_lib import plots

        task = self.task
        whose = "Scores on the new patients" if self.is_external else "Out-of-fold scores"
        whose += ", and those of the locked models on the held-out patients" * bool(held)
        scores = by_cohort(self, held, lambda one: one.scores)
        against = f" against {AGAINST_READ}" * ("against" in scores)
        table = self.marked(resampling.with_intervals(scores, "model", "metric"))
        page.table(table, "scores", f"{whose}{against}, with 95% intervals.")
        shown = [name for name in shown if name in self.models] or [*self.models]
        caption = f"{whose}, with 95% intervals. The dashed line is the majority guess."
        page.figure(
            plots.scores(scores[scores["model"].isin([*shown, MAJORITY])]), "intervals", caption
        )
        if len(differences := self.comparisons):
            to_best = differences[differences["model"] == differences["model"][0]]
            table = resampling.with_intervals(to_best, ["model", "other"], "metric")
            caption = "The highest score minus each other; comparisons.csv has all."
            page.table(table, "comparisons", caption)
        theirs = task.tables(held.rows) if held else {}
        for name, (table, caption) in task.tables(self.rows).items():
            page.table(by_cohort(table, theirs.get(name, [None])[0], pd.DataFrame), name, caption)
        offered = {"groups": self.groups, "seed": self.seed, "people": self.bags.patients.groups}
        offered |= {
            "thresholds": self.thresholds,
            "validation": held
            and (held.only(shown).rows.drop(columns="call", errors="ignore"), held.groups),
        }
        for name, figure in plots.of_task(task, self.only(shown).rows, **offered).items():
            plot = name.removesuffix("_validation")
            page.figure(
                figure, name, "In the held-out patients. " * (plot != name) + task.plots[plot][1]
            )


def by_cohort(
    development: T, validation: T | None, table: Callable[[T], pd.DataFrame]
) -> pd.DataFrame:
    """One table of both, with a first column `cohort` if there are two."""
    if validation is None:
        return table(development)
    tables = {"Development": table(development), "Validation": table(validation)}
    filled = {name: rows for name, rows in tables.items() if len(rows)} or tables
    return pd.concat(filled, names=["cohort"]).reset_index(0).reset_index(drop=True)
