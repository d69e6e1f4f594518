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


@dataclass(frozen=True)
class Overview:
    rgb: np.ndarray
    downsample: float  # level-0 pixels per pixel
    mpp: float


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
    return Overview(rgb, downsample, downsample * slide.mpp)


def _halves(left: int, top: int, right: int, bottom: int) -> list[tuple[int, int, int, int]]:
    if right - left >= bottom - top:
        middle = (left + right) // 2
        return [(left, top, middle, bottom), (middle, top, right, bottom)]
    middle = (top + bottom) // 2
    return [(left, top, right, middle), (left, middle, right, bottom)]


def _corrupt(detail: str) -> SlideError:
    return SlideError(f"Too many of the file's tiles are corrupt ({detail}). Copy it again.")
