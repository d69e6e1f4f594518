"""The audit on one sheet, the heatmaps' own scores, and the report's steering on a slide."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recap_lib.plots.fonts import AnyScriptFigure
from recap_lib.plots.style import (
    GUIDE,
    NOT_MODELS,
    aspect,
    notice,
    panels,
    shorten,
    show_slide,
    squares,
)
from recap_lib.plots.training import intervals
from recap_lib.slides.overview import Overview
from recap_lib.tasks import metric_label, task_scored_by


def audit(rows: pd.DataFrame) -> Figure:
    """The rows of `steps.readable`: AUCs on the left, paired differences on the right."""
    if rows.empty:
        return notice("Nothing to audit: too few patients can be compared.")
    differences = rows[rows["metric"].str.endswith("_difference")]
    task = task_scored_by(rows["metric"])
    name = metric_label(task.metric)
    parts = differences["check"].str.startswith("from_")
    aucs = rows.drop(differences.index)
    columns: list[list[tuple[str, pd.DataFrame, str, float]]] = [
        [
            (title, checks, name, task.chance)
            for title, checks in aucs.groupby("question", sort=False)
        ],
        [
            (f"Where the score above {task.chance} comes from", differences[parts], name, 0),
            ("Paired differences", differences[~parts], f"{name} difference", 0),
        ],
    ]
    columns = [kept for column in columns if (kept := [panel for panel in column if len(panel[1])])]
    tallest = max(sum(len(panel[1]) + 5 for panel in column) for column in columns)
    figure = AnyScriptFigure((5.4 * len(columns), 0.185 * tallest))
    for side, column in zip(
        figure.subfigures(1, len(columns), squeeze=False)[0], columns, strict=True
    ):
        heights = [len(panel[1]) + 0.5 for panel in column]
        all_axes = side.subplots(
            len(column), squeeze=False, height_ratios=heights, sharex=column is columns[0]
        )[:, 0]
        for axes, (title, checks, label, reference) in zip(all_axes, column, strict=True):
            _forest(axes, checks)
            axes.axvline(reference, **GUIDE)
            axes.set(title=title, xlabel=label)
            axes.tick_params(labelbottom=True)
    return figure


def _forest(axes: Axes, rows: pd.DataFrame) -> None:
    """Checks are named on the left, once each, and models on the right."""
    first = ~rows["what"].duplicated().to_numpy()
    intervals(axes, rows, list(rows["what"].where(first, "")))
    axes.tick_params(axis="y", length=0, labelsize=8)
    if not first.all():
        for place in np.flatnonzero(first)[1:]:
            axes.axhline(place - 0.5, color="0.85", linewidth=0.6)
    for place, model in enumerate(rows["model"]):
        if model not in NOT_MODELS:
            axes.text(
                1.01,
                place,
                model,
                transform=axes.get_yaxis_transform(),
                va="center",
                fontsize=7.5,
                color="0.25",
            )


def heatmap_scores(table: pd.DataFrame) -> Figure:
    """heatmap_scores.csv: a panel for each kind of mark and class."""
    groups = table.groupby(["mark", "label"], sort=False)
    figure, all_axes = panels(len(groups), 4.4, 0.9 + 0.24 * groups.size().max(), per_row=2)
    for axes, ((mark, label), rows) in zip(all_axes, groups, strict=True):
        intervals(axes, rows, list(rows["model"] + ": " + rows["map"]))
        axes.axvline(0.5, **GUIDE)
        whom = f"{rows['patients'].max()} {shorten(label, 16)} patients"
        axes.set(
            title=f"{shorten(mark, 20)}, in {whom}", xlabel="AUC for marked patches", xlim=(0, 1)
        )
    return figure


def steering(
    overview: Overview,
    coords: np.ndarray,
    side: int,
    scores: np.ndarray,
    from_report: np.ndarray,
    titles: tuple[str, str] = ("Own report", "Another patient's report"),
) -> Figure:
    """One slide under two reports: the report's term [2, N], and the whole score S [2, N]."""
    figure, all_axes = panels(6, 3.3, 2.7 * aspect(overview) + 0.3, per_row=3)
    grid = np.array(all_axes).reshape(2, 3)
    for axes, title in zip(grid[:, 0], titles, strict=True):
        show_slide(axes, overview)
        axes.set_title(title, fontsize=9)
    maps = (("The report's term", from_report), ("Patch score S", scores))
    for column, (title, values) in zip(grid.T[1:], maps, strict=True):
        values = values - np.median(values, axis=1, keepdims=True)  # a softmax ignores a shift
        low, high = np.percentile(values, [1, 99])
        for axes, by_patch in zip(column, values, strict=True):
            show_slide(axes, overview, overview.rgb.mean(2), cmap="gray", vmin=0, vmax=255)
            cells = squares(
                axes,
                coords,
                side,
                array=by_patch,
                cmap="viridis",
                alpha=0.5,
                linewidths=0,
                clim=(low, max(high, low + 1e-6)),
            )
            axes.set_title(title, fontsize=9)
        figure.colorbar(cells, ax=list(column), shrink=0.6, label="Minus the slide's median")
    return figure
