"""Kaplan-Meier curves of risk groups, and predicted against observed risk."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recap_lib.cohort.endpoints import Endpoint
from recap_lib.core.titles import model_title
from recap_lib.plots.forests import p_text, ratio_text
from recap_lib.plots.probabilities import calibration_line
from recap_lib.plots.style import (
    BLUE,
    GUIDE,
    RED,
    Predicted,
    by_cohort,
    by_model,
    marker,
    notice,
    style_legend,
    table_panels,
)
from recap_lib.stats.survival import calibration_by_risk, in_years, risk_curves

COLOURS = {"low risk": BLUE, "high risk": RED}
MAX_YEARS = 10


def kaplan_meier(curves: Mapping[str, pd.DataFrame], per_row: int = 0) -> Figure:
    """A panel for each title, from one model's rows of `steps.risk_curves`."""
    if not curves:
        return notice("No patient has a time and an event, so there are no curves.")
    figure, drawn = table_panels(curves, 3.1, 3.3, per_row)
    for axes, title, model_curves in drawn:
        _panel(axes, model_curves)
        axes.set_title(model_title(title), fontsize=9, pad=26)
    keys = {group: {"color": colour} for group, colour in COLOURS.items()}
    style_legend(figure, keys, loc="outside upper center", ncols=2)
    return figure


def risk_groups(
    predictions: pd.DataFrame, groups: pd.Series | None = None, validation: Predicted | None = None
) -> Figure:
    """The same from predictions.csv, with a panel for each cohort and model."""
    curves = {
        cohort + model_title(model): rows
        for cohort, given in by_cohort((predictions, groups), validation).items()
        for model, rows in by_model(risk_curves(*given)).items()
    }
    return kaplan_meier(curves)


def _with_endpoint(label: str, endpoint: Endpoint) -> str:
    return "\n".join([label, *textwrap.wrap(endpoint.aside.strip(), 30, max_lines=2)])


def _panel(axes: Axes, curves: pd.DataFrame) -> None:
    last = min(MAX_YEARS, max(1, int(np.ceil(curves["years"].max()))))
    ticks = np.arange(0, last + 1, 2 if last > 5 else 1)

    def write(text: object, years: float, row: int, shift: float = 0, **options: object) -> None:
        place = (years, 0), (shift, -36 - 9 * row), ("data", "axes fraction"), "offset points"
        axes.annotate(str(text), *place, fontsize=7, **options)  # type: ignore[arg-type]

    write("At risk", 0, 0, -14, ha="right")
    for row, (group, curve) in enumerate(curves.groupby("group", sort=False), 1):
        colour = COLOURS[group]
        axes.step(curve["years"], curve["alive"], where="post", color=colour, linewidth=1.3)
        if "censored" in curve:
            ticked = curve[curve["censored"]]
            axes.plot(ticked["years"], ticked["alive"], "|", color=colour, ms=4, mew=0.5)
        band = curve["years"], curve["low"], curve["high"]
        axes.fill_between(*band, step="post", color=colour, alpha=0.15, linewidth=0)
        at_risk = np.append(curve["at_risk"], 0)[np.searchsorted(curve["years"], ticks)]
        write(group, 0, row, -14, ha="right", color=colour)
        for tick, count in zip(ticks, at_risk, strict=True):
            write(count, int(tick), row, ha="center", color=colour)
    axes.text(0.5, 1.02, _comparison(curves.iloc[0]), transform=axes.transAxes, ha="center", size=8)
    endpoint = Endpoint.of_table(curves)
    label = _with_endpoint("Share event-free", endpoint)
    label = "Survival probability" if endpoint.is_death else label
    axes.set(xlim=(0, last), ylim=(0, 1.02), xticks=ticks, xlabel="Years", ylabel=label)


def _comparison(test: pd.Series) -> str:
    log_rank = "no test" if np.isnan(test["p"]) else p_text(test["p"])
    if test["p"] < 0.05 and test["reversed"]:
        log_rank += ", reversed"
    ratio = ratio_text(*test[["hazard_ratio", "ratio_low", "ratio_high"]])
    return f"HR {ratio}\nLog-rank: {log_rank}"


def horizon_calibration(predictions: pd.DataFrame) -> Figure:
    """From predictions.csv: a panel for each model, and in it a line for each horizon."""
    table = calibration_by_risk(predictions).dropna()
    if table.empty:
        return notice("No patient was followed up to a horizon, so there is no calibration.")
    endpoint, horizons = Endpoint.of_table(predictions), sorted({*table["years"]})
    shades = colormaps["viridis"](np.linspace(0, 0.8, len(horizons)))
    styles = {
        years: {"color": shades[i], "marker": marker(i), "ms": 3.5, "linewidth": 1}
        for i, years in enumerate(horizons)
    }
    figure, drawn = table_panels(by_model(table), 3, 3)
    top = min(1, 1.05 * table[["predicted", "high"]].max(axis=None))
    event = "risk of death" if endpoint.is_death else "risk of an event"
    for axes, _, rows in drawn:
        axes.axline((0, 0), slope=1, **GUIDE)
        for years, points in rows.groupby("years"):
            calibration_line(axes, points, **styles[years])
        axes.set(xlim=(0, top), ylim=(0, top), ylabel="Observed (Kaplan-Meier)")
        axes.set_xlabel(_with_endpoint(f"Predicted {event}", endpoint))
    names = [f"by {in_years(years)}" for years in horizons]
    style_legend(figure, styles, names, loc="outside upper center", ncols=2 * min(len(drawn), 4))
    return figure
