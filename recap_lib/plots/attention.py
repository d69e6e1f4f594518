"""Where a model looked: on the slide, in its patches, and in the report."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from recap_lib.plots.fonts import AnyScriptFigure
from recap_lib.plots.style import (
    BLUE,
    GREEN,
    ORANGE,
    SKY,
    YELLOW,
    aspect,
    letter_widths,
    panels,
    scale_bar,
    shorten,
    show_slide,
    squares,
)
from recap_lib.slides.marks import Marks
from recap_lib.slides.overview import Overview
from recap_lib.stats.metrics import percentiles
from recap_lib.tasks.base import ColourBar

LINE_CHARACTERS = 96
TINT: dict[str, Any] = {"cmap": "viridis", "alpha": 0.45, "linewidths": 0, "antialiased": False}
VEIL: dict[str, Any] = {"color": "#E8DCC0", "alpha": 0.8, "linewidths": 0, "antialiased": False}
BELOW: dict[str, Any] = {
    "loc": "upper center",
    "bbox_to_anchor": (0.5, 0),
    "ncols": 2,
    "fontsize": 8,
}
MARK_COLOURS = (YELLOW, GREEN, SKY, ORANGE)  # none of them is a stain's


def _backdrop(
    axes: Axes, overview: Overview | None, coords: np.ndarray, side: int, *, grey: bool = False
) -> None:
    """Under a map the tissue is grey, so that its stain does not shift the map's colours."""
    if overview and grey:
        show_slide(axes, overview, overview.rgb.mean(2), cmap="gray", vmin=0, vmax=255)
    elif overview:
        show_slide(axes, overview)
    else:
        (left, top), (right, bottom) = coords.min(0), coords.max(0) + side
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xlabel="x", ylabel="y")


def _ranks(axes: Axes, coords: np.ndarray, side: int, scores: np.ndarray) -> ScalarMappable:
    """Percentiles, since a few patches may take all the attention and leave the rest cold."""
    return squares(axes, coords, side, array=percentiles(scores), clim=(0, 100), **TINT)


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
    width = min(3.7, 12.4 / len(titles))
    shape = aspect(overview) if overview else 0.8
    figure, all_axes = panels(len(titles), width, (width - 0.15) * shape + 0.95)
    panel = dict(zip(titles, all_axes, strict=True))
    for title, axes in panel.items():
        _backdrop(axes, overview, coords, side, grey=title in ("Attention", "Evidence"))
        axes.set_title(title)
        if unseen is not None and len(unseen) and title != "Slide":
            squares(axes, unseen, side, **VEIL)
    if unseen is not None and len(unseen):
        key = Patch(color=VEIL["color"], alpha=VEIL["alpha"], linewidth=0)
        panel["Attention"].legend(
            [key], ["never looked at"], loc="lower right", fontsize=7, frameon=True
        )
    _colour_bar(panel["Attention"], _ranks(panel["Attention"], coords, side, scores), "Percentile")
    if evidence is not None and colour_bar:
        _amounts(panel["Evidence"], coords, side, evidence, neutral, colour_bar)
    elif evidence is not None:
        norm = TwoSlopeNorm(float(np.clip(neutral, 1e-6, 1 - 1e-6)), 0, 1)
        options = TINT | {"array": evidence.to_numpy(), "norm": norm, "cmap": "RdBu_r"}
        name = shorten(str(evidence.name), 20)
        label = "Risk" if name == "risk" else f"Chance of {name}"
        _colour_bar(
            panel["Evidence"],
            squares(panel["Evidence"], coords, side, **options),
            f"{label}, from the patch alone",
        )
        panel["Evidence"].set_title(f"Evidence for {name}")
    if marks:
        _marks(panel["Slide"], marks)
    if "Selection" in panel:
        _selection(panel["Selection"], coords, side, kept)
    return figure


def _amounts(
    axes: Axes, coords: np.ndarray, side: int, evidence: pd.Series, neutral: float, bar: ColourBar
) -> None:
    margin = 1e-6 * (bar.high - bar.low)
    centre = float(np.clip(neutral, bar.low + margin, bar.high - margin))
    options = TINT | {"norm": TwoSlopeNorm(centre, bar.low, bar.high), "cmap": "RdBu_r"}
    colours = squares(axes, coords, side, array=evidence.to_numpy(), **options)
    drawn = _colour_bar(axes, colours, f"{bar.title}, from the patch alone")
    drawn.ax.set_xscale("linear")
    if bar.ticks:
        drawn.set_ticks(range(len(bar.ticks)), labels=[shorten(name, 8) for name in bar.ticks])
    else:
        drawn.set_ticks(MaxNLocator(4))
    axes.set_title("Evidence: red is above the patient's")


def _colour_bar(axes: Axes, colours: ScalarMappable, label: str) -> Colorbar:
    below = axes.inset_axes((0.1, -0.07 if not axes.axison else -0.25, 0.8, 0.04))
    return axes.figure.colorbar(colours, below, orientation="horizontal", label=label)


def _marks(axes: Axes, marks: Mapping[str, Marks]) -> None:
    axes.set_autoscale_on(False)
    keys = []
    for colour, marked in zip(cycle(MARK_COLOURS), marks.values()):
        size = 16 if len(marked.points) < 1000 else 1
        x, y = marked.points.T
        axes.scatter(x, y, s=size, c=colour, edgecolors="black", linewidths=size / 40)
        for ring in (ring for region in marked.regions for ring in region):
            axes.plot(*ring.T, color=colour, linewidth=1.2)
        keys.append(Line2D([], [], color=colour, marker="o", markeredgecolor="black", linestyle=""))
    names = [f"marked: {shorten(kind, 20)}".removesuffix(": marked") for kind in marks]
    axes.legend(keys, names, **BELOW, handletextpad=0.1)


def _selection(axes: Axes, coords: np.ndarray, side: int, kept: np.ndarray) -> None:
    keys = {f"kept ({kept.sum():,})": (BLUE, 0.15), f"dropped ({(~kept).sum():,})": ("0.15", 0.6)}
    for chosen, (colour, alpha) in zip((kept, ~kept), keys.values(), strict=True):
        options = {"color": colour, "alpha": alpha, "linewidths": 0, "antialiased": False}
        squares(axes, coords[chosen], side, **options)
    swatches = [Patch(color=colour, alpha=alpha, linewidth=0) for colour, alpha in keys.values()]
    axes.legend(swatches, keys, **BELOW)


def word_map(
    overview: Overview | None, coords: np.ndarray, side: int, scores: np.ndarray, word: str
) -> Figure:
    figure, (axes,) = panels(1, 5, 4 * (aspect(overview) if overview else 0.8) + 0.4)
    _backdrop(axes, overview, coords, side, grey=True)
    figure.colorbar(_ranks(axes, coords, side, scores), shrink=0.7, label="Match, percentile")
    axes.set_title(f"The word \N{LEFT DOUBLE QUOTATION MARK}{word}\N{RIGHT DOUBLE QUOTATION MARK}")
    return figure


def extremes(most: np.ndarray, least: np.ndarray, mpp: float) -> Figure:
    """The most and the least attended patches, a row of each."""
    columns = max(len(most), len(least), 1)
    figure = AnyScriptFigure((1.45 * columns + 0.3, 3))
    rows = {"Most attended": most, "Least attended": least}
    for row, (name, patches) in zip(
        figure.subplots(2, columns, squeeze=False), rows.items(), strict=True
    ):
        for axes in row:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, pixels in zip(row, patches, strict=False):
            axes.imshow(pixels)
        row[0].set_ylabel(name)
        if len(patches):
            scale_bar(row[0], patches.shape[2], mpp)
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
    shades = ScalarMappable(
        Normalize(min(words.min(), 0), max(words.max(), 1e-9)), colormaps["Oranges"]
    )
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
