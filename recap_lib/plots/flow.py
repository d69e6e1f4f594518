"""The patient flow diagram."""

import textwrap
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text

from recap_lib.plots.fonts import AnyScriptFigure

LINE_INCHES, LINE_CHARACTERS = 0.16, 32
ARROW = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 5, "shrinkB": 5}


def flow(stages: pd.DataFrame) -> Figure:
    """From flow.csv: a box a stage, and beside each arrow those who were left out. A held-out
    cohort branches off."""
    figure = AnyScriptFigure()
    figure.set_layout_engine("none")
    arm = stages.get("cohort", pd.Series("", stages.index))
    shared, bottom = _column(figure, stages[arm == ""], 0, 0, None)
    for name, x in (("Development", -1.3), ("Validation", 1.3)):
        _column(figure, stages[arm == name], x, bottom + 0.2, shared)
    figure.set_figwidth(figure.get_tightbbox().width)
    return figure


def _column(
    figure: Figure, stages: pd.DataFrame, x: float, top: float, above: Text | None
) -> tuple[Text | None, float]:
    """Its last box, and how far down it reaches. All is in inches."""

    def box(at: float, lines: list[str], colour: str = "white", ha: str = "center") -> Text:
        nonlocal top
        text = "\n".join(textwrap.fill(line, LINE_CHARACTERS) for line in lines if line)
        top += (height := (text.count("\n") + 3.2) * LINE_INCHES)
        frame = {"boxstyle": "square,pad=0.5", "fc": colour, "lw": 0.8}
        place: dict[str, Any] = {"ha": ha, "va": "center", "transform": figure.dpi_scale_trans}
        return figure.text(at, height / 2 - top, text, bbox=frame, **place)

    for stage in stages.itertuples():
        if stage.left_out:
            lines, outward = [f"{stage.left_out:,} {stage.reason}"], -1 if x < 0 else 1
            aside = box(x + 0.5 * outward, lines, "0.95", "right" if x < 0 else "left")
            ends = (x < 0, 0.5), (x, aside.get_position()[1]), aside, figure.dpi_scale_trans
            figure.add_artist(Annotation("", *ends, ARROW | {"shrinkA": 0}))
        counts = f"{stage.patients:,} patients, {stage.slides:,} slides"
        drawn = box(x, [stage.stage, counts, stage.detail])
        if above:
            figure.add_artist(Annotation("", (0.5, 1), (0.5, 0), drawn, above, ARROW))
        above = drawn
    return above, top
