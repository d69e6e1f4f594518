"""The grid of non-overlapping patches, and their pixels."""

import math
from contextlib import suppress
from itertools import product

import cv2
import numpy as np

from recap_lib.core.errors import SlideError
from recap_lib.core.limits import PATCHES, READ_SIDE_PX, check
from recap_lib.params import Patches
from recap_lib.slides.reader import Slide, UnreadableRegion, resize

SCALE_TOLERANCE = 0.015
MAX_AVOIDED_SHARE = 0.02  # of a cell


def patch_side(slide: Slide, settings: Patches) -> int:
    """The side of a patch in level-0 pixels.

    A scale within 1.5% of a power of two is taken as that power: a scan at 0.499 is read as it
    is, where resampling by 0.2% would only blur it.
    """
    scale = settings.mpp / slide.mpp
    power = 2.0 ** round(math.log2(scale))
    if abs(scale / power - 1) <= SCALE_TOLERANCE:
        scale = power
    side = max(1, round(settings.size * scale))
    if side > min(slide.width, slide.height):
        raise SlideError(
            f"The slide is too small: {slide.width} x {slide.height} px, where one patch takes "
            f"{side}. Check that this is the full scan, or lower patches.size."
        )
    return side


def grid(
    mask: np.ndarray,
    downsample: float,
    extent: tuple[int, int],
    side: int,
    min_tissue: float,
    avoid: np.ndarray | None = None,
) -> np.ndarray:
    """Top-left corners [N, 2] in level-0 pixels, row by row, of the cells that hold tissue.

    A fragment too small to fill `min_tissue` of any cell keeps the cell that holds most of it.
    A cell that touches `avoid` is dropped, whatever tissue it holds.
    """
    columns, rows = extent[0] // side, extent[1] // side
    _check_count(max(int(mask.sum() * (downsample / side) ** 2), columns * rows // 50))
    xs = np.minimum(np.arange(columns + 1) * side / downsample, mask.shape[1])
    ys = np.minimum(np.arange(rows + 1) * side / downsample, mask.shape[0])

    def covered(area: np.ndarray) -> np.ndarray:
        below = _sample(_sample(cv2.integral(area.astype(np.uint8)), ys).T, xs).T
        return np.diff(np.diff(below, axis=0), axis=1) / (side / downsample) ** 2

    keep = covered(mask) >= min_tissue - 1e-6

    count, fragments, boxes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    # A fragment under a kept cell's centre needs no search, which spares the largest ones.
    centres = ((np.argwhere(keep) + 0.5) * side / downsample).astype(int)
    centres = np.minimum(centres, np.subtract(mask.shape, 1))
    for fragment in np.setdiff1d(np.arange(1, count), fragments[*centres.T]):
        left, top, width, height, _ = boxes[fragment]
        pixels = np.argwhere(fragments[top : top + height, left : left + width] == fragment)
        row, column = ((pixels + np.add((top, left), 0.5)) * downsample // side).astype(int).T
        inside = (row < rows) & (column < columns)
        cells = row[inside] * columns + column[inside]
        if len(cells) and not keep.flat[cells].any():
            keep.flat[np.bincount(cells).argmax()] = True
    if avoid is not None and avoid.any():
        keep &= covered(avoid) < MAX_AVOIDED_SHARE
    _check_count(int(keep.sum()))
    return np.argwhere(keep)[:, ::-1].astype(np.int64) * side


def _check_count(patches: int) -> None:
    remedy = "Raise patches.size or patches.mpp, or correct the slide's mpp."
    check(patches, PATCHES, "The slide would have too many patches", remedy, SlideError)


def _sample(integral: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Rows of an integral image at fractional positions, where linear interpolation is exact."""
    row = np.minimum(at.astype(int), len(integral) - 2)
    part = (at - row)[:, None]
    return integral[row] * (1 - part) + integral[row + 1] * part


def read_patch(slide: Slide, x: int, y: int, side: int, size: int) -> np.ndarray:
    """RGB [size, size, 3] of the square of `side` level-0 pixels at `x, y`."""
    level = slide.level_for(side / size)
    level_side = max(1, round(side / slide.downsamples[level]))
    if level_side <= READ_SIDE_PX:
        return resize(slide.read(x, y, level, level_side, level_side), size, size)
    patch = np.empty((size, size, 3), np.uint8)  # too large for one read: take it in blocks
    step, scale = max(1, READ_SIDE_PX * size // level_side), side / size
    for top, left in product(range(0, size, step), repeat=2):
        height, width = patch[top : top + step, left : left + step].shape[:2]
        corner = x + round(left * scale), y + round(top * scale)
        extent = round(width * level_side / size), round(height * level_side / size)
        block = slide.read(*corner, level, *extent)
        patch[top : top + step, left : left + step] = resize(block, width, height)
    return patch


def read_patches(
    slide: Slide, coords: np.ndarray, side: int, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """`coords` [B, 2] and pixels [B, size, size, 3], without the patches on corrupt tiles."""
    pixels = np.empty((len(coords), size, size, 3), np.uint8)
    readable: list[int] = []
    for i, (x, y) in enumerate(coords.tolist()):
        with suppress(UnreadableRegion):
            pixels[len(readable)] = read_patch(slide, x, y, side, size)
            readable.append(i)
    return coords[readable], pixels[: len(readable)]
