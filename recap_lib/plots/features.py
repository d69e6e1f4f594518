"""What the frozen encoders made of patches and prompts."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recap_lib.plots.style import (
    GREY,
    MAX_COLOURED_CLASSES,
    aspect,
    class_colours,
    legend_columns,
    marker,
    panels,
    shorten,
    show_slide,
    squares,
)
from recap_lib.slides.overview import Overview


def _components(features: np.ndarray, count: int) -> np.ndarray:
    """The first principal components [N, count]; zeros where the rows span fewer."""
    centred = features - features.mean(0)
    axes = np.linalg.svd(centred[:: 1 + len(centred) // 2000], full_matrices=False)[2][:count]
    return np.pad(centred @ axes.T, ((0, 0), (0, count - len(axes))))


def feature_matrix(features: np.ndarray) -> Figure:
    """One bag: a row per patch, each feature minus its mean over the bag."""
    figure, (axes,) = panels(1, 7, 2.6)
    centred = features - features.mean(0)
    limit = float(np.percentile(np.abs(centred), 99)) or 1.0
    image = axes.imshow(centred, aspect="auto", cmap="RdBu_r", vmin=-limit, vmax=limit)
    axes.set(xlabel="Feature", ylabel="Patch")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    figure.colorbar(image, label="Value minus the bag's mean")
    return figure


def feature_map(overview: Overview, coords: np.ndarray, side: int, features: np.ndarray) -> Figure:
    """The slide, and its patches coloured by the first two principal components."""
    figure, (plain, *others) = panels(3, 3.4, 3.1 * aspect(overview) + 0.35)
    show_slide(plain, overview)
    plain.set_title("Slide")
    for number, (axes, values) in enumerate(
        zip(others, _components(features, 2).T, strict=True), 1
    ):
        show_slide(axes, overview)
        cells = squares(axes, coords, side, array=values, cmap="viridis", alpha=0.85, linewidths=0)
        figure.colorbar(cells, shrink=0.7)
        axes.set_title(f"Principal component {number}")
    return figure


def slide_scatter(means: pd.DataFrame, labels: pd.Series) -> Figure:
    """Slides by the principal components of their mean features. Both are indexed by slide."""
    points, slide_labels = _components(means.to_numpy(), 2), labels[means.index].to_numpy()
    colours, names = class_colours(labels[labels != ""]), sorted({*slide_labels})
    many, columns = len(colours) > MAX_COLOURED_CLASSES, legend_columns(len(names))
    figure, (axes,) = panels(1, 5.2 + many + 1.4 * (columns - 1), 3.6 + many)
    for place, name in enumerate(names):
        x, y = points[slide_labels == name].T
        shape = marker(place) if many else "o"
        axes.scatter(x, y, 12, color=colours.get(name, GREY), marker=shape, alpha=0.7, linewidths=0)
    axes.set(xlabel="Principal component 1", ylabel="Principal component 2")
    names = [shorten(name or "unlabelled") for name in names]
    figure.legend(axes.collections, names, loc="outside right upper", ncols=columns)
    return figure


def token_similarity(tokens: pd.DataFrame, most: int = 32) -> Figure:
    """Cosines between a prompt's first tokens, given their features indexed by their text."""
    tokens = tokens.head(most)
    unit = tokens.to_numpy() / np.linalg.norm(tokens.to_numpy(), axis=1, keepdims=True)
    figure, (axes,) = panels(1, 5.6, 4.8)
    figure.colorbar(axes.imshow(unit @ unit.T, cmap="viridis"), label="Cosine", shrink=0.8)
    names = [shorten(name.removesuffix("</w>"), 14) for name in tokens.index]
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set(xlabel="Token", ylabel="Token")
    return figure
