"""The sections of notebooks 01 to 14."""

from recap_lib import plots
from recap_lib.analysis import ablations, efficiency, heatmaps, labels, localisation, projection
from recap_lib.analysis.audit import checks, shortcuts, steering, verdict
from recap_lib.publishing.section import Section
from recap_lib.publishing.sections.validation import (
    add_comparisons,
    add_covariates,
    add_external_validation,
    add_review,
    add_unfamiliar,
)
from recap_lib.stats.metrics import with_intervals
from recap_lib.study import cohort, embed, folds, per_slide, prediction, prompts, tissue, training
from recap_lib.study.examples import models_may_read_reports, uses_tokens
from recap_lib.study.labels import (
    AGAINST_READ,
    correction_notes,
    label_warnings,
    labels_are_read,
    marked,
    write_labels,
)
from recap_lib.study.lookalikes import check_one_encoder
from recap_lib.study.masks import mask_warnings
from recap_lib.study.pale import pale_warnings
from recap_lib.study.precision import check_precision
from recap_lib.study.tokens import embed_prompts
from recap_lib.study.workspace import Study


def _cohort(study: Study, page: Section) -> None:
    page.table(cohort.column_readings(study), "columns", "Where each column came from.")
    page.say(
        f"{len(study.slides)} slides from {len(study.patients)} patients. {study.task.note}".strip()
    )
    page.warn(cohort.table_warnings(study, "label", "age") + correction_notes(study))
    add_covariates(study, page)
    caption = "Patients per class, and how many have a report."
    page.figure(plots.classes(study.patients, study.task.classes), "classes", caption)
    page.table(cohort.whats_missing(study, strays=False), "missing", "What the cohort lacks.")
    page.warn(cohort.report_warnings(study))
    figure = plots.folds(folds.folds(study), study.task.classes)
    page.figure(figure, "folds", "Each fold's patients, by role and class.")
    page.warn(folds.fold_warnings(study) + folds.published_split_warnings(study))


def _tissue(study: Study, page: Section) -> None:
    tiling = tissue.tile_slide(study, slide_id := tissue.first_slide_with_tissue(study))
    figure = plots.segmentation(tiling.overview, tiling.segmentation)
    page.figure(figure, "segmentation", f"The stages of segmentation on {slide_id}.")
    figure = plots.patch_grid(tissue.thumbnail(study, slide_id), tiling.coords, tiling.side)
    page.figure(figure, "grid", f"The patch grid of {slide_id}.")
    pixels = tissue.sample_patches(study, slide_id, tiling)
    page.figure(
        plots.patches(pixels, study.settings.patches.mpp), "patches", "Some of its patches."
    )
    log = tissue.segment_slides(study)
    good = log[log["status"] == "ok"]
    page.say(f"{len(good)} of {len(log)} slides gave {good['patches'].sum():,} patches.")
    page.problems(per_slide.problems(log))
    page.warn(mask_warnings(study) + pale_warnings(log))
    caption = "Tissue (green), pale tissue left out (light blue) and grids, by number of patches."
    page.figure(plots.contact_sheet(tissue.mask_pictures(study)), "masks", caption)


def _reports(study: Study, page: Section) -> None:
    page.warn(cohort.table_warnings(study, "age") + prompts.prompt_warnings(study))
    bare = prompts.prompts(study)["description"] == ""
    page.say(
        f"{bare.sum()} of {len(bare)} patients have no usable section and keep only demographics."
    )
    if study.settings.prompt.source == "whole":
        page.say(prompts.what_whole_keeps(study))
    coverage = prompts.prompt_coverage(study)
    page.figure(plots.coverage(coverage), "coverage", "What each patient's prompt is made from.")
    page.table(coverage, "counts", "The same, in numbers.")


def _embed(study: Study, page: Section) -> None:
    log = embed.embed_slides(study)
    sizes = log["patches"][log["status"] == "ok"]
    page.say(f"{len(sizes)} of {len(log)} slides have features, {sizes.sum():,} patches in all.")
    if budget := embed.describe_budget(study):
        page.say(budget)
    page.problems(per_slide.problems(log))
    check_one_encoder(study)
    if agreement := check_precision(study):
        page.say(str(agreement))
    features, coords, side = embed.read_slide_features(study, slide := per_slide.example_slide(log))
    page.figure(plots.feature_matrix(features), "bag", f"The features of {slide}.")
    if study.cohort.embeds and coords is not None:
        figure = plots.feature_map(tissue.thumbnail(study, slide), coords, side, features)
        page.figure(figure, "map", f"The first two principal components of {slide}'s patches.")
    page.figure(plots.histogram(sizes, "Patches", "Slides"), "sizes", "Patches per slide.")
    labels = study.slides.set_index("slide_id")["label"]
    figure = plots.slide_scatter(embed.slide_means(study), labels)
    page.figure(figure, "slides", "Slides by their mean feature vector.")
    if uses_tokens(study):
        tokens, cap = embed_prompts(study), study.settings.text.max_tokens
        page.say(f"{(tokens['cut'] > 0).sum()} of {len(tokens)} prompts were cut at {cap} tokens.")
        figure = plots.histogram(tokens["tokens"], "Tokens", "Prompts")
        page.figure(figure, "tokens", "Prompt lengths.")


def _train(study: Study, page: Section) -> None:
    predictions, scores, differences = training.cross_validated(study)
    page.say(training.who_was_scored(study))
    page.warn(training.training_warnings(study))
    if len(curves := training.learning_curves(study)):
        page.figure(plots.learning_curves(curves), "curves", "Prediction loss, a line per fold.")
    page.say(training.pairs_counted(study))
    against = f" against {AGAINST_READ}," if labels_are_read(study) else ""
    table = marked(study, with_intervals(scores, "model", "metric"))
    page.table(table, "scores", f"Out-of-fold scores{against} with 95% intervals.")
    caption = "The same; the dashed line is the majority guess."
    page.figure(plots.scores(scores), "intervals", caption)
    add_comparisons(differences, page)
    for name, (table, caption) in study.task.tables(predictions).items():
        page.table(table, name, caption)
    groups, seed = folds.held_out_groups(study), study.settings.seed
    for name, figure in plots.of_task(study.task, predictions, groups, seed).items():
        page.figure(figure, name, study.task.plots[name][1])
    if study.cohort.classes and len(labels.disagreements(study)):
        labels.third_opinion(study)


def _audit(study: Study, page: Section) -> None:
    audit = checks.run_audit(study)
    rows = verdict.readable(audit.table)
    if models_may_read_reports(study):
        caption = "N-grams of the redacted text that tell the class."
        page.table(shortcuts.telling_ngrams(study), "ngrams", caption)
    page.figure(plots.audit(rows), "audit", "Scores and paired differences, with 95% intervals.")
    table = with_intervals(rows, ["question", "what", "model"], "metric")
    page.table(table, "table", "The audit, with 95% intervals.")
    if example := steering.steering_example(study):
        patient, other = example.case_ids
        caption = f"{example.model} on {patient}, with its own report and with {other}'s."
        page.figure(example.plot(), "steering", caption)
        if study.cohort.synthetic:
            caption = f"Where {example.model} puts its weight."
            page.table(steering.weight_on_lesions(study), "lesions", caption)
    page.verdict(verdict.verdict(audit.table, audit.caveats))


def _ablations(study: Study, page: Section) -> None:
    rows = ablations.run_ablations(study)
    for name, table in ablations.ablation_tables(rows).items():
        if name == "extra":
            page.table(table, name, "The ablations of `ablations.extra`.")
        else:
            page.table(table, f"table{name}", f"Table {name}. {ablations.CAPTIONS[name]}")
    if (rows["reason"] == "").any():
        caption = f"Each ablation minus {study.settings.ablations.model}."
        page.figure(plots.ablations({study.cohort.name: rows}), "differences", caption)


def _efficiency(study: Study, page: Section) -> None:
    measured = efficiency.measure_efficiency(study)
    page.say(f"Measured on {measured['hardware'][0]}.")
    caption = f"The cost of a slide of {study.settings.efficiency.patches:,} patches."
    page.table(efficiency.efficiency_table(measured), "table6", caption)
    caption = "The cost of inference against the bag's size."
    page.figure(plots.efficiency(measured), "curves", caption)


def _umap(study: Study, page: Section) -> None:
    points = projection.project(study)
    caption = (
        f"One fold's held-out patients, as each model represents them. {study.task.note}".strip()
    )
    page.figure(plots.projection({study.cohort.name: points}), "patients", caption)
    page.table(projection.separation_table(points), "separation", "Separation of the groups.")


def _heatmaps(study: Study, page: Section) -> None:
    maps = [heatmaps.heatmap(study, case) for case in heatmaps.heatmap_cases(study)]
    page.warn(heatmaps.missing_heatmaps(study))
    for number, drawn in enumerate(maps, 1):
        page.figure(drawn.plot(), f"heatmap_{number}", drawn.caption)
    if len(scores := localisation.heatmap_scores(study)):
        caption = "How well each map finds the marked patches, out of fold, with 95% intervals."
        page.figure(plots.heatmap_scores(scores), "scores", f"{caption} The dashed line is chance.")
        table = with_intervals(scores, ["mark", "label", "patients", "model", "chance"], "map")
        page.table(table, "marks", caption)
    page.warn(localisation.annotation_warnings(study))
    for number, drawn in enumerate(maps, 1):
        if len(drawn.most):
            figure = plots.extremes(drawn.most, drawn.least, drawn.patch_mpp)
            page.figure(figure, f"extremes_{number}", drawn.caption)
        if len(drawn.words):
            page.report_figure(plots.shaded_words(drawn.words), f"words_{number}", drawn.caption)
        if drawn.word:
            place = drawn.overview, drawn.coords, drawn.side
            figure = plots.word_map(*place, drawn.word_map, drawn.word)
            page.report_figure(figure, f"word_{number}", drawn.caption)
        page.warn(heatmaps.export_heatmap(study, drawn))


def _predict(study: Study, page: Section) -> None:
    page.say(prediction.NOT_FOR_DIAGNOSIS)
    page.say(prediction.what_is_applied(study))
    page.table(cohort.column_readings(study), "columns", "Where each column came from.")
    add_covariates(study, page)
    page.warn(cohort.report_warnings(study))
    page.problems(per_slide.problems(embed.embed_slides(study)))
    if budget := embed.describe_budget(study):
        page.say(budget)
    page.warn(prediction.prediction_warnings(study))
    add_external_validation(study, page)
    add_unfamiliar(study, page)
    page.table(prediction.ensemble(study).round(3), "predictions", "The mean over the run's folds.")
    page.warn(heatmaps.missing_heatmaps(study))
    for drawn in heatmaps.ensemble_heatmaps(study):
        page.heatmap(drawn.plot(), drawn.slide_id, drawn.caption)
        page.warn(heatmaps.export_heatmap(study, drawn))


def _labels(study: Study, page: Section) -> None:
    """Counts alone: evidence and diagnoses are report text."""
    if not study.cohort.classes:
        page.say("No labels are read until cohort.classes names the classes and their phrases.")
        return
    write_labels(study)
    for sentence in labels.describe_labels(study):
        page.say(sentence)
    page.warn(label_warnings(study))
    coverage = labels.label_coverage(study)
    page.figure(plots.label_coverage(coverage), "coverage", "What the reports gave, and why not.")
    page.table(coverage.drop(columns="read"), "counts", "The same, in numbers.")


SECTIONS = {
    "01_cohort": ("Cohort", _cohort),
    "02_tissue": ("Tissue", _tissue),
    "03_reports": ("Reports", _reports),
    "04_embed": ("Features", _embed),
    "05_train": ("Training", _train),
    "06_audit": ("Audit", _audit),
    "07_ablations": ("Ablations", _ablations),
    "08_efficiency": ("Efficiency", _efficiency),
    "09_umap": ("Projections", _umap),
    "10_heatmaps": ("Heatmaps", _heatmaps),
    "11_predict": ("Predictions", _predict),
    "13_labels_from_reports": ("Labels from reports", _labels),
    "14_review": ("A reviewer's questions", add_review),
}
