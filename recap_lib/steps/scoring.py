"""The table of predictions, and its scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.outcomes import HORIZONS, Classes, Outcome, Survival, risk
from recap_lib.steps.fits import Job, load_fit
from recap_lib.steps.planning import usable_splits
from recap_lib.steps.study import Study


def prediction_rows(study: Study, model: str, jobs: Sequence[Job]) -> pd.DataFrame:
    """One model's part of predictions.csv."""
    parts = []
    for split, job in zip(usable_splits(study), jobs, strict=True):
        p, labels = load_fit(study.store, job.key)[0]["test"], [own.label for own in job.test]
        rows = {"model": model, "fold": split.fold, "case_id": [own.case_id for own in job.test]}
        if study.survival:
            rows |= {"time_days": [own.days for own in job.test], "event": labels, "risk": risk(p)}
        else:
            rows |= {"label": [job.classes[label] for label in labels]}
        names = HORIZONS if study.survival else job.classes
        parts.append(pd.DataFrame(rows | {f"p_{name}": p[:, i] for i, name in enumerate(names)}))
    return pd.concat(parts).sort_values(["case_id", "fold"], ignore_index=True)


def truth_and_probabilities(rows: pd.DataFrame) -> tuple[Outcome, np.ndarray]:
    """Rows of predictions.csv as arrays."""
    columns = [column for column in rows if column.startswith("p_")]
    if "event" in rows:
        truth: Outcome = Survival(rows["event"].to_numpy(), rows["time_days"].to_numpy())
    else:
        index = {column.removeprefix("p_"): i for i, column in enumerate(columns)}
        truth = Classes(rows["label"].map(index).to_numpy(), len(columns))
    return truth, rows[columns].to_numpy()


def resampled_scores(
    rows: pd.DataFrame, seed: int, *, majority: bool = False
) -> dict[str, np.ndarray]:
    """Each metric of one model's rows, on the cohort and on its resamples.

    Folds are pooled. Splits that test a patient more than once are scored apart, and averaged.
    """
    cases, patient = np.unique(rows["case_id"], return_inverse=True)
    counts, (truth, p) = metrics.resample(len(cases), seed), truth_and_probabilities(rows)
    folds = rows["fold"].to_numpy() * (len(cases) < len(rows))
    each: dict[str, list[np.ndarray]] = {}
    for own in (folds == fold for fold in np.unique(folds)):
        guess = metrics.majority_guess(truth[own]) if majority else p[own]
        with np.errstate(invalid="ignore"):  # a resample may hold none of a split's patients
            for name, values in metrics.score_all(
                truth[own], guess, counts[:, patient[own]]
            ).items():
                each.setdefault(name, []).append(values)
    return {
        name: np.mean([values for values in own if not np.isnan(values[0])] or own, 0)
        for name, own in each.items()
    }


def score(predictions: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """`model, metric, value, low, high` for each model, and for the majority guess."""
    models = dict(list(predictions.groupby("model", sort=False)))
    found = {model: resampled_scores(own, seed) for model, own in models.items()}
    found["majority"] = resampled_scores(next(iter(models.values())), seed, majority=True)
    rows = [
        (model, name, *metrics.estimate(values))
        for model, own in found.items()
        for name, values in own.items()
    ]
    return pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high"])
