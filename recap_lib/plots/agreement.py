"""How well predicted levels and numbers agree with the labels. Each figure takes predictions.csv,
and has a panel for each model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recap_lib.plots.style import GUIDE, confusion_grid, model_colour, notice, panels, shorten
from recap_lib.tasks.ordinal import Ordinal, mean_level, median_level

UNLABELLED = "Nothing to compare: no patient has a label that the models know."


def _by_model(
    rows: pd.DataFrame, width: float, height: float
) -> tuple[Figure, list[tuple[Axes, str, pd.DataFrame]]]:
    models = rows.groupby("model", sort=False)
    if not len(models):
        return notice(UNLABELLED), []
    figure, all_axes = panels(len(models), width, height, per_row=3 if len(models) in (5, 6) else 4)
    drawn = [(axes, str(model), of) for axes, (model, of) in zip(all_axes, models, strict=True)]
    for axes, model, _ in drawn:
        axes.set_title(shorten(model))
    return figure, drawn


def _levels(predictions: pd.DataFrame) -> tuple[Ordinal, pd.DataFrame]:
    """A row for each model and labelled patient, with the mean over seeds and splits."""
    task = Ordinal.of_table(predictions)
    known = predictions[task.targets(predictions) >= 0]
    patients = known.groupby(["model", "case_id", "label"], sort=False)
    return task, patients[[f"p_{level}" for level in task.classes]].mean().reset_index()


def _numbers(predictions: pd.DataFrame) -> pd.DataFrame:
    """The same for numbers."""
    known = predictions.assign(label=pd.to_numeric(predictions["label"], errors="coerce"))
    patients = known.groupby(["model", "case_id", "label"], sort=False)
    return patients["predicted"].mean().reset_index()


def _name_levels(axes: Axes, task: Ordinal) -> None:
    names = [shorten(level, 14) for level in task.classes]
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 5 else {}
    axes.set_xticks(range(len(names)), names, **slanted)
    axes.set_yticks(range(len(names)), names)


def _dots(axes: Axes, x: Any, y: Any, model: str) -> None:
    axes.plot(x, y, "o", color=model_colour(model), markersize=3, markeredgewidth=0, alpha=0.55)


def level_confusion(predictions: pd.DataFrame) -> Figure:
    """Patients by true and predicted level, shaded by their share of the true level."""
    task, rows = _levels(predictions)
    side = 1.6 + 0.32 * len(task.classes)
    figure, drawn = _by_model(rows, side, side + 0.1)
    for axes, _, patients in drawn:
        truth, probabilities = task.read(patients)
        counts = np.zeros((len(task.classes),) * 2, int)
        np.add.at(counts, (truth, median_level(probabilities)), 1)
        confusion_grid(axes, pd.DataFrame(counts, task.classes, task.classes))
    return figure


def level_spread(predictions: pd.DataFrame) -> Figure:
    """The mean of each patient's probabilities over the levels, by their true level."""
    task, rows = _levels(predictions)
    figure, drawn = _by_model(rows, 1.6 + 0.32 * len(task.classes), 2.9)
    for axes, model, patients in drawn:
        truth, probabilities = task.read(patients)
        expected, present = mean_level(probabilities), np.unique(truth)
        _dots(
            axes, truth + np.random.default_rng(0).uniform(-0.2, 0.2, len(truth)), expected, model
        )
        axes.boxplot(
            [expected[truth == level] for level in present],
            positions=present,
            widths=0.6,
            showfliers=False,
            medianprops={"color": "black"},
        )
        _name_levels(axes, task)
        axes.set(xlim=(-0.5, task.outputs + 0.5), ylim=(-0.1, task.outputs + 0.1))
        axes.set(xlabel="True level", ylabel="Expected level")
    return figure


def predicted_against_true(predictions: pd.DataFrame) -> Figure:
    """All panels, and both axes, have one scale."""
    figure, drawn = _by_model(rows := _numbers(predictions), 2.8, 2.9)
    ends = rows[["label", "predicted"]].min(axis=None), rows[["label", "predicted"]].max(axis=None)
    for axes, model, patients in drawn:
        axes.plot(ends, ends, **GUIDE)
        _dots(axes, patients["label"], patients["predicted"], model)
        axes.set(xlabel="Label", ylabel="Predicted", aspect="equal")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4))
    return figure


def bland_altman(predictions: pd.DataFrame) -> Figure:
    """Errors against the mean of label and prediction. The limits are 1.96 standard deviations."""
    figure, drawn = _by_model(_numbers(predictions), 2.9, 2.7)
    for axes, model, patients in drawn:
        errors = patients["predicted"] - patients["label"]
        _dots(axes, patients["label"] + errors / 2, errors, model)
        axes.axhline(errors.mean(), color="black", linewidth=0.8)
        for sign in (-1, 1) if len(errors) > 1 else ():
            axes.axhline(errors.mean() + sign * 1.96 * errors.std(), **GUIDE)
        axes.set(xlabel="Mean of label and prediction", ylabel="Predicted minus label")
        axes.xaxis.set_major_locator(MaxNLocator(4))
        if axes is not drawn[0][0]:
            axes.sharex(drawn[0][0])
            axes.sharey(drawn[0][0])
            axes.autoscale()
    return figure
