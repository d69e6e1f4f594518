"""The table in which a person keeps or drops each panel, and edits its caption."""

import hashlib
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from recap_lib.captioning.augment import Box
from recap_lib.captioning.building.panels import SUGGESTED, histology_score, split_panels
from recap_lib.captioning.building.sources import Figure
from recap_lib.captioning.data.pictures import decode, to_rgb
from recap_lib.core.errors import RecapError
from recap_lib.core.files import atomic

COLUMNS = ["image", "keep", "caption", "bag", "histology_score"]
SHOWN = 12


@dataclass(frozen=True)
class Cut:
    name: str
    rgb: np.ndarray
    boxes: list[Box]
    suggested: list[bool]


@dataclass
class Review:
    panels: pd.DataFrame
    problems: list[tuple[str, str]] = field(default_factory=list)
    examples: list[Cut] = field(default_factory=list)  # the first few that have several panels


def cut_figures(figures: Iterable[Figure], folder: Path, min_side_px: int) -> Review:
    """Save each panel under `folder`/images. A name holds its content's hash, so a table that
    someone has edited never comes to point at other pixels.
    """
    rows, review = [], Review(pd.DataFrame())
    for figure in figures:
        try:
            if figure.problem:
                raise RecapError(figure.problem)
            rgb = to_rgb(decode(io.BytesIO(figure.image), "its image"))
            if not (boxes := split_panels(rgb, min_side_px)):
                raise RecapError(f"no panel is {min_side_px} px or larger")
        except RecapError as error:
            review.problems.append((figure.name, str(error)))
            continue
        bag = f"{re.sub(r'[^A-Za-z0-9]+', '-', figure.name)[:60].strip('-')}_{_hash(figure.image)}"
        panels = [rgb[top:bottom, left:right] for left, top, right, bottom in boxes]
        scores = [histology_score(panel) for panel in panels]
        for number, (panel, score) in enumerate(zip(panels, scores, strict=True), 1):
            name = f"images/{bag}_{number}_{_hash(panel.tobytes())}.png"
            if not (folder / name).exists():
                with atomic(folder / name) as temporary:
                    Image.fromarray(panel).save(temporary, "png", compress_level=1)
            rows.append(
                (name, "yes" if score >= SUGGESTED else "no", figure.caption, bag, round(score, 2))
            )
        if len(review.examples) < SHOWN and (len(boxes) > 1 or not review.examples):
            suggested = [score >= SUGGESTED for score in scores]
            review.examples.append(Cut(figure.name, rgb, boxes, suggested))
    review.panels = pd.DataFrame(rows, columns=COLUMNS).drop_duplicates("image")
    return review


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:6]
