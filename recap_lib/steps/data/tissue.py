"""Step 02: each slide's tissue mask and patch grid."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.core.errors import RecapError, SlideError, format_list, with_names
from recap_lib.core.step import step
from recap_lib.core.store import Store, is_stored, make_key, open_h5
from recap_lib.params import Params, Patches, Settings, Tissue
from recap_lib.report.section import Page, section
from recap_lib.slides.patches import read_patches
from recap_lib.slides.tissue import is_dark_field
from recap_lib.steps.data.masks import Masks, masks
from recap_lib.steps.data.segmenting import (
    KEEP_PALE,
    NOTED_SHARE,
    Tiling,
    find_patches,
    read_grid,
    segment_and_store,
    tissue_path,
)
from recap_lib.steps.data.slides import (
    STATUS_COLUMNS,
    Pixels,
    Slides,
    add_problems,
    example_slide,
    failures,
    run_jobs,
    slides,
    spread,
    status_table,
)

VERSION = 3
LOG_COLUMNS = [
    *("width_px", "height_px", "levels", "tissue_mm2", "pen_mm2", "pale_mm2", "own_mask"),
    *("fragments", "holes", "patch_size_level0", "revised", "key"),
]
FOLDERS = {"masks": ".jpg", "patches": ".h5", "outlines": ".geojson"}


@dataclass(frozen=True)
class Grids:
    """The cohort is segmented when its `table` is first needed."""

    slides: Slides
    masks: Masks
    settings: Settings
    store: Store

    @property
    def patches(self) -> Patches:
        """Without a budget: all budgets share one grid."""
        return Patches(**self.settings.patches.model_dump())

    @property
    def pixels(self) -> Pixels:
        return Pixels(self.slides, None)

    @cached_property
    def table(self) -> pd.DataFrame:
        """tissue.csv: a row per slide."""
        if not self.slides.embeds:
            raise RecapError(
                "This cohort gives `features`, so there is nothing to segment. Go on to 03_reports."
            )
        store, patches, keys, jobs = self.store, self.patches, {}, {}
        for slide, file in self.slides.files.items():
            tissue, mask = self.settings.tissue_for(slide), self.masks.files.get(slide)
            keys[slide] = key = self._key(slide, tissue, self.masks.keys.get(slide))
            if not _is_stored(store, key, tissue):
                jobs[slide] = partial(segment_and_store, store, key, file, tissue, patches, mask)
        failed = self.slides.failures | failures(run_jobs(store, jobs, "Segmenting slides"))
        rows = {
            slide: {"reason": str(failed[slide])} if slide in failed else _log(store, keys[slide])
            for slide in self.slides.names
        }
        return status_table(rows, LOG_COLUMNS).drop(columns="unreadable_patches")

    def _key(self, slide_id: str, tissue: Tissue, mask: object) -> str:
        """`mask_classes` counts by what it does to this slide's `mask`."""
        file, tissue = self.slides.files[slide_id], tissue.model_copy(update={"mask_classes": {}})
        return make_key("tissue", VERSION, file.pixels_key, file.mpp, tissue, self.patches, mask)

    def likely_keys(self, slide_id: str) -> tuple[str, ...]:
        """Of the slide's grid, and then of those that earlier versions may have made."""
        tissue, file = self.settings.tissue_for(slide_id), self.masks.files.get(slide_id)
        rules = tissue, tissue.model_copy(update={"keep_pale": False}), Tissue.stored({})
        masks = self.masks.keys.get(slide_id), file and self.store.digest(file), None
        return tuple(dict.fromkeys(self._key(slide_id, *pair) for pair in product(rules, masks)))

    def files(self) -> dict[str, Any]:
        """Embedding refines slides.csv."""
        if not self.slides.embeds:
            return {}
        links = {
            f"{folder}/{row.slide_id}{suffix}": tissue_path(self.store, row.key, suffix)
            for row in self.table.dropna(subset="key").itertuples()
            for folder, suffix in FOLDERS.items()
        }
        statuses = self.table.reindex(columns=STATUS_COLUMNS)
        return links | {"tissue.csv": self.table.drop(columns="revised"), "slides.csv": statuses}

    def coords(self, slide_id: str) -> np.ndarray:
        return read_grid(self.store, self.table.set_index("slide_id").at[slide_id, "key"])[0]

    def tile(self, slide_id: str) -> Tiling:
        """One slide with every intermediate image, to look at. Nothing is stored."""
        tissue, mask = self.settings.tissue_for(slide_id), self.masks.files.get(slide_id)
        with self.pixels.open(slide_id) as slide:
            return find_patches(slide, tissue, self.patches, mask)

    def first_with_tissue(self) -> str:
        """A slide to show the method on, found without segmenting the cohort."""
        for slide_id in self.slides.files if self.slides.embeds else ():
            try:
                tiling = self.tile(slide_id)
            except SlideError:
                continue
            if len(tiling.coords) and not is_dark_field(tiling.overview):
                return slide_id
        return example_slide(self.table)  # raises, with the reason

    def sample_patches(self, slide_id: str, tiling: Tiling, count: int = 8) -> np.ndarray:
        """Patches [count, size, size, 3] spread evenly through a slide's grid."""
        chosen = tiling.coords[spread(len(tiling.coords), count)]
        with self.pixels.open(slide_id) as slide:
            return read_patches(slide, chosen, tiling.side, self.patches.size)[1]

    def mask_pictures(self, most: int = 12) -> dict[str, Path]:
        """From across the range of patch counts, the emptiest first."""
        log = self.table.dropna(subset="key").sort_values("patches", kind="stable")
        chosen = log.iloc[spread(len(log), most)].itertuples()
        return {row.slide_id: tissue_path(self.store, row.key, ".jpg") for row in chosen}


@step(
    needs=[masks, slides],
    settings=["tissue", "tissue_by_slide", "patches.size", "patches.mpp", "patches.min_tissue"],
    writes=Grids.files,
)
def grids(masks: Masks, slides: Slides, params: Params, store: Store) -> Grids:
    """Find each slide's tissue, and lay a grid of patches over it."""
    return Grids(slides, masks, params.settings, store)


def _is_stored(store: Store, key: str, tissue: Tissue) -> bool:
    """A grid without `revised` is from before black glass and immunostains were known. If it is
    empty, avoids ink or keeps pale tissue, it may be wrong, and so does not count.
    """
    if not all(is_stored(tissue_path(store, key, suffix)) for suffix in FOLDERS.values()):
        return False
    row = _log(store, key)
    return "revised" in row or not (row["patches"] == 0 or row.get("pen_mm2") or tissue.keep_pale)


def _log(store: Store, key: str) -> dict[str, object]:
    with open_h5(tissue_path(store, key)) as file:
        return {**file.attrs, **file["coords"].attrs, "patches": len(file["coords"]), "key": key}


def pale_warnings(log: pd.DataFrame) -> list[str]:
    """For the rows of tissue.csv."""
    slides = log.dropna(subset="tissue_mm2").set_index("slide_id")
    pale, likely = slides["pale_mm2"], slides["pale_mm2"] + slides["tissue_mm2"]
    shares = (pale / likely).sort_values(ascending=False, kind="stable")
    warnings = []
    if len(noted := shares[shares >= NOTED_SHARE]):
        worst = format_list((f"{slide} ({share:.0%})" for slide, share in noted.items()), 3)
        warnings.append(
            f"{len(noted)} of {pale.count()} slides lose {NOTED_SHARE:.0%} or more of their likely "
            f"tissue as too pale, such as fat: {worst}. The cohort loses {pale.sum():,.1f} mm², "
            f"{pale.sum() / likely.sum():.0%}. {KEEP_PALE}"
        )
    if unmeasured := pale.isna().sum():
        warnings.append(
            f"{unmeasured} of {len(pale)} masks were stored without a measure of the fat and pale "
            "stroma that they leave out. To get it, delete _store/tissue in the output folder and "
            "run again; the features stay."
        )
    return warnings


@section("02_tissue", "Tissue", needs=[grids], applies=lambda study: study.cohort.embeds)
def tissue(grids: Grids, page: Page) -> None:
    """Tissue masks and patch grids."""
    from recap_lib import plots

    log, tiling = grids.table, grids.tile(slide_id := grids.first_with_tissue())
    figure = plots.segmentation(tiling.overview, tiling.segmentation)
    page.figure(figure, "segmentation", f"The stages of segmentation on {slide_id}.")
    figure = plots.patch_grid(grids.pixels.thumbnail(slide_id), tiling.coords, tiling.side)
    page.figure(figure, "grid", f"The patch grid of {slide_id}.")
    figure = plots.patches(grids.sample_patches(slide_id, tiling), grids.patches.mpp)
    page.figure(figure, "patches", "Some of its patches.")
    good = log[log["status"] == "ok"]
    page.say(f"{len(good)} of {len(log)} slides gave {good['patches'].sum():,} patches.")
    add_problems(log, page)
    if unused := grids.masks.unmatched:
        sentence = f"{len(unused)} of the masks are named after no slide_id, and not used."
        page.warn([with_names(sentence, unused)])
    page.warn(pale_warnings(log))
    caption = "Tissue (green), pale tissue left out (light blue) and grids, by number of patches."
    page.figure(plots.contact_sheet(grids.mask_pictures()), "masks", caption)
