"""Learning curves, and the quality of out-of-fold predictions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from recap_lib.names import MAJORITY
from recap_lib.params import Threshold
from recap_lib.plots.style import (
    GREY,
    GUIDE,
    MAX_COLOURED_CLASSES,
    confusion_grid,
    model_colour,
    panels,
    shorten,
)
from recap_lib.stats import metrics
from recap_lib.tasks import Task, metric_label
from recap_lib.tasks.subtype import Subtype, decisions


def learning_curves(curves: pd.DataFrame) -> Figure:
    """Prediction loss per network and fold, with each fold's checkpoint."""
    models = curves.groupby("model", sort=False)
    figure, all_axes = panels(len(models), 2.6, 2.8)
    for axes, (model, rows) in zip(all_axes, models, strict=True):
        colour = model_colour(model)
        for _, fold in rows.groupby(metrics.fits_of(rows)):
            axes.plot(fold["step"], fold["train_loss"], color=GREY, linewidth=0.8, linestyle=":")
            axes.plot(fold["step"], fold["validation_loss"], color=colour, linewidth=1)
        chosen = rows[rows["chosen"]]
        axes.scatter(chosen["step"], chosen["validation_loss"], s=18, color="black", zorder=3)
        axes.set(title=model, xlabel="Step", ylabel="Prediction loss")
        axes.set_ylim(0, 1.05 * curves[["train_loss", "validation_loss"]].max(axis=None))
    keys = {
        "training": Line2D([], [], color=GREY, linestyle=":"),
        "validation": Line2D([], [], color="black", linewidth=1),
        "checkpoint": Line2D([], [], color="black", marker="o", markersize=4, linestyle=""),
    }
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=3, fontsize=8)
    return figure


def intervals(axes: Axes, rows: pd.DataFrame, names: list[str]) -> None:
    """A dot with its interval for each row of `model, value, low, high`, from the top down."""
    places, colours = np.arange(len(rows)), [model_colour(model) for model in rows["model"]]
    axes.hlines(places, rows["low"], rows["high"], colours, linewidth=1.6)
    axes.scatter(rows["value"], places, s=22, c=colours, zorder=3)
    axes.set_yticks(places, names)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)


def scores(metrics: pd.DataFrame) -> Figure:
    """Each metric with its 95% interval. The dashed line is the majority guess."""
    by_horizon = metrics["metric"].str.contains(r"_\d")  # these are in the table
    groups = metrics[~by_horizon].groupby("metric", sort=False)
    figure, all_axes = panels(len(groups), 3.1, 0.7 + 0.3 * metrics["model"].nunique())
    for axes, (metric, rows) in zip(all_axes, groups, strict=True):
        intervals(axes, rows, list(rows["model"]))
        for guess in rows["value"][rows["model"] == MAJORITY]:
            axes.axvline(guess, **GUIDE)
        axes.set_xlabel(metric_label(metric))
        axes.tick_params(labelleft=axes is all_axes[0])
    return figure


def _decided(rows: pd.DataFrame, task: Task | None) -> tuple[np.ndarray, str]:
    """Each row's class, and by what rule if that is a threshold."""
    if "call" in rows:
        return decisions(rows), "at the run's threshold"
    if isinstance(task, Subtype) and task.threshold != Threshold():
        call = task.cut(task.threshold, rows["label"])
        if call and (threshold := call.choose(rows)) is not None:
            decided = task.at_threshold(call, threshold).decide(task.read(rows)[1])
            rule = f"{shorten(call.positive, 12)} from {threshold:.3g}"
            return np.take(task.classes, decided), rule
    return decisions(rows), ""


def confusion(predictions: pd.DataFrame, task: Task | None = None) -> Figure:
    """Patients by true and predicted class, shaded by their share of the true class.

    A patient counts once, shared among the seeds or splits that tested them. The decisions are
    those at the `task`'s threshold, if it has one.
    """
    names, models = Subtype.of_table(predictions).classes, predictions.groupby("model", sort=False)
    many = len(names) > MAX_COLOURED_CLASSES
    side = 1.7 + (0.25 if many else 0.4) * len(names)
    per_row = 2 if many else 4 if len(models) == 4 else 3
    figure, all_axes = panels(len(models), side + 0.2, side + 0.25, per_row)
    for axes, (model, rows) in zip(all_axes, models, strict=True):
        guessed, rule = _decided(rows, task)
        weights = 1 / rows.groupby("case_id")["label"].transform("size").to_numpy()
        counts = pd.crosstab(rows["label"].to_numpy(), guessed, weights, aggfunc="sum")
        confusion_grid(axes, counts.reindex(index=names, columns=names).fillna(0))
        axes.set(title=model, xlabel=f"Predicted\n{rule}".strip())
    return figure
