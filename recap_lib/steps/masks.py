"""What the user has decided for single slides: masks, and segmentation settings."""

from pathlib import Path

from recap_lib.cohort.ids import bare_name
from recap_lib.errors import RecapError, some, suggest
from recap_lib.files import resolve, walk
from recap_lib.steps.cohort import whole_table
from recap_lib.steps.study import Study, once


@once
def mask_files(study: Study) -> dict[str, Path]:
    """By `slide_id`, from `cohort.masks`. QuPath leaves the slide's extension in a file's name."""
    slides, found = {*whole_table(study)["slide_id"]}, dict[str, Path]()
    for name in sorted(study.settings.tissue_by_slide.keys() - slides):
        raise RecapError(
            f"tissue_by_slide: there is no slide '{name}'. {suggest(bare_name(name), slides)[:300]}"
        )
    if not study.cohort.masks:
        return found
    files = [
        own
        for own in sorted(walk(resolve(study.cohort.masks)))
        if own.suffix.lower() in {".geojson", ".json"}
    ]
    for file in files:
        if (slide := file.stem if file.stem in slides else bare_name(file.stem)) in found:
            raise RecapError(
                f"The slide {slide} has two masks, {found[slide]} and {file}. Keep one."
            )
        if slide in slides:
            found[slide] = file
    if not found:
        raise RecapError(
            f"cohort.masks: no file in {study.cohort.masks} is named after a slide. It has "
            f"{some((own.name for own in files), 2) or 'no GeoJSON'}; name each as "
            f"{min(slides)}.geojson."
        )
    return found
