"""Where a model looked: on the slide, in its patches, and in the report."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from recap_lib.metrics import percentiles
from recap_lib.plots.style import BLUE, aspect, panels, scale_bar, show_slide, squares
from recap_lib.slides.overview import Overview

LINE_CHARACTERS = 96


def _backdrop(axes: Axes, overview: Overview | None, coords: np.ndarray, side: int) -> None:
    if overview:
        show_slide(axes, overview)
        return
    (left, top), (right, bottom) = coords.min(0), coords.max(0) + side
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xlabel="x", ylabel="y")


def _ranks(axes: Axes, coords: np.ndarray, side: int, scores: np.ndarray) -> ScalarMappable:
    """Percentiles, since a few patches may take all the attention and leave the rest cold."""
    ranks = percentiles(scores)
    options = {"cmap": "viridis", "clim": (0, 100), "linewidths": 0, "antialiased": False}
    return squares(axes, coords, side, array=ranks, alpha=0.72, **options)


def heatmap(
    overview: Overview | None, coords: np.ndarray, side: int, scores: np.ndarray, kept: np.ndarray
) -> Figure:
    """The slide, its patches' scores, and which were kept. Without pixels, the last two."""
    shape = aspect(overview) if overview else 0.8
    figure, all_axes = panels(3 if overview else 2, 3.6, 3.3 * shape + 0.45)
    for axes in all_axes:
        _backdrop(axes, overview, coords, side)
    all_axes[0].set_title("Slide")
    *_, scored, chosen = all_axes
    figure.colorbar(_ranks(scored, coords, side, scores), shrink=0.7, label="Score, percentile")
    scored.set_title("Patch scores")
    keys = {f"kept ({kept.sum():,})": (BLUE, 0.25), f"dropped ({(~kept).sum():,})": ("0.15", 0.7)}
    for own, (colour, alpha) in zip((kept, ~kept), keys.values(), strict=True):
        squares(
            chosen, coords[own], side, color=colour, alpha=alpha, linewidths=0, antialiased=False
        )
    swatches = [Patch(color=colour, alpha=alpha, linewidth=0) for colour, alpha in keys.values()]
    chosen.legend(swatches, keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, fontsize=8)
    chosen.set_title("Selection")
    return figure


def word_map(
    overview: Overview | None, coords: np.ndarray, side: int, scores: np.ndarray, word: str
) -> Figure:
    figure, (axes,) = panels(1, 5, 4 * (aspect(overview) if overview else 0.8) + 0.4)
    _backdrop(axes, overview, coords, side)
    figure.colorbar(_ranks(axes, coords, side, scores), shrink=0.7, label="Match, percentile")
    axes.set_title(f"The word \N{LEFT DOUBLE QUOTATION MARK}{word}\N{RIGHT DOUBLE QUOTATION MARK}")
    return figure


def extremes(most: np.ndarray, least: np.ndarray, mpp: float) -> Figure:
    """The most and the least attended patches, a row of each."""
    columns = max(len(most), len(least), 1)
    figure = Figure((1.45 * columns + 0.3, 3))
    rows = {"Most attended": most, "Least attended": least}
    for row, (name, own) in zip(
        figure.subplots(2, columns, squeeze=False), rows.items(), strict=True
    ):
        for axes in row:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, pixels in zip(row, own, strict=False):
            axes.imshow(pixels)
        row[0].set_ylabel(name)
        if len(own):
            scale_bar(row[0], own.shape[2], mpp)
    return figure


def shaded_words(words: pd.Series) -> Figure:
    """A prompt, each word shaded by its weight."""
    places, line, column = [], 0, 0
    for word in words.index:
        if column and column + len(word) > LINE_CHARACTERS:
            line, column = line + 1, 0
        places.append((column, line))
        column += len(word) + 1
    figure, (axes,) = panels(1, 8, 0.24 * (line + 1) + 0.75)
    shades = ScalarMappable(
        Normalize(min(words.min(), 0), max(words.max(), 1e-9)), colormaps["Oranges"]
    )
    for (word, weight), (column, line) in zip(words.items(), places, strict=True):
        colour = shades.to_rgba(weight)
        axes.barh(line, len(word) + 0.6, 0.82, column - 0.3, color=colour)
        ink = "white" if sum(colour[:3]) < 1.45 else "black"
        options = {"family": "monospace", "fontsize": 8.5, "ha": "center", "va": "center"}
        axes.text(column + len(word) / 2, line, word, options, color=ink)
    axes.set(xlim=(-0.5, LINE_CHARACTERS + 0.5), ylim=(line + 0.5, -0.5))
    axes.set_axis_off()
    bar = axes.inset_axes((0, -0.16 / (0.24 * (line + 1)), 0.3, 0.08 / (0.24 * (line + 1))))
    figure.colorbar(
        shades, bar, orientation="horizontal", label="The word's weight", ticks=MaxNLocator(3)
    )
    return figure
