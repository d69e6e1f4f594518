"""Ablations, the cost of inference, and projections of patients."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from recap_lib.plots.fonts import AnyScriptFigure
from recap_lib.plots.style import (
    BLUE,
    GREEN,
    GUIDE,
    MARKERS,
    ORANGE,
    PINK,
    RED,
    class_colours,
    legend_columns,
    marker,
    notice,
    shorten,
)
from recap_lib.plots.training import intervals
from recap_lib.tasks import metric_label, task_scored_by

METHOD_COLOURS = (BLUE, PINK, GREEN, ORANGE, RED)


def ablations(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each title's ablations.csv: each row minus the unchanged model."""
    main = {title: task_scored_by(ablated["metric"]).metric for title, ablated in tables.items()}
    shown = {
        title: ablated[ablated["metric"] == f"{main[title]}_difference"].set_index(["table", "row"])
        for title, ablated in tables.items()
    }
    rows = list(dict.fromkeys(row for ablated in shown.values() for row in ablated.index))
    if not rows:
        return notice("No differences to show: too few patients can be compared.")
    figure = AnyScriptFigure(
        (2.2 + (1.45 if len(shown) > 1 else 4) * len(shown), 0.9 + 0.17 * len(rows))
    )
    all_axes = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    parts = np.array([table for table, _ in rows])
    starts = np.flatnonzero(parts != np.append("", parts[:-1]))
    for axes, (title, ablated) in zip(all_axes, shown.items(), strict=True):
        intervals(axes, ablated.reindex(rows), [shorten(row, 36) for _, row in rows])
        axes.axvline(0, **GUIDE)
        for start in starts[1:]:
            axes.axhline(start - 0.5, color="0.8", linewidth=0.6)
        axes.set_title(title, fontsize=9)
        axes.set_xlabel(f"{metric_label(main[title])} difference", fontsize=8)
        axes.tick_params(labelsize=7.5, axis="both")
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(3 if len(shown) > 1 else 6))
    for start in starts:
        name = "Extra" if parts[start] == "extra" else f"Table {parts[start]}"
        place = all_axes[-1].get_yaxis_transform()
        all_axes[-1].text(1.03, start, name, transform=place, va="center", fontsize=8)
    return figure


def efficiency(measured: pd.DataFrame) -> Figure:
    """Each cost against the bag's size, a row per head."""
    costs = {"gflops": "GFLOP", "peak_mb": "Peak memory (MB)", "ms": "Time (ms)"}
    heads = measured.groupby("head", sort=False)
    figure = AnyScriptFigure((3 * len(costs), 2.6 * len(heads)))
    grid = figure.subplots(len(heads), len(costs), squeeze=False)
    for row, (head, of_head) in zip(grid, heads, strict=True):
        for axes, (cost, label) in zip(row, costs.items(), strict=True):
            methods = of_head.groupby("method", sort=False)
            for (method, line), colour, shape in zip(
                methods, METHOD_COLOURS, MARKERS, strict=False
            ):
                style = {"color": colour, "marker": shape, "markersize": 3, "linewidth": 1}
                axes.loglog(line["patches"], line[cost], label=method, **style)
            axes.set(title=f"{head.capitalize()} head", xlabel="Patches", ylabel=label)
            axes.set_xticks(
                sizes := of_head["patches"].unique(), [f"{n:,}" for n in sizes], fontsize=8
            )
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def projection(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A row for each title's umap.csv, and a panel per view."""
    columns = max(shown["view"].nunique() for shown in tables.values())
    keys_wide = legend_columns(max(shown["group"].nunique() for shown in tables.values()))
    side = 2.3 if keys_wide == 1 else 3.6
    figure = AnyScriptFigure((side * columns + 1.5 * keys_wide, (side + 0.15) * len(tables)))
    rows = figure.subfigures(len(tables), squeeze=False)[:, 0]
    widths = [side] * columns + [1.6 * keys_wide]
    for row, (title, table) in zip(rows, tables.items(), strict=True):
        *all_axes, key = row.subplots(1, columns + 1, width_ratios=widths)
        styles = _styles(table["group"])
        for axes, (view, shown) in zip(all_axes, table.groupby("view", sort=False), strict=False):
            for group, style in styles.items():
                points = shown[shown["group"] == group]
                axes.plot(points["x"], points["y"], **style)
            score, method = shown["separation"].iloc[0], shown["method"].iloc[0]
            separation = "too few to score" if np.isnan(score) else f"separation {score:z.2f}"
            axes.set_title(f"{view}: {separation}", fontsize=8.5)
            axes.set(xlabel=f"{method} 1", ylabel=f"{method} 2", xticks=[], yticks=[])
        for axes in (*all_axes[table["view"].nunique() :], key):
            axes.set_axis_off()
        counts = table.drop_duplicates("case_id")["group"].value_counts()
        names = [f"{shorten(group, 24)} ({counts[group]})" for group in styles]
        keys = [Line2D([], [], **style) for style in styles.values()]
        options = {"fontsize": 8, "alignment": "left", "handletextpad": 0.1, "ncols": keys_wide}
        key.legend(keys, names, title=title, loc="center left", borderaxespad=0, **options)
    return figure


def _styles(groups: pd.Series) -> dict[str, dict]:
    """Patients of unknown outcome are drawn first, and faintly."""
    unknown = [name for name in groups.unique() if name.startswith("censored")]
    colours = dict.fromkeys(unknown, "0.78") | class_colours(groups[~groups.isin(unknown)])
    shared = {"linestyle": "", "markersize": 3.6, "markeredgewidth": 0, "alpha": 0.85}
    return {
        name: {"color": colour, "marker": marker(i), **shared}
        for i, (name, colour) in enumerate(colours.items())
    }
