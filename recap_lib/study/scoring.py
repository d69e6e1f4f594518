"""The table of predictions, and its scores."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.table import per_patient
from recap_lib.errors import RecapError
from recap_lib.outcomes import HORIZONS, Classes, Outcome, Survival, risk
from recap_lib.study.cohort import slide_table
from recap_lib.study.fits import Job, load_fit
from recap_lib.study.planning import usable_splits
from recap_lib.study.workspace import Study, once

Scores = dict[str, np.ndarray]  # each metric on the cohort, and then on its resamples


def prediction_rows(study: Study, model: str, jobs: Sequence[Job]) -> pd.DataFrame:
    """One model's part of predictions.csv."""
    parts = []
    for split, job in zip(usable_splits(study), jobs, strict=True):
        p = metrics.without_rounding_error(load_fit(study.store, job.key)[0]["test"])
        labels = [own.label for own in job.test]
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


@once
def held_out_groups(study: Study) -> pd.Series | None:
    """By `case_id`, the hospital or other group that the folds hold out whole; else None.

    Intervals resample these groups, since they are what a new site differs by.
    """
    slides, settings = slide_table(study), study.settings.folds
    column = "hospital" if settings.file else column_name(settings.group_by)
    splits = usable_splits(study)
    with suppress(RecapError, KeyError):  # published splits need not have hospitals
        groups = per_patient(slides, column).rename(column)
        tested = groups[sorted({case for split in splits for case in split.test})]
        apart = all(
            {*groups[list(split.test)]}.isdisjoint(groups[list(split.train)]) for split in splits
        )
        if apart and 1 < tested.nunique() < len(tested):
            return groups
    return None


def resamples(cases: Sequence[str], seed: int, groups: pd.Series | None = None) -> np.ndarray:
    """Counts with a column for each of `cases`."""
    if groups is None:
        return metrics.resample(len(cases), seed)
    return metrics.resample_groups(groups[list(cases)].tolist(), seed)


def resampled_scores(
    rows: pd.DataFrame, seed: int, *, majority: bool = False, groups: pd.Series | None = None
) -> Scores:
    """Each metric of one model's rows. `groups` are resampled in place of patients."""
    cases, patient = np.unique(rows["case_id"], return_inverse=True)
    (truth, p), folds = truth_and_probabilities(rows), pd.factorize(rows["fold"])[0]
    if majority:
        p, apart = p.astype(float), folds * (len(cases) < len(rows))
        for split in np.unique(apart):
            p[apart == split] = metrics.majority_guess(truth[apart == split])
    return metrics.score_splits(truth, p, resamples(cases.tolist(), seed, groups), folds, patient)


def score_models(
    predictions: pd.DataFrame, seed: int, groups: pd.Series | None = None
) -> dict[str, Scores]:
    """Each model's scores, and the majority guess's."""
    models = dict(list(predictions.groupby("model", sort=False)))
    scored = {model: resampled_scores(rows, seed, groups=groups) for model, rows in models.items()}
    first = next(iter(models.values()))
    return scored | {"majority": resampled_scores(first, seed, majority=True, groups=groups)}


def metrics_table(scored: Mapping[str, Scores]) -> pd.DataFrame:
    rows = [
        (model, name, *metrics.estimate(values))
        for model, scores in scored.items()
        for name, values in scores.items()
    ]
    return pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high"])


def differences_table(scored: Mapping[str, Scores], metric: str) -> pd.DataFrame:
    """Each model minus each `other` one that scores no higher, in pairs."""
    values = {
        model: s[metric] for model, s in scored.items() if metric in s and model != "majority"
    }
    ranked = sorted(values, key=lambda model: -values[model][0])
    rows = [
        (model, other, metric, *metrics.estimate(values[model] - values[other]))
        for model, other in combinations(ranked, 2)
    ]
    return pd.DataFrame(rows, columns=["model", "other", "metric", "value", "low", "high"])


def score(
    predictions: pd.DataFrame, seed: int = 0, groups: pd.Series | None = None
) -> pd.DataFrame:
    """`model, metric, value, low, high` for each model, and for the majority guess."""
    return metrics_table(score_models(predictions, seed, groups))
