"""Captioned bags from whole slides: a few of a slide's tiles, with its title."""

import math
from pathlib import Path

from PIL import Image

from recap_lib.arch.data.captions import kept_rows, one_caption
from recap_lib.arch.data.dataset import Sample
from recap_lib.arch.data.pictures import Picture
from recap_lib.cohort.ids import SLIDE_SUFFIXES, patient_id
from recap_lib.cohort.sources import Folder
from recap_lib.cohort.values import resolutions
from recap_lib.core.code import code_key
from recap_lib.core.errors import SlideError
from recap_lib.core.files import atomic_folder, resolve
from recap_lib.core.progress import track
from recap_lib.core.store import Store, is_stored, make_key
from recap_lib.params import Patches, Tissue
from recap_lib.params.captioning import DatasetSource, Tiles
from recap_lib.slides.budget import evenly_spaced
from recap_lib.slides.patches import read_patches
from recap_lib.slides.reader import Slide, slide_files
from recap_lib.slides.tissue import is_dark_field
from recap_lib.steps.data.segmenting import find_patches


def tile_bags(
    path: Path, source: DatasetSource, settings: Tiles, store: Store
) -> tuple[list[Sample], list[str]]:
    """The bags of a table of slides and captions, and why any slide gave none."""
    columns = {"image": "slide_id"} | source.columns
    table = kept_rows(path, source.model_copy(update={"columns": columns}))
    table = table.assign(mpp=resolutions(path, table["mpp"]) if "mpp" in table else math.nan)
    slides = Folder(resolve(source.slides or ""), SLIDE_SUFFIXES, output=store.root.parent)
    bags, failures, code = [], [], code_key(_cut_tiles)
    for row in track(table.itertuples(), "Cutting tiles", len(table)):
        try:
            content = store.digest(*slide_files(file := slides.find(row.image)))
            mpp = None if math.isnan(row.mpp) else row.mpp
            key = make_key("tiles", code, content, mpp, settings.model_dump(exclude={"per_bag"}))
            if not is_stored(folder := store.path("tiles", key, "")):
                _cut_tiles(file, mpp, settings, folder)
        except (SlideError, FileNotFoundError, PermissionError) as error:
            reason = str(error).replace("patches.", "tiles.").replace(", or in cohort.mpp", "")
            failures.append(f"{row.image} gave no tiles. {reason}")
            continue
        tiles = [Picture(tile) for tile in sorted(folder.glob("*.png"))]
        count = math.ceil(len(tiles) / settings.per_bag)
        bags += [
            Sample(
                f"{row.image} {number + 1}",
                tuple(tiles[number::count]),
                one_caption([row.caption]),
                group=patient_id(row.group or row.image),
                role=row.role,
                slide=content,
                origins=(*row.origins, row.image),
            )
            for number in range(count)
        ]
    return bags, failures


def _cut_tiles(file: Path, mpp: float | None, settings: Tiles, folder: Path) -> None:
    """Save tiles that are evenly spaced through the tissue."""
    patches = Patches(size=settings.size, mpp=settings.mpp, min_tissue=settings.min_tissue)
    with Slide(file, mpp) as slide:
        tiling = find_patches(slide, Tissue(keep_pale=False), patches, None)
        if not len(tiling.coords) or is_dark_field(tiling.overview):
            raise SlideError("No tissue was found. Check that it is a brightfield scan.")
        chosen = evenly_spaced(tiling.coords, tiling.side, settings.per_slide)
        coords, pixels = read_patches(slide, chosen, tiling.side, settings.size)
    if not len(coords):
        raise SlideError("None of its tiles can be read. Copy or scan it again.")
    with atomic_folder(folder) as temporary:
        for (x, y), rgb in zip(coords, pixels, strict=True):
            Image.fromarray(rgb).save(temporary / f"{y:07}_{x:07}.png")
