"""Where a model looked: on the slide, in its patches, and in the report."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recap_lib.core.titles import class_title
from recap_lib.plots.style import (
    BLUE,
    GREEN,
    ORANGE,
    SKY,
    YELLOW,
    letter_widths,
    panels,
    shorten,
    style_legend,
)
from recap_lib.plots.tissue import scale_bar, show_in_grey, show_slide, slide_panels, squares
from recap_lib.slides.marks import Marks
from recap_lib.slides.overview import Overview
from recap_lib.stats.metrics import percentiles
from recap_lib.tasks.base import ColourBar

LINE_CHARACTERS = 96
TINT = 0.45  # a map's opacity
VEIL: dict[str, Any] = {"color": "#E8DCC0", "alpha": 0.8}
SWATCH = {"marker": "s", "markersize": 8, "markeredgewidth": 0, "linestyle": ""}
BELOW: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 2}
MARK_COLOURS = (YELLOW, GREEN, SKY, ORANGE)  # none of them is a stain's


def _backdrop(
    axes: Axes, overview: Overview | None, coords: np.ndarray, side: int, *, grey: bool
) -> None:
    if overview:
        (show_in_grey if grey else show_slide)(axes, overview)
    else:
        (left, top), (right, bottom) = coords.min(0), coords.max(0) + side
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xlabel="x", ylabel="y")


def _ranks(axes: Axes, coords: np.ndarray, side: int, scores: np.ndarray, label: str) -> None:
    """Percentiles, since a few patches may take all the attention and leave the rest cold."""
    colours = squares(axes, coords, side, array=percentiles(scores), clim=(0, 100), alpha=TINT)
    _colour_bar(axes, colours, label)


def heatmap(
    overview: Overview | None,
    coords: np.ndarray,
    side: int,
    scores: np.ndarray,
    kept: np.ndarray,
    evidence: pd.Series | None = None,
    neutral: float = 0.5,
    marks: Mapping[str, Marks] | None = None,
    colour_bar: ColourBar | None = None,
    unseen: np.ndarray | None = None,
) -> Figure:
    """The slide with its `marks`, its patches' attention and `evidence`, and which were kept.

    `evidence` is named after its class, and favours that class above `neutral`. With `evidence`,
    the selection is drawn only if patches were dropped. The slide's panel needs pixels or marks.
    Tissue that was never embedded, at the corners `unseen`, is veiled.
    """
    titles = ["Slide", "Attention"] if overview or marks else ["Attention"]
    if evidence is not None:
        titles.append("Evidence")
    if evidence is None or not kept.all():
        titles.append("Selection")
    figure, all_axes = slide_panels(overview, titles, min(3.7, 12.4 / len(titles)), below=0.85)
    panel = dict(zip(titles, all_axes, strict=True))
    for title, axes in panel.items():
        _backdrop(axes, overview, coords, side, grey=title in ("Attention", "Evidence"))
    if unseen is not None and len(unseen):
        for title in panel.keys() - {"Slide"}:
            squares(panel[title], unseen, side, **VEIL)
        key = {"never looked at": SWATCH | VEIL}
        style_legend(panel["Attention"], key, loc="lower right", frameon=True)
    _ranks(panel["Attention"], coords, side, scores, "Score, as a percentile")
    if evidence is not None:
        _evidence(panel["Evidence"], coords, side, evidence, neutral, colour_bar)
    if marks:
        _marks(panel["Slide"], marks)
    if "Selection" in panel:
        _selection(panel["Selection"], coords, side, kept)
    return figure


def evidence_colours(neutral: float, bar: ColourBar | None) -> ScalarMappable:
    low, high = (bar.low, bar.high) if bar else (0, 1)
    margin = 1e-6 * (high - low)
    return ScalarMappable(
        TwoSlopeNorm(np.clip(neutral, low + margin, high - margin), low, high), "RdBu_r"
    )


def _evidence(
    axes: Axes,
    coords: np.ndarray,
    side: int,
    evidence: pd.Series,
    neutral: float,
    bar: ColourBar | None,
) -> None:
    """Without a `bar`, the evidence is a chance."""
    name = shorten(class_title(str(evidence.name)), 20)
    axes.set_title("Evidence: red is above the patient's" if bar else f"Evidence for {name}")
    bar = bar or ColourBar("Risk" if name == "risk" else f"Chance of {name}", 0, 1)
    scale = evidence_colours(neutral, bar)
    colours = squares(
        axes, coords, side, array=evidence, norm=scale.norm, cmap=scale.cmap, alpha=TINT
    )
    drawn = _colour_bar(axes, colours, f"{bar.title}, from the patch alone")
    drawn.ax.set_xscale("linear")
    if bar.ticks:
        drawn.set_ticks(
            range(len(bar.ticks)), labels=[shorten(class_title(name), 8) for name in bar.ticks]
        )
    else:
        drawn.set_ticks(MaxNLocator(4))


def _colour_bar(axes: Axes, colours: ScalarMappable, label: str) -> Colorbar:
    below = axes.inset_axes((0.1, -0.07 if not axes.axison else -0.25, 0.8, 0.04))
    return axes.figure.colorbar(colours, below, orientation="horizontal", label=label)


def _marks(axes: Axes, marks: Mapping[str, Marks]) -> None:
    axes.set_autoscale_on(False)
    keys = {}
    for colour, (kind, marked) in zip(cycle(MARK_COLOURS), marks.items()):
        size = 16 if len(marked.points) < 1000 else 1
        x, y = marked.points.T
        axes.scatter(x, y, s=size, c=colour, edgecolors="black", linewidths=size / 40)
        for ring in (ring for region in marked.regions for ring in region):
            axes.plot(*ring.T, color=colour, linewidth=1.2)
        keys[kind] = {"color": colour, "marker": "o", "markeredgecolor": "black", "linestyle": ""}
    names = [f"marked: {shorten(kind, 20)}".removesuffix(": marked") for kind in marks]
    style_legend(axes, keys, names, **BELOW, handletextpad=0.1)


def _selection(axes: Axes, coords: np.ndarray, side: int, kept: np.ndarray) -> None:
    keys = {}
    for name, chosen, colour, alpha in (
        ("kept", kept, BLUE, 0.15),
        ("dropped", ~kept, "0.15", 0.6),
    ):
        squares(axes, coords[chosen], side, color=colour, alpha=alpha)
        keys[f"{name} ({chosen.sum():,})"] = SWATCH | {"color": colour, "alpha": alpha}
    style_legend(axes, keys, **BELOW, handletextpad=0.1)


def word_map(
    overview: Overview | None, coords: np.ndarray, side: int, scores: np.ndarray, word: str
) -> Figure:
    title = f"The word \N{LEFT DOUBLE QUOTATION MARK}{word}\N{RIGHT DOUBLE QUOTATION MARK}"
    figure, (axes,) = slide_panels(overview, [title], 4.5, below=0.85)
    _backdrop(axes, overview, coords, side, grey=True)
    _ranks(axes, coords, side, scores, "Match, percentile")
    return figure


def steering(
    overview: Overview, coords: np.ndarray, side: int, scores: np.ndarray, from_report: np.ndarray
) -> Figure:
    """One slide under two reports: the report's term [2, N], and the whole score S [2, N]."""
    maps = {"The report's term": from_report, "Patch score S": scores}
    titles = ["Own report", *maps, "Another patient's report", *maps]
    figure, all_axes = slide_panels(overview, titles, 3.3, below=0, per_row=3)
    slides, *columns = np.array(all_axes).reshape(2, 3).T
    for axes in slides:
        show_slide(axes, overview)
    for column, values in zip(columns, maps.values(), strict=True):
        values = values - np.median(values, axis=1, keepdims=True)  # a softmax ignores a shift
        low, high = np.percentile(values, [1, 99])
        norm = Normalize(low, max(high, low + 1e-6))
        for axes, by_patch in zip(column, values, strict=True):
            show_in_grey(axes, overview)
            cells = squares(axes, coords, side, array=by_patch, norm=norm, alpha=TINT)
        figure.colorbar(cells, ax=list(column), shrink=0.6, label="Minus the slide's median")
    return figure


def extremes(most: np.ndarray, least: np.ndarray, mpp: float) -> Figure:
    """The most and the least attended patches, a row of each."""
    columns = max(len(most), len(least), 1)
    figure, all_axes = panels(2 * columns, 1.45, 1.5, columns, beside=0.3)
    for axes in all_axes:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for first, name, patches in ((0, "Most attended", most), (columns, "Least attended", least)):
        for place, pixels in enumerate(patches, first):
            all_axes[place].imshow(pixels)
        all_axes[first].set_ylabel(name)
        if len(patches):
            scale_bar(all_axes[first], patches.shape[2], mpp)
    return figure


def shaded_words(words: pd.Series) -> Figure:
    """A prompt, each word shaded by its weight."""
    places, line, column = [], 0, 0
    for word in words.index:
        if column and column + letter_widths(word) > LINE_CHARACTERS:
            line, column = line + 1, 0
        places.append((column, line))
        column += letter_widths(word) + 1
    figure, (axes,) = panels(1, 8, 0.24 * (line + 1) + 0.75)
    shades = ScalarMappable(Normalize(min(words.min(), 0), max(words.max(), 1e-9)), "Oranges")
    for (word, weight), (column, line) in zip(words.items(), places, strict=True):
        colour = shades.to_rgba(weight)
        axes.barh(line, letter_widths(word) + 0.6, 0.82, column - 0.3, color=colour)
        ink = "white" if sum(colour[:3]) < 1.45 else "black"
        options = {"family": "monospace", "fontsize": 8.5, "ha": "center", "va": "center"}
        axes.text(column + letter_widths(word) / 2, line, word, options, color=ink)
    axes.set(xlim=(-0.5, LINE_CHARACTERS + 0.5), ylim=(line + 0.5, -0.5))
    axes.set_axis_off()
    bar = axes.inset_axes((0, -0.16 / (0.24 * (line + 1)), 0.3, 0.08 / (0.24 * (line + 1))))
    figure.colorbar(
        shades, bar, orientation="horizontal", label="The word's weight", ticks=MaxNLocator(3)
    )
    return figure
