"""The patients of `folds.holdout`, predicted as a finished run predicts new ones."""

from dataclasses import replace
from typing import Any

from recap_lib.core.step import rewired, step
from recap_lib.steps.data.bags import bags
from recap_lib.steps.data.covariates import covariates
from recap_lib.steps.data.features import features
from recap_lib.steps.data.patients import HOLDOUT, held_out_patients, patients
from recap_lib.steps.data.prompts import prompts
from recap_lib.steps.prediction.ensemble import Ensemble, ensemble
from recap_lib.steps.prediction.new_patients import SUBSTITUTES, AppliedRun, applied_run
from recap_lib.steps.training.locking import STATISTICS, lock
from recap_lib.steps.training.training import Training, training

FOLDER = "validation"


@step(needs=[training])
def own_run(training: Training) -> AppliedRun:
    """Lock the study's models, and those that show the gain over the covariates."""
    results = training.with_covariate_models
    run, paths = lock([*results.values()], training.cut)
    run = replace(  # its files stay in the store
        run,
        files={key: str(paths[name]) for key, name in run.files.items()},
        familiarity=run.familiarity and str(paths[STATISTICS]),
        params={"cohort": {"redact": ()}},
    )
    models = {name: result.recipe.model for name, result in results.items()}
    return AppliedRun(run, models, (), (), is_own=True)


held_out_ensemble = rewired(
    ensemble,
    {applied_run: own_run, patients: held_out_patients},
    {one: SUBSTITUTES[one] for one in (covariates, prompts, features, bags)},
    "held-out",
    HOLDOUT,
)


def in_folder(result: Any) -> dict[str, Any]:
    return {f"{FOLDER}/{name}": file for name, file in result.files().items()} if result else {}


@step(needs=[held_out_ensemble], writes=in_folder)
def validation(predicted: Ensemble | None) -> Ensemble | None:
    """The held-out patients' predictions and scores, if the study has any."""
    return predicted


def held_out_warnings(held: Ensemble) -> list[str]:
    sentences = held.evaluation.threshold_warnings() + held.warnings()
    return [f"Held out: {sentence}" for sentence in sentences + held.bags.covariates.warnings()]
