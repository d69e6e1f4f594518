"""Which slide each of the user's files of outlines belongs to, and the masks among them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from recap_lib.cohort.ids import bare_name, without_uuid
from recap_lib.core.code import library_key
from recap_lib.core.errors import RecapError, format_list, suggest
from recap_lib.core.files import resolve, walk
from recap_lib.core.step import source
from recap_lib.core.store import Store
from recap_lib.params import Params
from recap_lib.slides.drawn import fate
from recap_lib.slides.outlines import OUTLINE_SUFFIXES, read_shapes
from recap_lib.steps.data.table import SlideTable, slide_table

# Earlier versions cut these among QuPath's names. A mask that they read rightly keeps its key.
ONCE_CUT = re.compile(
    r"(?i)ignore|exclude|art[ie]fact|(?<![a-z])(pen|ink|marker|folds?|blur\w*|bubbles?)(?![a-z])"
)


def outline_files(path: Path) -> list[Path]:
    files = sorted(walk(path)) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in OUTLINE_SUFFIXES]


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
    keys: dict[str, Any]  # the same: what stands for each in the key of a grid
    unmatched: list[str]


@source(needs=[slide_table], settings=["cohort.masks", "tissue", "tissue_by_slide"])
def masks(table: SlideTable, params: Params, store: Store) -> tuple[Masks, dict[str, Any]]:
    """Check what the user has decided for single slides."""
    slides, given = {*table.slides["slide_id"]}, params.cohort.masks
    for name in sorted(params.settings.tissue_by_slide.keys() - slides):
        hint = suggest(bare_name(name), slides)[:300]
        raise RecapError(f"tissue_by_slide: there is no slide '{name}'. {hint}")
    files = outline_files(resolve(given)) if given else []
    matched = files_by_slide(files, slides, "masks")
    if given and not matched:
        raise RecapError(
            f"cohort.masks: no file in {given} is named after a slide. It has "
            f"{format_list((file.name for file in files), 2) or 'no GeoJSON or XML'}; name each as "
            f"{min(slides)}.geojson or .xml."
        )
    unmatched = [file.name for file in sorted({*files} - {*matched.values()})]
    keys, unknown = dict[str, Any](), dict[str, Path]()
    for slide, file in matched.items():
        digest, decided = store.digest(file), params.settings.tissue_for(slide).mask_classes
        kinds = store.cached("mask_classes", library_key(), digest, partial(_kinds, file))
        fates = [fate(names, decided) for names, _ in kinds]
        for (names, _), found in zip(kinds, fates, strict=True):
            if not found:
                unknown.setdefault(names[0], file)
        keys[slide] = digest if fates == [once for _, once in kinds] else [digest, fates]
    if unknown:
        name, file = min(unknown.items())
        raise RecapError(
            "cohort.masks: it is not known whether to keep or cut "
            f"{format_list(sorted(unknown), 20)}, as in {file.name}. Give each class as keep or "
            "cut in tissue.mask_classes, such as "
            f'{{"{name}": keep}}.'
        )
    return Masks(matched, keys, unmatched), {"cohort.masks": [keys, unmatched]}


def _kinds(file: Path) -> list[tuple[tuple[str, ...], str]]:
    """The names of its polygons, each with what earlier versions did to it."""
    try:
        shapes = [shape for shape in read_shapes(file, (0, 0)) if not shape.is_point]
    except RecapError:  # its slide fails alone
        return []
    return sorted(
        {(tuple(s.names), "cut" if ONCE_CUT.search(s.qupath_names) else "keep") for s in shapes}
    )
