"""`cohort.annotations`: what someone marked on each slide, to set beside the heatmaps."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recap_lib.cohort.points import read_points
from recap_lib.core.errors import RecapError, SlideError, format_list, suggest
from recap_lib.core.files import resolve
from recap_lib.core.step import source, step
from recap_lib.core.store import Store
from recap_lib.params import Params
from recap_lib.slides.marks import UNCLASSIFIED, Marks, read_marks
from recap_lib.slides.outlines import OUTLINE_SUFFIXES, Origin
from recap_lib.steps.data.masks import files_by_slide, outline_files, slide_named
from recap_lib.steps.data.slides import Pixels, pixels
from recap_lib.steps.data.table import SlideTable, slide_table

Marked = tuple[dict[str, dict[str, Marks]], list[str]]  # and the names of no slide


@dataclass(frozen=True)
class Annotations:
    """A slide that is absent was not annotated. One that lacks a kind has none of it."""

    slides: dict[str, dict[str, Marks]] = field(default_factory=dict)  # by `slide_id` and kind
    kinds: list[str] = field(default_factory=list)  # those that `heatmaps.marks` chooses
    unmatched_ids: list[str] = field(default_factory=list)  # names of no slide in the table

    def on(self, slide_id: str) -> dict[str, Marks]:
        """The chosen kinds of mark on one slide."""
        marks = self.slides.get(slide_id, {})
        return {kind: marks[kind] for kind in self.kinds if kind in marks}


@source(settings=["cohort.annotations"])
def annotation_files(params: Params, store: Store) -> tuple[str | None, dict[str, Any]]:
    given = params.cohort.annotations
    return given, {"cohort.annotations": given and store.contents(resolve(given), OUTLINE_SUFFIXES)}


@step(needs=[slide_table, annotation_files, pixels], settings=["cohort.encoding", "heatmaps.marks"])
def annotations(
    table: SlideTable, given: str | None, pixels: Pixels, params: Params
) -> Annotations:
    """Read the marked points or regions."""
    if not given:
        return Annotations()
    ids, path = list(table.slides["slide_id"]), resolve(given)
    if path.is_dir() or path.suffix.lower() in OUTLINE_SUFFIXES:
        slides, unmatched_ids = _from_outlines(path, ids, pixels)
    else:
        slides, unmatched_ids = _from_table(path, ids, params.cohort.encoding)
    if not slides:
        raise RecapError(
            f"cohort.annotations: nothing in {given} is named after a slide. It has "
            f"{format_list(unmatched_ids, 2) or 'no GeoJSON or XML'}, and the table "
            f"{format_list(ids, 2)}. Make them the same: give a table of slide_id, x, y, or a "
            "folder of <slide_id>.geojson or .xml."
        )
    kinds = sorted({kind for marks in slides.values() for kind in marks})
    wanted = [kind.casefold() for kind in params.settings.heatmaps.marks]
    for kind in sorted({*wanted} - {*kinds}):
        raise RecapError(f"heatmaps.marks: {given} marks no '{kind}'. {suggest(kind, kinds)}")
    return Annotations(slides, wanted or kinds, unmatched_ids)


def _from_table(path: Path, ids: list[str], encoding: str | None) -> Marked:
    table, lookup = read_points(path, encoding=encoding), slide_named(ids)
    named = {name: lookup(name) for name in table["slide_id"].unique()}
    kinds = table["kind"].str.casefold().replace("", UNCLASSIFIED)
    slides: dict[str, dict[str, Marks]] = {}
    for (slide, kind), rows in table.groupby([table["slide_id"].map(named), kinds]):
        slides.setdefault(slide, {})[kind] = Marks(rows[["x", "y"]].to_numpy())
    return slides, [name for name, slide in named.items() if slide is None]


def _from_outlines(path: Path, ids: list[str], pixels: Pixels) -> Marked:
    files = outline_files(path)
    matched, slides = files_by_slide(files, ids, "files of annotations"), {}
    for slide, file in matched.items():
        try:
            slides[slide] = read_marks(file, _origin(pixels, slide))
        except RecapError as error:
            raise RecapError(f"cohort.annotations: {error}") from error
    return slides, [file.name for file in sorted({*files} - {*matched.values()})]


def _origin(pixels: Pixels, slide_id: str) -> Origin:
    """Where QuPath counts from. Only the slide's own file can tell."""
    with suppress(SlideError), pixels.open(slide_id) as slide:
        return slide.origin
    return 0, 0
