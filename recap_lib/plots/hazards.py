"""Hazard ratios as a forest plot."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from recap_lib.plots.fonts import AnyScriptFigure
from recap_lib.plots.style import BLUE, GUIDE, notice, shorten

MAX_RATIO = 100  # the axis ends at this ratio and at its inverse


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def ratio_text(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return "not estimable"
    ratio, first, last = (f"{x:.2f}" if 0.1 <= x < 100 else f"{x:.3g}" for x in (value, low, high))
    return f"{ratio} (no interval)" if np.isnan(low) else f"{ratio} ({first} to {last})"


def forest(table: pd.DataFrame) -> Figure:
    """From `term, value, low, high, p`, as `cox.hazard_ratios` gives; a panel for each `model`."""
    if table.empty:
        return notice("There is no hazard ratio to show.")
    models = list(table.groupby("model", sort=False)) if "model" in table else [("", table)]
    heights = [len(rows) for _, rows in models]
    figure = AnyScriptFigure((7, 0.26 * len(table) + 0.35 * len(models) + 0.5))
    column = figure.subplots(len(models), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (model, rows) in zip(column, models, strict=True):
        _panel(axes, rows)
        axes.set_title(str(model), loc="left", fontsize=9)
    ends = np.append(table[["value", "low", "high"]].to_numpy(float), [0.5, 2])
    low, high = np.clip([np.nanmin(ends) / 1.1, np.nanmax(ends) * 1.1], 1 / MAX_RATIO, MAX_RATIO)
    steps = (1, 2, 5) if high / low < 300 else (1,)
    ticks = [step * 10.0**power for power in range(-2, 3) for step in steps]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(low, high), xlabel="Hazard ratio, with its 95% interval")
    return figure


def _panel(axes: Axes, rows: pd.DataFrame) -> None:
    places = np.arange(len(rows))
    value, low, high, p = rows[["value", "low", "high", "p"]].to_numpy(float).T
    axes.set(xscale="log", xlim=(1 / MAX_RATIO, MAX_RATIO), ylim=(len(rows) - 0.5, -0.5))
    axes.axvline(1, **GUIDE)
    axes.hlines(places, low, high, color=BLUE, linewidth=1.3)
    axes.plot(value, places, "s", color=BLUE, markersize=4.5)
    axes.set_yticks(places, [shorten(str(term), 40) for term in rows["term"]])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    for row in places:
        ratio = ratio_text(value[row], low[row], high[row])
        for points, text in ((8, ratio), (112, "" if np.isnan(p[row]) else p_text(p[row]))):
            place = (1, row), (points, 0), ("axes fraction", "data"), "offset points"
            axes.annotate(text, *place, va="center", fontsize=8)
