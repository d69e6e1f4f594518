"""The gain over the covariates, and the patient flow diagram."""

import textwrap

import pandas as pd
from matplotlib.figure import Figure

from recap_lib.plots.fonts import AnyScriptFigure
from recap_lib.plots.style import GUIDE, notice, panels
from recap_lib.plots.training import intervals
from recap_lib.tasks import metric_label

LINE_INCHES, LINE_CHARACTERS = 0.16, 44


def gain(differences: pd.DataFrame) -> Figure:
    """From one metric's rows of `steps.gain`."""
    if differences.empty:
        return notice("There is no gain to show.")
    figure, (axes,) = panels(1, 5.5, 0.8 + 0.3 * len(differences))
    intervals(axes, differences, [f"{r.model} minus {r.other}" for r in differences.itertuples()])
    axes.axvline(0, **GUIDE)
    axes.set_xlabel(f"{metric_label(differences['metric'].iloc[0])}: difference")
    return figure


def flow(stages: pd.DataFrame) -> Figure:
    """From `steps.patient_flow`: a box a stage, and beside each arrow those who were left out."""
    boxes = []  # from the top: its text, and whether it stands aside
    for stage in stages.itertuples():
        if stage.left_out:
            boxes.append((_wrapped(f"{stage.left_out:,} left out: {stage.reason}"), True))
        counts = f"{stage.patients:,} patients, {stage.slides:,} slides"
        boxes.append((_wrapped(stage.stage, counts, stage.detail), False))
    heights = [(text.count("\n") + 3.2) * LINE_INCHES for text, _ in boxes]
    figure = AnyScriptFigure((6.6, sum(heights)))
    axes = figure.add_subplot(xlim=(0, 1), ylim=(sum(heights), 0))
    axes.set_axis_off()
    top, above, arrow = 0.0, None, {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8}
    for (text, aside), height in zip(boxes, heights, strict=True):
        middle, top = top + height / 2, top + height
        box = {"boxstyle": "square,pad=0.5", "fc": "0.95" if aside else "white", "lw": 0.8}
        place = {"ha": "left" if aside else "center", "va": "center"}
        drawn = axes.text(0.5 if aside else 0.26, middle, text, place, bbox=box)
        if aside:
            axes.annotate(
                "", (0, 0.5), (0.26, middle), drawn, "data", arrow | {"shrinkA": 0, "shrinkB": 5}
            )
            continue
        if above:
            axes.annotate(
                "", (0.5, 1), (0.5, 0), drawn, above, arrow | {"shrinkA": 5, "shrinkB": 5}
            )
        above = drawn
    return figure


def _wrapped(*lines: str) -> str:
    return "\n".join(textwrap.fill(line, LINE_CHARACTERS) for line in lines if line)
