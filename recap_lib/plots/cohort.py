"""Counts of patients, slides and tokens, and the patient flow diagram."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recap_lib.core.titles import class_title
from recap_lib.plots.style import (
    BLUE,
    GREY,
    MAX_COLOURED_CLASSES,
    ORANGE,
    class_colours,
    count_grid,
    legend,
    panels,
    shorten,
    whole_ticks,
)


def _name_bars(axes: Axes, names: Sequence[str], xlabel: str, ylabel: str = "") -> None:
    """For horizontal bars at 0, 1, 2 and so on, from the top down."""
    axes.set_yticks(range(len(names)), [shorten(class_title(name), 36) for name in names])
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(len(names) - 0.4, -0.6), xmargin=0.1)
    whole_ticks(axes.xaxis)


def classes(patients: pd.DataFrame, order: Sequence[str] = ()) -> Figure:
    """Patients per class, and the share of each class that has a report."""
    labels = patients["label"].replace("", "unlabelled")
    names, colours = _in_order(labels, order), class_colours({*patients["label"]} - {""})
    if len(colours) > MAX_COLOURED_CLASSES:
        colours = dict.fromkeys(colours, BLUE)
    figure, (left, right) = panels(2, 4, _bars_height(len(names)))
    reports = patients["report"].groupby(labels)
    for axes, values in ((left, reports.size()), (right, 100 * reports.mean())):
        bars = axes.barh(
            range(len(names)), values[names], color=[colours.get(n, GREY) for n in names]
        )
        axes.bar_label(bars, fmt="%.0f", padding=3)
    _name_bars(left, names, "Patients", "Class")
    _name_bars(right, [""] * len(names), "With a report (%)")
    right.set_xlim(0, 108)
    return figure


def folds(table: pd.DataFrame, order: Sequence[str] = ()) -> Figure:
    """Each fold's patients by role and class: as bars, or for many classes as counts, which are
    shaded by their share of the class."""
    names, colours = _in_order(table["label"], order), class_colours(table["label"])
    counts = pd.crosstab([table["role"], table["fold"]], table["label"])[names]
    many, count = len(names) > MAX_COLOURED_CLASSES, table["fold"].nunique()
    size = (1 + 0.35 * count, _bars_height(len(names))) if many else (3, 2.6)
    figure, all_axes = panels(3, *size)
    sizes = counts.groupby("fold").sum()
    for axes, role in zip(all_axes, ("train", "validation", "test"), strict=True):
        shown = counts.reindex([(role, fold) for fold in sizes.index], fill_value=0).loc[role]
        axes.set(title=role, xlabel="Fold", ylabel="" if many else "Patients")
        if many:
            count_grid(axes, shown.T, (shown / sizes.clip(lower=1)).to_numpy().T)
            axes.tick_params(labelleft=role == "train", length=0)
            continue
        for name, below in (shown.cumsum(axis=1) - shown).items():
            axes.bar(shown.index.astype(str), shown[name], bottom=below, color=colours[name])
        whole_ticks(axes.yaxis)
    if not many:
        legend(figure, {name: colours[name] for name in names})
    return figure


def coverage(table: pd.DataFrame) -> Figure:
    """Per class, the patients whose prompt holds report text, and those whose does not."""
    counts = table.set_index("label")
    figure, (axes,) = panels(1, 7, _bars_height(len(counts)))
    colours = dict(zip(counts, (BLUE, ORANGE, GREY), strict=True))
    for name, before in (counts.cumsum(axis=1) - counts).items():
        axes.barh(range(len(counts)), counts[name], left=before, color=colours[name])
    _name_bars(axes, counts.index, "Patients", "Class")
    legend(figure, colours)
    return figure


def label_coverage(table: pd.DataFrame) -> Figure:
    """Patients by the class that was read, or by the reason why none was."""
    figure, (axes,) = panels(1, 6, _bars_height(len(table)))
    colours = np.where(table["read"], BLUE, GREY)
    axes.bar_label(axes.barh(range(len(table)), table["patients"], color=colours), padding=3)
    _name_bars(axes, table["outcome"], "Patients")
    legend(figure, {"labelled": BLUE, "abstained": GREY})
    return figure


def field_coverage(table: pd.DataFrame) -> Figure:
    """The share of the reports that gave each field."""
    figure, (axes,) = panels(1, 6, _bars_height(len(table)))
    axes.bar_label(axes.barh(range(len(table)), table["% of reports"], color=BLUE), padding=3)
    _name_bars(axes, table["field"], "% of reports")
    axes.set_xlim(0, 108)
    return figure


def histogram(values: pd.Series, label: str, counted: str) -> Figure:
    """The distribution of a count, such as patches per slide."""
    figure, (axes,) = panels(1, 5, 2.5)
    step = max(1, int(np.ceil((values.max() - values.min() + 1) / 40)))
    edges = np.arange(values.min(), values.max() + step + 1, step) - 0.5
    axes.hist(values, edges.tolist(), color=BLUE)
    axes.set(xlabel=label, ylabel=counted)
    whole_ticks(axes.xaxis, axes.yaxis)
    return figure


def _in_order(labels: pd.Series, order: Sequence[str]) -> list[str]:
    present = {*labels}
    return [name for name in order if name in present] + sorted(present - {*order})


def _bars_height(count: int) -> float:
    return 0.9 + min(0.35 * count, 1 + 0.19 * count)
