"""The parts of a section that say whether a score holds."""

import pandas as pd

from recap_lib import plots
from recap_lib.analysis import validation
from recap_lib.analysis.classes import class_scores
from recap_lib.analysis.flow import patient_flow
from recap_lib.analysis.gain import describe_gain, gain
from recap_lib.analysis.hazards import adjusted_hazards
from recap_lib.analysis.manuscript import methods_paragraph
from recap_lib.publishing.section import Section
from recap_lib.stats.metrics import with_intervals
from recap_lib.study import prediction
from recap_lib.study.covariates import covariate_readings, covariate_warnings
from recap_lib.study.newcomers import newcomers
from recap_lib.study.thresholds import study_cut
from recap_lib.study.workspace import Study


def add_comparisons(differences: pd.DataFrame, page: Section) -> None:
    if len(differences):
        to_best = differences[differences["model"] == differences["model"][0]]
        caption = "The highest score minus each other; comparisons.csv has all."
        page.table(with_intervals(to_best, ["model", "other"], "metric"), "comparisons", caption)


def add_covariates(study: Study, page: Section) -> None:
    if study.cohort.covariates:
        page.table(covariate_readings(study), "covariates", "How each covariate was read.")
        page.warn(covariate_warnings(study))


def add_review(study: Study, page: Section) -> None:
    """Of a cross-validation, or of new patients."""
    page.say(describe_gain(study))
    if len(gains := gain(study)):
        caption = "Paired differences, with 95% intervals."
        page.figure(plots.gain(gains[gains["metric"] == study.task.metric]), "gain", caption)
        page.table(with_intervals(gains, ["model", "other"], "metric"), "gains", caption)
    if len(ratios := adjusted_hazards(study)):
        caption = "Cox models of the slide's risk: alone, and with the covariates."
        page.figure(plots.forest(ratios), "forest", caption)
        page.table(ratios.round(3), "hazard_ratios", caption)
    if len(by_class := class_scores(study)):
        table = with_intervals(by_class, ["model", "class", "patients"], "metric")
        caption = "Each class against the rest, with 95% intervals."
        if study_cut(study) and not study.trained:
            caption += " These are not at the threshold below, which was chosen on these patients."
        page.table(table, "classes", caption)
    add_threshold(study, page)
    add_subgroups(study, page)
    page.figure(plots.flow(patient_flow(study)), "flow", "Who was left out, and why.")
    page.paragraph(methods_paragraph(study), "A methods paragraph, also in methods.txt.")


def add_threshold(study: Study, page: Section) -> None:
    """Of a cross-validation, or of new patients."""
    table, caption = validation.threshold_table(study)
    page.warn(validation.threshold_warnings(study))
    if len(table):
        page.table(table, "threshold", caption)


def add_subgroups(study: Study, page: Section) -> None:
    """Of a cross-validation, or of new patients."""
    scores, cut = validation.subgroup_scores(study), study_cut(study)
    if scores["by"].nunique() > 1:
        caption = f"The {study.task.metric_name} by subgroup, with 95% intervals."
        if cut and cut.setting.positive:
            caption += f" Events are the patients of {cut.setting.positive}."
        page.table(validation.subgroup_table(scores), "subgroups", caption)
        caption += " The dashed line is the score on all patients."
        page.figure(plots.subgroups(scores), "by_subgroup", caption)


def add_external_validation(study: Study, page: Section) -> None:
    """What notebook 05 gives of out-of-fold predictions, and then the review."""
    scores, differences = prediction.externally_validated(study)
    rows, task = prediction.scored_rows(study), study.task
    page.say(prediction.who_was_scored(study))
    if len(scores):
        caption = "Scores on the new patients, with 95% intervals."
        page.table(with_intervals(scores, "model", "metric"), "scores", caption)
        caption = "The same; the dashed line is the majority guess."
        page.figure(plots.scores(scores), "intervals", caption)
    add_comparisons(differences, page)
    if len(rows):
        for name, (table, caption) in task.tables(rows).items():
            page.table(table, name, caption)
        for name, figure in plots.of_task(task, rows, None, study.settings.seed).items():
            page.figure(figure, name, task.plots[name][1])
        add_review(study, page)


def add_unfamiliar(study: Study, page: Section) -> None:
    table = newcomers(study)
    if len(flagged := table[table["unfamiliar"].fillna(value=False)]):
        farthest = flagged["distance"].sort_values(ascending=False).round(2).reset_index()
        caption = "The unfamiliar patients, and their distance as a multiple of the run's limit."
        page.table(farthest, "unfamiliar", caption)
