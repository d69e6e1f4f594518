"""A low-resolution picture of a whole slide, assembled from blocks of bounded size."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from recap_lib.core.errors import SlideError
from recap_lib.core.limits import READ_SIDE_PX
from recap_lib.slides.reader import Slide, UnreadableRegion, resize

MAX_PIXELS = 20_000_000  # all the glass of a standard slide, 25 by 50 mm, at 8 mpp
MAX_FAILED_READS = 2000
TILE_PX = 256
BLACK = 40  # below this brightness, saturation is noise
PURE_BLACK = 3
DARK_FIELD = 110  # glass and most stained tissue are brighter
STRAIGHT_PX, RINGING_PX = 7, 16  # the shortest straight edge; and how far JPEG disturbs an edge


@dataclass(frozen=True)
class Overview:
    rgb: np.ndarray
    downsample: float  # level-0 pixels per pixel
    mpp: float
    had_black: bool = False  # where nothing was scanned; it is now white


def read_overview(slide: Slide, mpp: float) -> Overview:
    """The slide at `mpp`. Memory stays small even when the file has no pyramid.

    Where a tile is corrupt, a finer level fills in. Where level 0 is corrupt too, the
    surroundings do, so that the patches there are still tried, and counted when they fail.
    """
    downsample = max(mpp / slide.mpp, math.sqrt(slide.width * slide.height / MAX_PIXELS), 1)
    width, height = (max(1, round(side / downsample)) for side in (slide.width, slide.height))
    rgb = np.full((height, width, 3), 255, np.uint8)
    unknown = np.zeros((height, width), np.uint8)
    failed = 0
    blocks = [(slide.level_for(downsample), 0, 0, width, height)]
    while blocks:
        level, left, top, right, bottom = blocks.pop()
        scale = downsample / slide.downsamples[level]
        size = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
        if max(size) <= READ_SIDE_PX:
            try:
                block = slide.read(round(left * downsample), round(top * downsample), level, *size)
                rgb[top:bottom, left:right] = resize(block, right - left, bottom - top)
                continue
            except UnreadableRegion as error:
                if (failed := failed + 1) > MAX_FAILED_READS:
                    raise _corrupt(str(error)) from error
        if max(size) > TILE_PX and max(right - left, bottom - top) > 1:
            blocks += [(level, *half) for half in _halves(left, top, right, bottom)]
        elif level > 0:
            blocks.append((level - 1, left, top, right, bottom))
        else:
            unknown[top:bottom, left:right] = 1
    if unknown.mean() > 0.5:
        raise _corrupt("most of its area")
    if unknown.any():
        rgb = cv2.inpaint(rgb, unknown, 3, cv2.INPAINT_TELEA)
    rgb[black := _unscanned(rgb)] = 255
    return Overview(rgb, downsample, downsample * slide.mpp, bool(black.any()))


def _unscanned(rgb: np.ndarray) -> np.ndarray:
    """Pure black whose outline mostly follows rows and columns, as no stroke of ink does."""

    def morph(mask: np.ndarray, operation: int, *shape: int) -> np.ndarray:
        kernel = np.ones(shape, np.uint8)
        return cv2.morphologyEx(mask.view(np.uint8), operation, kernel, borderValue=0).view(bool)

    brightness = np.maximum.reduce(cv2.split(rgb))
    pure, dark = morph(brightness <= PURE_BLACK, cv2.MORPH_OPEN, 3, 3), brightness < BLACK
    if not pure.any() or dark.all() or np.median(rgb[brightness > PURE_BLACK]) < DARK_FIELD:
        return np.zeros_like(dark)  # the black around fluorescence is its background
    outline = dark & ~morph(dark, cv2.MORPH_ERODE, 3, 3)
    straight = morph(outline, cv2.MORPH_OPEN, 1, STRAIGHT_PX)
    straight |= morph(outline, cv2.MORPH_OPEN, STRAIGHT_PX, 1)
    count, parts = cv2.connectedComponents(dark.view(np.uint8))
    is_straight = np.bincount(parts[outline], straight[outline] - 0.5, count) > 0
    reach = 2 * RINGING_PX + 1
    black = is_straight[parts] & morph(pure, cv2.MORPH_DILATE, reach, reach)
    return morph(black, cv2.MORPH_DILATE, 3, 3)  # with the rim that is half black


def _halves(left: int, top: int, right: int, bottom: int) -> list[tuple[int, int, int, int]]:
    if right - left >= bottom - top:
        middle = (left + right) // 2
        return [(left, top, middle, bottom), (middle, top, right, bottom)]
    middle = (top + bottom) // 2
    return [(left, top, right, middle), (left, middle, right, bottom)]


def _corrupt(detail: str) -> SlideError:
    return SlideError(f"Too many of the file's tiles are corrupt ({detail}). Copy it again.")
