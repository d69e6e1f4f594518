"""Cutting a figure into panels, and guessing which of them are histology."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage

from recap_lib.arch.data.pictures import Box

PAPER = 242  # a pixel whose darkest channel is above this is the page
SUGGESTED = 0.5  # the histology score from which a panel is marked to keep


def split_panels(rgb: np.ndarray, min_side_px: int) -> list[Box]:
    """The boxes of a figure's panels, in reading order.

    Lettering and leader lines are erased first, so that they do not connect panels. The rest is
    cut at blank gutters, and then wherever a straight edge runs right across it.
    """
    stroke = np.ones((max(3, max(rgb.shape) // 150) | 1,) * 2, np.uint8)
    ink = cv2.morphologyEx((rgb.min(2) <= PAPER).astype(np.uint8), cv2.MORPH_OPEN, stroke)
    parts = ndimage.find_objects(ndimage.label(ink, np.ones((3, 3)))[0])
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in parts]
    boxes = _merged([box for box in boxes if _side(box) >= min_side_px / 2])
    panels = [panel for box in boxes for panel in _cut(rgb, ink, box, min_side_px)]

    def reading_order(panel: Box) -> tuple[int, int]:
        row_top = min(other[1] for other in panels if _same_row(panel, other))
        return row_top, panel[0]

    return sorted(panels, key=reading_order)


def _side(box: Box) -> int:
    return min(box[2] - box[0], box[3] - box[1])


def _area(box: Box) -> int:
    return (box[2] - box[0]) * (box[3] - box[1])


def _same_row(a: Box, b: Box) -> bool:
    return a[1] <= (b[1] + b[3]) / 2 <= a[3] and b[1] <= (a[1] + a[3]) / 2 <= b[3]


def _merged(boxes: list[Box]) -> list[Box]:
    """Pieces of tissue that lie mostly within another's box are one micrograph."""
    kept: list[Box] = []
    for box in sorted(boxes, key=_area, reverse=True):
        for index, larger in enumerate(kept):
            low, high = np.minimum(box, larger), np.maximum(box, larger)
            overlap = np.maximum(0, low[2:] - high[:2]).prod()
            if overlap > 0.6 * _area(box):
                kept[index] = (*low[:2].tolist(), *high[2:].tolist())
                break
        else:
            kept.append(box)
    return kept


def _cut(rgb: np.ndarray, ink: np.ndarray, box: Box, min_side_px: int) -> Iterator[Box]:
    left, top, right, bottom = box
    if _side(box) < min_side_px:
        return
    pixels = rgb[top:bottom, left:right].astype(np.int16)
    for horizontal in (True, False):
        lines = pixels if horizontal else pixels.transpose(1, 0, 2)
        jump = np.abs(lines[2:] - lines[:-2]).max(2)
        straight = (jump > 20).mean(1)
        nearby = ndimage.maximum_filter(straight, footprint=np.abs(np.arange(-10, 11)) > 4)
        seams = np.flatnonzero((straight > 0.85) & (straight - nearby > 0.15)) + 1
        seams = seams[(seams >= min_side_px / 2) & (seams <= len(lines) - min_side_px / 2)]
        if len(seams):
            seam = int(seams[straight[seams - 1].argmax()]) + (top if horizontal else left)
            if horizontal:
                halves = (left, top, right, seam - 1), (left, seam + 2, right, bottom)
            else:
                halves = (left, top, seam - 1, bottom), (seam + 2, top, right, bottom)
            for half in halves:
                yield from _cut(rgb, ink, _trimmed(ink, half), min_side_px)
            return
    yield box


def _trimmed(ink: np.ndarray, box: Box) -> Box:
    inside = ink[box[1] : box[3], box[0] : box[2]]
    columns, rows = (np.flatnonzero(inside.mean(axis) > 0.15) for axis in (0, 1))
    if not (len(columns) and len(rows)):
        return 0, 0, 0, 0
    x, y = box[:2]
    return x + int(columns[0]), y + int(rows[0]), x + int(columns[-1]) + 1, y + int(rows[-1]) + 1


def histology_score(rgb: np.ndarray) -> float:
    """From 0 to 1: the minimum of the textured share and the squared share in a stain's colour.

    Drawings have flat fills, and yellows and greens. H&E is blue to red; DAB is a dull brown.
    """
    small = cv2.resize(rgb, (128, 128), interpolation=cv2.INTER_AREA)
    hue, saturation, value = np.moveaxis(cv2.cvtColor(small, cv2.COLOR_RGB2HSV), 2, 0)
    ink = small.min(2) <= PAPER
    grain = ndimage.median_filter(np.abs(cv2.Laplacian(small[..., 1], cv2.CV_16S)), 5)
    coloured = ink & (saturation > 15)
    stained = (hue >= 100) | (hue <= 3) | ((hue <= 18) & (value < 200) & (saturation < 170))
    colour = (stained & coloured).sum() / max(coloured.sum(), 0.5 * ink.sum(), 1)
    return float(min((grain > 2).mean(), colour**2))
