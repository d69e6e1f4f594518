"""Slides, masks and patches."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread

from recap_lib.plots.style import (
    BLUE,
    GREEN,
    ORANGE,
    SKY,
    aspect,
    panels,
    scale_bar,
    shorten,
    show_slide,
    squares,
)
from recap_lib.slides.overview import Overview
from recap_lib.slides.tissue import Segmentation


def segmentation(overview: Overview, stages: Segmentation) -> Figure:
    """The stages from overview to contours."""
    figure, (first, second, third, fourth) = panels(4, 2.5, 2.5 * aspect(overview) + 0.35)
    show_slide(first, overview)
    show_slide(second, overview, stages.saturation, cmap="viridis", vmin=0)
    show_slide(third, overview, stages.closed, cmap="gray_r", vmin=0, vmax=1)
    show_slide(fourth, overview)
    ys, xs = ((np.arange(-1, n + 1) + 0.5) * overview.downsample for n in stages.mask.shape)
    fourth.set_autoscale_on(False)
    for area, colour in ((stages.pale, SKY), (stages.mask, GREEN), (stages.pen, ORANGE)):
        if area.any():
            fourth.contour(xs, ys, np.pad(area, 1), [0.5], colors=colour, linewidths=1.2)
    titles = ("Overview", "Blurred saturation", "Threshold and closing", "Contours kept")
    for axes, title in zip(figure.axes, titles, strict=True):
        axes.set_title(title)
    return figure


def patch_grid(overview: Overview, coords: np.ndarray, side: int) -> Figure:
    figure, (axes,) = panels(1, 5.5, 5.5 * aspect(overview) + 0.3)
    show_slide(axes, overview)
    width = 0.8 if len(coords) < 500 else 0.15
    squares(axes, coords, side, facecolors="none", edgecolors=BLUE, linewidths=width)
    axes.set_title(f"{len(coords):,} patches")
    return figure


def patches(pixels: np.ndarray, mpp: float) -> Figure:
    """Patches [count, size, size, 3] side by side."""
    figure, all_axes = panels(len(pixels), 1.25, 1.3, per_row=8)
    for axes, patch in zip(all_axes, pixels, strict=True):
        axes.imshow(patch)
        axes.set_axis_off()
    if all_axes:
        scale_bar(all_axes[0], pixels.shape[2], mpp)
    return figure


def contact_sheet(pictures: Mapping[str, Path]) -> Figure:
    """Saved mask pictures by slide name."""
    figure, all_axes = panels(len(pictures), 2.5, 2.1)
    for axes, (name, path) in zip(all_axes, pictures.items(), strict=True):
        axes.imshow(imread(path))
        axes.set_title(shorten(name), fontsize=8)
        axes.set_axis_off()
    return figure
