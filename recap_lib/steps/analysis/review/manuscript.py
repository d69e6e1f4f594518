"""A methods paragraph, written from a run's settings and counts."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from recap_lib import __version__
from recap_lib.names import MODELS
from recap_lib.params import Params
from recap_lib.params.fields import PREFIX
from recap_lib.stats import metrics
from recap_lib.stats.intervals import LUCK_OF_RATIOS, LUCK_OF_SCORES, Sampling
from recap_lib.steps.analysis.review.flow import patient_flow
from recap_lib.steps.data.labels import Labels
from recap_lib.steps.data.patients import Patients
from recap_lib.steps.training.scoring import Evaluation
from recap_lib.steps.training.trained_run import TrainedRun
from recap_lib.steps.training.training import Training

REPORT_PARTS = {
    "microscopic": "the microscopic description",
    "morphology": "the sentences on morphology",
    "whole": "the whole text",
}


SETTINGS = ["cohort.features_are", "encoder.image", "train.balance"]


def methods_paragraph(
    evaluation: Evaluation,
    labels: Labels,
    design: Iterable[str],
    gains: pd.DataFrame,
    ratios: pd.DataFrame,
    params: Params,
) -> str:
    """It knows nothing of ethics approval, scanners or how patients were recruited."""
    statistics = _statistics(evaluation, ratios, params.settings.train.balance)
    inputs = _inputs(evaluation, {*gains["model"], *gains["other"]})
    parts = _cohort(evaluation, labels), _images(evaluation, params), inputs, design
    text = " ".join(sentence for part in (*parts, statistics) for sentence in part)
    return evaluation.bags.patients.source.worded(text)


def _listed(items: Iterable[object]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def _cohort(evaluation: Evaluation, labels: Labels) -> Iterator[str]:
    flow, patients = patient_flow(evaluation), evaluation.bags.patients
    first, last = flow.iloc[0], flow.iloc[-1]
    if patients.source.synthetic:
        yield "The data were synthetic."
    detail = f"; {last.detail}" * bool(last.detail)
    counts = f"{last.patients:,} patients ({last.slides:,} slides{detail})"
    if lost := [f"{row.left_out:,} ({row.reason})" for row in flow.itertuples() if row.left_out]:
        yield f"Of {first.patients:,} patients, we left out {_listed(lost)}, and analysed {counts}."
    else:
        yield f"We analysed {counts}."
    yield from patients.whose(evaluation.rows["case_id"])
    yield evaluation.task.describe_outcome()
    if labels.are_read:
        yield "Labels were read from the pathology reports by rule."
    if labels.in_use and labels.matter:
        checked = labels.table["checked"][patients.table.index] != ""
        if checked.any():
            changed = patients.table.index.isin([*labels.corrections]).sum()
            yield f"We checked {checked.sum():,} of the labels, and corrected {changed:,}."
        elif labels.are_read:
            yield "None was checked."
    for sheet in patients.fields.used_sheets:
        rows = sheet.table.loc[patients.table.index]
        yield (
            f"{PREFIX}{sheet.field} was read from the reports by rule for "
            f"{(rows['read'] != '').sum():,} of {len(rows):,} patients, and checked for "
            f"{(rows['checked'] != '').sum():,}."
        )
    if left_out := patients.source.other_specimens(patients.slides):
        counted = (f"{kind} ({len(names):,})" for kind, names in left_out.items())
        yield f"We did not use {_listed(counted)}."


def _images(evaluation: Evaluation, params: Params) -> Iterator[str]:
    slides, features = evaluation.bags.slides, evaluation.bags.features
    slides = slides[slides["case_id"].isin(evaluation.rows["case_id"])]
    size = f"a median of {slides['patches'].median():,.0f} a slide"
    size = "one a slide" if slides["patches"].max() == 1 else size
    width = f"{slides['width'].max():.0f} features"
    if encoder := features.encoder:
        patches = features.grids.patches
        yield (
            f"Tissue was segmented and cut into patches of {patches.size} px at {patches.mpp:g} µm "
            f"per pixel ({size}), and each was encoded into {width} by the frozen encoder "
            f"{Path(params.settings.encoder.image).name} in {encoder.precision}."
        )
        if features.budget:
            yield f"At most {features.budget:,} patches of a slide were encoded, evenly spaced."
    else:
        origin = f": {params.cohort.features_are}" * bool(params.cohort.features_are)
        yield f"Vectors of {width} ({size}) had been extracted beforehand{origin}."
    if (
        slides["case_id"].duplicated().any()
        or not evaluation.bags.patients.source.has_several_cases
    ):
        yield "The slides of a patient formed one bag."


def _inputs(evaluation: Evaluation, compared: set[str]) -> Iterator[str]:
    bags, models = evaluation.bags, evaluation.models
    reads_report = "clinical_report" in compared or any(m.reads_report() for m in models.values())
    if bags.patients.source.has_reports and reads_report:
        redacted = "" if bags.prompts.keeps_diagnosis else ", with diagnostic terms redacted"
        yield (
            f"Of each report we used {REPORT_PARTS[bags.prompts.source]}, without addenda, the "
            f"later course, dates and names{redacted}."
        )
    if any(model.reads_tokens() for model in models.values()):
        encoder, most = Path(bags.tokens.encoder).name, bags.tokens.settings.max_tokens
        yield f"Up to {most} tokens of a prompt were encoded by {encoder}."
    names = [*models, *(name for name in MODELS if name in compared - {*models})]
    described = (f"{name} ({MODELS[name].summary})" if name in MODELS else name for name in names)
    yield f"The model{'s were' if len(names) > 1 else ' was'} {_listed(described)}."
    if bags.covariates.columns:
        unknown = bags.covariates.table.loc[evaluation.rows["case_id"].unique()].isna().sum()
        named = (name + f" (unknown for {n})" * bool(n) for name, n in unknown.items())
        yield (
            f"The covariates were {_listed(named)}; an unknown value was replaced by the training "
            "patients' mean, with an indicator if five or more lacked it."
        )


def cross_validation_design(evaluation: Training) -> Iterator[str]:
    splits, groups = evaluation.lineup.experiment.folds, evaluation.groups
    settings, folds = splits.settings, len(splits.trained)
    if settings.folds.file:
        yield f"We used the {folds} splits of {Path(settings.folds.file).name}."
        if splits.patients.groups is not None:
            yield "Where they divided whole patients, those were moved to the held-out side."
        if metrics.splits_overlap(evaluation.rows):
            yield "They test some patients more than once, so each score is the mean over them."
    else:
        unit = "patient" if groups is None else groups.name
        yield (
            f"We used {folds}-fold cross-validation, split by {unit} and stratified by outcome "
            f"(seed {settings.folds_seed}). Scaling, penalties and checkpoints were chosen inside "
            "each training fold."
        )
    results = evaluation.results.values()
    if any(result.recipe.is_network for result in results):
        train = evaluation.lineup.experiment.settings.train

        def tried(name: str) -> str:
            return " or ".join(f"{v:g}" for v in train.grid.get(name, [getattr(train, name)]))

        yield (
            f"Networks of width {tried('width')} were trained with Adam (learning rate "
            f"{tried('learning_rate')}, batches of up to {tried('batch_size')} patients, at most "
            f"{tried('steps')} steps), and kept at their lowest loss on "
            f"{len(splits.trained[0].validation)} or so validation patients."
        )
        if train.patches:
            yield (
                f"A step saw {train.patches:,} patches of each bag: the few that had scored "
                "highest, and the rest at random. Predictions used whole bags."
            )
    if (seeds := max(len(result.repeats) for result in results)) > 1:
        yield f"Training was repeated with {seeds} seeds, and scores are means over them."


def validation_design(run: TrainedRun, patients: Patients) -> Iterator[str]:
    whom = "different patients" if patients.source.has_several_cases else "other patients"
    yield (
        f"All had been trained on {run.patient_count:,} {whom} "
        f"({run.cohort['name']}), and were applied unchanged, as the mean of their "
        "cross-validation folds."
    )


def _statistics(evaluation: Evaluation, ratios: pd.DataFrame, balance: bool) -> Iterator[str]:
    rows, groups = evaluation.rows, evaluation.groups
    units = evaluation.resampled_units + " and seeds" * ("seed" in rows)
    within = "" if evaluation.is_external else ", comparing patients only within a test fold"
    yield (
        f"The main score was the {evaluation.task.metric_name}{within}. 95% intervals are "
        f"percentiles of {metrics.RESAMPLES:,} bootstrap resamples of {units}, and models were "
        "compared on the same resamples."
    )
    sampling = Sampling.of(rows, groups)
    if sampling.cross_validated:
        yield (
            "Since the folds share their training patients, variances were raised by up to "
            f"{LUCK_OF_SCORES:.0%}"
            + f" ({LUCK_OF_RATIOS:.0%} for hazard ratios)" * evaluation.task.reads_follow_up
            + ", and by less for an estimate far from its null."
        )
    if groups is not None:
        yield f"Quantiles were Student's, with {sampling.clusters - 1:.1f} degrees of freedom."
    if evaluation.task.reads_follow_up:
        yield "Scores at a horizon were weighted by the inverse probability of censoring."
    cut = evaluation.cut
    if evaluation.is_external and cut and cut.column == "call":
        yield "A patient's class was decided at the threshold."
    elif evaluation.task.outputs_are_classes:
        relative = " relative to its frequency" * balance
        yield (
            "For accuracy and each class's scores, a patient's class was that with the highest "
            f"probability{relative}."
        )
    if cut:
        yield f"{cut.rule}, among the training cohort's out-of-fold predictions."
    if len(ratios):
        strata = "" if evaluation.is_external else ", stratified by fold"
        strata += " (the first that tested a patient)" * metrics.splits_overlap(rows)
        robust = "" if groups is None else f", with a sandwich variance by {groups.name}"
        complete = " with every covariate" * bool(evaluation.bags.covariates.columns)
        yield (
            f"Hazard ratios are from Cox models with Efron's ties{strata}{robust}, on the "
            f"{ratios['patients'].iloc[0]:,} patients{complete}."
        )
    yield f"Analyses used ReCAP {__version__}."
