"""Slides, masks and patches."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import imread
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from recap_lib.plots.style import BLUE, GREEN, ORANGE, SKY, panels, shorten
from recap_lib.slides.overview import Overview
from recap_lib.slides.tissue import Segmentation


def slide_panels(
    overview: Overview | None,
    titles: Sequence[str],
    width: float,
    below: float = 0.3,
    per_row: int = 4,
) -> tuple[Figure, list[Axes]]:
    """A panel of the slide's shape, within what a page can show, for each title."""
    shape = np.clip(overview.rgb.shape[0] / overview.rgb.shape[1], 0.35, 1.4) if overview else 0.8
    figure, all_axes = panels(len(titles), width, width * shape + below, per_row)
    for axes, title in zip(all_axes, titles, strict=True):
        axes.set_title(title)
    return figure, all_axes


def show_slide(
    axes: Axes, overview: Overview, image: np.ndarray | None = None, **options: object
) -> None:
    """The overview, or an image of its size, in level-0 pixels and with a scale bar."""
    height, width = np.multiply(overview.rgb.shape[:2], overview.downsample)
    axes.imshow(overview.rgb if image is None else image, extent=(0, width, height, 0), **options)  # type: ignore[arg-type]
    axes.set_axis_off()
    scale_bar(axes, width, overview.mpp / overview.downsample)


def show_in_grey(axes: Axes, overview: Overview) -> None:
    """Under a map the tissue is grey, so that its stain does not shift the map's colours."""
    show_slide(axes, overview, overview.rgb.mean(2), cmap="gray", vmin=0, vmax=255)


def scale_bar(axes: Axes, width_px: float, mpp: float) -> None:
    quarter = width_px * mpp / 4
    power = 10 ** np.floor(np.log10(quarter))
    length = max(step * power for step in (1, 2, 5) if step * power <= quarter)
    label = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    bar = AnchoredSizeBar(
        axes.transData,
        length / mpp,
        label,
        "lower left",
        pad=0.2,
        sep=2,
        size_vertical=width_px / 150,
        fontproperties={"size": 7},
    )
    bar.patch.set(alpha=0.8, linewidth=0)
    axes.add_artist(bar)


def squares(axes: Axes, coords: np.ndarray, side: int, **options: Any) -> PolyCollection:
    """A square per patch, without an edge unless it is asked for, on a slide's axes."""
    corners = coords[:, None] + side * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    options = {"linewidths": 0, "antialiased": False, "rasterized": len(coords) > 2000} | options
    collection = PolyCollection(corners, **options)
    axes.add_collection(collection, autolim=False)
    return collection


def segmentation(overview: Overview, stages: Segmentation) -> Figure:
    """The stages from overview to contours."""
    titles = ("Overview", "Blurred saturation", "Threshold and closing", "Contours kept")
    figure, (first, second, third, fourth) = slide_panels(overview, titles, 2.5)
    show_slide(first, overview)
    show_slide(second, overview, stages.saturation, cmap="viridis", vmin=0)
    show_slide(third, overview, stages.closed, cmap="gray_r", vmin=0, vmax=1)
    show_slide(fourth, overview)
    ys, xs = ((np.arange(-1, n + 1) + 0.5) * overview.downsample for n in stages.mask.shape)
    fourth.set_autoscale_on(False)
    for area, colour in ((stages.pale, SKY), (stages.mask, GREEN), (stages.pen, ORANGE)):
        if area.any():
            fourth.contour(xs, ys, np.pad(area, 1), [0.5], colors=colour, linewidths=1.2)
    return figure


def patch_grid(overview: Overview, coords: np.ndarray, side: int) -> Figure:
    figure, (axes,) = slide_panels(overview, [f"{len(coords):,} patches"], 5.5)
    show_slide(axes, overview)
    width = 0.8 if len(coords) < 500 else 0.15
    squares(
        axes, coords, side, facecolors="none", edgecolors=BLUE, linewidths=width, antialiased=True
    )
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
