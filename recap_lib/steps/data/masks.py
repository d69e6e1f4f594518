"""Which slide each of the user's GeoJSON files belongs to, and the masks among them."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recap_lib.cohort.ids import bare_name, without_uuid
from recap_lib.core.errors import RecapError, format_list, suggest
from recap_lib.core.files import resolve, walk
from recap_lib.core.step import source
from recap_lib.core.store import Store
from recap_lib.params import Params
from recap_lib.slides.outlines import GEOJSON_SUFFIXES
from recap_lib.steps.data.table import SlideTable, slide_table


def geojson_files(path: Path) -> list[Path]:
    files = sorted(walk(path)) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in GEOJSON_SUFFIXES]


def slide_named(slides: Iterable[str]) -> Callable[[str], str | None]:
    """Finds the `slide_id` that a name means. QuPath leaves the slide's extension in it."""
    folded = {slide.casefold(): slide for slide in slides}
    short = Counter(map(without_uuid, folded))
    shortened = {without_uuid(name): slide for name, slide in folded.items()}
    folded = {name: slide for name, slide in shortened.items() if short[name] == 1} | folded

    def lookup(name: str) -> str | None:
        name = unicodedata.normalize("NFC", name).casefold()
        uncut = folded.get(name) or folded.get(bare_name(name))
        cut = folded.get(without_uuid(bare_name(name)), "")
        return uncut or (cut if cut and cut == without_uuid(cut) else None)

    return lookup


def files_by_slide(files: Iterable[Path], slides: Iterable[str], what: str) -> dict[str, Path]:
    """The files named after a slide. `what` names them in the error for a slide with two."""
    lookup, matched = slide_named(slides), dict[str, Path]()
    for file in files:
        if (slide := lookup(file.stem)) in matched:
            raise RecapError(
                f"The slide {slide} has two {what}, {matched[slide]} and {file}. Keep one."
            )
        if slide:
            matched[slide] = file
    return matched


@dataclass(frozen=True)
class Masks:
    files: dict[str, Path]  # by `slide_id`
    unmatched: list[str]


@source(needs=[slide_table], settings=["cohort.masks", "tissue_by_slide"])
def masks(table: SlideTable, params: Params, store: Store) -> tuple[Masks, dict[str, Any]]:
    """Check what the user has decided for single slides."""
    slides, given = {*table.slides["slide_id"]}, params.cohort.masks
    for name in sorted(params.settings.tissue_by_slide.keys() - slides):
        hint = suggest(bare_name(name), slides)[:300]
        raise RecapError(f"tissue_by_slide: there is no slide '{name}'. {hint}")
    files = geojson_files(resolve(given)) if given else []
    matched = files_by_slide(files, slides, "masks")
    if given and not matched:
        raise RecapError(
            f"cohort.masks: no file in {given} is named after a slide. It has "
            f"{format_list((file.name for file in files), 2) or 'no GeoJSON'}; name each as "
            f"{min(slides)}.geojson."
        )
    unmatched = [file.name for file in sorted({*files} - {*matched.values()})]
    digests = {slide: store.digest(file) for slide, file in matched.items()}
    return Masks(matched, unmatched), {"cohort.masks": [digests, unmatched]}
