"""A model's own tensors, drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recap_lib.plots.style import BLUE, GREY, panels, shorten

MAX_NAMED_ROWS = 48


def _array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, float)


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
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if named:
        names = [shorten(name.removesuffix("</w>"), 14) for name in rows]
        axes.set_yticks(range(len(names)), names, fontsize=7)
    else:
        axes.set_ylabel(rows if isinstance(rows, str) else "")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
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
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
