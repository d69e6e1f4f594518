"""Step 14: a reviewer's questions, of out-of-fold predictions or of new patients'."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recap_lib.core.step import step
from recap_lib.params import Params
from recap_lib.report.section import Page, section
from recap_lib.stats.intervals import Bootstrap
from recap_lib.stats.metrics import with_intervals
from recap_lib.steps.analysis.review.classes import class_scores
from recap_lib.steps.analysis.review.flow import patient_flow
from recap_lib.steps.analysis.review.gain import describe_gain, gain, with_covariates
from recap_lib.steps.analysis.review.hazards import first_of_slide_alone, hazard_table
from recap_lib.steps.analysis.review.manuscript import (
    SETTINGS,
    cross_validation_design,
    methods_paragraph,
    validation_design,
)
from recap_lib.steps.analysis.review.subgroups import subgroup_scores, subgroup_table
from recap_lib.steps.data.labels import Labels, label_sheet
from recap_lib.steps.prediction.ensemble import Ensemble, ensemble
from recap_lib.steps.training.cross_validation import planned
from recap_lib.steps.training.scoring import Evaluation
from recap_lib.steps.training.training import Training, training


@dataclass(frozen=True)
class Review:
    evaluation: Evaluation
    gain: pd.DataFrame
    gain_in_words: str
    hazard_ratios: pd.DataFrame  # of the slide's risk; empty unless the task is survival
    class_scores: pd.DataFrame
    subgroups: pd.DataFrame
    flow: pd.DataFrame
    methods: str

    @classmethod
    def of(
        cls,
        evaluation: Evaluation,
        scored: Mapping[str, Bootstrap],
        of_slide: pd.DataFrame | None,
        design: Iterable[str],
        labels: Labels,
        params: Params,
    ) -> "Review":
        """`scored` are the models that read covariates. `of_slide` are the predictions of a model
        of the image alone, and `design` the sentences on how all were made."""
        gains, ratios = gain(evaluation, scored), pd.DataFrame()
        if of_slide is not None and evaluation.task.reads_follow_up:
            ratios = hazard_table(evaluation.bags.covariates, of_slide, evaluation.groups)
        return cls(
            evaluation,
            gains,
            describe_gain(evaluation, scored),
            ratios,
            class_scores(evaluation),
            subgroup_scores(evaluation),
            patient_flow(evaluation),
            methods_paragraph(evaluation, labels, design, gains, ratios, params),
        )

    def files(self) -> dict[str, Any]:
        files = {"thresholds.csv": self.evaluation.at_thresholds, "subgroups.csv": self.subgroups}
        files |= {"flow.csv": self.flow, "methods.txt": f"{self.methods}\n"}
        if self.evaluation.bags.covariates.columns:
            files["gain.csv"] = self.gain
        some = {"hazard_ratios.csv": self.hazard_ratios, "class_scores.csv": self.class_scores}
        files |= {name: table for name, table in some.items() if len(table)}
        worded = self.evaluation.bags.patients.source.worded
        return {
            name: file if isinstance(file, str) else file.rename(columns=worded)
            for name, file in files.items()
        }

    def add_to(self, page: Page) -> None:
        from recap_lib import plots

        evaluation, task, cut = self.evaluation, self.evaluation.task, self.evaluation.cut
        page.say(self.gain_in_words)
        if len(gains := self.gain):
            caption = "Paired differences, with 95% intervals."
            page.figure(plots.gain(gains[gains["metric"] == task.metric]), "gain", caption)
            page.table(with_intervals(gains, ["model", "other"], "metric"), "gains", caption)
        if len(ratios := self.hazard_ratios):
            caption = "Cox models of the slide's risk: alone, and with the covariates."
            page.figure(plots.forest(ratios), "forest", caption)
            page.table(ratios.round(3), "hazard_ratios", caption)
        if len(self.class_scores):
            table = with_intervals(self.class_scores, ["model", "class", "patients"], "metric")
            caption = "Each class against the rest, with 95% intervals."
            if cut and not evaluation.is_external:
                caption += (
                    " These are not at the threshold below, which was chosen on these patients."
                )
            page.table(table, "classes", caption)
        self._add_threshold(page)
        if self.subgroups["by"].nunique() > 1:
            caption = f"The {task.metric_name} by subgroup, with 95% intervals."
            if cut and cut.setting.positive:
                caption += f" Events are the patients of {cut.setting.positive}."
            page.table(subgroup_table(self.subgroups), "subgroups", caption)
            caption += " The dashed line is the score on all patients."
            page.figure(plots.subgroups(self.subgroups), "by_subgroup", caption)
        page.figure(plots.flow(self.flow), "flow", "Who was left out, and why.")
        page.paragraph(self.methods, "methods", "A methods paragraph, also in methods.txt.")

    def _add_threshold(self, page: Page) -> None:
        cut, scores = self.evaluation.cut, self.evaluation.at_thresholds
        if cut is None or scores.empty:
            return
        where = "on these same patients, out of fold, which flatters it. A new cohort tests it."
        if self.evaluation.is_external:
            where = (
                "on the training cohort, out of fold, and locked before these patients were seen."
            )
        intervals = " The 95% intervals are Wilson's." * ("low" in scores)
        page.warn(self.evaluation.threshold_warnings())
        table = cut.readable(scores).rename(columns=lambda name: name.replace("_", " "))
        page.table(table, "threshold", f"{cut.rule}, {where}{intervals}")


@step(needs=[training, label_sheet], settings=SETTINGS, writes=Review.files)
def internal_review(training: Training, labels: Labels, params: Params) -> Review:
    """Of the cross-validation. Without a model of the image alone, hazard ratios are `linear`'s."""
    of_slide, name = None, first_of_slide_alone(training.models)
    if training.task.reads_follow_up:
        result = training.results[name] if name else planned(training.lineup.experiment, "linear")
        of_slide = result.predictions
    design = cross_validation_design(training)
    return Review.of(training, with_covariates(training), of_slide, design, labels, params)


@step(
    needs=[ensemble, label_sheet],
    settings=SETTINGS,
    writes=lambda review: review.files() if review else {},
)
def external_review(ensemble: Ensemble, labels: Labels, params: Params) -> Review | None:
    """Of the new patients, if any can be scored."""
    evaluation, models = ensemble.evaluation, ensemble.models
    if evaluation.rows.empty:
        return None
    scored = {n: s for n, s in evaluation.scored.items() if models[n].reads_any("covariates")}
    rows = evaluation.rows[evaluation.rows["model"] == first_of_slide_alone(models)]
    design = validation_design(ensemble.applied.run, ensemble.bags.patients)
    return Review.of(evaluation, scored, rows if len(rows) else None, design, labels, params)


@section("14_review", "A reviewer's questions", needs=[internal_review])
def review(review: Review, page: Page) -> None:
    """The gain over the covariates, hazard ratios, rare classes, thresholds and subgroups."""
    review.add_to(page)
