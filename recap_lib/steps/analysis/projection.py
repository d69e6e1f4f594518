"""Step 09: held-out patients as each model represents them, laid out in two dimensions."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.core.code import code_key
from recap_lib.core.step import step
from recap_lib.names import REFERENCE, TEXT_ONLY
from recap_lib.params import Params
from recap_lib.report.section import Page, section
from recap_lib.steps.training.cross_validation import CrossValidation, planned
from recap_lib.steps.training.fits import Job
from recap_lib.steps.training.training import Lineup, lineup

NEIGHBOURS, FEWEST_FOR_UMAP = 15, 10
UNKNOWN = "censored earlier"


def _groups(job: Job) -> np.ndarray:
    group = job.task.plotted_group
    return np.array([group(job.task.classes[p.label], p.target) or UNKNOWN for p in job.test])


def _directions(vectors: np.ndarray) -> np.ndarray:
    """Centred and of unit length, so that distances follow cosines."""
    centred = np.pad(vectors - vectors.mean(0), ((0, 0), (0, 2)))  # never fewer than two columns
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)


def separation(vectors: np.ndarray, groups: np.ndarray) -> float:
    """The silhouette, averaged over groups: 0 if they overlap, and towards 1 as they part.

    It is taken in the model's space, since a UMAP's distances mean little.
    """
    from sklearn.metrics import silhouette_samples

    known = groups != UNKNOWN
    if not 1 < len({*groups[known]}) < known.sum():
        return float("nan")
    silhouettes = silhouette_samples(_directions(vectors)[known], groups[known])
    return float(pd.Series(silhouettes).groupby(groups[known]).mean().mean())


def lay_out(vectors: np.ndarray, seed: int) -> tuple[np.ndarray, str]:
    """Points [patients, 2] and their method: UMAP, or PCA where too few patients differ."""
    distinct, which = np.unique(_directions(vectors), axis=0, return_inverse=True)
    left, sizes, _ = np.linalg.svd(distinct - distinct.mean(0), full_matrices=False)
    start = np.pad(left * sizes, ((0, 0), (0, 2)))[:, :2]
    if len(distinct) < FEWEST_FOR_UMAP:
        return start[which], "PCA"
    with warnings.catch_warnings(action="ignore"):  # that a seed rules out threads, and the like
        from umap import UMAP

        # The usual spectral start fails on clusters that lie far apart.
        model = UMAP(min(NEIGHBOURS, len(distinct) - 1), init=start, random_state=seed)
        return model.fit_transform(distinct)[which], "UMAP"


def _measure(result: CrossValidation, seed: int) -> dict[str, Any]:
    vectors = [result.embed(job) for job in result.jobs]
    points, method = lay_out(vectors[0], seed)
    scores = [separation(v, _groups(job)) for v, job in zip(vectors, result.jobs, strict=True)]
    return {"points": points.tolist(), "method": method, "scores": scores}


def _view(name: str, result: CrossValidation) -> pd.DataFrame:
    seed, first = result.experiment.settings.seed, result.jobs[0]
    inputs = [job.key for job in result.jobs], result.recipe.as_of_now().code, seed
    compute = partial(_measure, result, seed)
    measured = result.experiment.store.cached(
        "projections", code_key(lay_out, separation, _groups), inputs, compute
    )
    x, y = np.transpose(measured["points"])
    columns = {"view": name, "fold": first.fold, "case_id": [p.case_id for p in first.test]}
    columns |= {"group": _groups(first), "x": x, "y": y, "method": measured["method"]}
    separations = pd.Series(measured["scores"])
    return pd.DataFrame(columns).assign(
        separation=separations[0], separation_all=separations.mean()
    )


def project(results: Mapping[str, CrossValidation]) -> pd.DataFrame:
    """Laid out as umap.csv: a row per view and test patient of the first fold.

    Two folds' models share no space, so their patients are never laid out together.
    `separation` is that fold's, and `separation_all` the mean over all folds.
    """
    return pd.concat([_view(*item) for item in results.items()], ignore_index=True)


@step(needs=[lineup], writes="umap.csv")
def projections(lineup: Lineup) -> pd.DataFrame:
    """The models of the paper's Fig. 4; and of `train.models`, the steered and the user's own."""
    experiment, reported = lineup.experiment, lineup.experiment.patients.may_read_reports
    views: dict[str, Any] = {"Image-only": REFERENCE}
    views |= {"Text-only": TEXT_ONLY, "ReCAP": "recap"} if reported else {}
    views |= {
        n: r for n, r in lineup.recipes.items() if r.is_users or (reported and r.model.is_steered)
    }
    results = {view: planned(experiment, model) for view, model in views.items()}
    experiment.fit(job for result in results.values() for job in result.jobs)
    return project(results)


def separation_table(points: pd.DataFrame) -> pd.DataFrame:
    names = {"separation": "the fold shown", "separation_all": "mean of all folds"}
    first = points.groupby("view", sort=False)[list(names)].first()
    return (first.round(3) + 0.0).rename(columns=names).reset_index()


@section("09_umap", "Projections", needs=[projections, lineup], settings=["cohort.name"])
def umap(points: pd.DataFrame, lineup: Lineup, params: Params, page: Page) -> None:
    """Held-out patients, as each model sees them."""
    from recap_lib import plots

    note = lineup.experiment.task.note
    caption = f"One fold's held-out patients, as each model represents them. {note}".strip()
    page.figure(plots.projection({params.cohort.name: points}), "patients", caption)
    page.table(separation_table(points), "separation", "Separation of the groups.")
