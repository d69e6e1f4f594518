"""Counts of patients, slides and tokens."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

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
)


def classes(patients: pd.DataFrame, order: Sequence[str] = ()) -> Figure:
    """Patients per class, and the share of each class that has a report."""
    labels = patients["label"].replace("", "unlabelled")
    groups = patients.groupby(pd.Categorical(labels, _in_order(labels, order)), observed=True)
    figure, (left, right) = panels(2, 4, _bars_height(len(groups)))
    names = [shorten(name) for name in groups.groups]
    colours = class_colours(patients["label"][patients["label"] != ""])
    if len(colours) > MAX_COLOURED_CLASSES:
        colours = dict.fromkeys(colours, BLUE)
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
        axes.set(xlabel=label, ylabel="Class", ylim=(len(names) - 0.4, -0.6))
    right.set(xlim=(0, 108), ylabel="", yticklabels=[])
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
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    if not many:
        legend(figure, {name: colours[name] for name in names})
    return figure


def coverage(table: pd.DataFrame) -> Figure:
    """Per class, the patients whose prompt holds report text, and those whose does not."""
    counts = table.set_index("label")
    figure, (axes,) = panels(1, 7, _bars_height(len(counts)))
    colours, positions = dict(zip(counts, (BLUE, ORANGE, GREY), strict=True)), range(len(counts))
    for name, before in (counts.cumsum(axis=1) - counts).items():
        axes.barh(positions, counts[name], left=before, color=colours[name])
    axes.set_yticks(positions, [shorten(str(name)) for name in counts.index])
    axes.set(xlabel="Patients", ylabel="Class", ylim=(len(counts) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(figure, colours)
    return figure


def label_coverage(table: pd.DataFrame) -> Figure:
    """Patients by the class that was read, or by the reason why none was."""
    figure, (axes,) = panels(1, 6, _bars_height(len(table)))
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


def _bars_height(count: int) -> float:
    return 0.9 + min(0.35 * count, 1 + 0.19 * count)
