"""Running every check, and scoring all of them on the same resamples of the patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.errors import RecapError
from recap_lib.steps import train
from recap_lib.steps.audit.shortcuts import from_metadata, hospitals, outcomes, text_stages
from recap_lib.steps.audit.swaps import perturbed
from recap_lib.steps.cohort import patients
from recap_lib.steps.examples import READS_TOKENS, READS_WORDS, examples
from recap_lib.steps.fits import Job
from recap_lib.steps.planning import plan, run_fits, tests_each_once
from recap_lib.steps.prompting import prompts
from recap_lib.steps.study import Study, once
from recap_lib.steps.train import lacking_classes, out_of_fold, predictions

FEWEST_DESCRIBED = 10

Draws = dict[tuple[str, str], list[pd.DataFrame]]  # (check, model): probabilities for each draw

# Each is one check's AUC less another's. The three `from_` parts add up to the AUC less 0.5.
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
    if not tests_each_once(study):
        raise RecapError(
            "The audit needs every patient tested exactly once, and folds.file does otherwise. "
            "Remove folds.file to audit these models."
        )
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

    guess = metrics.majority_guess(outcomes(study, cases))
    draws: Draws = {("majority", "majority"): [pd.DataFrame(guess, cases)]}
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
    own = [case for case in cases if prompts(study).at[case, "description"]]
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
    return jobs, [f"With folds by hospital: {said}" for said in lacking_classes(by_hospital)]


def score_checks(study: Study, cases: list[str], draws: Draws) -> pd.DataFrame:
    """Each check's AUC or c-index and accuracy, averaged over its draws; then the differences."""
    counts, truth = metrics.resample(len(cases), study.settings.seed), outcomes(study, cases)
    main = metrics.headline(truth)
    found: dict[tuple[str, str, str], np.ndarray] = {}
    for (check, model), own in draws.items():
        each = [metrics.score_all(truth, p.loc[cases].to_numpy(), counts) for p in own]
        names = [name for name in (main, "accuracy") if name in each[0]]
        found |= {(check, model, name): np.mean([e[name] for e in each], 0) for name in names}
    for model in [model for check, model in draws if check == "intact"]:
        for check, (first, second) in DIFFERENCES.items():
            if (first, model) in draws and (second is None or (second, model) in draws):
                less = found[second, model, main] if second else 0.5
                found[check, model, f"{main}_difference"] = found[first, model, main] - less
        compared = model != "abmil" and ("intact", "abmil") in draws
        for metric in names if compared else ():
            gain = found["intact", model, metric] - found["intact", "abmil", metric]
            found["vs_abmil", model, f"{metric}_difference"] = gain
    rows = [(*name, *metrics.estimate(own)) for name, own in found.items()]
    return pd.DataFrame(rows, columns=["check", "model", "metric", "value", "low", "high"])
