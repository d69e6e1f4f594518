"""The patient flow diagram."""

import textwrap
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Annotation, OffsetFrom, Text
from matplotlib.transforms import Affine2D, Transform

from recap_lib.plots.fonts import AnyScriptFigure

LINE_INCHES, LINE_CHARACTERS = 0.16, 32
ARROW = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 5, "shrinkB": 5}


def flow(stages: pd.DataFrame) -> Figure:
    """From flow.csv: a box a stage, and beside each arrow those who were left out. A held-out
    cohort branches off."""
    figure, fitted = AnyScriptFigure((1, 1)), Affine2D()  # so a place is given in inches
    figure.set_layout_engine("none")
    arm, inches = stages.get("cohort", pd.Series("", stages.index)), fitted + figure.transFigure
    shared, bottom = _column(figure, inches, stages[arm == ""], 0, 0, None)
    for name, x in (("Development", -1.3), ("Validation", 1.3)):
        _column(figure, inches, stages[arm == name], x, bottom + 0.2, shared)
    drawn = figure.get_tightbbox().padded(0.15)
    fitted.translate(-drawn.x0, -drawn.y0).scale(1 / drawn.width, 1 / drawn.height)
    figure.set_size_inches(drawn.width, drawn.height)
    return figure


def _column(
    figure: Figure,
    inches: Transform,
    stages: pd.DataFrame,
    x: float,
    top: float,
    above: Text | None,
) -> tuple[Text | None, float]:
    """Its last box, and how far down it reaches."""

    def box(at: float, lines: list[str], colour: str = "white", ha: str = "center") -> Text:
        nonlocal top
        text = "\n".join(textwrap.fill(line, LINE_CHARACTERS) for line in lines if line)
        top += (height := (text.count("\n") + 3.2) * LINE_INCHES)
        frame = {"boxstyle": "square,pad=0.5", "fc": colour, "lw": 0.8}
        place: dict[str, Any] = {"ha": ha, "va": "center", "transform": inches}
        return figure.text(at, height / 2 - top, text, bbox=frame, **place)

    for stage in stages.itertuples():
        if stage.left_out:
            lines, outward = [f"{stage.left_out:,} {stage.reason}"], -1 if x < 0 else 1
            aside = box(x + 0.5 * outward, lines, "0.95", "right" if x < 0 else "left")
            ends = (x < 0, 0.5), (x, aside.get_position()[1]), aside, inches
            figure.add_artist(Annotation("", *ends, ARROW | {"shrinkA": 0}))
        counts = f"{stage.patients:,} patients, {stage.slides:,} slides"
        drawn = box(x, [stage.stage, counts, stage.detail])
        if above:
            figure.add_artist(
                Annotation(
                    "", (0, 5), (0.5, 0), OffsetFrom(drawn, (0.5, 1)), above, ARROW | {"shrinkB": 0}
                )
            )
        above = drawn
    return above, top
