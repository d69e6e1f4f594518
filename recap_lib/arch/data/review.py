"""Figures cut into panels, and the table in which a person keeps or drops each of them."""

import hashlib
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from recap_lib.arch.data.figures import CaptionedFigure
from recap_lib.arch.data.panels import SUGGESTED, histology_score, split_panels
from recap_lib.arch.data.pictures import Box, Picture, decode, to_rgb
from recap_lib.core.errors import RecapError
from recap_lib.core.store import load_json, save_json

COLUMNS = ["image", "keep", "caption", "bag", "histology_score"]
SHOWN = 12


@dataclass(frozen=True)
class CutFigure:
    name: str
    rgb: np.ndarray
    boxes: list[Box]
    suggested: list[bool]


def cut_figures(figures: Iterable[CaptionedFigure], min_side_px: int, folder: Path) -> None:
    """Save each panel under `folder`/images. A name holds its content's hash, so a table that
    someone has edited never comes to point at other pixels.
    """
    rows, problems, examples = [], [], list[object]()
    (folder / "images").mkdir()
    for figure in figures:
        try:
            if figure.problem:
                raise RecapError(figure.problem)
            rgb = to_rgb(decode(io.BytesIO(figure.image), "its image"))
            if not (boxes := split_panels(rgb, min_side_px)):
                raise RecapError(f"no panel is {min_side_px} px or larger")
        except RecapError as error:
            problems.append((figure.name, str(error)))
            continue
        bag = f"{re.sub(r'[^A-Za-z0-9]+', '-', figure.name)[:60].strip('-')}_{_hash(figure.image)}"
        panels = [rgb[top:bottom, left:right] for left, top, right, bottom in boxes]
        scores = [histology_score(panel) for panel in panels]
        for number, (panel, score) in enumerate(zip(panels, scores, strict=True), 1):
            name = f"images/{bag}_{number}_{_hash(panel.tobytes())}.png"
            Image.fromarray(panel).save(folder / name, compress_level=1)
            keep = "yes" if score >= SUGGESTED else "no"
            rows.append((name, keep, figure.caption, bag, round(score, 2)))
        if len(examples) < SHOWN and (len(boxes) > 1 or not examples):
            Image.fromarray(rgb).save(folder / f"{len(examples)}.png", compress_level=1)
            examples.append((figure.name, boxes, [score >= SUGGESTED for score in scores]))
    save_json(folder / "cut.json", {"rows": rows, "problems": problems, "examples": examples})


def read_cut(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame, list[CutFigure]]:
    """The panels, the figures that gave none, and the first few that have several."""
    cut = load_json(folder / "cut.json")
    examples = [
        CutFigure(name, Picture(folder / f"{number}.png").rgb(), boxes, suggested)
        for number, (name, boxes, suggested) in enumerate(cut["examples"])
    ]
    panels = pd.DataFrame(cut["rows"], columns=COLUMNS).drop_duplicates("image")
    return panels, pd.DataFrame(cut["problems"], columns=["figure or document", "reason"]), examples


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:6]
