"""Learning curves, and the cost of inference."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from recap_lib.plots.style import (
    GREY,
    MARKERS,
    PALETTE,
    by_model,
    model_colour,
    panels,
    style_legend,
    table_panels,
)
from recap_lib.stats.fold_scores import fits_of

CURVES: dict[str, dict] = {
    "training": {"color": GREY, "linestyle": ":", "linewidth": 0.8},
    "validation": {"color": "black", "linewidth": 1},
    "checkpoint": {"color": "black", "marker": "o", "markersize": 4, "linestyle": ""},
}
COSTS = {"gflops": "GFLOP", "peak_mb": "Peak memory (MB)", "ms": "Time (ms)"}


def learning_curves(curves: pd.DataFrame) -> Figure:
    """Prediction loss per network and fold, with each fold's checkpoint."""
    figure, drawn = table_panels(by_model(curves), 2.6, 2.8)
    for axes, model, rows in drawn:
        for _, fold in rows.groupby(fits_of(rows)):
            axes.plot(fold["step"], fold["train_loss"], **CURVES["training"])
            axes.plot(fold["step"], fold["validation_loss"], color=model_colour(model), linewidth=1)
        axes.plot("step", "validation_loss", data=rows[rows["chosen"]], **CURVES["checkpoint"])
        top = 1.05 * curves[["train_loss", "validation_loss"]].max(axis=None)
        axes.set(xlabel="Step", ylabel="Prediction loss", ylim=(0, top))
    style_legend(figure, CURVES, loc="outside lower center", ncols=3)
    return figure


def efficiency(measured: pd.DataFrame) -> Figure:
    """Each cost against the bag's size, a row per head."""
    shown = [(head, cost) for head in measured["head"].unique() for cost in COSTS]
    figure, all_axes = panels(len(shown), 3, 2.6, len(COSTS))
    styles = {
        method: {"color": colour, "marker": shape, "markersize": 3, "linewidth": 1}
        for method, colour, shape in zip(
            measured["method"].unique(), PALETTE, MARKERS, strict=False
        )
    }
    sizes = measured["patches"].unique()
    for axes, (head, cost) in zip(all_axes, shown, strict=True):
        for method, line in measured[measured["head"] == head].groupby("method"):
            axes.loglog(line["patches"], line[cost], **styles[method])
        axes.set(title=f"{head.capitalize()} head", xlabel="Patches", ylabel=COSTS[cost])
        axes.set_xticks(sizes, [f"{n:,}" for n in sizes], fontsize=8)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    style_legend(figure, styles, loc="outside upper center", ncols=5)
    return figure
