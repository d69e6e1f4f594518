"""How well predicted classes, levels and numbers agree with the labels. Each figure takes
predictions.csv, and has a panel for each model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recap_lib.core.titles import class_title
from recap_lib.plots.style import (
    GUIDE,
    MAX_COLOURED_CLASSES,
    by_model,
    count_grid,
    model_colour,
    notice,
    shorten,
    table_panels,
)
from recap_lib.tasks import Task
from recap_lib.tasks.ordinal import Ordinal, mean_level, median_level
from recap_lib.tasks.subtype import Subtype, decisions


def _by_model(
    rows: pd.DataFrame, width: float, height: float
) -> tuple[Figure, list[tuple[Axes, str, pd.DataFrame]]]:
    if not (models := by_model(rows)):
        return notice("Nothing to compare: no patient has a label that the models know."), []
    return table_panels(models, width, height)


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


def _dots(axes: Axes, x: Any, y: Any, model: str) -> None:
    axes.plot(x, y, "o", color=model_colour(model), markersize=3, markeredgewidth=0, alpha=0.55)


def _decided(
    rows: pd.DataFrame, task: Task | None, threshold: float | None
) -> tuple[np.ndarray, str]:
    """Each row's class, and by what rule if that is a threshold."""
    if "call" in rows:
        return decisions(rows), "at the run's threshold"
    unasked = (
        task
        and len(task.classes) == 2
        and not (task.threshold.sensitivity or task.threshold.specificity)
    )
    if isinstance(task, Subtype) and not unasked:
        call = task.cut(task.threshold, rows["label"])
        if call and (threshold := threshold or call.choose(rows)) is not None:
            decided = task.at_threshold(call, threshold).decide(task.read(rows)[1])
            rule = f"{shorten(class_title(call.positive), 12)} from {threshold:.3g}"
            return np.take(task.classes, decided), rule
    return decisions(rows), ""


def _confusion(axes: Axes, counts: pd.DataFrame, names: tuple[str, ...]) -> None:
    """Rows are the true classes, and a cell is shaded by its share of its row."""
    counts = counts.reindex(index=names, columns=names).fillna(0)
    count_grid(axes, counts, counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy())
    axes.set(xlabel="Predicted", ylabel="True", aspect="equal")


def confusion(
    predictions: pd.DataFrame,
    task: Task | None = None,
    thresholds: Mapping[str, float] | None = None,
) -> Figure:
    """Patients by true and predicted class, shaded by their share of the true class.

    A patient counts once, shared among the seeds or splits that tested them. The decisions are
    those at each model's `thresholds`, if the `task` has an aim for them.
    """
    names = Subtype.of_table(predictions).classes
    side = 1.9 + (0.25 if len(names) > MAX_COLOURED_CLASSES else 0.4) * len(names)
    figure, drawn = _by_model(predictions, side, side)
    for axes, model, rows in drawn:
        guessed, rule = _decided(rows, task, (thresholds or {}).get(model))
        weights = 1 / rows.groupby("case_id")["label"].transform("size").to_numpy()
        counts = pd.crosstab(rows["label"].to_numpy(), guessed, weights, aggfunc="sum")
        _confusion(axes, counts, names)
        axes.set_xlabel(f"Predicted\n{rule}".strip())
    return figure


def level_confusion(predictions: pd.DataFrame) -> Figure:
    """Patients by true and predicted level, shaded by their share of the true level."""
    task, rows = _levels(predictions)
    side = 1.6 + 0.32 * len(task.classes)
    figure, drawn = _by_model(rows, side, side + 0.1)
    for axes, _, patients in drawn:
        truth, probabilities = task.read(patients)
        counts = pd.crosstab(*np.take(task.classes, [truth, median_level(probabilities)]))
        _confusion(axes, counts, task.classes)
    return figure


def level_spread(predictions: pd.DataFrame) -> Figure:
    """The mean of each patient's probabilities over the levels, by their true level."""
    task, rows = _levels(predictions)
    figure, drawn = _by_model(rows, 1.6 + 0.32 * len(task.classes), 2.9)
    names = [shorten(class_title(level), 14) for level in task.classes]
    for axes, model, patients in drawn:
        truth, probabilities = task.read(patients)
        expected = mean_level(probabilities)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(truth))
        _dots(axes, truth + jitter, expected, model)
        boxes, places = [expected[truth == level] for level in range(len(names))], range(len(names))
        axes.boxplot(boxes, sym="", positions=places, widths=0.6, medianprops={"color": "black"})
        axes.set_xticks(places, names, rotation=90 * (max(map(len, names)) > 5))
        axes.set_yticks(places, names)
        axes.set(xlabel="True level", ylabel="Expected level", ylim=(-0.1, task.outputs + 0.1))
    return figure


def predicted_against_true(predictions: pd.DataFrame) -> Figure:
    """All panels, and both axes, have one scale."""
    figure, drawn = _by_model(rows := _numbers(predictions), 2.8, 2.9)
    ends = rows[["label", "predicted"]].min(axis=None), rows[["label", "predicted"]].max(axis=None)
    for axes, model, patients in drawn:
        axes.plot(ends, ends, **GUIDE)
        _dots(axes, patients["label"], patients["predicted"], model)
        axes.set(xlabel="Label", ylabel="Predicted", aspect="equal")
        axes.locator_params(nbins=4)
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
        axes.locator_params("x", nbins=4)
        if axes is not drawn[0][0]:
            axes.sharex(drawn[0][0])
            axes.sharey(drawn[0][0])
            axes.autoscale()
    return figure
