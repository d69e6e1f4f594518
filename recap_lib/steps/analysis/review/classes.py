"""Each class against the rest, so that a rare one is not lost in the average."""

import numpy as np
import pandas as pd

from recap_lib.stats import fold_scores, metrics, resampling
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.steps.training.scoring import Evaluation
from recap_lib.tasks.subtype import decisions

COLUMNS = ["model", "class", "patients", "metric", "value", "low", "high"]


def _scores(
    positive: np.ndarray, predicted: np.ndarray, counts: np.ndarray, folds: np.ndarray
) -> resampling.Scores:
    """`predicted` [patients, 2] is the class's probability, and 1 where it was the decision."""
    p, called = predicted[:, 0], predicted[:, 1] == 1
    found, present, named = metrics.count_among(counts, [positive & called, positive, called])
    f1 = 2 * found / (present + named)
    return {
        "sensitivity": metrics.share(called, counts, positive),
        "specificity": metrics.share(~called, counts, ~positive),
        "precision": metrics.share(positive, counts, called),
        "f1": resampling.with_unseen_errors(f1, counts[0] @ (positive | called)),
        "auc": metrics.binary_auc(positive, p, counts, folds),
        "average_precision": metrics.average_precision(positive, p, counts, folds),
    }


def class_scores(evaluation: Evaluation) -> pd.DataFrame:
    """class_scores.csv. Empty unless the task predicts classes. A class that a model never names
    has no precision."""
    if not evaluation.task.outputs_are_classes:
        return pd.DataFrame(columns=COLUMNS)
    table, groups = [], evaluation.groups
    for model, rows in evaluation.rows.groupby("model", sort=False):
        for name in evaluation.task.classes:
            if (positive := (rows["label"] == name).to_numpy()).any():
                given = positive, np.stack([rows[f"p_{name}"], decisions(rows) == name], 1)
                scored = fold_scores.score_rows(_scores, rows, *given, evaluation.seed, groups)
                first = model, name, rows["case_id"][positive].nunique()
                estimates = Bootstrap(scored, Sampling.of(rows, groups), "auc", 0.5).estimates
                table += [(*first, key, *estimate) for key, estimate in estimates.items()]
    return evaluation.marked(pd.DataFrame(table, None, COLUMNS))
