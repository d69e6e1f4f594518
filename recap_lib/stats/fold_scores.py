"""A model's rows of predictions.csv as scores: over its folds, overlapping splits and seeds."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from recap_lib.stats.metrics import fold_members
from recap_lib.stats.resampling import Scores, resample_cases

ROUNDING_TOLERANCE = 1e-5  # probabilities that differ by a smaller share are the same prediction

Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], Scores]  # `Task.scores`


def without_rounding_error(probabilities: np.ndarray) -> np.ndarray:
    """One model's predictions. If they are all the same but for rounding, they are made equal:
    rounding follows a patient's place in the batch, and so the order of the table."""
    same = np.allclose(probabilities, probabilities[:1], rtol=ROUNDING_TOLERANCE, atol=0)
    return probabilities[[0] * len(probabilities)] if same else probabilities


def _score_once(
    scorer: Scorer, target: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
) -> Scores:
    predicted = predicted.astype(float)
    for members in fold_members(folds, len(folds)):
        predicted[members] = without_rounding_error(predicted[members])
    with np.errstate(invalid="ignore"):  # a resample may hold none of these patients
        scores = scorer(target, predicted, counts, folds)
    return {name: values for name, values in scores.items() if not np.isnan(values[0])}


def score_splits(
    scorer: Scorer,
    target: np.ndarray,
    predicted: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray,
    patients: np.ndarray,
) -> Scores:
    """Every metric that these rows allow. `patients` gives each row's column of `counts`.

    Splits that overlap are scored apart and averaged, as their authors report them. A patient with
    several rows in one fold counts once in all.
    """
    order = np.argsort(patients)
    if np.array_equal(patients[order], np.arange(counts.shape[1])):  # counts need not be copied
        return _score_once(scorer, target[order], predicted[order], counts, folds[order])
    tests, place, repeats = np.unique(
        np.stack([patients, folds], 1), axis=0, return_inverse=True, return_counts=True
    )
    counts = counts[:, patients] / repeats[place.ravel()]
    if len(tests) == len(np.unique(patients)):
        return _score_once(scorer, target, predicted, counts, folds)
    # The mean rests on all the patients, so a split counts as that many in `with_unseen_errors`.
    return mean_scores(
        _score_once(
            scorer,
            target[m],
            predicted[m],
            counts[:, m] * len({*patients}) / len({*patients[m]}),
            folds[m],
        )
        for m in fold_members(folds, len(folds))
    )


def score_rows(
    scorer: Scorer,
    rows: pd.DataFrame,
    target: np.ndarray,
    predicted: np.ndarray,
    seed: int,
    groups: pd.Series | None = None,
) -> Scores:
    """The same for one model's rows of predictions.csv, as the mean over its seeds."""
    counts = resample_cases(sorted(rows["case_id"].unique()), seed, groups)
    return over_seeds(score_seeds(scorer, rows, target, predicted, counts), seed)


def score_seeds(
    scorer: Scorer,
    rows: pd.DataFrame,
    target: np.ndarray,
    predicted: np.ndarray,
    counts: np.ndarray,
) -> list[Scores]:
    """Each seed's scores; one in all, if the seed changes no prediction. `counts` has a column for
    each patient, in the order of their ids."""
    patients, fits = pd.factorize(rows["case_id"], sort=True)[0], fits_of(rows)
    seeds = fold_members(np.asarray(rows.get("seed", np.zeros(len(rows)))), len(rows))
    if all(np.array_equal(predicted[m], predicted[seeds[0]]) for m in seeds):
        seeds = seeds[:1]
    return [
        score_splits(scorer, target[m], predicted[m], counts, fits[m], patients[m]) for m in seeds
    ]


def over_seeds(by_seed: Sequence[Scores], seed: int) -> Scores:
    """Each metric's mean: over all seeds for the cohort, and over drawn seeds for a resample.

    A resample draws one seed fewer than there are. Drawing all S would give only (S - 1) / S of
    the mean's variance, which matters when S is 2 or 3.
    """
    means = mean_scores(by_seed)
    for name, mean in means.items():
        values = np.array([scores[name] for scores in by_seed if name in scores])
        if (count := len(values)) > 1:
            drawn = np.random.default_rng([seed, count]).integers(
                count, size=(count - 1, len(mean))
            )
            mean[1:] = np.take_along_axis(values, drawn, 0).mean(0)[1:]
    return means


def one_seed(rows: pd.DataFrame) -> pd.DataFrame:
    """Of rows of predictions.csv, the first seed's: for what does not depend on the seed."""
    return rows[rows["seed"] == rows["seed"].min()] if "seed" in rows else rows


def splits_overlap(rows: pd.DataFrame) -> bool:
    """Whether one cross-validation of a model tests some patient more than once."""
    return bool(rows.filter(["model", "seed", "case_id"]).duplicated().any())


def fits_of(rows: pd.DataFrame) -> np.ndarray:
    """For rows of predictions.csv, a number for the fitted model that gave each."""
    columns = [name for name in ("seed", "fold") if name in rows]
    return rows.groupby(columns).ngroup().to_numpy() if columns else np.zeros(len(rows), int)


def mean_scores(repeats: Iterable[Scores]) -> Scores:
    """Each metric's mean over the splits, seeds or draws that have it."""
    by_name: dict[str, list[np.ndarray]] = {}
    for scores in repeats:
        for name, values in scores.items():
            by_name.setdefault(name, []).append(values)
    return {name: np.mean(values, 0) for name, values in by_name.items()}
