"""The one style of all figures, and the pieces that several share."""

import textwrap
import unicodedata
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from recap_lib.core.kernel import show_figures
from recap_lib.core.titles import class_title, model_title
from recap_lib.names import MAJORITY, MODELS
from recap_lib.plots.fonts import AnyScriptFigure

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, RED, PINK, SKY, YELLOW = PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442"),
)
GREY = "#777777"
NAMED_COLOURS = {"blue": BLUE, "orange": ORANGE, "green": GREEN, "red": RED, "pink": PINK}
NAMED_COLOURS |= {"sky": SKY, "grey": GREY, "black": "#000000"}
Predicted = tuple[pd.DataFrame, pd.Series | None]  # predictions.csv, and the groups to resample
NOT_MODELS = (MAJORITY, "logistic")
USERS_COLOURS = ("#882255", "#332288", "#999933", "#44AA99")  # from Paul Tol's muted palette
MARKERS = "os^Dv<>"
PAGE_INCHES = 10.5  # scaled to 183 mm, its text of 8 points has 5.5
GUIDE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 0.8}  # a reference line
MAX_COLOURED_CLASSES = len(PALETTE)  # more are told apart by their place, or by a marker too

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
        "savefig.dpi": 170,
        "savefig.bbox": "tight",
        "pdf.fonttype": 42,
        "text.parse_math": False,  # a class or slide may have $ in its name
    }
)
show_figures()


def panels(
    count: int, width: float, height: float, per_row: int = 0, beside: float = 0
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `width` by `height` inches, with `beside` more for a key.
    By default a row has as many as stay legible on a page. The rows are evenly filled."""
    rows = -(-max(count, 1) // (per_row or max(1, int((PAGE_INCHES - beside) / width))))
    columns = -(-max(count, 1) // rows)
    figure = AnyScriptFigure((width * columns + beside, height * rows))
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def by_model(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return dict(list(rows.groupby("model", sort=False)))


def by_cohort(development: Predicted, validation: Predicted | None) -> dict[str, Predicted]:
    """By the start of a title, which is empty if there is only one."""
    return (
        {"Development: ": development, "Validation: ": validation}
        if validation
        else {"": development}
    )


def table_panels(
    tables: Mapping[str, pd.DataFrame],
    width: float,
    height: float,
    per_row: int = 0,
    beside: float = 0,
) -> tuple[Figure, list[tuple[Axes, str, pd.DataFrame]]]:
    """A titled panel for each of the `tables`, given together with its title and its table."""
    figure, all_axes = panels(len(tables), width, height, per_row, beside)
    for axes, title in zip(all_axes, tables, strict=True):
        axes.set_title(model_title(title))
    return figure, list(zip(all_axes, tables, tables.values(), strict=True))


def whole_ticks(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def count_grid(axes: Axes, counts: pd.DataFrame, shares: np.ndarray) -> None:
    """A table of counts, shaded by `shares` from 0 to 1. A large one leaves its zeros blank."""
    many = len(counts) > MAX_COLOURED_CLASSES
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts.to_numpy().round(1)):
        if count or not many:
            style = {"color": "white" if shares[row, column] > 0.6 else "black"}
            style |= {"ha": "center", "va": "center", "size": "x-small" if many else "medium"}
            axes.text(column, row, f"{count:g}", style, in_layout=False)
    columns, rows = (
        [shorten(class_title(name), 16) for name in names] for names in counts.axes[::-1]
    )
    upright = max(map(len, columns)) > (2 if many else 5)
    axes.set_xticks(range(len(columns)), columns, rotation=90 * upright)
    axes.set_yticks(range(len(rows)), rows)
    axes.spines[:].set_visible(False)


def notice(sentence: str) -> Figure:
    """In place of a figure that has nothing to show."""
    figure = AnyScriptFigure((6, 0.4))
    figure.text(0, 0.5, sentence, va="center")
    return figure


def class_colours(names: Iterable[str]) -> dict[str, str]:
    return {name: PALETTE[i % len(PALETTE)] for i, name in enumerate(sorted({*names}))}


def marker(place: int) -> str:
    """For the class at this place. Where the colours start again, they meet other markers."""
    return MARKERS[(place + place // len(PALETTE)) % len(MARKERS)]


def legend(figure: Figure, colours: Mapping[str, str]) -> None:
    swatches = [Patch(color=colour) for colour in colours.values()]
    figure.legend(
        swatches, [shorten(class_title(name)) for name in colours], loc="outside right upper"
    )


def style_legend(
    place: Figure | Axes, styles: Mapping[Any, Any], names: Sequence[str] = (), **options: Any
) -> None:
    """A line in each of the `styles`, under its key or else under one of the `names`."""
    keys = [Line2D([], [], **style) for style in styles.values()]
    place.legend(
        keys, names or [*map(model_title, styles)], fontsize=8, title_fontsize=8, **options
    )


def line_legend(axes: Axes, lines: Sequence[Artist], **options: Any) -> None:
    """Left to find them itself, matplotlib skips the lines whose label starts with `_`."""
    axes.legend(lines, [str(line.get_label()) for line in lines], **options)


def letter_widths(text: str) -> int:
    """A Chinese letter is as wide as two Latin ones."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def add_caption(figure: Figure, caption: str) -> None:
    """Above the figure. Matplotlib's own wrapping reads `$...$` as a formula, whatever is set."""
    letters = 15 * figure.get_figwidth() * len(caption) / max(letter_widths(caption), 1)
    figure.suptitle(textwrap.fill(caption, max(int(letters), 1)), fontsize=8, x=0.01, ha="left")


def model_colour(model: str) -> str:
    if model in MODELS:
        return NAMED_COLOURS[MODELS[model].line.split()[0]]
    if not isinstance(model, str) or model in NOT_MODELS:
        return GREY
    return USERS_COLOURS[zlib.crc32(model.encode()) % len(USERS_COLOURS)]


def model_line(model: str) -> dict[str, Any]:
    """Models of one kind share a colour, and differ in their dashes."""
    dashes = MODELS[model].line.partition(" ")[2] if model in MODELS else ""
    return {"color": model_colour(model), "linestyle": dashes or "-", "linewidth": 1.3}


def shorten(name: str, most: int = 28) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}\N{HORIZONTAL ELLIPSIS}"
