"""Counts of patients, slides and tokens."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recap_lib.plots.style import BLUE, GREY, ORANGE, class_colours, legend, panels, shorten


def classes(patients: pd.DataFrame, order: Sequence[str] = ()) -> Figure:
    """Patients per class, and the share of each class that has a report."""
    labels = patients["label"].replace("", "unlabelled")
    groups = patients.groupby(pd.Categorical(labels, _in_order(labels, order)), observed=True)
    figure, (left, right) = panels(2, 4, 0.9 + 0.35 * len(groups))
    names = [shorten(name) for name in groups.groups]
    colours = class_colours(patients["label"][patients["label"] != ""])
    bar_colours = [colours.get(name, GREY) for name in groups.groups]
    positions = np.arange(len(names))
    left.bar_label(left.barh(positions, groups.size(), color=bar_colours), padding=3)
    right.bar_label(
        right.barh(positions, 100 * groups["report"].mean(), color=bar_colours),
        fmt="%.0f",
        padding=3,
    )
    for axes, label in ((left, "Patients"), (right, "With a report (%)")):
        axes.set_yticks(positions, names)
        axes.set(xlabel=label, ylabel="Class")
        axes.invert_yaxis()
    right.set(xlim=(0, 108), ylabel="", yticklabels=[])
    return figure


def folds(table: pd.DataFrame, order: Sequence[str] = ()) -> Figure:
    """Each fold's patients by role and class."""
    figure, all_axes = panels(3, 3, 2.6)
    colours = class_colours(table["label"])
    colours = {name: colours[name] for name in _in_order(table["label"], order)}
    for axes, role in zip(all_axes, ("train", "validation", "test"), strict=True):
        rows = table[table["role"] == role]
        counts = pd.crosstab(rows["fold"], rows["label"])
        _stacked(axes, counts.reindex(columns=list(colours), fill_value=0), list(colours.values()))
        axes.set(title=role, xlabel="Fold", ylabel="Patients")
    legend(figure, colours)
    return figure


def coverage(table: pd.DataFrame) -> Figure:
    """Per class, the patients whose prompt holds report text, and those whose does not."""
    counts = table.set_index("label")
    figure, (axes,) = panels(1, 4.2 + 0.8 * len(counts), 2.8)
    colours = dict(zip(counts, (BLUE, ORANGE, GREY), strict=True))
    _stacked(axes, counts, list(colours.values()))
    axes.set(xlabel="Class", ylabel="Patients")
    legend(figure, colours)
    return figure


def label_coverage(table: pd.DataFrame) -> Figure:
    """Patients by the class that was read, or by the reason why none was."""
    figure, (axes,) = panels(1, 6, 1.0 + 0.28 * len(table))
    positions = np.arange(len(table))
    bars = axes.barh(positions, table["patients"], color=np.where(table["read"], BLUE, GREY))
    axes.bar_label(bars, padding=3)
    axes.set_yticks(positions, [shorten(outcome, 36) for outcome in table["outcome"]])
    axes.set(xlabel="Patients", xlim=(0, 1.1 * table["patients"].max()))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.invert_yaxis()
    legend(figure, {"labelled": BLUE, "abstained": GREY})
    return figure


def histogram(values: pd.Series, label: str, counted: str) -> Figure:
    """The distribution of a count, such as patches per slide."""
    figure, (axes,) = panels(1, 5, 2.5)
    step = max(1, int(np.ceil((values.max() - values.min() + 1) / 40)))
    edges = np.arange(values.min(), values.max() + step + 1, step) - 0.5
    axes.hist(values, edges.tolist(), color=BLUE)
    axes.set(xlabel=label, ylabel=counted)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return figure


def _in_order(labels: pd.Series, order: Sequence[str]) -> list[str]:
    present = {*labels}
    return [name for name in order if name in present] + sorted(present - {*order})


def _stacked(axes: Axes, counts: pd.DataFrame, colours: list[str]) -> None:
    positions, below = np.arange(len(counts)), counts.cumsum(axis=1) - counts
    for column, colour in zip(counts, colours, strict=True):
        axes.bar(positions, counts[column], bottom=below[column], color=colour)
    axes.set_xticks(positions, [shorten(str(name), 14) for name in counts.index])
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
