"""Running every check, and scoring all of them on the same resamples of the patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from recap_lib.analysis.audit.shortcuts import from_metadata, hospitals, text_stages
from recap_lib.analysis.audit.swaps import perturbed
from recap_lib.core.errors import RecapError
from recap_lib.names import MAJORITY, REFERENCE, TEXT_ONLY
from recap_lib.stats import metrics
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.stats.metrics import Scores
from recap_lib.study.cohort import patients
from recap_lib.study.examples import examples
from recap_lib.study.folds import held_out_groups, lacking_classes, twin_groups
from recap_lib.study.labels import SCORED_ON_READ, labels_are_read, marked
from recap_lib.study.planning import run_fits
from recap_lib.study.prompts import prompts, source_caveats
from recap_lib.study.result import Result, check_results, planned
from recap_lib.study.training import cross_validated, results
from recap_lib.study.workspace import Study, once

FEWEST_DESCRIBED = 10

Check = tuple[str, str]  # its name, and the model
Draws = dict[Check, list[pd.DataFrame]]  # for each draw, predictions by `case_id` and `fold`
ON_FOLDS_BY_PATIENT = (
    "age",
    "sex",
    "specimen",
    "hospital",
    "has_report",
    "text_",
    "folds_by_patient",
)

# Each is one check's score minus another's. The three `from_` parts add up to it minus chance.
DIFFERENCES = {
    "from_image": ("reports_swapped", None),
    "from_content": ("reports_swapped_in_class", "reports_swapped"),
    "from_steering": ("intact", "reports_swapped_in_class"),
    "own_vs_swapped": ("intact", "reports_swapped"),
    "hospital_vs_patient_folds": ("folds_by_hospital", "folds_by_patient"),
}


@dataclass(frozen=True)
class Audit:
    table: pd.DataFrame  # check, model, metric, value, low, high
    caveats: list[str]  # checks that could not run, and classes that a fold lacked


def audit(result: Result, *others: Result) -> pd.DataFrame:
    """Where the results' accuracy comes from, laid out as audit.csv. ABMIL is the reference.

    `verdict` puts the table into words. Its `attrs["caveats"]` names what could not be checked.
    """
    check_results(result, *others)
    for given in (result, *others):
        given.warn_if_edited()
    if any(other.study.params != result.study.params for other in others):
        raise RecapError("Results that are audited together must come from one study.")
    if len({given.name for given in (result, *others)}) <= len(others):
        raise RecapError("Two of the results have one name. Give cross_validate a name=.")
    done = _audit(result.study, [result, *others])
    done.table.attrs["caveats"] = done.caveats
    return done.table


@once
def run_audit(study: Study) -> Audit:
    """Audit every model of `train.models`. Writes audit.csv."""
    cross_validated(study)
    done = _audit(study, [*results(study).values()])
    study.write_table("audit.csv", done.table)
    return done


def _audit(study: Study, given: Sequence[Result]) -> Audit:
    repeated = next((result.by_seed for result in given if len(result.by_seed) > 1), ())
    models = {result.name: result for result in (planned(study, REFERENCE, repeated), *given)}
    # Shortcuts are sought with folds by patient: no hospital can be learned when it is held out.
    by_patient = study.variant_of_same_inputs({"folds": {"group_by": "case_id", "file": None}})
    trained = {(check, TEXT_ONLY): result for check, result in text_stages(by_patient).items()}
    trained |= {("intact", name): result for name, result in models.items()}
    regrouped, caveats = _by_hospital(by_patient, [*models.values()])
    trained |= regrouped
    run_fits(study, (job for result in trained.values() for job in result.all_jobs))

    tested = models[REFERENCE].out_of_fold[0].index
    target = study.task.targets(patients(study).loc[tested.get_level_values("case_id")])
    draws: Draws = {(MAJORITY, MAJORITY): [pd.DataFrame(study.task.majority_guess(target), tested)]}
    draws |= {(check, "logistic"): [table] for check, table in from_metadata(by_patient).items()}
    draws |= {check: r.out_of_fold[: len(r.repeats)] for check, r in trained.items()}
    draws |= perturbed(study, [result for result in models.values() if _reads_both(result)])
    seeds = {name: len(result.repeats) for name, result in models.items()}
    cases = sorted(examples(study))
    tables = [score_checks(study, cases, draws, seeds), _among_described(study, cases, draws)]
    caveats = [SCORED_ON_READ] * labels_are_read(study) + lacking_classes(study) + caveats
    table = marked(study, pd.concat(tables, ignore_index=True))
    return Audit(table, source_caveats(study) + caveats)


def _reads_both(result: Result) -> bool:
    """And nothing else, or what is left after a swap would not be the image's."""
    model = result.recipe.model
    return model.reads_report() and model.reads_any("patches") and not model.reads_any("covariates")


def _among_described(study: Study, cases: list[str], draws: Draws) -> pd.DataFrame | None:
    """If few patients have a description, a leak in all of theirs barely moves the cohort's AUC."""
    if ("text_redacted", TEXT_ONLY) not in draws:
        return None
    descriptions = prompts(study)["description"]
    described = [case for case in cases if descriptions[case]]
    if len(described) < FEWEST_DESCRIBED or study.task.lacks(
        {*patients(study)["label"][described]}
    ):
        return None
    same = {("text_described", TEXT_ONLY): draws["text_redacted", TEXT_ONLY]}
    return score_checks(study, described, same)


def _by_hospital(
    by_patient: Study, models: Sequence[Result]
) -> tuple[dict[Check, Result], list[str]]:
    """The models under both kinds of fold, whichever the study itself uses.

    Of the built-in models that read only the image, the reference stands for all.
    """
    chosen = [
        result
        for result in models
        if result.name == REFERENCE or result.recipe.model.reads_report() or result.recipe.is_users
    ]

    def under(study: Study, check: str) -> dict[Check, Result]:
        return {(check, r.name): planned(study, r.recipe, r.by_seed) for r in chosen}

    try:
        sites = hospitals(by_patient)[patients(by_patient)["label"] != ""].nunique()
        if sites < 2:
            raise RecapError("All patients are from one hospital.")
        folds = {"group_by": "hospital", "k": min(by_patient.settings.folds.k, sites)}
        by_hospital = by_patient.variant_of_same_inputs({"folds": folds})
        regrouped = under(by_hospital, "folds_by_hospital")
    except RecapError as error:
        return {}, [f"Folds by hospital were not run. {error}"]
    known = lacking_classes(by_patient)
    lacking = [sentence for sentence in lacking_classes(by_hospital) if sentence not in known]
    caveats = [f"With folds by hospital: {sentence}" for sentence in lacking]
    return regrouped | under(by_patient, "folds_by_patient"), caveats


def score_checks(
    study: Study, cases: list[str], draws: Draws, seeds: Mapping[str, int] | None = None
) -> pd.DataFrame:
    """Each check's main score and accuracy, averaged over its draws; then the differences.

    An interval resamples what its check's folds hold out: patients, or hospitals. It also
    resamples a model's `seeds`, whose draws come one seed after another.
    """
    task, index = study.task, pd.Index(cases)
    target, main = task.targets(patients(study).loc[cases]), task.metric
    second_metric = next(iter(task.other_metrics))
    groups = {"study": held_out_groups(study), "patient": twin_groups(study)}
    if any(check == "folds_by_hospital" for check, _ in draws):
        groups["hospital"] = hospitals(study)
    seed = study.settings.seed
    counts = {unit: metrics.resample_cases(cases, seed, group) for unit, group in groups.items()}

    def unit_of(check: str) -> str:
        if check == "folds_by_hospital":
            return "hospital"
        return "patient" if check.startswith(ON_FOLDS_BY_PATIENT) else "study"

    def score_draw(draw: pd.DataFrame, unit: str, scorer: metrics.Scorer) -> Scores:
        draw = draw[draw.index.isin(cases, level=0)]
        patient = index.get_indexer(draw.index.get_level_values(0))
        folds = np.asarray(draw.index.to_frame().get("fold", np.zeros(len(draw), int)))
        given = target[patient], draw.to_numpy(), counts[unit], folds, patient
        return metrics.score_splits(scorer, *given)

    @cache
    def scored(check: str, model: str, unit: str) -> Bootstrap:
        scorer, tables = (
            task.guess_scores if model == MAJORITY else task.scores,
            draws[check, model],
        )
        by_draw = [score_draw(draw, unit, scorer) for draw in tables]
        size = len(by_draw) // (seeds or {}).get(model, 1) or 1
        by_seed = [metrics.mean_scores(by_draw[i : i + size]) for i in range(0, len(by_draw), size)]
        means = metrics.over_seeds(by_seed, seed)
        shown = {name: means[name] for name in (main, second_metric) if name in means}
        tested = tables[0].index.to_frame()[["case_id"] if model == MAJORITY else slice(None)]
        return Bootstrap(shown, Sampling.of(tested, groups[unit]), main, task.chance)

    rows = [
        (check, model, name, *estimate)
        for check, model in draws
        for name, estimate in scored(check, model, unit_of(check)).estimates.items()
    ]
    for model in [model for check, model in draws if check == "intact"]:
        for check, (first, second) in DIFFERENCES.items():
            if (first, model) in draws and (second or first, model) in draws:
                minuend = scored(first, model, unit_of(first))
                chance = replace(minuend, scores={main: np.full(len(counts["study"]), task.chance)})
                gain = minuend - (scored(second, model, unit_of(first)) if second else chance)
                if main in gain.scores:
                    rows.append((check, model, f"{main}_difference", *gain.estimates[main]))
        if model != REFERENCE:
            gain = scored("intact", model, "study") - scored("intact", REFERENCE, "study")
            rows += [
                (f"vs_{REFERENCE}", model, f"{name}_difference", *estimate)
                for name, estimate in gain.estimates.items()
            ]
    return pd.DataFrame(rows, columns=["check", "model", "metric", "value", "low", "high"])
