"""What the user has decided for single slides: masks, and segmentation settings."""

import unicodedata
from pathlib import Path

from recap_lib.cohort.ids import bare_name
from recap_lib.errors import RecapError, some, suggest
from recap_lib.files import resolve, walk
from recap_lib.steps.cohort import whole_table
from recap_lib.steps.study import Study, once


def _files(study: Study) -> list[Path]:
    files = sorted(walk(resolve(study.cohort.masks))) if study.cohort.masks else []
    return [own for own in files if own.suffix.lower() in {".geojson", ".json"}]


@once
def mask_files(study: Study) -> dict[str, Path]:
    """By `slide_id`, from `cohort.masks`. QuPath leaves the slide's extension in a file's name."""
    slides, found = {*whole_table(study)["slide_id"]}, dict[str, Path]()
    for name in sorted(study.settings.tissue_by_slide.keys() - slides):
        hint = suggest(bare_name(name), slides)[:300]
        raise RecapError(f"tissue_by_slide: there is no slide '{name}'. {hint}")
    named = {own.casefold(): own for own in slides}
    for file in _files(study):
        stem = unicodedata.normalize("NFC", file.stem).casefold()
        if (slide := named.get(stem) or named.get(bare_name(stem))) in found:
            raise RecapError(
                f"The slide {slide} has two masks, {found[slide]} and {file}. Keep one."
            )
        if slide:
            found[slide] = file
    if study.cohort.masks and not found:
        raise RecapError(
            f"cohort.masks: no file in {study.cohort.masks} is named after a slide. It has "
            f"{some((own.name for own in _files(study)), 2) or 'no GeoJSON'}; name each as "
            f"{min(slides)}.geojson."
        )
    return found


def mask_warnings(study: Study) -> list[str]:
    unused = sorted({*_files(study)} - {*mask_files(study).values()})
    said = (
        "These masks are named after no slide_id, and not used: "
        f"{some(own.name for own in unused)}."
    )
    return [said] if unused else []
