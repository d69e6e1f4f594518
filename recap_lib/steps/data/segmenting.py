"""One slide's tissue mask and patch grid, and their stored files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recap_lib.core.files import write_text
from recap_lib.core.store import Store, create_h5, open_h5
from recap_lib.core.store.checksums import checksummed
from recap_lib.params import Patches, Tissue
from recap_lib.slides.drawn import read_drawn
from recap_lib.slides.outlines import tissue_geojson
from recap_lib.slides.overview import Overview, read_overview
from recap_lib.slides.patches import grid, patch_side
from recap_lib.slides.picture import mask_picture
from recap_lib.slides.reader import Slide
from recap_lib.slides.tissue import Segmentation, is_dark_field, is_grey, segment, with_drawn
from recap_lib.steps.data.slides import SlideFile, overview_of

MIN_PICTURE_PX = 300
NOTED_SHARE = 0.05  # of a slide's likely tissue; below it, much is only the gaps between fragments
KEEP_PALE = "Set tissue.keep_pale to true to keep it."


@dataclass(frozen=True)
class Tiling:
    """One slide at every stage of this step."""

    overview: Overview
    segmentation: Segmentation
    coords: np.ndarray  # [N, 2] in level-0 pixels
    side: int  # of a patch, in level-0 pixels


def tissue_path(store: Store, key: str, suffix: str = ".h5") -> Path:
    """Of the grid; or of the mask's picture or outlines."""
    return store.path("tissue", key, suffix)


def read_grid(store: Store, key: str) -> tuple[np.ndarray, dict[str, Any]]:
    """A stored grid's `coords`, and their attributes."""
    with open_h5(tissue_path(store, key)) as file:
        return file["coords"][()], dict(file["coords"].attrs)


def find_patches(slide: Slide, tissue: Tissue, patches: Patches, mask: Path | None) -> Tiling:
    side = patch_side(slide, patches)
    overview = read_overview(slide, tissue.mpp)
    if slide.is_plain:  # or the area filter would drop a small crop whole
        quarter_mm2 = slide.width * slide.height * (slide.mpp / 1000) ** 2 / 4
        tissue = tissue.model_copy(update={"min_area_mm2": min(tissue.min_area_mm2, quarter_mm2)})
    segmentation = segment(overview, tissue)
    if mask:
        drawn = read_drawn(mask, slide.origin, tissue.mask_classes)
        segmentation = with_drawn(segmentation, overview, drawn)
    extent = slide.width, slide.height
    coords = grid(
        segmentation.mask, overview.downsample, extent, side, patches.min_tissue, segmentation.pen
    )
    return Tiling(overview, segmentation, coords, side)


def segment_and_store(
    store: Store, key: str, source: SlideFile, tissue: Tissue, patches: Patches, mask: Path | None
) -> str:
    with source.open() as slide:
        tiling = find_patches(slide, tissue, patches, mask)
        backdrop = tiling.overview
        if max(backdrop.rgb.shape) < MIN_PICTURE_PX:
            backdrop = overview_of(slide, 2 * MIN_PICTURE_PX)
    segmentation, coords, reason, note = tiling.segmentation, tiling.coords, "", ""
    pixel_mm2 = (tiling.overview.mpp / 1000) ** 2
    pen_mm2 = float(segmentation.pen.sum() * pixel_mm2)
    pale_mm2 = float(segmentation.pale.sum() * pixel_mm2)
    if is_dark_field(tiling.overview):
        coords, pale_mm2 = coords[:0], 0.0
        reason = "The slide is dark: it is blank, or a fluorescence scan. Use a brightfield scan."
    elif mask and not len(coords):
        reason = "Its mask leaves no patch. Check that it is this slide's, and in level-0 pixels."
    elif not len(coords) and is_grey(tiling.overview):
        reason = (
            "The slide has no colour: it is blank, or only one grey plane of it can be read. "
            "Export the brightfield scan as RGB, or as OME-TIFF."
        )
    elif not len(coords) and pale_mm2:
        reason = "No stained tissue was found."  # its note has the remedy
    elif not len(coords):
        reason = (
            "No tissue was found. If its picture in masks/ shows some, lower tissue.saturation "
            "or tissue.min_area_mm2; otherwise the slide is blank and needs scanning again."
        )
    # With wrong colours the glass passes for tissue, and the tissue perhaps for ink.
    # A plain image is often cut from inside the tissue, and has no glass.
    no_glass = (segmentation.mask | segmentation.pen).mean() > 0.98
    if len(coords) and no_glass and not (mask or slide.is_plain):
        note = (
            "All of it was taken for tissue. If its picture in masks/ shows tinted glass, raise "
            "tissue.saturation or turn tissue.keep_pale off; if the colours are wrong, export the "
            "slide again. "
        )
    note += _pale_note(segmentation.area_mm2, pale_mm2)
    if segmentation.stains:
        colours = " or ".join(segmentation.stains)
        note += f"Most of it is {colours}, which was taken for a stain, not ink. "
    if pen_mm2 > segmentation.area_mm2 / 2 and not mask:
        note += (
            f"{pen_mm2:.2g} mm² was removed as ink. If its picture in masks/ shows tissue outlined "
            "in orange, turn remove_pen off for it in tissue_by_slide. "
        )
    if len(coords) and tiling.side < patches.size:
        note += (
            f"Scanned at {slide.mpp:.3g} mpp, so its patches are enlarged "
            f"{patches.size / tiling.side:.2g} times and lack fine detail. "
            "Raise patches.mpp to compare it fairly with finer scans."
        )
    with checksummed(tissue_path(store, key, ".jpg")) as temporary:
        temporary.write_bytes(mask_picture(backdrop, segmentation, coords, tiling.side))
    outlines = tissue_geojson(segmentation.mask, tiling.overview.downsample, slide.origin)
    write_text(tissue_path(store, key, ".geojson"), outlines)
    with create_h5(tissue_path(store, key)) as file:
        file.create_dataset("coords", data=coords).attrs.update(
            patch_size=patches.size,
            patch_size_level0=tiling.side,
            patch_mpp=tiling.side * slide.mpp / patches.size,
        )
        file.create_dataset("mask", data=segmentation.mask, compression="gzip")
        file["mask"].attrs["downsample"] = tiling.overview.downsample
        file.attrs.update(
            mpp=slide.mpp,
            width_px=slide.width,
            height_px=slide.height,
            levels=len(slide.downsamples),
            tissue_mm2=segmentation.area_mm2,
            pen_mm2=pen_mm2,
            pale_mm2=pale_mm2,
            own_mask=bool(mask),
            revised=segmentation.is_revised,
            fragments=segmentation.fragments,
            holes=segmentation.holes,
            reason=reason,
            note=note.strip(),
        )
    return key


def _pale_note(tissue_mm2: float, pale_mm2: float) -> str:
    if not pale_mm2 or (share := pale_mm2 / (tissue_mm2 + pale_mm2)) < NOTED_SHARE:
        return ""
    return (
        f"{pale_mm2:.2f} mm², {share:.0%} of its likely tissue, was left out as too pale, such "
        f"as fat, outlined in light blue in masks/. {KEEP_PALE} "
    )
