"""Values with their 95% intervals, a row each: scores, paired differences and hazard ratios."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator, NullLocator

from recap_lib.core.titles import capitalised, class_title, column_title, model_title
from recap_lib.names import MAJORITY
from recap_lib.plots.fonts import AnyScriptFigure
from recap_lib.plots.style import (
    BLUE,
    GUIDE,
    NOT_MODELS,
    by_model,
    model_colour,
    notice,
    panels,
    shorten,
    table_panels,
)
from recap_lib.stats.resampling import Estimate
from recap_lib.tasks import metric_label, task_scored_by

MAX_RATIO = 100  # the axis ends at this ratio and at its inverse


def intervals(
    axes: Axes, rows: pd.DataFrame, names: Iterable[str], guides: Iterable[float], label: str
) -> None:
    """A dot with its interval for each row of `model, value, low, high`, from the top down, and a
    dashed line at each of the `guides`. Of panels side by side, the first names the rows."""
    places = np.arange(len(rows))
    colours = [*rows["colour"]] if "colour" in rows else [*map(model_colour, rows["model"])]
    axes.hlines(places, rows["low"], rows["high"], colours, linewidth=1.6)
    filled = np.where(rows.get("cohort", "") == "Validation", "white", colours)
    axes.scatter(rows["value"], places, s=22, c=filled, edgecolors=colours, zorder=3)
    for guide in guides:
        axes.axvline(guide, **GUIDE)
    axes.set_yticks([])
    if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        axes.set_yticks(places, names, fontsize=8)
    axes.tick_params(axis="y", length=0)
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=label, axisbelow=True)
    axes.grid(axis="x", color="0.92")


def remark(axes: Axes, row: int, text: str, edge: int = 1, points: int = 5) -> None:
    """So many `points` to the right of the panel's right `edge`, or with 0 of its left one."""
    place = (edge, row), (points, 0), ("axes fraction", "data"), "offset points"
    axes.annotate(text, *place, va="center", size=7.5, color="0.2")


def _divide(axes: Axes, parts: pd.Series) -> np.ndarray:
    """Draws a line between the rows' `parts`, and returns the first row of each."""
    starts = np.flatnonzero(parts != parts.shift())
    for start in starts[1:] if len(starts) < len(parts) else ():
        axes.axhline(start - 0.5, color="0.85", linewidth=0.6)
    return starts


def _stacked(figure: FigureBase, tables: Sequence[pd.DataFrame], sharex: bool) -> np.ndarray:
    """A panel for each table, one above the other, as tall as its rows need."""
    heights = [len(rows) + 0.5 for rows in tables]
    return figure.subplots(len(tables), squeeze=False, height_ratios=heights, sharex=sharex)[:, 0]


def _in_cohort(names: pd.Series, rows: pd.DataFrame) -> pd.Series:
    return names + ", " + rows["cohort"].str.lower() if "cohort" in rows else names


def scores(metrics: pd.DataFrame) -> Figure:
    """Each metric with its 95% interval. The dashed line is the majority guess."""
    metrics = metrics[~metrics["metric"].str.contains(r"_\d")]  # horizons are in the table
    metrics = metrics.assign(name=_in_cohort(metrics["model"].map(model_title), metrics))
    groups, names = metrics.groupby("metric", sort=False), metrics["name"].unique()
    figure, all_axes = panels(len(groups), 2.1, 0.7 + 0.26 * len(names), beside=1.6)
    for axes, (metric, rows) in zip(all_axes, groups, strict=True):
        guess = rows["value"][rows["model"] == MAJORITY][:1]
        label = metric_label(metric) + "\n(lower is better)" * (metric in ("brier", "mae"))
        intervals(axes, rows.set_index("name").reindex(names), names, guess, label)
    return figure


def gain(differences: pd.DataFrame) -> Figure:
    """From one metric's rows of gain.csv."""
    if differences.empty:
        return notice("There is no gain to show.")
    figure, (axes,) = panels(1, 7.5, 0.8 + 0.26 * len(differences))
    first, second = (differences[name].map(model_title) for name in ("model", "other"))
    label = f"{metric_label(differences['metric'].iloc[0])}: difference"
    intervals(
        axes, differences, _in_cohort(first + " \N{MINUS SIGN} " + second, differences), [0], label
    )
    axes.xaxis.set_major_locator(MaxNLocator(5))
    for place, row in enumerate(differences.itertuples()):
        remark(axes, place, str(Estimate(row.value, row.low, row.high)))
    return figure


def heatmap_scores(table: pd.DataFrame) -> Figure:
    """heatmap_scores.csv: a panel for each kind of mark and class."""
    groups = table.groupby(["mark", "label"], sort=False)
    figure, all_axes = panels(len(groups), 5.5, 0.9 + 0.24 * groups.size().max(), per_row=1)
    for axes, ((mark, label), rows) in zip(all_axes, groups, strict=True):
        intervals(
            axes,
            rows,
            rows["model"].map(model_title) + ": " + rows["map"],
            [0.5],
            "AUC for marked patches",
        )
        whom = f"{rows['patients'].max()} {shorten(class_title(label), 16)} patients"
        axes.set(title=f"{shorten(mark, 20)}, in {whom}", xlim=(0, 1))
    return figure


def audit(rows: pd.DataFrame) -> Figure:
    """The rows of `steps.readable`: AUCs on the left, paired differences on the right.

    In a panel, checks are named on the left, once each, and models on the right.
    """
    if rows.empty:
        return notice("Nothing to audit: too few patients can be compared.")
    task = task_scored_by(rows["metric"])
    name, is_paired = metric_label(task.metric), rows["metric"].str.endswith("_difference")
    is_part = is_paired & rows["check"].str.startswith("from_")
    rows = rows.assign(title=rows["question"], label=name, guide=float(task.chance))
    rows.loc[is_paired, ["title", "label", "guide"]] = "Paired differences", f"{name} difference", 0
    rows.loc[is_part, ["title", "label"]] = f"Where the score above {task.chance} comes from", name
    sides = rows[~is_paired], pd.concat([rows[is_part], rows[is_paired & ~is_part]])
    columns = [[of for _, of in side.groupby("title", sort=False)] for side in sides if len(side)]
    tallest = max(sum(len(checks) + 5 for checks in column) for column in columns)
    figure = AnyScriptFigure((5.4 * len(columns), 0.185 * tallest))
    halves = figure.subfigures(1, len(columns), squeeze=False)[0]
    for half, column in zip(halves, columns, strict=True):
        for axes, checks in zip(_stacked(half, column, column is columns[0]), column, strict=True):
            title, label, guide = checks[["title", "label", "guide"]].iloc[0]
            names = checks["what"].mask(checks["what"].duplicated(), "")
            intervals(axes, checks, names, [guide], label)
            _divide(axes, checks["what"])
            axes.set_title(title)
            axes.tick_params(labelbottom=True)
            for row, model in enumerate(checks["model"]):
                remark(axes, row, "" if model in NOT_MODELS else model_title(model))
    return figure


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
    width, ticks = (1.55, 3) if len(shown) > 1 else (4, 6)
    figure, drawn = table_panels(shown, width, 0.9 + 0.17 * len(rows), len(shown), beside=2.2)
    parts, names = pd.Series([table for table, _ in rows]), [shorten(row, 36) for _, row in rows]
    for axes, title, ablated in drawn:
        label = f"{metric_label(main[title])}\ndifference"
        intervals(axes, ablated.reindex(rows), names, [0], label)
        starts = _divide(axes, parts)
        axes.xaxis.set_major_locator(MaxNLocator(ticks))
    for start in starts:
        remark(axes, start, "Extra" if parts[start] == "extra" else f"Table {parts[start]}")
    return figure


def subgroups(scores: pd.DataFrame) -> Figure:
    """From `steps.subgroup_scores`: a panel a model. The dashed line is its score on everybody."""
    if scores["value"].isna().all():
        return notice("No subgroup has enough patients to be scored.")
    scores = scores[scores["pooled_into"] == ""]
    groups = scores.groupby(["by", "group"], sort=False)[["patients", "events", "value"]].first()
    names: dict[tuple[str, str], str] = {}  # of the rows, by variable and subgroup
    for by, rows in groups.groupby("by", sort=False):
        if by != "all":
            names["heading", by] = shorten(column_title(str(by))).upper()
        for row in rows.itertuples():
            events = "" if pd.isna(row.events) else f", {row.events:.0f}"
            names[row.Index] = f"{capitalised(shorten(row.Index[1], 34))} ({row.patients}{events})"
    figure, drawn = table_panels(by_model(scores), 2.6, 1 + 0.2 * len(names), beside=2.4)
    least, most = scores[["value", "low"]].min(axis=None), scores[["value", "high"]].max(axis=None)
    margin, label = 0.05 * (most - least) or 0.05, metric_label(scores["metric"].iloc[0])
    for axes, _, rows in drawn:
        aligned = rows.set_index(["by", "group"]).reindex([*names])
        overall = rows["value"][rows["by"] == "all"].dropna()
        intervals(axes, aligned, names.values(), overall, label)
        axes.set_xlim(least - margin, most + margin)
        for place in np.flatnonzero(aligned["patients"].notna() & aligned["value"].isna()):
            remark(axes, int(place), "too small to score", edge=0)
    counted = "Patients, events" if groups["events"].count() else "Patients"
    figure.supylabel(f"{counted} in brackets", fontsize=9)
    return figure


def p_value_text(p: float) -> str:
    return "" if np.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_text(p: float, name: str = "p") -> str:
    return f"{name} {'= ' * bool(p >= 0.001)}{p_value_text(p)}"


def ratio_text(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return "not estimable"
    ratio, first, last = (f"{x:.2f}" if 0.1 <= x < 100 else f"{x:.3g}" for x in (value, low, high))
    return f"{ratio} (no interval)" if np.isnan(low) else f"{ratio} ({first} to {last})"


def forest(table: pd.DataFrame) -> Figure:
    """From `term, value, low, high, p`, as `cox.hazard_ratios` gives; a panel for each `model`."""
    if table.empty:
        return notice("There is no hazard ratio to show.")
    ends = np.append(table[["value", "low", "high"]].to_numpy(float), [0.5, 2])
    low, high = np.clip([np.nanmin(ends) / 1.1, np.nanmax(ends) * 1.1], 1 / MAX_RATIO, MAX_RATIO)
    models = by_model(table.assign(model=table.get("model", ""), colour=BLUE))
    figure = AnyScriptFigure((7.6, 0.26 * len(table) + 0.35 * len(models) + 0.5))
    column = _stacked(figure, [*models.values()], sharex=True)
    for axes, (model, rows) in zip(column, models.items(), strict=True):
        axes.set(xscale="log", xlim=(low, high))
        axes.set_title(model_title(model), loc="left", fontsize=9)
        intervals(axes, rows, [shorten(str(term), 48) for term in rows["term"]], [1], "")
        for place, row in enumerate(rows.itertuples()):
            remark(axes, place, ratio_text(row.value, row.low, row.high))
            remark(axes, place, "" if np.isnan(row.p) else p_text(row.p), points=108)
    steps = (1, 2, 5) if high / low < 300 else (1,)
    ticks = [step * 10.0**power for power in range(-2, 3) for step in steps]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(low, high), xlabel="Hazard ratio, with its 95% interval")
    return figure
