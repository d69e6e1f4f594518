"""What the user has decided for single slides: masks, and segmentation settings."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from recap_lib.cohort.ids import bare_name, without_uuid
from recap_lib.core.errors import RecapError, format_list, suggest, with_names
from recap_lib.core.files import resolve, walk
from recap_lib.slides.outlines import GEOJSON_SUFFIXES
from recap_lib.study.cohort import whole_table
from recap_lib.study.workspace import Study, once


def _files(study: Study) -> list[Path]:
    files = sorted(walk(resolve(study.cohort.masks))) if study.cohort.masks else []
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


@once
def mask_files(study: Study) -> dict[str, Path]:
    """By `slide_id`, from `cohort.masks`."""
    slides = {*whole_table(study)["slide_id"]}
    for name in sorted(study.settings.tissue_by_slide.keys() - slides):
        hint = suggest(bare_name(name), slides)[:300]
        raise RecapError(f"tissue_by_slide: there is no slide '{name}'. {hint}")
    masks = files_by_slide(_files(study), slides, "masks")
    if study.cohort.masks and not masks:
        raise RecapError(
            f"cohort.masks: no file in {study.cohort.masks} is named after a slide. It has "
            f"{format_list((file.name for file in _files(study)), 2) or 'no GeoJSON'}; name each "
            f"as {min(slides)}.geojson."
        )
    return masks


def mask_warnings(study: Study) -> list[str]:
    unused = sorted({*_files(study)} - {*mask_files(study).values()})
    message = f"{len(unused)} of the masks are named after no slide_id, and not used."
    return [with_names(message, (file.name for file in unused))] if unused else []
