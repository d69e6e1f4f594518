"""The parts of a section that say whether a score holds."""

from recap_lib import plots
from recap_lib.analysis import validation
from recap_lib.metrics import with_intervals
from recap_lib.publishing.section import Section
from recap_lib.study import prediction
from recap_lib.study.newcomers import newcomers
from recap_lib.study.thresholds import study_cut
from recap_lib.study.workspace import Study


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
    """What notebook 05 gives of out-of-fold predictions, and the two above."""
    scores, differences = prediction.externally_validated(study)
    rows, task = prediction.scored_rows(study), study.task
    page.say(prediction.who_was_scored(study))
    if len(scores):
        caption = "Scores on the new patients, with 95% intervals."
        page.table(with_intervals(scores, "model", "metric"), "scores", caption)
        caption = "The same; the dashed line is the majority guess."
        page.figure(plots.scores(scores), "intervals", caption)
    if len(differences):
        to_best = differences[differences["model"] == differences["model"][0]]
        caption = "The highest score minus each other; comparisons.csv has all."
        page.table(with_intervals(to_best, ["model", "other"], "metric"), "comparisons", caption)
    add_threshold(study, page)
    if len(rows):
        for name, (table, caption) in task.tables(rows).items():
            page.table(table, name, caption)
        for name, figure in plots.of_task(task, rows, None, study.settings.seed).items():
            page.figure(figure, name, task.plots[name][1])
    add_subgroups(study, page)


def add_unfamiliar(study: Study, page: Section) -> None:
    table = newcomers(study)
    if len(flagged := table[table["unfamiliar"].fillna(value=False)]):
        farthest = flagged["distance"].sort_values(ascending=False).round(2).reset_index()
        caption = "The unfamiliar patients, and their distance as a multiple of the run's limit."
        page.table(farthest, "unfamiliar", caption)
