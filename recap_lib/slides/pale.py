"""Fat, pale stroma and pale immunostains: too little colour for a threshold on saturation."""

from collections.abc import Callable

import cv2
import numpy as np

from recap_lib.slides.pen import large_parts, shrink

FINEST_MPP = 8.0  # a fat cell's wall still darkens such a pixel, and a scanner's noise does not
WALL_MM = 0.06  # no wall or fibre is wider
CELL_MM = 0.15  # wider than a fat cell, and than a scratch or the halo of stained tissue
MIN_WALL_MM2 = 0.002  # a speck of dust is smaller
MIN_REGION_MM2 = 0.02
# Out of 255: how much darker than its surroundings a wall is, and how much pinker and darker than
# the glass smooth stroma is, and how much pinker a region's walls and stroma are on average.
WALL_CONTRAST, STROMA_TINT, REGION_TINT = 4, 3, 1.2
TINT_STEPS = 18  # two channels, summed over 3 by 3 pixels
# The same for an immunostain: how much darker than the glass, and how much bluer or browner.
IMMUNO_DEPTH, IMMUNO_TINT = 6, 1.5
MIN_IMMUNO_MM2 = 0.1
EOSIN_TINT = 6  # a section that is pinker than this is no immunostain

Search = Callable[[np.ndarray, float, np.ndarray, np.ndarray], np.ndarray]


def pale_tissue(
    search: Search, rgb: np.ndarray, mpp: float, stained: np.ndarray, ink: np.ndarray
) -> np.ndarray:
    """What one of the searches below finds outside the masks `stained` and `ink`."""
    if (scale := mpp / FINEST_MPP) > 0.9:
        return search(rgb, mpp, stained, ink)
    pale = search(
        shrink(rgb, scale), FINEST_MPP, shrink(stained, scale) > 0, shrink(ink, scale) > 0
    )
    return (cv2.resize(pale.view(np.uint8), stained.shape[::-1]) > 0) & ~stained & ~ink


def immunostain(rgb: np.ndarray, mpp: float, stained: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """Wide areas of faint haematoxylin or DAB. A shadow on the glass is as dark, but grey."""
    colours = rgb[stained][::16].astype(np.int16)
    if len(colours) and np.median(colours @ (0.5, -1, 0.5)) > EOSIN_TINT:
        return np.zeros_like(stained)
    red, green, blue = cv2.split(cv2.blur(rgb, (5, 5)))
    if not (free := ~stained & ~ink).any():
        return free
    glass = _scanned(free, green)
    level = np.quantile(green[glass], 0.75)
    dim = free & (green < level - IMMUNO_DEPTH)
    regions = _morph(dim, cv2.MORPH_OPEN, CELL_MM, mpp)
    regions = large_parts(regions, MIN_IMMUNO_MM2 * (1000 / mpp) ** 2)
    if not regions.any():
        return regions
    blueness = blue.astype(np.int16) - red
    tints = blueness[regions] - np.median(blueness[glass & ~dim])
    count, labels = cv2.connectedComponents(regions.view(np.uint8))
    is_tinted = np.bincount(labels[regions], abs(tints) - IMMUNO_TINT, count) > 0
    return regions & is_tinted[labels]


def fat_and_stroma(rgb: np.ndarray, mpp: float, stained: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """Where walls and stroma lie close together. Dirt can be such a mesh too, but a grey one."""
    faint, tints = _walls_and_stroma(rgb, mpp, stained, ink)
    regions = _morph(faint | stained, cv2.MORPH_CLOSE, CELL_MM, mpp)
    regions = _morph(regions, cv2.MORPH_OPEN, CELL_MM + 0.02, mpp)
    regions &= _morph(faint, cv2.MORPH_DILATE, CELL_MM, mpp)  # not a bare gap between fragments
    regions = large_parts(regions & ~stained & ~ink, MIN_REGION_MM2 * (1000 / mpp) ** 2)
    count, labels = cv2.connectedComponents(regions.view(np.uint8))
    is_pink = np.bincount(labels[faint], tints - REGION_TINT, count) > 0
    return regions & is_pink[labels]


def _walls_and_stroma(
    rgb: np.ndarray, mpp: float, stained: np.ndarray, ink: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Their mask, and how much pinker than the glass each of its pixels is.

    Fat is a mesh of thin walls around cells as bright as glass, and stroma is faintly pink.
    """
    per_mm2 = (1000 / mpp) ** 2
    red, green, blue = cv2.split(cv2.GaussianBlur(rgb, (3, 3), 0.7))
    # Both stains absorb green most. Whole numbers, of 1 / TINT_STEPS, halve the memory.
    tint = cv2.boxFilter(red.astype(np.int16) + blue - green - green, -1, (3, 3), normalize=False)
    clear = ~_morph(stained | ink, cv2.MORPH_DILATE, WALL_MM, mpp)  # of their halo
    dark = (_morph(green, cv2.MORPH_BLACKHAT, WALL_MM, mpp) > WALL_CONTRAST) & ~ink
    if not (glass := clear & ~dark).any():
        return glass, np.empty(0)
    glass = _scanned(glass, green)
    tint -= round(np.median(tint[glass]))
    # Eosin that has bled onto the glass is as pink as stroma, but it lets all the red through.
    dim = red < np.median(red[glass]) - STROMA_TINT
    del red, green, blue, glass
    faint = large_parts(clear & dim & (tint > STROMA_TINT * TINT_STEPS), MIN_REGION_MM2 * per_mm2)
    faint |= clear & large_parts(dark, MIN_WALL_MM2 * per_mm2)
    return faint, tint[faint] / TINT_STEPS


def _scanned(glass: np.ndarray, green: np.ndarray) -> np.ndarray:
    """What was not scanned is pure white, and the glass seldom is."""
    scanned = glass & (green < 255)
    return scanned if scanned.sum() > 0.1 * glass.sum() else glass


def _morph(image: np.ndarray, operation: int, mm: float, mpp: float) -> np.ndarray:
    """With a disc `mm` wide."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(3, int(mm * 1000 / mpp) | 1),) * 2)
    return cv2.morphologyEx(image.view(np.uint8), operation, disc).view(image.dtype)
