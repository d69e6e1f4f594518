"""The scores of a table of predictions."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from recap_lib.names import MAJORITY
from recap_lib.stats import metrics
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.tasks import Task


def resampled_scores(
    task: Task,
    rows: pd.DataFrame,
    seed: int,
    groups: pd.Series | None = None,
    *,
    majority: bool = False,
) -> Bootstrap:
    """Each metric of one model's rows, as the mean over its seeds if it has several.

    `groups` are resampled in place of patients. With `majority`, that guess is scored instead.
    """
    rows = metrics.one_seed(rows) if majority else rows
    target, predicted = task.read(rows)
    if majority:  # one guess for the cohort, or one for each split if they overlap
        predicted = predicted.astype(float)
        parts = np.zeros(len(rows)) if rows["case_id"].is_unique else metrics.fits_of(rows)
        for members in metrics.fold_members(parts, len(rows)):
            predicted[members] = task.majority_guess(target[members])
    scorer = task.guess_scores if majority else task.scores
    scores = metrics.score_rows(scorer, rows, target, predicted, seed, groups)
    sampling = Sampling.of(rows[["case_id"]] if majority else rows, groups)
    return Bootstrap(scores, sampling, task.metric, task.chance)


def seed_spread(task: Task, rows: pd.DataFrame) -> dict[str, float]:
    """Each metric's standard deviation over one model's seeds; NaN if the seed changes nothing.

    Empty if its training was not repeated.
    """
    if "seed" not in rows:
        return {}
    once_each = np.ones((1, rows["case_id"].nunique()))
    by_seed = metrics.score_seeds(task.scores, rows, *task.read(rows), once_each)
    return pd.concat(map(pd.DataFrame, by_seed)).std().to_dict()


def score_models(
    task: Task,
    predictions: pd.DataFrame,
    seed: int = 0,
    groups: pd.Series | None = None,
    deciding: Mapping[str, Task] | None = None,
) -> dict[str, Bootstrap]:
    """Each model's scores, and the majority guess's. `deciding` has the task of each model that
    decides at a threshold."""
    models = dict(list(predictions.groupby("model", sort=False)))
    scored = {
        model: resampled_scores((deciding or {}).get(model, task), rows, seed, groups)
        for model, rows in models.items()
    }
    first = next(iter(models.values()))
    return scored | {MAJORITY: resampled_scores(task, first, seed, groups, majority=True)}


def metrics_table(
    scored: Mapping[str, Bootstrap], spreads: Mapping[str, Mapping[str, float]] | None = None
) -> pd.DataFrame:
    """With `seed_sd`, if `spreads` has a `seed_spread` for any model."""
    rows = [
        (model, name, *estimate)
        for model, scores in scored.items()
        for name, estimate in scores.estimates.items()
    ]
    table = pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high"])
    if spreads and any(spreads.values()):
        table["seed_sd"] = [spreads.get(model, {}).get(name, np.nan) for model, name, *_ in rows]
    return table


def differences_table(scored: Mapping[str, Bootstrap], metric: str) -> pd.DataFrame:
    """Each model minus each `other` one that scores no higher, in pairs."""
    models = [model for model in scored if metric in scored[model].scores and model != MAJORITY]
    ranked = sorted(models, key=lambda model: -scored[model].scores[metric][0])
    rows = [
        (model, other, metric, *(scored[model] - scored[other]).estimates[metric])
        for model, other in combinations(ranked, 2)
    ]
    return pd.DataFrame(rows, columns=["model", "other", "metric", "value", "low", "high"])
