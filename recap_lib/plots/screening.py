"""A screen: which labels the slides predict, in which groups."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from recap_lib.core.titles import capitalised, column_title
from recap_lib.plots.forests import intervals, p_text, remark
from recap_lib.plots.style import BLUE, GREY, ORANGE, notice, panels, shorten, style_legend
from recap_lib.stats.screening import FALSE_DISCOVERY_RATE
from recap_lib.tasks import metric_label

MOST_ROWS = 30  # more questions are drawn as a map
ALONE: dict = {"color": ORANGE, "marker": "x", "markersize": 5, "linestyle": ""}


def screen(table: pd.DataFrame) -> Figure:
    """From screen.csv. Correlations are drawn as (1 + r) / 2 beside AUCs, so that 0.5 is chance."""
    if (tested := table.dropna(subset="p")).empty:
        return notice("No question has enough patients to be screened.")
    names = [*map(metric_label, metrics := tested["metric"].unique())]
    scores, is_mixed = ["value", "low", "high", "hospital_alone"], len(metrics) > 1
    tested = tested.assign(label=tested["label"].map(column_title).map(capitalised))
    if (rescaled := (tested["metric"] == "spearman") & is_mixed).any():
        tested.loc[rescaled, scores] = (1 + tested.loc[rescaled, scores]) / 2
        names[[*metrics].index("spearman")] = "(1 + Spearman) / 2"
    chance = 0 if [*metrics] == ["spearman"] else 0.5
    return (_forest if len(tested) <= MOST_ROWS else _map)(tested, " or ".join(names), chance)


def _forest(rows: pd.DataFrame, label: str, chance: float) -> Figure:
    rows = rows.sort_values("value", ascending=False)
    figure, (axes,) = panels(1, 6.2, 1 + 0.22 * len(rows))
    groups = " in " + rows["group"].astype(str).map(shorten) if rows["group"].nunique() > 1 else ""
    names = rows["label"].map(shorten) + groups + rows["patients"].map(" ({:,})".format)
    colours = np.where(rows["q"] < FALSE_DISCOVERY_RATE, BLUE, GREY)
    intervals(axes, rows.assign(colour=colours), names, [chance], label)
    axes.set_ylabel("Patients in brackets")
    axes.plot(rows["hospital_alone"], range(len(rows)), **ALONE)
    for place, q in enumerate(rows["q"]):
        remark(axes, place, p_text(q, "q"))
    keys = {f"Slides, q < {FALSE_DISCOVERY_RATE}": {"color": BLUE, "marker": "o", "markersize": 4}}
    keys |= {"Hospital alone": ALONE} if rows["hospital_alone"].notna().any() else {}
    style_legend(figure, keys, loc="outside upper center", ncols=2)
    return figure


def _map(rows: pd.DataFrame, label: str, chance: float) -> Figure:
    """A cell has its number if it is a finding."""
    values, q = (rows.pivot(index="group", columns="label", values=name) for name in ("value", "q"))
    found = q < FALSE_DISCOVERY_RATE
    order = [
        found.sum(axis=axis).sort_values(ascending=False, kind="stable").index for axis in (1, 0)
    ]
    values, found = values.loc[*order], found.loc[*order]
    figure, (axes,) = panels(1, 2.2 + 0.33 * values.shape[1], 1.6 + 0.22 * len(values))
    cells = axes.pcolormesh(values, cmap="Blues", vmin=chance, vmax=1, edgecolors="white")
    for row, column in np.argwhere(found):
        value = values.iloc[row, column]
        colour = "white" if value > (1 + chance) / 2 else "black"
        axes.text(
            column + 0.5, row + 0.5, f"{value:.2f}", ha="center", va="center", size=7, c=colour
        )
    axes.set_xticks(np.arange(values.shape[1]) + 0.5, [*map(shorten, values)], rotation=90, size=8)
    axes.set_yticks(np.arange(len(values)) + 0.5, [shorten(str(g)) for g in values.index], size=8)
    axes.set(ylim=(len(values), 0), facecolor="0.85")
    axes.set_title(f"Numbered: q < {FALSE_DISCOVERY_RATE}. Grey: not screened", size=8, loc="left")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(cells, label=label, shrink=0.6, extend="min")
    return figure
