"""Features, a model's own tensors, and patients laid out by them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recap_lib.core.titles import class_title, model_title
from recap_lib.plots.fonts import AnyScriptFigure
from recap_lib.plots.style import (
    BLUE,
    GREY,
    class_colours,
    marker,
    panels,
    shorten,
    style_legend,
    whole_ticks,
)
from recap_lib.plots.tissue import show_in_grey, show_slide, slide_panels, squares
from recap_lib.slides.overview import Overview

MAX_NAMED_ROWS, MAX_TOKENS = 48, 32
LEGEND_ROWS = 16
DOT = {"linestyle": "", "markersize": 3.6, "markeredgewidth": 0, "alpha": 0.85}


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, float)


def _token_names(tokens: Sequence[str]) -> list[str]:
    return [shorten(token.removesuffix("</w>"), 14) for token in tokens]


def matrix(
    values: Any, title: str = "", rows: str | Sequence[str] = "", columns: str = ""
) -> Figure:
    """A two-dimensional array or tensor. `rows` names that axis, or each of its rows."""
    values, named = _array(values), not isinstance(rows, str) and len(rows) <= MAX_NAMED_ROWS
    figure, (axes,) = panels(1, 7, 1 + 0.11 * len(values) if named else 2.6)
    limit = float(np.percentile(np.abs(values), 99.5)) or 1.0
    signed = {"cmap": "RdBu_r", "vmin": -limit} if values.min() < 0 else {"cmap": "viridis"}
    figure.colorbar(axes.imshow(values, aspect="auto", vmax=limit, **signed))
    axes.set(title=f"{title} {list(values.shape)}".strip(), xlabel=columns)
    whole_ticks(axes.xaxis, axes.yaxis)
    if named:
        axes.set_yticks(range(len(rows)), _token_names(rows), fontsize=7)
    else:
        axes.set_ylabel(rows if isinstance(rows, str) else "")
    return figure


def per_patch(values: Any, label: str, kept: Any = None) -> Figure:
    """A value [N] for each patch of a bag. Patches that were not `kept` are grey."""
    values = _array(values)
    kept = np.ones(len(values)) if kept is None else _array(kept)
    figure, (axes,) = panels(1, 7, 1.9)
    colours, width = np.where(kept, BLUE, GREY), float(np.clip(300 / len(values), 0.5, 6))
    axes.vlines(np.arange(len(values)), 0, values, colours, linewidth=width)  # type: ignore[arg-type]
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel="Patch" if kept.all() else "Patch; grey if dropped", ylabel=label)
    whole_ticks(axes.xaxis)
    return figure


def feature_matrix(features: np.ndarray) -> Figure:
    """One bag: a row per patch, each feature minus its mean over the bag."""
    return matrix(features - features.mean(0), "Value minus the bag's mean", "Patch", "Feature")


def token_similarity(tokens: pd.DataFrame) -> Figure:
    """Cosines between a prompt's first tokens, given their features indexed by their text."""
    first, names = tokens.to_numpy()[:MAX_TOKENS], _token_names(tokens.index[:MAX_TOKENS])
    unit = first / np.linalg.norm(first, axis=1, keepdims=True)
    figure, (axes,) = panels(1, 5.6, 4.8)
    figure.colorbar(axes.imshow(unit @ unit.T), label="Cosine", shrink=0.8)
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set(xlabel="Token", ylabel="Token")
    return figure


def _components(features: np.ndarray, count: int) -> np.ndarray:
    """The first principal components [N, count]; zeros where the rows span fewer."""
    centred = features - features.mean(0)
    axes = np.linalg.svd(centred[:: 1 + len(centred) // 2000], full_matrices=False)[2][:count]
    return np.pad(centred @ axes.T, ((0, 0), (0, count - len(axes))))


def feature_map(overview: Overview, coords: np.ndarray, side: int, features: np.ndarray) -> Figure:
    """The slide, and its patches coloured by the first two principal components."""
    titles = ["Slide", "Principal component 1", "Principal component 2"]
    figure, (plain, *others) = slide_panels(overview, titles, 3.4, below=0.1)
    show_slide(plain, overview)
    for axes, values in zip(others, _components(features, 2).T, strict=True):
        show_in_grey(axes, overview)
        figure.colorbar(squares(axes, coords, side, array=values, alpha=0.85), shrink=0.7)
    return figure


def _styles(groups: pd.Series) -> dict[str, dict]:
    """Patients of unknown outcome are drawn first, and faintly."""
    faint = "censored", "unlabelled", "other, or no report"
    unknown = [name for name in groups.unique() if name.startswith(faint)]
    colours = dict.fromkeys(unknown, "0.78") | class_colours(groups[~groups.isin(unknown)])
    return {
        name: DOT | {"color": colour, "marker": marker(i)}
        for i, (name, colour) in enumerate(colours.items())
    }


def _scatter(axes: Axes, points: pd.DataFrame, styles: Mapping[str, dict], method: str) -> None:
    for group, style in styles.items():
        members = points[points["group"] == group]
        axes.plot(members["x"], members["y"], **style)
    axes.set(xlabel=f"{method} 1", ylabel=f"{method} 2")


def _legend_columns(entries: int) -> int:
    return max(1, -(-entries // LEGEND_ROWS))


def slide_scatter(means: pd.DataFrame, labels: pd.Series) -> Figure:
    """Slides by the principal components of their mean features. Both are indexed by slide."""
    points = pd.DataFrame(_components(means.to_numpy(), 2), means.index, ["x", "y"])
    points["group"] = labels.replace("", "unlabelled")
    styles = _styles(points["group"])
    columns = _legend_columns(len(styles))
    figure, (axes,) = panels(1, 4.2, 3.8, beside=1.4 * columns)
    _scatter(axes, points, styles, "Principal component")
    style_legend(figure, styles, [*map(shorten, styles)], loc="outside right upper", ncols=columns)
    return figure


def archive_map(points: pd.DataFrame) -> Figure:
    """Slides by `x` and `y`, in the style of their `group`."""
    styles = _styles(points["group"])
    columns = _legend_columns(len(styles))
    figure, (axes,) = panels(1, 6, 5.2, beside=1.7 * columns)
    _scatter(axes, points, styles, points["method"].iloc[0])
    axes.set(xticks=[], yticks=[])
    style_legend(figure, styles, [*map(shorten, styles)], loc="outside right upper", ncols=columns)
    return figure


def projection(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A row for each title's umap.csv, and a panel per view."""
    columns = max(shown["view"].nunique() for shown in tables.values())
    keys_wide = _legend_columns(max(shown["group"].nunique() for shown in tables.values()))
    side = 2.3 if keys_wide == 1 else 3.6
    figure = AnyScriptFigure((side * columns + 1.5 * keys_wide, (side + 0.15) * len(tables)))
    rows = figure.subfigures(len(tables), squeeze=False)[:, 0]
    widths = [side] * columns + [1.6 * keys_wide]
    for row, (title, table) in zip(rows, tables.items(), strict=True):
        *all_axes, key = row.subplots(1, columns + 1, width_ratios=widths)
        styles = _styles(table["group"])
        for axes, (view, shown) in zip(all_axes, table.groupby("view", sort=False), strict=False):
            _scatter(axes, shown, styles, shown["method"].iloc[0])
            score = shown["separation"].iloc[0]
            separation = "too few to score" if np.isnan(score) else f"separation {score:z.2f}"
            axes.set_title(f"{model_title(view)}: {separation}", fontsize=8.5)
            axes.set(xticks=[], yticks=[])
        for axes in (*all_axes[table["view"].nunique() :], key):
            axes.set_axis_off()
        counts = table.drop_duplicates("case_id")["group"].value_counts()
        names = [f"{shorten(class_title(group), 24)} ({counts[group]})" for group in styles]
        options = {"alignment": "left", "handletextpad": 0.1, "ncols": keys_wide}
        style_legend(key, styles, names, title=title, loc="center left", borderaxespad=0, **options)
    return figure
