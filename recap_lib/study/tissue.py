"""Step 02: each slide's tissue mask and patch grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, SlideError
from recap_lib.core.files import atomic, write_text
from recap_lib.core.store import Store, create_h5, is_stored, make_key, open_h5
from recap_lib.params import Patches, Tissue
from recap_lib.slides.outlines import read_drawn, tissue_geojson
from recap_lib.slides.overview import Overview, read_overview
from recap_lib.slides.patches import grid, patch_side, read_patches
from recap_lib.slides.picture import mask_picture
from recap_lib.slides.reader import Slide
from recap_lib.slides.tissue import Segmentation, is_dark_field, is_grey, segment, with_drawn
from recap_lib.study.cohort import slide_folder, slide_table
from recap_lib.study.masks import mask_files
from recap_lib.study.pale import pale_note
from recap_lib.study.per_slide import (
    STATUS_COLUMNS,
    Source,
    example_slide,
    resolution,
    run_jobs,
    sources,
    spread,
    status_table,
)
from recap_lib.study.workspace import Study, once

VERSION = 3
MIN_PICTURE_PX = 300
BACKDROPS = "the slides behind the heatmaps"
LOG_COLUMNS = [
    "width_px",
    "height_px",
    "levels",
    "tissue_mm2",
    "pen_mm2",
    "pale_mm2",
    "own_mask",
    "fragments",
    "holes",
    "patch_size_level0",
    "key",
]


@dataclass(frozen=True)
class Tiling:
    """One slide at every stage of this step."""

    overview: Overview
    segmentation: Segmentation
    coords: np.ndarray  # [N, 2] in level-0 pixels
    side: int  # of a patch, in level-0 pixels


@once
def segment_slides(study: Study) -> pd.DataFrame:
    """Segment what is not yet stored, and return the log: a row per slide of the table."""
    if not study.cohort.embeds:
        raise RecapError(
            "This cohort gives `features`, so there is nothing to segment. Go on to 03_reports."
        )
    store = study.store
    patches = study.settings.patches.model_copy(update={"budget": None})  # all share one grid
    failed = _failures(sources(study))
    keys, jobs, masks = {}, {}, mask_files(study)
    for slide, source in sources(study).items():
        if isinstance(source, Source):
            tissue, mask = study.settings.tissue_for(slide), masks.get(slide)
            inputs = source.key, source.mpp, tissue, patches, mask and store.digest(mask)
            keys[slide] = key = make_key("tissue", VERSION, *inputs)
            if not _is_stored(store, key):
                jobs[slide] = partial(_segment_and_store, store, key, source, tissue, patches, mask)
    failed |= _failures(run_jobs(study, jobs, "Segmenting slides"))
    keys = {slide: key for slide, key in keys.items() if slide not in failed}
    rows = [
        {
            "slide_id": slide,
            **(_log(store, keys[slide]) if slide in keys else {"reason": str(failed[slide])}),
        }
        for slide in sources(study)
    ]
    log = status_table(rows, LOG_COLUMNS).drop(columns="unreadable_patches")
    study.link("masks", {f"{slide}.jpg": _picture_path(store, key) for slide, key in keys.items()})
    study.link("patches", {f"{slide}.h5": grid_path(store, key) for slide, key in keys.items()})
    study.link("outlines", {f"{s}.geojson": _outline_path(store, key) for s, key in keys.items()})
    _write_log(study, log)
    return log


def _is_stored(store: Store, key: str) -> bool:
    """An empty grid from before pale tissue and OME planes were read may be wrong, and no features
    rest on it. So it does not count.
    """
    files = grid_path(store, key), _picture_path(store, key), _outline_path(store, key)
    if not all(map(is_stored, files)):
        return False
    row = _log(store, key)
    return bool(row["patches"]) or "pale_mm2" in row


def _failures(outcomes: Mapping[str, object]) -> dict[str, SlideError]:
    return {slide: error for slide, error in outcomes.items() if isinstance(error, SlideError)}


def _write_log(study: Study, log: pd.DataFrame) -> None:
    """Embedding refines slides.csv, so an unchanged log leaves that file as it is."""
    path = study.folder / "tissue.csv"
    before = path.read_bytes() if path.exists() else None
    study.write_table("tissue.csv", log)
    if study.publishes and (
        path.read_bytes() != before or not path.with_name("slides.csv").exists()
    ):
        study.write_table("slides.csv", log.reindex(columns=STATUS_COLUMNS))


def grid_path(store: Store, key: str) -> Path:
    return store.path("tissue", key, ".h5")


def read_grid(store: Store, key: str) -> tuple[np.ndarray, dict[str, Any]]:
    """A stored grid's `coords`, and their attributes."""
    with open_h5(grid_path(store, key)) as file:
        return file["coords"][()], dict(file["coords"].attrs)


def _picture_path(store: Store, key: str) -> Path:
    return store.path("tissue", key, ".jpg")


def _outline_path(store: Store, key: str) -> Path:
    return store.path("tissue", key, ".geojson")


def _log(store: Store, key: str) -> dict[str, object]:
    with open_h5(grid_path(store, key)) as file:
        return {**file.attrs, **file["coords"].attrs, "patches": len(file["coords"]), "key": key}


def find_patches(slide: Slide, tissue: Tissue, patches: Patches, mask: Path | None) -> Tiling:
    side = patch_side(slide, patches)
    overview = read_overview(slide, tissue.mpp)
    if slide.is_plain:  # or the area filter would drop a small crop whole
        quarter_mm2 = slide.width * slide.height * (slide.mpp / 1000) ** 2 / 4
        tissue = tissue.model_copy(update={"min_area_mm2": min(tissue.min_area_mm2, quarter_mm2)})
    segmentation = segment(overview, tissue)
    if mask:
        segmentation = with_drawn(segmentation, overview, read_drawn(mask, slide.origin))
    extent = slide.width, slide.height
    coords = grid(
        segmentation.mask, overview.downsample, extent, side, patches.min_tissue, segmentation.pen
    )
    return Tiling(overview, segmentation, coords, side)


def _segment_and_store(
    store: Store, key: str, source: Source, tissue: Tissue, patches: Patches, mask: Path | None
) -> str:
    with Slide(source.path, source.mpp) as slide:
        tiling = find_patches(slide, tissue, patches, mask)
        backdrop = tiling.overview
        if max(backdrop.rgb.shape) < MIN_PICTURE_PX:
            backdrop = _overview_of(slide, 2 * MIN_PICTURE_PX)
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
            "tissue.saturation; if the colours are wrong, export the slide again. "
        )
    note += pale_note(segmentation.area_mm2, pale_mm2)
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
    with atomic(_picture_path(store, key)) as temporary:
        temporary.write_bytes(mask_picture(backdrop, segmentation, coords, tiling.side))
    outlines = tissue_geojson(segmentation.mask, tiling.overview.downsample, slide.origin)
    write_text(_outline_path(store, key), outlines)
    with create_h5(grid_path(store, key)) as file:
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
            fragments=segmentation.fragments,
            holes=segmentation.holes,
            reason=reason,
            note=note.strip(),
        )
    return key


@once
def note_backdrops(study: Study) -> None:
    """With imported features, slides are not hashed: their sizes and dates identify them."""
    stats = [file.stat() for file in slide_folder(study).files if file.exists()]
    study.read[BACKDROPS] = make_key("backdrops", 1, [(s.st_size, s.st_mtime_ns) for s in stats])


def open_slide(study: Study, slide_id: str) -> Slide:
    source = sources(study).get(slide_id, SlideError("It is not in the table. Check its slide_id."))
    if isinstance(source, SlideError):
        raise SlideError(f"{slide_id}: {source}")
    if study.cohort.embeds:
        return Slide(source.path, source.mpp)
    note_backdrops(study)
    file = slide_table(study).set_index("slide_id").at[slide_id, "slide_file"]
    path = slide_folder(study).find(file)
    return Slide(path, resolution(path, source.mpp, study.cohort.mpp))


def tile_slide(study: Study, slide_id: str) -> Tiling:
    """One slide with every intermediate image, to look at. Nothing is stored."""
    with open_slide(study, slide_id) as slide:
        return find_patches(
            slide,
            study.settings.tissue_for(slide_id),
            study.settings.patches,
            mask_files(study).get(slide_id),
        )


def first_slide_with_tissue(study: Study) -> str:
    """A slide to show the method on, found without segmenting the cohort."""
    for slide_id in sources(study) if study.cohort.embeds else ():
        try:
            tiling = tile_slide(study, slide_id)
        except SlideError:
            continue
        if len(tiling.coords) and not is_dark_field(tiling.overview):
            return slide_id
    return example_slide(segment_slides(study))  # raises, once each reason is in slides.csv


def sample_patches(study: Study, slide_id: str, tiling: Tiling, count: int = 8) -> np.ndarray:
    """Patches [count, size, size, 3] spread evenly through a slide's grid."""
    chosen = tiling.coords[spread(len(tiling.coords), count)]
    with open_slide(study, slide_id) as slide:
        return read_patches(slide, chosen, tiling.side, study.settings.patches.size)[1]


def _overview_of(slide: Slide, long_side_px: int) -> Overview:
    return read_overview(slide, max(slide.width, slide.height) * slide.mpp / long_side_px)


def thumbnail(study: Study, slide_id: str, long_side_px: int = 1000) -> Overview:
    with open_slide(study, slide_id) as slide:
        return _overview_of(slide, long_side_px)


def mask_pictures(study: Study, most: int = 12) -> dict[str, Path]:
    """Saved mask pictures from across the range of patch counts, the emptiest first."""
    log = segment_slides(study).dropna(subset="key").sort_values("patches", kind="stable")
    chosen = log.iloc[spread(len(log), most)]
    return {
        slide: _picture_path(study.store, key)
        for slide, key in zip(chosen["slide_id"], chosen["key"], strict=True)
    }
