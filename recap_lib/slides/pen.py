"""Marker ink on an overview. Pathologists circle the tumour, so ink would give the label away."""

import cv2
import numpy as np

MAX_TISSUE_FRACTION = 0.5  # a colour that covers more is the stain
MIN_STROKE_MM2 = 0.02
REACH_MM = 0.8  # how far faint ink may lie from clear ink
RIM_MM = 0.04
MAX_PIXELS = 1_500_000


def find_ink(rgb: np.ndarray, mpp: float, stained: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Its mask, and the colours that looked like ink but were kept for being everywhere.

    A stroke is wide, so a large overview is searched at a lower resolution.
    """
    if (scale := (MAX_PIXELS / stained.size) ** 0.5) >= 1:
        return _search(rgb, mpp, stained)
    ink, stains = _search(shrink(rgb, scale), mpp / scale, shrink(stained, scale) > 0)
    return cv2.resize(ink.view(np.uint8), stained.shape[::-1]) > 0, stains


def shrink(image: np.ndarray, scale: float) -> np.ndarray:
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return cv2.resize(image.view(np.uint8), size, interpolation=cv2.INTER_AREA)


def _search(rgb: np.ndarray, mpp: float, stained: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each colour has three rules. A slide carries that ink if a patch meets the strict one,
    which H&E does not. Patches that meet the middle one are then ink too, and so is whatever joins
    them and meets the loose one: a stroke thins out, and takes on the colour of what is under it.
    """
    r, g, b = cv2.split(cv2.medianBlur(rgb, 5).astype(np.float32))
    top, low = np.maximum(np.maximum(r, g), b), np.minimum(np.minimum(r, g), b)
    # Eosin lets more blue through than red ink does, by an amount that varies between laboratories.
    blueness = (b - g) / np.maximum(r - g, 1)
    pink = stained & (r - g > 20)
    usual, bluer = np.quantile(blueness[pink], [0.5, 0.75]) if pink.any() else (1, 1)
    margin = max(0.12, 2.5 * (bluer - usual))
    red = (r - g > 30) & (blueness > -0.1) & (blueness < np.clip(usual - margin, 0.25, 0.48))
    grey = top - low < 45  # dense DAB is as dark, but brown
    green = g > b - 30
    rules = {
        "green": (
            green & (g > r + 25),
            green & (g > r + 15),
            green & (g > r + np.where(top < 130, -8, 9)),
        ),
        "blue": ((b > r + 70) & (g > r + 10), (b > r + 50) & (g > r + 10), (b > r + 35) & (g > r)),
        "red": (
            (r > 150) & (g < 0.2 * r) & (abs(blueness) < 0.25),
            red & (r - g > 70) & (blueness < max(0.18, usual - 1.6 * margin)),
            red,
        ),
        "black": (
            grey & (top < 60) & (r - b < 20),
            grey & (top < 80) & (r - b < 30),
            grey & (top < 125),
        ),
    }
    mask, stains = np.zeros(stained.shape, bool), []
    smallest = MIN_STROKE_MM2 * (1000 / mpp) ** 2
    for colour, (strict, middle, loose) in rules.items():
        if not large_parts(strict, smallest).any():
            continue
        strokes = large_parts(strict | middle, smallest)
        candidates = (strokes | loose) & _within(strokes, REACH_MM * 1000 / mpp)
        parts = cv2.connectedComponents(candidates.astype(np.uint8))[1]
        inked = np.isin(parts, np.unique(parts[strokes]))
        if colour != "black" and (inked & stained).sum() > MAX_TISSUE_FRACTION * stained.sum():
            stains.append(colour)
        else:
            mask |= inked
    return _within(mask, RIM_MM * 1000 / mpp) if mask.any() else mask, stains


def large_parts(mask: np.ndarray, pixels: float) -> np.ndarray:
    if not mask.any():
        return mask
    _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return mask & (stats[:, cv2.CC_STAT_AREA] >= pixels)[parts]


def _within(mask: np.ndarray, pixels: float) -> np.ndarray:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3) <= pixels
