"""Step 05: every model of `train.models`, cross-validated."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.step import step
from recap_lib.core.titles import listed
from recap_lib.names import CLINICAL, COMBINED, WITH_REPORT, WITH_SLIDE
from recap_lib.params import Params
from recap_lib.report.writer import WithParams
from recap_lib.stats.fold_scores import one_seed, splits_overlap
from recap_lib.stats.intervals import Sampling
from recap_lib.steps.data.labels import SCORED_ON_READ
from recap_lib.steps.data.models import Classes, listed_models
from recap_lib.steps.training.cross_validation import CrossValidation, planned
from recap_lib.steps.training.experiment import Experiment, experiment
from recap_lib.steps.training.fits import Recipe
from recap_lib.steps.training.locking import chosen_thresholds, lock
from recap_lib.steps.training.scoring import Evaluation
from recap_lib.steps.training.trained_run import FILE

FEW_GROUPS = 10  # fewer tell little of how a further one would differ


@dataclass(frozen=True)
class Lineup:
    """The models of `train.models`. Each trains when it is first needed."""

    experiment: Experiment
    recipes: dict[str, Recipe]  # of those that can run on this cohort
    not_run: dict[str, str]  # for the others, the reason

    @cached_property
    def results(self) -> dict[str, CrossValidation]:
        results = {name: planned(self.experiment, recipe) for name, recipe in self.recipes.items()}
        self.experiment.fit(job for result in results.values() for job in result.all_jobs)
        return results


@step(needs=[listed_models, experiment])
def lineup(models: Classes, experiment: Experiment) -> Lineup:
    """Find which of `train.models` can run."""
    recipes = {name: experiment.recipe(model, name=name) for name, model in models.items()}
    reasons = {name: why for name, recipe in recipes.items() if (why := experiment.why_not(recipe))}
    if len(reasons) == len(recipes):
        name, reason = next(iter(reasons.items()))
        raise RecapError(f"{name} cannot run: {reason}. Add another to train.models.")
    return Lineup(experiment, {n: r for n, r in recipes.items() if n not in reasons}, reasons)


@dataclass(frozen=True)
class Training(Evaluation):
    """The `rows` are out of fold."""

    lineup: Lineup = field(kw_only=True)

    @property
    def results(self) -> dict[str, CrossValidation]:
        return self.lineup.results

    @property
    def predictions(self) -> pd.DataFrame:
        return self.rows

    @cached_property
    def with_covariate_models(self) -> dict[str, CrossValidation]:
        """The `results`, and the built-in models that show the gain over any covariates."""
        experiment, reports = self.lineup.experiment, self.bags.patients.may_read_reports
        names = [CLINICAL, *[WITH_SLIDE, WITH_REPORT] * reports, COMBINED]
        lacking = [
            name for name in names if self.bags.covariates.columns and name not in self.results
        ]
        results = self.results | {name: planned(experiment, name) for name in lacking}
        experiment.fit(job for result in results.values() for job in result.all_jobs)
        return results

    @cached_property
    def with_covariates(self) -> Evaluation:
        """Of the models that read them."""
        results = self.with_covariate_models
        models = {name: result.recipe.model for name, result in results.items()}
        scored = {n: results[n].resampled for n in models if models[n].reads_any("covariates")}
        rows = pd.concat([result.predictions for result in results.values()], ignore_index=True)
        return replace(self, models=models, rows=rows, scored=scored).only(scored)

    def files(self) -> dict[str, Any]:
        run, models = lock([*self.results.values()], self.cut)
        return {f"models/{name}": file for name, file in models.items()} | {
            FILE: WithParams(run.as_json()),
            "predictions.csv": self.rows,
            "metrics.csv": self.scores,
            "comparisons.csv": self.comparisons,
            "not_run.csv": pd.DataFrame(self.lineup.not_run.items(), columns=["model", "reason"]),
        }

    @property
    def learning_curves(self) -> pd.DataFrame:
        """A row per network, seed, fold and validation check; `chosen` marks the checkpoint."""
        curves = [result.learning_curves for result in self.results.values()]
        return pd.concat([table for table in curves if len(table)] or curves, ignore_index=True)

    def pairs_counted(self) -> str:
        """A sentence that says what the main score, and its interval, rest on."""
        rows, task = one_seed(next(iter(self.results.values())).predictions), self.task
        pairs = {fold: task.pairs(task.read(tested)[0]) for fold, tested in rows.groupby("fold")}
        units = self.resampled_units
        ending = ", widened for the luck of training." if Sampling.of(rows).cross_validated else "."
        if (seeds := max(len(result.repeats) for result in self.results.values())) > 1:
            units += " and the seeds"
            ending += f" Scores are means over {seeds} seeds, ± their standard deviation."
        origin = f"comes from resampling {units}{ending}"
        if None in pairs.values():
            return f"The 95% interval of the {task.metric_name} {origin}"
        empty = [fold for fold, count in pairs.items() if not count]
        aside = f" (none in fold {format_list(empty)})" if empty else ""
        return (
            f"The {task.metric_name} counts {sum(filter(None, pairs.values())):,} pairs of "
            f"patients who share a test fold{aside}, and its 95% interval {origin}"
        )

    def who_was_scored(self) -> str:
        """A sentence that says how many patients were left out, and why."""
        labels, usable = self.bags.patients.table["label"], len(self.bags.labelled)
        unlabelled, tested = int((labels == "").sum()), self.rows["case_id"].nunique()
        counts = f"{tested} of {len(labels)} patients were scored; {len(labels) - tested} left out"
        if tested == len(labels):
            return f"{counts}."
        left_out = {
            "in no test set of folds.file": usable - tested,
            "without a usable slide (see slides.csv)": len(labels) - usable - unlabelled,
            "without a label": unlabelled,
        }
        return f"{counts}: {listed(f'{count} {why}' for why, count in left_out.items() if count)}."

    def warnings(self) -> list[str]:
        """What a reader of the scores should know."""
        bags, task, groups, folds = self.bags, self.task, self.groups, self.lineup.experiment.folds
        sentences = [SCORED_ON_READ] * bags.patients.labels.are_read
        sentences += bags.patients.reading_notes() + folds.warnings()
        count = groups[self.rows["case_id"]].nunique() if groups is not None else 0
        if groups is not None and not self.resamples_patients and count < FEW_GROUPS:
            sentences.append(
                f"The intervals speak of a new {groups.name}, and are wide because there are only "
                f"{count}. Folds by patient give intervals for these {count} alone."
            )
        sentences += [note for result in self.results.values() for note in result.notes]
        sentences += [f"{name} was not run: {why}." for name, why in self.lineup.not_run.items()]
        sentences += [
            f"{name} assumes that the features were made with encoder.image."
            for name, model in self.models.items()
            if model.reads_any("class_prompts") and not bags.features.encoder
        ]
        if splits_overlap(self.rows):
            sentences.append(
                "folds.file tests some patients more than once, so each score is the mean over its "
                "splits, without any that lacks the classes or events for it."
            )
        if len(trimmed := bags.features.table.query("outliers > 0")["slide_id"]):
            sentences.append(
                f"Patches with outlying features were left out of {format_list(trimmed)}. "
                "slides.csv gives their rows."
            )
        if folds.twins:
            sentences.append(
                "One slide, or a copy of it, is listed under different patients, who were kept in "
                f"one fold: {format_list(map(' = '.join, folds.twins))}. Give such slides one "
                "case_id."
            )
        if readers := [name for name, model in self.models.items() if model.reads_report()]:
            sentences += bags.prompts.language_warnings()
            described = bags.prompts.table["description"][[*bags.labelled]] != ""
            if described.mean() < 0.5:
                sentences.append(
                    f"Only {described.sum()} of {len(described)} patients have report text in "
                    f"their prompt, so the scores of {', '.join(readers)} say little about what "
                    "reports can do."
                )
        main = self.scores[self.scores["metric"] == task.metric]
        if len(below := main["model"][main["high"] < task.chance]):
            sentences.append(
                f"The {task.metric_name} of {', '.join(below)} is below {task.chance}: what it "
                "learned in training is reversed in its test patients. In a small cohort that "
                "happens by chance."
            )
        return sentences


@step(needs=[lineup], settings=["threshold", "cohort.features_are"], writes=Training.files)
def training(lineup: Lineup, params: Params) -> Training:
    """Train what is not yet stored, score it, and choose each model's threshold."""
    experiment, threshold = lineup.experiment, params.settings.threshold
    cut = experiment.task.cut(threshold, experiment.patients.table["label"])  # before the long work
    task = experiment.patients.deciding(
        experiment.settings.train.balance, cut.setting if cut else None
    )
    results = lineup.results
    return Training(
        experiment.bags,
        task,
        models={name: result.recipe.model for name, result in results.items()},
        rows=pd.concat([result.predictions for result in results.values()], ignore_index=True),
        scored={name: result.resampled for name, result in results.items()},
        seed=experiment.settings.seed,
        cut=cut,
        thresholds=chosen_thresholds([*results.values()], cut),
        groups=experiment.folds.groups,
        spreads={name: result.seed_sd for name, result in results.items()},
        lineup=lineup,
    )
