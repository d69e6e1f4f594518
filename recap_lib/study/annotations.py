"""`cohort.annotations`: what someone marked on each slide, to set beside the heatmaps."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from recap_lib.cohort.points import read_points
from recap_lib.core.errors import RecapError, SlideError, format_list, suggest
from recap_lib.core.files import resolve, walk
from recap_lib.slides.marks import UNCLASSIFIED, Marks, read_marks
from recap_lib.slides.outlines import GEOJSON_SUFFIXES, Origin
from recap_lib.study.cohort import note_input, whole_table
from recap_lib.study.masks import files_by_slide, slide_named
from recap_lib.study.tissue import open_slide
from recap_lib.study.workspace import Study, once

ANNOTATIONS = "cohort.annotations"


@dataclass(frozen=True)
class Annotations:
    """A slide that is absent was not annotated. One that lacks a kind has none of it."""

    slides: dict[str, dict[str, Marks]]  # by `slide_id`, then by kind
    kinds: list[str]  # those that `heatmaps.marks` chooses
    unmatched_ids: list[str]  # names of no slide in the table


def note_annotations(study: Study) -> None:
    note_input(study, ANNOTATIONS, study.cohort.annotations, GEOJSON_SUFFIXES)


@once
def annotations(study: Study) -> Annotations:
    if not (given := study.cohort.annotations):
        return Annotations({}, [], [])
    ids = list(whole_table(study)["slide_id"])
    note_annotations(study)
    path = resolve(given)
    is_geojson = path.is_dir() or path.suffix.lower() in GEOJSON_SUFFIXES
    slides, unmatched_ids = (_from_geojson if is_geojson else _from_table)(study, path, ids)
    if not slides:
        raise RecapError(
            f"cohort.annotations: nothing in {given} is named after a slide. It has "
            f"{format_list(unmatched_ids, 2) or 'no GeoJSON'}, and the table "
            f"{format_list(ids, 2)}. Make them the same: give a table of slide_id, x, y, or a "
            "folder of <slide_id>.geojson."
        )
    kinds = sorted({kind for marks in slides.values() for kind in marks})
    wanted = [kind.casefold() for kind in study.settings.heatmaps.marks]
    for kind in sorted({*wanted} - {*kinds}):
        raise RecapError(f"heatmaps.marks: {given} marks no '{kind}'. {suggest(kind, kinds)}")
    return Annotations(slides, wanted or kinds, unmatched_ids)


def _from_table(
    study: Study, path: Path, ids: list[str]
) -> tuple[dict[str, dict[str, Marks]], list[str]]:
    table, lookup = read_points(path, encoding=study.cohort.encoding), slide_named(ids)
    named = {name: lookup(name) for name in table["slide_id"].unique()}
    kinds = table["kind"].str.casefold().replace("", UNCLASSIFIED)
    slides: dict[str, dict[str, Marks]] = {}
    for (slide, kind), rows in table.groupby([table["slide_id"].map(named), kinds]):
        slides.setdefault(slide, {})[kind] = Marks(rows[["x", "y"]].to_numpy())
    return slides, [name for name, slide in named.items() if slide is None]


def _from_geojson(
    study: Study, path: Path, ids: list[str]
) -> tuple[dict[str, dict[str, Marks]], list[str]]:
    files = sorted(walk(path)) if path.is_dir() else [path]
    files = [file for file in files if file.suffix.lower() in GEOJSON_SUFFIXES]
    matched, slides = files_by_slide(files, ids, "files of annotations"), {}
    for slide, file in matched.items():
        marks = read_marks(file, _origin(study, slide))
        slides[slide] = {
            kind: Marks.joined(part for name, part in marks.items() if name.casefold() == kind)
            for kind in map(str.casefold, marks)
        }
    return slides, [file.name for file in sorted({*files} - {*matched.values()})]


def _origin(study: Study, slide_id: str) -> Origin:
    """Where QuPath counts from. Only the slide's own file can tell."""
    if study.cohort.slides:
        with suppress(SlideError), open_slide(study, slide_id) as slide:
            return slide.origin
    return 0, 0


def marks_on(study: Study, slide_id: str) -> dict[str, Marks]:
    """The chosen kinds of mark on one slide."""
    marked = annotations(study)
    on_slide = marked.slides.get(slide_id, {})
    return {kind: on_slide[kind] for kind in marked.kinds if kind in on_slide}
