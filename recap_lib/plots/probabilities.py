"""Precision, recall and calibration of each class's probability, from predictions.csv."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from recap_lib.params import Threshold
from recap_lib.plots.style import (
    GREY,
    class_colours,
    legend,
    line_legend,
    model_colour,
    model_dash,
    notice,
    panels,
    shorten,
)
from recap_lib.stats import metrics
from recap_lib.stats.cuts import Call
from recap_lib.tasks import Task
from recap_lib.tasks.subtype import Subtype

EDGES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)  # narrow at the ends, where most patients lie
FEWEST_IN_BIN = 5
RECALLS = np.linspace(0, 1, 201)


def shown_classes(predictions: pd.DataFrame, task: Task | None = None) -> list[str]:
    """Those with patients. Of two, the one that the `task`'s threshold finds says it all."""
    classes, labels = Subtype.of_table(predictions).classes, predictions["label"]
    if len(classes) == 2 and labels.nunique() == 2:
        call = Call.among(classes, task.threshold if task else Threshold(), labels)
        classes = (call.positive,) if call else classes
    return [name for name in classes if name in {*labels}]


def _precisions(rows: pd.DataFrame, name: str) -> np.ndarray:
    """At `RECALLS`: the folds' mean, each weighted by its patients of the class."""
    from sklearn.metrics import precision_recall_curve

    curves, weights = [], []
    for _, fold in rows.groupby(metrics.fits_of(rows)):
        if (positive := fold["label"] == name).any():
            precision, recall, _ = precision_recall_curve(positive, fold[f"p_{name}"])
            reached = np.searchsorted(recall[::-1], RECALLS.clip(1e-9))
            curves.append(precision[::-1][reached])
            weights.append(positive.sum())
    return np.average(curves, 0, weights)


def precision_recall(predictions: pd.DataFrame, task: Task | None = None) -> Figure:
    """A panel for each class against the rest."""
    models = dict(list(predictions.groupby("model", sort=False)))
    if not (names := shown_classes(predictions, task)):
        return notice("No precision-recall curve: no patient has one of the classes.")
    figure, all_axes = panels(len(names), 3.4, 3.2, per_row=3)
    figure.set_figwidth(figure.get_figwidth() + 1.3)
    labels = predictions.drop_duplicates("case_id")["label"]
    for axes, name in zip(all_axes, names, strict=True):
        for model, rows in models.items():
            style = {"color": model_colour(model), "linewidth": 1.3, "label": model}
            axes.plot(RECALLS, _precisions(rows, name), model_dash(model), **style)
        axes.axhline((labels == name).mean(), color=GREY, linestyle="--", linewidth=0.8)
        axes.set(title=f"{shorten(name)} ({(labels == name).sum()} of {len(labels)})")
        axes.set(xlabel="Recall (sensitivity)", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    corner = all_axes[min(len(names), 3) - 1]
    line_legend(
        corner, corner.lines[: len(models)], loc="upper left", bbox_to_anchor=(1, 1), fontsize=8
    )
    return figure


def reliability(predictions: pd.DataFrame, task: Task | None = None) -> pd.DataFrame:
    """For each model, class and band of probability: the mean `predicted` and the `observed` share,
    from `low` to `high`. A patient counts once, with their mean over seeds."""
    table, names = [], shown_classes(predictions, task)
    for model, rows in predictions.groupby("model", sort=False):
        for name in names:
            people = rows.groupby(["case_id", "label"])[f"p_{name}"].mean()
            for _, band in people.groupby(np.digitize(people, EDGES)):
                observed = metrics.wilson(
                    (band.index.get_level_values("label") == name).sum(), len(band)
                )
                table.append((model, name, len(band), band.mean(), *observed))
    columns = ["model", "class", "patients", "predicted", "observed", "low", "high"]
    return pd.DataFrame(table, columns=columns)


def calibration(predictions: pd.DataFrame, task: Task | None = None) -> Figure:
    """A panel for each model, and in it a line for each class."""
    table = reliability(predictions, task).query("patients >= @FEWEST_IN_BIN")
    if table.empty:
        return notice("No calibration curve: there are too few patients.")
    models, colours = table.groupby("model", sort=False), class_colours(table["class"])
    figure, all_axes = panels(len(models), 2.8, 2.8)
    figure.set_figwidth(figure.get_figwidth() + 1)
    for axes, (model, rows) in zip(all_axes, models, strict=True):
        axes.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=0.8)
        for name, points in rows.groupby("class"):
            x, colour = points["predicted"], colours[name]
            axes.vlines(x, points["low"], points["high"], colour, linewidth=0.8, alpha=0.5)
            axes.plot(x, points["observed"], "o-", color=colour, ms=3.5, lw=1, clip_on=False)
        axes.set(title=model, xlim=(0, 1), ylim=(0, 1))
        axes.set(xlabel="Predicted probability", ylabel="Observed share")
    legend(figure, colours)
    return figure
