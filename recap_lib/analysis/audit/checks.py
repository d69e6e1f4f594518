"""Running every check, and scoring all of them on the same resamples of the patients."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.analysis.audit.shortcuts import from_metadata, hospitals, outcomes, text_stages
from recap_lib.analysis.audit.swaps import perturbed
from recap_lib.errors import RecapError
from recap_lib.study import training as train
from recap_lib.study.cohort import patients
from recap_lib.study.examples import READS_TOKENS, READS_WORDS, examples
from recap_lib.study.fits import Job
from recap_lib.study.planning import plan, run_fits
from recap_lib.study.prompts import prompts
from recap_lib.study.scoring import Scores, held_out_groups, resamples
from recap_lib.study.training import lacking_classes, out_of_fold, predictions
from recap_lib.study.workspace import Study, once

FEWEST_DESCRIBED = 10

# (check, model): for each draw, probabilities indexed by `case_id` and `fold`
Draws = dict[tuple[str, str], list[pd.DataFrame]]
ON_FOLDS_BY_PATIENT = ("age_sex", "specimen", "hospital", "has_report", "text_", "folds_by_patient")

# Each is one check's AUC minus another's. The three `from_` parts add up to the AUC minus 0.5.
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


@once
def run_audit(study: Study) -> Audit:
    """Audit every model of `train.models`, with ABMIL as the reference. Writes audit.csv."""
    predictions(study)
    cases = sorted(examples(study, "mean"))
    models = {model: plan(study, model) for model in dict.fromkeys(["abmil", *train.models(study)])}
    # Shortcuts are sought with folds by patient: no hospital can be learned when it is held out.
    by_patient = study.variant({"folds": {"group_by": "case_id", "file": None}})
    jobs = {(check, "text_only"): own for check, own in text_stages(by_patient).items()}
    jobs |= {("intact", model): own for model, own in models.items()}
    readers = [model for model in models if model in READS_TOKENS + READS_WORDS]
    regrouped, caveats = _by_hospital(by_patient, ["abmil", *readers])
    jobs |= regrouped
    run_fits(study, (job for own in jobs.values() for job in own))

    tested = out_of_fold(study, models["abmil"]).index
    guess = metrics.majority_guess(outcomes(study, tested.get_level_values("case_id")))
    draws: Draws = {("majority", "majority"): [pd.DataFrame(guess, tested)]}
    draws |= {(check, "logistic"): [own] for check, own in from_metadata(by_patient).items()}
    draws |= {name: [out_of_fold(study, own)] for name, own in jobs.items()}
    draws |= perturbed(
        study, {model: own for model, own in models.items() if model in READS_TOKENS}
    )
    table = score_checks(study, cases, draws)
    table = pd.concat([table, _among_described(study, cases, draws)], ignore_index=True)
    study.write_table("audit.csv", table)
    return Audit(table, lacking_classes(study) + caveats)


def _among_described(study: Study, cases: list[str], draws: Draws) -> pd.DataFrame | None:
    """If few patients have a description, a leak in all of theirs barely moves the cohort's AUC."""
    descriptions = prompts(study)["description"]
    own = [case for case in cases if descriptions[case]]
    if len(own) < FEWEST_DESCRIBED or len({*outcomes(study, own).labels}) < 2:
        return None
    same = {("text_described", "text_only"): draws["text_redacted", "text_only"]}
    return score_checks(study, own, same)


def _by_hospital(
    by_patient: Study, models: list[str]
) -> tuple[dict[tuple[str, str], list[Job]], list[str]]:
    """The same models under both kinds of fold, whichever the study itself uses."""
    try:
        sites = hospitals(by_patient)[patients(by_patient)["label"] != ""].nunique()
        if sites < 2:
            raise RecapError("All patients are from one hospital.")
        k = min(by_patient.settings.folds.k, sites)
        by_hospital = by_patient.variant({"folds": {"group_by": "hospital", "k": k}})
        jobs = {("folds_by_hospital", model): plan(by_hospital, model) for model in models}
    except RecapError as error:
        return {}, [f"Folds by hospital were not run. {error}"]
    jobs |= {("folds_by_patient", model): plan(by_patient, model) for model in models}
    known = lacking_classes(by_patient)
    lacking = [sentence for sentence in lacking_classes(by_hospital) if sentence not in known]
    return jobs, [f"With folds by hospital: {sentence}" for sentence in lacking]


def score_checks(study: Study, cases: list[str], draws: Draws) -> pd.DataFrame:
    """Each check's AUC or c-index and accuracy, averaged over its draws; then the differences.

    An interval resamples what its check's folds hold out: patients, or hospitals.
    """
    truth, index = outcomes(study, cases), pd.Index(cases)
    main, groups = metrics.headline(truth), {"study": held_out_groups(study), "patient": None}
    if any(check == "folds_by_hospital" for check, _ in draws):
        groups["hospital"] = hospitals(study)
    counts = {unit: resamples(cases, study.settings.seed, each) for unit, each in groups.items()}

    def unit_of(check: str) -> str:
        if check == "folds_by_hospital":
            return "hospital"
        return "patient" if check.startswith(ON_FOLDS_BY_PATIENT) else "study"

    def score_draw(draw: pd.DataFrame, unit: str) -> Scores:
        draw = draw[draw.index.isin(cases, level=0)]
        patient = index.get_indexer(draw.index.get_level_values(0))
        folds = draw.index.to_frame().get("fold", np.zeros(len(draw), int))
        given = draw.to_numpy(), counts[unit], np.asarray(folds), patient
        return metrics.score_splits(truth[patient], *given)

    @cache
    def scored(check: str, model: str, unit: str) -> Scores:
        each = [score_draw(draw, unit) for draw in draws.get((check, model), [])]
        names = [name for name in (main, "accuracy") if each and name in each[0]]
        return {name: np.mean([scores[name] for scores in each], 0) for name in names}

    rows = [
        (check, model, name, values)
        for check, model in draws
        for name, values in scored(check, model, unit_of(check)).items()
    ]
    for model in [model for check, model in draws if check == "intact"]:
        for check, (first, second) in DIFFERENCES.items():
            minuend = scored(first, model, unit_of(first)).get(main)
            subtrahend = scored(second, model, unit_of(first)).get(main) if second else 0.5
            if minuend is not None and subtrahend is not None:
                rows.append((check, model, f"{main}_difference", minuend - subtrahend))
        reference = scored("intact", "abmil", "study") if model != "abmil" else {}
        for name, values in reference.items():
            gain = scored("intact", model, "study")[name] - values
            rows.append(("vs_abmil", model, f"{name}_difference", gain))
    estimates = [(*names, *metrics.estimate(values)) for *names, values in rows]
    return pd.DataFrame(estimates, columns=["check", "model", "metric", "value", "low", "high"])
