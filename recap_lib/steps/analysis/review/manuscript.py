"""A methods paragraph, written from a run's settings and counts."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib import __version__
from recap_lib.cohort.delimited import column_name
from recap_lib.core.titles import capitalised, column_title, listed, model_title
from recap_lib.names import MODELS
from recap_lib.params import Params
from recap_lib.stats import fold_scores, resampling
from recap_lib.stats.intervals import LUCK_OF_RATIOS, LUCK_OF_SCORES, Sampling
from recap_lib.steps.analysis.review.baseline import follow_up_years
from recap_lib.steps.analysis.review.flow import selection
from recap_lib.steps.analysis.review.usefulness import MOST_OUTCOMES
from recap_lib.steps.analysis.screen.screening import chosen_from_screen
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


SETTINGS = ["cohort.features_are", "encoder.image", "train.balance", "display", "screen"]
CITED = {"c_index": " (Harrell et al., 1982)", "kappa": " (Cohen, 1968)"}


def methods_paragraph(
    evaluation: Evaluation,
    held: Evaluation | None,
    with_covariates: Evaluation,
    ratios: pd.DataFrame,
    flow: pd.DataFrame,
    labels: Labels,
    design: Iterable[str],
    params: Params,
) -> str:
    """It knows nothing of ethics approval, scanners or how patients were recruited."""
    patients, models = evaluation.bags.patients, {**evaluation.models, **with_covariates.models}
    locked = (
        "The models were then locked, as the mean of their folds, and applied once to the held-out "
        "patients, on whom nothing had been fitted or chosen."
    )
    parts = (
        _cohort(evaluation, held, flow),
        [f"The outcome was {patients.question}.", evaluation.task.describe_outcome()],
        chosen_from_screen(patients, params),
        _labels(patients, labels),
        _images(evaluation, params),
        _inputs(evaluation, models),
        [*design, locked * bool(held)],
        _statistics(evaluation, held, params.settings.train.balance),
        _hazards(evaluation, ratios),
        [f"Analyses used ReCAP {__version__}."],
    )
    return patients.source.worded(" ".join(filter(None, chain(*parts))))


def _cohort(evaluation: Evaluation, held: Evaluation | None, flow: pd.DataFrame) -> Iterator[str]:
    patients = evaluation.bags.patients
    if patients.source.synthetic:
        yield "The data were synthetic."
    lost = flow[flow["left_out"] > 0].groupby("reason", sort=False)["left_out"].sum()
    if len(lost):
        reasons = listed(f"{count:,} {reason}" for reason, count in lost.items())
        yield f"Of {flow['patients'].iloc[0]:,} patients, {reasons}."

    def counted(one: Evaluation) -> str:
        stages = flow[flow["cohort"] == "Development"] if held and one is not held else flow
        last = stages.iloc[-1]
        sites = one.bags.patients.hospital_count(one.rows["case_id"])
        origin = f" from {sites} hospital{'s' * (sites > 1)}" * bool(sites)
        detail = f"; {last.detail}" * bool(last.detail)
        detail += f"; median follow-up {follow_up_years(one)}" if one.task.reads_follow_up else ""
        return f"{last.patients:,} patients{origin} ({last.slides:,} slides{detail})"

    yield f"We {'developed the models on' if held else 'analysed'} {counted(evaluation)}."
    if held:
        by_site = [*map(column_name, patients.holdout)] == ["hospital"]
        rule = "external validation" if by_site else f"validation ({selection(patients.holdout)})"
        yield f"Another {counted(held)} were held out for {rule}."
    yield from patients.whose(evaluation.rows["case_id"])


def _labels(patients: Patients, labels: Labels) -> Iterator[str]:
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
            f"{capitalised(column_title(sheet.field))} was read from the reports by rule for "
            f"{(rows['read'] != '').sum():,} of {len(rows):,} patients, and checked for "
            f"{(rows['checked'] != '').sum():,}."
        )
    if left_out := patients.source.other_specimens(patients.slides):
        counted = (f"{kind} ({len(names):,})" for kind, names in left_out.items())
        yield f"We did not use {listed(counted)}."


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


def _inputs(evaluation: Evaluation, models: Mapping[str, Any]) -> Iterator[str]:
    bags, reads_report = evaluation.bags, any(model.reads_report() for model in models.values())
    if bags.patients.source.has_reports and reads_report:
        redacted = "" if bags.prompts.keeps_diagnosis else ", with diagnostic terms redacted"
        yield (
            f"Of each report we used {REPORT_PARTS[bags.prompts.source]}, without addenda, the "
            f"later course, dates and names{redacted}."
        )
    if any(model.reads_tokens() for model in models.values()):
        encoder, most = Path(bags.tokens.encoder).name, bags.tokens.settings.max_tokens
        yield f"Up to {most} tokens of a prompt were encoded by {encoder}."
    described = [
        (MODELS[name].method if name in MODELS else "{}").format(
            model_title(name), reports=" and the report's topics" * model.reads_report()
        )
        for name, model in models.items()
    ]
    yield f"We {'compared' if described[1:] else 'fitted'} {listed(described)}."
    if bags.covariates.columns:
        unknown = bags.covariates.table.loc[evaluation.rows["case_id"].unique()].isna().sum()
        named = (
            column_title(name) + f" (unknown for {n})" * bool(n) for name, n in unknown.items()
        )
        yield (
            f"The covariates were {listed(named)}; an unknown value was replaced by the training "
            "patients' mean, with an indicator if five or more lacked it."
        )


def cross_validation_design(evaluation: Training) -> Iterator[str]:
    splits, groups = evaluation.lineup.experiment.folds, evaluation.groups
    settings, folds = splits.settings, len(splits.trained)
    if settings.folds.file:
        yield f"We used the {folds} splits of {Path(settings.folds.file).name}."
        if splits.patients.groups is not None:
            yield "Where they divided whole patients, those were moved to the held-out side."
        if fold_scores.splits_overlap(evaluation.rows):
            yield "They test some patients more than once, so each score is the mean over them."
    else:
        unit = "patient" if groups is None else column_title(str(groups.name))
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
            f"Networks of width {tried('width')} were trained with Adam (Kingma and Ba, 2015; "
            "learning rate "
            f"{tried('learning_rate')}, batches of up to {tried('batch_size')} patients, at most "
            f"{tried('steps')} steps), and kept at their lowest loss on "
            f"about {len(splits.trained[0].validation)} patients set aside from each training fold."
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
        "and were applied unchanged, as the mean of their cross-validation folds."
    )


def _statistics(evaluation: Evaluation, held: Evaluation | None, balance: bool) -> Iterator[str]:
    rows, groups, task = evaluation.rows, evaluation.groups, evaluation.task
    units = evaluation.resampled_units + " and seeds" * ("seed" in rows)
    if held and not evaluation.resamples_patients:
        units += f", or in validation of {held.resampled_units}"
    within = "" if evaluation.is_external else ", comparing patients only within a test fold"
    yield (
        f"The main score was the {task.metric_name}{CITED.get(task.metric, '')}{within}. Its 95% "
        f"intervals came from {resampling.RESAMPLES:,} bootstrap resamples of {units} "
        "(Efron, 1979), and models were compared on the same resamples."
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
        yield (
            "Scores at a horizon were weighted by the inverse probability of censoring (Graf et "
            "al., 1999), and follow-up was estimated by the reverse Kaplan-Meier method (Schemper "
            "and Smith, 1996)."
        )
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
    if risks := task.risks(*task.read(rows)):
        source = "Crowson et al., 2016" if task.reads_follow_up else "Van Calster et al., 2019"
        curves = not risks[0].is_number and len(risks) <= MOST_OUTCOMES
        benefit = ", and clinical use by net benefit (Vickers and Elkin, 2006)" * curves
        yield f"Calibration was measured by its intercept and slope ({source}){benefit}."


def _hazards(evaluation: Evaluation, ratios: pd.DataFrame) -> Iterator[str]:
    rows, groups = evaluation.rows, evaluation.groups
    if len(ratios):
        strata = "" if evaluation.is_external else ", stratified by fold"
        strata += " (the first that tested a patient)" * fold_scores.splits_overlap(rows)
        robust = "" if groups is None else f", with a sandwich variance by {groups.name}"
        development = " (in development)" * bool(evaluation.bags.patients.holdout)
        complete = " with every covariate" * bool(evaluation.bags.covariates.columns)
        yield (
            f"Hazard ratios are from Cox (1972) models with Efron's ties{strata}{robust}, on the "
            f"{ratios['patients'].iloc[0]:,} patients{complete}{development}. Proportional "
            "hazards were tested on Schoenfeld residuals (Grambsch and Therneau, 1994)."
        )
