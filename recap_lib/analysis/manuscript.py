"""A methods paragraph, written from a run's settings and counts."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from recap_lib import __version__
from recap_lib.analysis.flow import patient_flow
from recap_lib.analysis.gain import gain
from recap_lib.analysis.hazards import adjusted_hazards
from recap_lib.analysis.validation import labelled_rows, resampled_groups
from recap_lib.names import MODELS
from recap_lib.stats import metrics
from recap_lib.stats.intervals import LUCK_OF_RATIOS, LUCK_OF_SCORES, Sampling
from recap_lib.study import prediction, training
from recap_lib.study.cohort import is_synthetic, other_specimens, slide_table
from recap_lib.study.covariates import covariates
from recap_lib.study.examples import bag_slides
from recap_lib.study.folds import held_out_groups, usable_splits
from recap_lib.study.labels import corrections, label_table, labels_are_read, labels_were_checked
from recap_lib.study.prompts import keeps_diagnosis
from recap_lib.study.thresholds import study_cut
from recap_lib.study.workspace import Study

REPORT_PARTS = {
    "microscopic": "the microscopic description",
    "morphology": "the sentences on morphology",
    "whole": "the whole text",
}


def methods_paragraph(study: Study) -> str:
    """methods.txt. It knows nothing of ethics approval, scanners or how patients were recruited."""
    if study.trained:
        models, design = prediction.run_models(study), _validation(study)
    else:
        models = {name: result.recipe.model for name, result in training.results(study).items()}
        design = _cross_validation(study)
    parts = _cohort(study), _images(study), _inputs(study, models), design, _statistics(study)
    paragraph = " ".join(sentence for part in parts for sentence in part)
    study.write_text("methods.txt", f"{paragraph}\n")
    return paragraph


def _listed(items: Iterable[object]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def _cohort(study: Study) -> Iterator[str]:
    flow = patient_flow(study)
    first, last = flow.iloc[0], flow.iloc[-1]
    if is_synthetic(study):
        yield "The data were synthetic."
    detail = f"; {last.detail}" * bool(last.detail)
    counts = f"{last.patients:,} patients ({last.slides:,} slides{detail})"
    if lost := [f"{row.left_out:,} ({row.reason})" for row in flow.itertuples() if row.left_out]:
        yield f"Of {first.patients:,} patients, we left out {_listed(lost)}, and analysed {counts}."
    else:
        yield f"We analysed {counts}."
    yield study.task.describe_outcome()
    if labels_are_read(study):
        yield "Labels were read from the pathology reports by rule."
    if labels_were_checked(study):
        checked = label_table(study)["checked"][slide_table(study)["case_id"].unique()] != ""
        if checked.any():
            changed = len(corrections(study))
            yield f"We checked {checked.sum():,} of the labels, and corrected {changed:,}."
        elif labels_are_read(study):
            yield "None was checked."
    if left_out := other_specimens(study):
        counted = (f"{kind} ({len(names):,})" for kind, names in left_out.items())
        yield f"We did not use {_listed(counted)}."


def _images(study: Study) -> Iterator[str]:
    slides, patches, encoder = bag_slides(study), study.settings.patches, study.settings.encoder
    slides = slides[slides["case_id"].isin(labelled_rows(study)["case_id"])]
    size = f"a median of {slides['patches'].median():,.0f} a slide"
    width = f"{slides['width'].max():.0f} features"
    if study.cohort.embeds:
        yield (
            f"Tissue was segmented and cut into patches of {patches.size} px at {patches.mpp:g} µm "
            f"per pixel ({size}), and each was encoded into {width} by the frozen encoder "
            f"{Path(encoder.image).name} in {encoder.precision}."
        )
        if patches.budget:
            yield f"At most {patches.budget:,} patches of a slide were encoded, evenly spaced."
    else:
        origin = f": {study.cohort.features_are}" * bool(study.cohort.features_are)
        yield f"Vectors of {width} ({size}) had been extracted beforehand{origin}."
    yield "The slides of a patient formed one bag."


def _inputs(study: Study, models: Mapping[str, Any]) -> Iterator[str]:
    settings, compared = study.settings, {*gain(study)["model"], *gain(study)["other"]}
    reads_report = "clinical_report" in compared or any(m.reads_report() for m in models.values())
    if study.cohort.reports and reads_report:
        redacted = "" if keeps_diagnosis(study) else ", with diagnostic terms redacted"
        yield (
            f"Of each report we used {REPORT_PARTS[settings.prompt.source]}, without addenda, the "
            f"later course, dates and names{redacted}."
        )
    if any(model.reads_tokens() for model in models.values()):
        encoder = Path(settings.encoder.text).name
        yield f"Up to {settings.text.max_tokens} tokens of a prompt were encoded by {encoder}."
    names = [*models, *(name for name in MODELS if name in compared - {*models})]
    described = (f"{name} ({MODELS[name].summary})" if name in MODELS else name for name in names)
    yield f"The model{'s were' if len(names) > 1 else ' was'} {_listed(described)}."
    if study.cohort.covariates:
        unknown = covariates(study).loc[labelled_rows(study)["case_id"].unique()].isna().sum()
        named = (name + f" (unknown for {n})" * bool(n) for name, n in unknown.items())
        yield (
            f"The covariates were {_listed(named)}; an unknown value was replaced by the training "
            "patients' mean, with an indicator if five or more lacked it."
        )


def _cross_validation(study: Study) -> Iterator[str]:
    settings, folds, groups = study.settings, len(usable_splits(study)), held_out_groups(study)
    if settings.folds.file:
        yield f"We used the {folds} splits of {Path(settings.folds.file).name}."
        if metrics.splits_overlap(labelled_rows(study)):
            yield "They test some patients more than once, so each score is the mean over them."
    else:
        unit = "patient" if groups is None else groups.name
        yield (
            f"We used {folds}-fold cross-validation, split by {unit} and stratified by outcome "
            f"(seed {settings.folds_seed}). Scaling, penalties and checkpoints were chosen inside "
            "each training fold."
        )
    results = training.results(study).values()
    if any(result.recipe.is_network for result in results):
        train = settings.train

        def tried(name: str) -> str:
            return " or ".join(f"{v:g}" for v in train.grid.get(name, [getattr(train, name)]))

        yield (
            f"Networks of width {tried('width')} were trained with Adam (learning rate "
            f"{tried('learning_rate')}, batches of up to {tried('batch_size')} patients, at most "
            f"{tried('steps')} steps), and kept at their lowest loss on "
            f"{len(usable_splits(study)[0].validation)} or so validation patients."
        )
        if train.patches:
            yield (
                f"A step saw {train.patches:,} patches of each bag: the few that had scored "
                "highest, and the rest at random. Predictions used whole bags."
            )
    if (seeds := max(len(result.repeats) for result in results)) > 1:
        yield f"Training was repeated with {seeds} seeds, and scores are means over them."


def _validation(study: Study) -> Iterator[str]:
    run = study.trained or {}
    yield (
        f"All had been trained on {run['patient_count']:,} other patients "
        f"({run['params']['cohort']['name']}), and were applied unchanged, as the mean of their "
        "cross-validation folds."
    )


def _statistics(study: Study) -> Iterator[str]:
    rows, groups = labelled_rows(study), resampled_groups(study)
    units = "patients" if groups is None else f"the values of {groups.name}"
    units += " and seeds" * ("seed" in rows)
    within = "" if study.trained else ", comparing patients only within a test fold"
    yield (
        f"The main score was the {study.task.metric_name}{within}. 95% intervals are percentiles "
        f"of {metrics.RESAMPLES:,} bootstrap resamples of {units}, and models were compared on the "
        "same resamples."
    )
    sampling = Sampling.of(rows, groups)
    if sampling.cross_validated:
        yield (
            "Since the folds share their training patients, variances were raised by up to "
            f"{LUCK_OF_SCORES:.0%}"
            + f" ({LUCK_OF_RATIOS:.0%} for hazard ratios)" * study.task.reads_follow_up
            + ", and by less for an estimate far from its null."
        )
    if groups is not None:
        yield f"Quantiles were Student's, with {sampling.clusters - 1:.1f} degrees of freedom."
    if study.task.reads_follow_up:
        yield "Scores at a horizon were weighted by the inverse probability of censoring."
    cut = study_cut(study)
    if study.trained and cut and cut.column == "call":
        yield "A patient's class was decided at the threshold."
    elif study.task.outputs_are_classes:
        relative = " relative to its frequency" * study.settings.train.balance
        yield (
            "For accuracy and each class's scores, a patient's class was that with the highest "
            f"probability{relative}."
        )
    if cut:
        yield f"{cut.rule}, among the training cohort's out-of-fold predictions."
    if len(ratios := adjusted_hazards(study)):
        strata = "" if study.trained else ", stratified by fold"
        strata += " (the first that tested a patient)" * metrics.splits_overlap(rows)
        robust = "" if groups is None else f", with a sandwich variance over {groups.name}"
        complete = " with every covariate" * bool(study.cohort.covariates)
        yield (
            f"Hazard ratios are from Cox models with Efron's ties{strata}{robust}, on the "
            f"{ratios['patients'].iloc[0]:,} patients{complete}."
        )
    yield f"Analyses used ReCAP {__version__}."
