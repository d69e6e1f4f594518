"""Step 09: held-out patients as each model represents them, laid out in two dimensions."""

import warnings

import numpy as np
import pandas as pd

from recap_lib.outcomes import YEARS, Survival
from recap_lib.store import load_tensors, make_key, save_tensors
from recap_lib.study.examples import bag_reader, outcome_of
from recap_lib.study.fits import Job, load_fit, load_network, load_text_model
from recap_lib.study.planning import plan, run_fits, usable_splits
from recap_lib.study.workspace import Study, once

VERSION = 1
NEIGHBOURS, FEWEST_FOR_UMAP = 15, 10
UNKNOWN = "censored earlier"


def views(study: Study) -> dict[str, str]:
    """The models to compare, by the name of their panel."""
    found = {"Image-only": "abmil"}
    if study.cohort.reports:
        found |= {"Text-only": "text_only", "ReCAP": "recap"}
        if "recap_plus" in study.settings.train.models:
            found["recap_plus"] = "recap_plus"
    return found


def _vectors(study: Study, job: Job) -> np.ndarray:
    """What the model's last layer reads: a slide vector, or a prompt's TF-IDF."""
    stored = load_fit(study.store, job.key)
    if job.model == "text_only":
        own = load_text_model(stored).vectors([person.prompt for person in job.test])
        return own if isinstance(own, np.ndarray) else own.toarray()
    from recap_lib.mil.training import outputs

    found = outputs(load_network(stored), bag_reader(study.store)(job.test))
    return np.concatenate([output.slide.cpu().numpy() for output in found])


def _groups(job: Job) -> np.ndarray:
    truth = outcome_of(job.test, len(job.classes))
    if isinstance(truth, Survival):
        names = [f"alive at {YEARS[-1]} years", f"died within {YEARS[-1]} years", UNKNOWN]
        return np.array(names)[truth.status()[:, -1]]
    return np.array(job.classes)[truth.labels]


def _directions(vectors: np.ndarray) -> np.ndarray:
    """Centred and of unit length, so that distances follow cosines."""
    centred = np.pad(vectors - vectors.mean(0), ((0, 0), (0, 2)))  # never fewer than two columns
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)


def separation(vectors: np.ndarray, groups: np.ndarray) -> float:
    """The silhouette, averaged over groups: 0 if they overlap, and towards 1 as they part.

    It is taken in the model's own space, since a UMAP's distances mean little.
    """
    from sklearn.metrics import silhouette_samples

    known = groups != UNKNOWN
    if not 1 < len({*groups[known]}) < known.sum():
        return float("nan")
    each = silhouette_samples(_directions(vectors)[known], groups[known])
    return float(pd.Series(each).groupby(groups[known]).mean().mean())


def lay_out(vectors: np.ndarray, seed: int) -> tuple[np.ndarray, str]:
    """Points [patients, 2] and their method: UMAP, or PCA where too few patients differ."""
    points = _directions(vectors)
    distinct, which = np.unique(points, axis=0, return_inverse=True)
    left, sizes, _ = np.linalg.svd(distinct - distinct.mean(0), full_matrices=False)
    start = np.pad(left * sizes, ((0, 0), (0, 2)))[:, :2]
    if len(distinct) < FEWEST_FOR_UMAP:
        return start[which], "PCA"
    with warnings.catch_warnings(action="ignore"):  # that a seed rules out threads, and the like
        from umap import UMAP

        # The usual spectral start fails on clusters that lie far apart.
        model = UMAP(min(NEIGHBOURS, len(distinct) - 1), init=start, random_state=seed)
        return model.fit_transform(distinct)[which], "UMAP"


@once
def project(study: Study) -> pd.DataFrame:
    """A row per view and test patient of the first fold, written to umap.csv.

    Two folds' models share no space, so their patients are never laid out together.
    `separation` is that fold's, and `separation_all` the mean over all folds.
    """
    jobs = {view: plan(study, model) for view, model in views(study).items()}
    run_fits(study, (job for own in jobs.values() for job in own))
    tables = []
    for view, own in jobs.items():
        key = make_key("projection", VERSION, [job.key for job in own], study.settings.seed)
        if not (path := study.store.path("projections", key, ".safetensors")).exists():
            vectors = [_vectors(study, job) for job in own]
            points, method = lay_out(vectors[0], study.settings.seed)
            scores = [separation(v, _groups(job)) for v, job in zip(vectors, own, strict=True)]
            save_tensors(path, {"points": points, "scores": np.array(scores)}, {"method": method})
        found, about = load_tensors(path)
        columns = {
            "view": view,
            "fold": usable_splits(study)[0].fold,
            "case_id": [person.case_id for person in own[0].test],
            "group": _groups(own[0]),
            "x": found["points"][:, 0],
            "y": found["points"][:, 1],
            "method": about["method"],
            "separation": found["scores"][0],
            "separation_all": pd.Series(found["scores"]).mean(),
        }
        tables.append(pd.DataFrame(columns))
    study.write_table("umap.csv", table := pd.concat(tables, ignore_index=True))
    return table


def separation_table(points: pd.DataFrame) -> pd.DataFrame:
    names = {"separation": "the fold shown", "separation_all": "mean of all folds"}
    first = points.groupby("view", sort=False)[list(names)].first()
    return (first.round(3) + 0.0).rename(columns=names).reset_index()
