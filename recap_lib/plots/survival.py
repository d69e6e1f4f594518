"""Kaplan-Meier curves of risk groups."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from recap_lib.plots.style import BLUE, RED, panels
from recap_lib.survival import risk_curves

COLOURS = {"low risk": BLUE, "high risk": RED}
MAX_YEARS = 10


def kaplan_meier(curves: Mapping[str, pd.DataFrame], per_row: int = 4) -> Figure:
    """A panel for each title, from one model's rows of `steps.risk_curves`."""
    figure, all_axes = panels(len(curves), 2.7, 2.75, per_row)
    for axes, (title, model_curves) in zip(all_axes, curves.items(), strict=True):
        _panel(axes, model_curves)
        axes.set_title(title, fontsize=9)
    keys = [Line2D([], [], color=colour) for colour in COLOURS.values()]
    figure.legend(keys, COLOURS, loc="outside upper center", ncols=2)
    return figure


def risk_groups(predictions: pd.DataFrame) -> Figure:
    """The same from predictions.csv, with a panel for each model."""
    return kaplan_meier(dict(list(risk_curves(predictions).groupby("model", sort=False))))


def _panel(axes: Axes, curves: pd.DataFrame) -> None:
    last = min(MAX_YEARS, max(1, int(np.ceil(curves["years"].max()))))
    ticks = np.arange(0, last + 1, 2 if last > 5 else 1)
    for row, (group, curve) in enumerate(curves.groupby("group", sort=False)):
        colour = COLOURS[group]
        axes.step(curve["years"], curve["alive"], where="post", color=colour, linewidth=1.3)
        band = curve["years"], curve["low"], curve["high"]
        axes.fill_between(*band, step="post", color=colour, alpha=0.15, linewidth=0)
        at_risk = np.append(curve["at_risk"], 0)[np.searchsorted(curve["years"], ticks)]
        for tick, count in zip(ticks, at_risk, strict=True):
            options = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
            place = (tick, 0), (0, -37 - 9 * row)
            axes.annotate(count, *place, ha="center", fontsize=7, color=colour, **options)  # type: ignore[arg-type]
    p = curves["p"].iloc[0]
    log_rank = "no test" if np.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
    if p < 0.05 and curves["reversed"].iloc[0]:
        log_rank += ", reversed"
    axes.text(0.04, 0.05, f"Log-rank: {log_rank}", transform=axes.transAxes, fontsize=8)
    axes.set(xlim=(0, last), ylim=(0, 1.02), xticks=ticks, ylabel="Survival probability")
    axes.set_xlabel("Years; below, patients at risk", fontsize=8)
