"""A model's cross-validation in a study, and what can be asked of it. Nothing here changes the run
folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.core.errors import RecapError
from recap_lib.core.kernel import is_interactive
from recap_lib.core.progress import long_step
from recap_lib.steps.analysis.audit.auditing import run_checks
from recap_lib.steps.analysis.heatmaps.localisation import score_maps
from recap_lib.steps.analysis.heatmaps.maps import held_out_heatmap
from recap_lib.steps.analysis.heatmaps.slide_maps import Heatmap, canvas
from recap_lib.steps.analysis.projection import project
from recap_lib.steps.analysis.review.hazards import hazard_table
from recap_lib.steps.training.cross_validation import CrossValidation, planned
from recap_lib.steps.training.experiment import experiment
from recap_lib.steps.training.scoring import metrics_table
from recap_lib.study.run import Run, private_run, shared_run
from recap_lib.study.study import Study


class Result(CrossValidation):
    """One model, cross-validated. Each patient is judged by a fold that never saw them."""

    def save(self, folder: str | Path) -> Run:
        """Write the folds' models as a run without patient data: see `save_run`."""
        return save_run([self], folder)

    def predict(
        self, slides: Any, report: str | Path | None = None, **patient: Any
    ) -> pd.DataFrame:
        """A new patient, by the mean of the folds' models: see `Run.predict`."""
        return private_run(self.study, self).predict(slides, report, **patient)


def cross_validate(
    study: Study,
    model: Any,
    *,
    loss: Callable[..., Any] | None = None,
    seeds: int | Sequence[int] | None = None,
    name: str | None = None,
) -> Result:
    """Train `model`, a class or a name, on each fold.

    `loss(logits, target)` replaces the task's. `seeds` repeats the training on the same folds:
    that many times from `train.seed` on, or once for each of a list; by default `train.seeds`
    times. `name` is for tables.
    """
    first = study.settings.training_seeds[0]
    seeds = study.settings.train.seeds if seeds is None else seeds
    chosen = range(first, first + seeds) if isinstance(seeds, int) else seeds
    if not (
        isinstance(chosen, Sequence)
        and chosen
        and all(isinstance(seed, int) and seed >= 0 for seed in chosen)
    ):
        raise RecapError(f"seeds cannot be {seeds!r}. Give how many, or a list of whole numbers.")
    study.refresh()
    with long_step("cross_validate", speaks=is_interactive()):
        shared = study[experiment]
        plan = planned(shared, shared.recipe(model, loss, name or ""), chosen)
        result = Result(shared, plan.recipe, plan.by_seed, study)
        shared.fit(result.all_jobs)
    for note in result.notes:
        print(f"Warning: {note}")
    return result


def compare(first: Result, second: Result) -> pd.DataFrame:
    """`metric, value, low, high` of `first` minus `second`. If an interval holds 0, these patients
    cannot tell the two apart."""
    _check(first, second)
    if not (differences := first.minus(second)):
        raise RecapError(
            f"{first.name} and {second.name} cannot be paired: they have different tasks or "
            "patients. Cross-validate both on one cohort."
        )
    table = metrics_table({"": differences}).drop(columns="model")
    table = first.experiment.patients.labels.marked(table)
    return table.rename_axis(columns=f"{first.name} minus {second.name}")


def audit(result: Result, *others: Result) -> pd.DataFrame:
    """Where the results' accuracy comes from, laid out as audit.csv. ABMIL is the reference.

    `verdict` puts the table into words. Its `attrs["caveats"]` names what could not be checked.
    """
    _check_together("audited", results := [result, *others])
    with long_step("audit", speaks=is_interactive()):
        return run_checks(results, lambda folds: result.study.variant({"folds": folds})[experiment])


def heatmap(result: Result, case_id: str) -> Heatmap:
    """A patient's map. Of their slides, it shows the one that holds most of the weight."""
    _check(result)
    return held_out_heatmap(result.study[canvas], result, case_id)


def score_heatmaps(result: Result, *others: Result) -> pd.DataFrame:
    """Against `cohort.annotations`, laid out as heatmap_scores.csv."""
    _check(result, *others)
    return score_maps(result.study[canvas], [result, *others])


def umap(*results: Result) -> pd.DataFrame:
    """The first fold's test patients as each result represents them, laid out as umap.csv."""
    _check(*results)
    return pd.concat([project({result.name: result}) for result in results], ignore_index=True)


def hazard_ratios(result: Result) -> pd.DataFrame:
    """Two Cox models of a survival result's out-of-fold risk: alone, and with the covariates.

    The columns are `model, term, value, low, high, p, patients, events, proportional_p`;
    `plots.forest` draws them.
    """
    _check(result)
    if not (shared := result.experiment).task.reads_follow_up:
        raise RecapError("Hazard ratios need a time and an event, so `task: survival`.")
    return hazard_table(shared.bags.covariates, result.predictions, shared.folds.groups)


def save_run(results: Result | Sequence[Result], folder: str | Path) -> Run:
    """Write results of one study into a folder of their own, for `load_run` and for other people:
    it holds a model card, and nothing of a patient."""
    _check_together("saved", results := results if isinstance(results, Sequence) else [results])
    return shared_run(results[0].study, results, folder)


def _check_together(verb: str, results: Sequence[Result]) -> None:
    _check(*results)
    if any(result.study.params != results[0].study.params for result in results):
        raise RecapError(f"Results that are {verb} together must come from one study.")
    if len({result.name for result in results}) < len(results):
        raise RecapError("Two of the results have one name. Give cross_validate a name=.")
    for result in results:
        result.warn_if_edited()


def _check(*given: Any) -> None:
    for result in given or [None]:
        if not (isinstance(result, CrossValidation) and result.study):
            raise RecapError(
                f"This needs what cross_validate returns, and got a {type(result).__name__}."
            )
