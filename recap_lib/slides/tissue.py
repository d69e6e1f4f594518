"""The paper's tissue segmentation (section 2.1), on an overview of known resolution."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from recap_lib.params import Tissue
from recap_lib.slides.drawn import Drawn
from recap_lib.slides.outlines import rasterise
from recap_lib.slides.overview import BLACK, DARK_FIELD, Overview
from recap_lib.slides.pale import MIN_REGION_MM2, fat_and_stroma, immunostain, pale_tissue
from recap_lib.slides.pen import find_ink, large_parts


@dataclass(frozen=True)
class Segmentation:
    """Each stage, as an image the size of the overview."""

    saturation: np.ndarray  # after the median blur
    closed: np.ndarray  # after the threshold and closing
    mask: np.ndarray  # after the area filters
    fragments: int
    holes: int
    area_mm2: float
    pen: np.ndarray  # ink, or areas drawn to be left out: no patch may touch it
    stains: list[str]  # ink's colours that were kept, for covering most of the tissue
    pale: np.ndarray  # likely tissue that the mask leaves out
    is_revised: bool  # earlier versions found other tissue, under the same settings


def segment(overview: Overview, settings: Tissue) -> Segmentation:
    """Saturation, median blur, threshold, closing, ink removal, then contours filtered by area."""
    saturation, value = cv2.split(cv2.cvtColor(overview.rgb, cv2.COLOR_RGB2HSV))[1:]
    saturation[value < BLACK] = 0
    saturation = cv2.medianBlur(saturation, settings.median_px)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (settings.closing_px,) * 2)
    stained = (saturation > settings.saturation).astype(np.uint8)
    closed = cv2.morphologyEx(stained, cv2.MORPH_CLOSE, kernel)
    ink, stains = np.zeros(closed.shape, bool), list[str]()
    if settings.remove_pen:
        ink, stains = find_ink(overview.rgb, overview.mpp, stained > 0)
        closed[ink] = 0

    pixel_mm2 = (overview.mpp / 1000) ** 2
    mask, fragments, holes = _filter_by_area(closed, pixel_mm2, settings)
    # What only a high `min_area_mm2` drops is not pale.
    stained = mask | large_parts(closed > 0, MIN_REGION_MM2 / pixel_mm2)
    pale = pale_tissue(fat_and_stroma, overview.rgb, overview.mpp, stained, ink)
    immuno = pale_tissue(immunostain, overview.rgb, overview.mpp, stained | pale, ink)
    pale |= immuno
    is_revised = overview.had_black or bool(settings.keep_pale and immuno.any())
    if settings.keep_pale:
        closed[pale], pale = 1, np.zeros_like(pale)
        mask, fragments, holes = _filter_by_area(closed, pixel_mm2, settings)
    mask &= ~ink
    counts = fragments, holes, float(mask.sum() * pixel_mm2)
    return Segmentation(saturation, closed > 0, mask, *counts, ink, stains, pale, is_revised)


def _filter_by_area(
    closed: np.ndarray, pixel_mm2: float, settings: Tissue
) -> tuple[np.ndarray, int, int]:
    """The mask, and how many fragments and holes it has."""
    contours, hierarchy = cv2.findContours(closed, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    parents = hierarchy[0, :, 3] if contours else np.empty(0, int)
    # A contour runs through the centres of tissue pixels: half of that rim lies outside it.
    rim = np.array([len(contour) / 2 for contour in contours]) * np.where(parents < 0, 1, -1)
    areas = (np.array([cv2.contourArea(contour) for contour in contours]) + rim + 1) * pixel_mm2
    is_hole = (parents >= 0) & (areas >= settings.min_hole_mm2)
    net = areas - np.bincount(parents[is_hole], areas[is_hole], len(contours))
    kept = np.flatnonzero((parents < 0) & (net >= settings.min_area_mm2))
    holes = np.flatnonzero(is_hole & np.isin(parents, kept))

    mask = np.zeros_like(closed)
    for fragment in kept:  # filled even-odd, so a hole stays open and an island in it is added
        rings = [contours[i] for i in (fragment, *holes[parents[holes] == fragment])]
        cv2.drawContours(mask, rings, -1, 1, cv2.FILLED)
    return mask > 0, len(kept), len(holes)


def with_drawn(segmentation: Segmentation, overview: Overview, drawn: Drawn) -> Segmentation:
    """Areas to keep replace the segmentation, ink removal included. Others are cut out of it."""
    shape, nothing = segmentation.mask.shape, np.zeros_like(segmentation.mask)
    if drawn.keep:
        kept = rasterise(drawn.keep, shape, overview.downsample)
        segmentation = replace(
            segmentation, mask=kept, pen=nothing, stains=[], pale=nothing, is_revised=False
        )
    excluded = rasterise(drawn.leave_out, shape, overview.downsample)
    mask = segmentation.mask & ~excluded
    hierarchy = cv2.findContours(mask.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)[1]
    is_hole = hierarchy[0, :, 3] >= 0 if mask.any() else np.empty(0, bool)
    return replace(
        segmentation,
        mask=mask,
        fragments=int((~is_hole).sum()),
        holes=int(is_hole.sum()),
        area_mm2=float(mask.sum() * (overview.mpp / 1000) ** 2),
        pen=segmentation.pen | excluded,
        pale=segmentation.pale & ~excluded,
    )


def is_grey(overview: Overview) -> bool:
    """Whether it shows something, but in one plane: OpenSlide repeats that as all three colours."""
    green = overview.rgb[..., 1:2]
    return bool((overview.rgb == green).all() and (green < np.median(green) - 30).mean() > 0.01)


def is_dark_field(overview: Overview) -> bool:
    """Fluorescence on black has saturated pixels too, but they are not stained tissue."""
    return bool((overview.rgb.min(2) > DARK_FIELD).mean() < 0.05 and overview.rgb.mean() < BLACK)
