"""Step 14: a reviewer's questions, of out-of-fold predictions or of new patients'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import pandas as pd

from recap_lib.core.step import step
from recap_lib.core.titles import class_title
from recap_lib.params import Params
from recap_lib.report.section import Page, section
from recap_lib.stats.resampling import with_intervals
from recap_lib.steps.analysis.review.baseline import baseline
from recap_lib.steps.analysis.review.classes import class_scores
from recap_lib.steps.analysis.review.flow import patient_flow
from recap_lib.steps.analysis.review.gain import describe_gain, gain
from recap_lib.steps.analysis.review.hazards import first_of_slide_alone, hazard_table
from recap_lib.steps.analysis.review.manuscript import (
    SETTINGS,
    cross_validation_design,
    methods_paragraph,
    validation_design,
)
from recap_lib.steps.analysis.review.subgroups import subgroup_scores, subgroup_table
from recap_lib.steps.analysis.review.usefulness import usefulness
from recap_lib.steps.analysis.summary import training_summary
from recap_lib.steps.data.labels import Labels, label_sheet
from recap_lib.steps.prediction.ensemble import Ensemble, ensemble
from recap_lib.steps.prediction.validation import in_folder, validation
from recap_lib.steps.training.cross_validation import planned
from recap_lib.steps.training.scoring import Evaluation, by_cohort
from recap_lib.steps.training.training import Training, training

TABLES = "gain", "hazard_ratios", "class_scores", "subgroups", "calibration", "net_benefit"


@dataclass(frozen=True)
class Answers:
    """Of one cohort."""

    evaluation: Evaluation
    with_covariates: Evaluation
    gain: pd.DataFrame
    hazard_ratios: pd.DataFrame  # of the slide's risk; empty unless the task is survival
    class_scores: pd.DataFrame
    subgroups: pd.DataFrame
    calibration: pd.DataFrame
    net_benefit: pd.DataFrame

    @property
    def gain_in_words(self) -> str:
        return " ".join(describe_gain(self.with_covariates))

    def files(self) -> dict[str, Any]:
        tables = {f"{name}.csv": table for name in TABLES if len(table := getattr(self, name))}
        tables["thresholds.csv"] = self.evaluation.at_thresholds
        worded = self.evaluation.bags.patients.source.worded
        return {name: table.rename(columns=worded) for name, table in tables.items()}


def _answers(
    evaluation: Evaluation,
    with_covariates: Evaluation,
    of_slide: pd.DataFrame,
    like: Evaluation | None = None,
) -> Answers:
    """`of_slide` are the predictions of a model of the image alone."""
    ratios = pd.DataFrame()
    if len(of_slide) and evaluation.task.reads_follow_up:
        ratios = hazard_table(evaluation.bags.covariates, of_slide, evaluation.groups, like)
    tables = gain(with_covariates), ratios, class_scores(evaluation), subgroup_scores(evaluation)
    return Answers(evaluation, with_covariates, *tables, *usefulness(evaluation, with_covariates))


def _of_new(ensemble: Ensemble | None, development: Evaluation | None = None) -> Answers | None:
    if ensemble is None or ensemble.evaluation.rows.empty:
        return None
    evaluation = ensemble.evaluation.only((development or ensemble).models)
    of_slide = evaluation.only([first_of_slide_alone(evaluation.models) or ""]).rows
    return _answers(evaluation, ensemble.with_covariates, of_slide, development)


@dataclass(frozen=True)
class Review(Answers):
    validation: Answers | None  # of the held-out patients
    baseline: pd.DataFrame
    flow: pd.DataFrame
    methods: str
    shown: Sequence[str]  # the models of its figures, if not all

    @classmethod
    def of(
        cls,
        own: Answers,
        held: Answers | None,
        design: Iterable[str],
        labels: Labels,
        params: Params,
    ) -> "Review":
        """`design` are the sentences on how the predictions were made."""
        cohorts = own.evaluation, held.evaluation if held else None
        flow = patient_flow(*cohorts)
        methods = methods_paragraph(
            *cohorts, own.with_covariates, own.hazard_ratios, flow, labels, design, params
        )
        return cls(
            **vars(own),
            validation=held,
            baseline=baseline(*cohorts),
            flow=flow,
            methods=methods,
            shown=[name for name in params.settings.display.show if name in own.evaluation.models],
        )

    def files(self) -> dict[str, Any]:
        flow = self.flow.rename(columns=self.evaluation.bags.patients.source.worded)
        files = {
            "flow.csv": flow,
            "baseline.csv": self.baseline,
            "methods.txt": f"{self.methods}\n",
        }
        return super().files() | files | in_folder(self.validation)

    def _joint(self, name: str) -> pd.DataFrame:
        return by_cohort(self, self.validation, attrgetter(name))

    def _drawn(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["model"].isin(self.shown)] if self.shown else table

    def add_to(self, page: Page) -> None:
        from recap_lib import plots

        page.figure(plots.flow(self.flow), "flow", "Who was left out, and why.")
        page.table(self.baseline, "baseline", "The patients who were scored.")
        page.say(self.gain_in_words)
        if len(gains := self._joint("gain")):
            if self.validation:
                page.say(f"Held out: {self.validation.gain_in_words}")
            caption = "The gain over the covariates: paired differences, with 95% intervals."
            main = gains[gains["metric"] == self.evaluation.task.metric]
            page.figure(plots.gain(main), "gain", caption)
            page.table(with_intervals(gains, ["model", "other"], "metric"), "gains", caption)
        self._add_hazard_ratios(page)
        self._add_decisions(page)
        if len(terms := self._joint("calibration")):
            caption = (
                "Calibration, with 95% intervals. An intercept of 0 and a slope of 1 are ideal."
            )
            page.table(
                with_intervals(terms, ["model", "outcome"], "metric"), "calibration", caption
            )
        if len(benefit := self._joint("net_benefit")):
            caption = "Decision curves. A model helps at the thresholds where its curve is highest."
            page.figure(plots.net_benefit(self._drawn(benefit)), "net_benefit", caption)
        self._add_subgroups(page)
        page.paragraph(self.methods, "methods", "A methods paragraph, also in methods.txt.")

    def _add_hazard_ratios(self, page: Page) -> None:
        from recap_lib import plots
        from recap_lib.plots.forests import p_value_text, ratio_text

        if (ratios := self._joint("hazard_ratios")).empty:
            return
        caption = "Cox models of the slide's risk: alone, and with the covariates."
        titles = (
            ratios["cohort"] + ": " + ratios["model"].str.lower()
            if "cohort" in ratios
            else ratios["model"]
        )
        page.figure(plots.forest(ratios.assign(model=titles)), "forest", caption)
        table = ratios.loc[:, :"term"].join(ratios[["patients", "events"]])
        table["hazard ratio"] = [
            ratio_text(*row) for row in ratios[["value", "low", "high"]].to_numpy()
        ]
        table[["p", "P, proportional hazards"]] = ratios[["p", "proportional_p"]].map(p_value_text)
        page.table(table, "hazard_ratios", caption)
        if len(varying := ratios["term"][ratios["proportional_p"] < 0.05].unique()):
            page.say(
                f"Hazards may not be proportional (p < 0.05) for: {'; '.join(varying)}. Read such "
                "a ratio as a mean over the follow-up."
            )

    def _add_decisions(self, page: Page) -> None:
        cut, is_external = self.evaluation.cut, self.evaluation.is_external
        if len(classes := self._joint("class_scores")):
            caption = "Each class against the rest, with 95% intervals."
            if cut and not is_external:
                caption += " These are of the likeliest class, and not at the threshold below."
            table = with_intervals(classes, ["model", "class", "patients"], "metric")
            page.table(table, "classes", caption)
        if cut is None or (scores := self._joint("evaluation.at_thresholds")).empty:
            return
        where = "on these same patients, out of fold, which flatters it. A new cohort tests it."
        if is_external or self.validation:
            where = "on the training cohort, out of fold, and locked before the others were seen."
        intervals = " The 95% intervals are Wilson's." * ("low" in scores)
        page.warn(self.evaluation.threshold_warnings())
        page.table(cut.readable(scores), "threshold", f"{cut.rule}, {where}{intervals}")

    def _add_subgroups(self, page: Page) -> None:
        from recap_lib import plots

        if self.subgroups["by"].nunique() == 1:
            return
        caption = f"The {self.evaluation.task.metric_name} by subgroup, with 95% intervals."
        if positive := self.evaluation.task.threshold.positive:
            caption += f" Events are the patients of {class_title(positive)}."
        table = by_cohort(self, self.validation, lambda one: subgroup_table(one.subgroups))
        page.table(table, "subgroups", caption)
        caption += " The dashed line is the score on all patients."
        page.figure(plots.subgroups(self._drawn(self.subgroups)), "by_subgroup", caption)
        if self.validation:
            figure = plots.subgroups(self._drawn(self.validation.subgroups))
            page.figure(figure, "by_subgroup_validation", f"In the held-out patients. {caption}")


@step(needs=[training, validation, label_sheet], settings=SETTINGS, writes=Review.files)
def internal_review(
    training: Training, held: Ensemble | None, labels: Labels, params: Params
) -> Review:
    """Of the cross-validation. Without a model of the image alone, hazard ratios are `linear`'s."""
    of_slide, name = pd.DataFrame(), first_of_slide_alone(training.models)
    if training.task.reads_follow_up:
        result = training.results[name] if name else planned(training.lineup.experiment, "linear")
        of_slide = result.predictions
    own = _answers(training, training.with_covariates, of_slide)
    design = cross_validation_design(training)
    return Review.of(own, _of_new(held, training), design, labels, params)


@step(
    needs=[ensemble, label_sheet],
    settings=SETTINGS,
    writes=lambda review: review.files() if review else {},
)
def external_review(ensemble: Ensemble, labels: Labels, params: Params) -> Review | None:
    """Of the new patients, if any can be scored."""
    design = validation_design(ensemble.applied.run, ensemble.bags.patients)
    own = _of_new(ensemble)
    return Review.of(own, None, design, labels, params) if own else None


@section("14_review", "A reviewer's questions", needs=[internal_review, training_summary])
def review(review: Review, _: object, page: Page) -> None:
    """The gain over the covariates, hazard ratios, rare classes, thresholds and subgroups."""
    review.add_to(page)
