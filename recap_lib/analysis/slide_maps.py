"""A map of one slide: scores in their places, on the slide's pixels, and for QuPath."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recap_lib.core.described import Described
from recap_lib.core.errors import SlideError
from recap_lib.core.files import write_text
from recap_lib.slides.budget import not_among
from recap_lib.slides.marks import Marks
from recap_lib.slides.outlines import tiles_geojson
from recap_lib.slides.overview import Overview, read_overview
from recap_lib.slides.patches import read_patches
from recap_lib.stats.metrics import percentiles
from recap_lib.study.annotations import marks_on
from recap_lib.study.cohort import slide_table
from recap_lib.study.embed import read_slide_coords
from recap_lib.study.second_look import unseen_patches
from recap_lib.study.tissue import open_slide
from recap_lib.study.workspace import Study
from recap_lib.tasks.base import ColourBar, Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure


OVERVIEW_PX, EXTREMES = 1400, 6


@dataclass(frozen=True, repr=False)
class Heatmap(Described):
    """One slide of one patient. The arrays have a row per patch of that slide."""

    case_id: str
    slide_id: str
    caption: str
    coords: np.ndarray
    side: int
    scores: np.ndarray
    kept: np.ndarray
    origin: tuple[int, int] | None  # of QuPath's pixels; None if `coords` are micrometres
    overview: Overview | None = None  # None where there are no pixels
    most: np.ndarray = field(default_factory=lambda: np.empty(0))  # the top patches' pixels
    least: np.ndarray = field(default_factory=lambda: np.empty(0))
    patch_mpp: float = np.nan
    words: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))  # each one's weight
    word: str = ""  # the one that has a map
    word_map: np.ndarray = field(default_factory=lambda: np.empty(0))
    note: str = ""
    evidence: pd.DataFrame = field(default_factory=pd.DataFrame)  # what each patch alone says
    predicted: str = ""  # the column of `evidence` that is the patient's predicted class, or risk
    neutral: float = 0.5  # evidence above this speaks for it
    marks: dict[str, Marks] = field(default_factory=dict)  # from `cohort.annotations`, by kind
    colour_bar: ColourBar | None = None  # for evidence that is no chance
    unseen: np.ndarray | None = None  # the corners of the tissue's patches that were not embedded

    def with_evidence(
        self, evidence: pd.DataFrame, patient: pd.Series, task: Task | None = None
    ) -> "Heatmap":
        """`patient` is what the model says of the whole bag, under the same names."""
        predicted = str(patient.idxmax())
        neutral = 0.5 if len(patient) > 1 else float(patient[predicted])
        evidence = evidence.reset_index(drop=True)
        bar = task.colour_bar(evidence[predicted], neutral) if task else None
        return replace(
            self, evidence=evidence, predicted=predicted, neutral=neutral, colour_bar=bar
        )

    def plot(self) -> "Figure":
        """The slide and its marks, beside the attention and the evidence."""
        from recap_lib import plots

        given = self.overview, self.coords, self.side, self.scores, self.kept
        evidence = self.evidence.get(self.predicted)
        return plots.heatmap(
            *given, evidence, self.neutral, self.marks, self.colour_bar, self.unseen
        )

    def _facts(self) -> Mapping[str, object]:
        return {"case_id": self.case_id, "patches": len(self.scores), "shows": self.caption}


def slide_heatmap(
    study: Study,
    case_id: str,
    slide_id: str,
    caption: str,
    scores: np.ndarray,
    kept: np.ndarray,
    more: np.ndarray | None = None,
) -> Heatmap:
    """The scores in their places; on the slide's pixels, if it is there and they fit it.

    The last scores are those of `more` coords, if a second look added some.
    """
    mpp = slide_table(study).set_index("slide_id").at[slide_id, "mpp"]
    mpp = mpp if mpp > 0 else study.cohort.mpp
    coords, side, in_um = read_slide_coords(study, slide_id, mpp or 1)
    origin = None if in_um and not mpp else (0, 0)
    marks = marks_on(study, slide_id) if origin or study.cohort.slides else {}
    drawn = Heatmap(case_id, slide_id, caption, coords, side, scores, kept, origin, marks=marks)
    if len(unseen := unseen_patches(study, slide_id)):
        coords = coords if more is None else np.concatenate([coords, more])
        unseen = unseen[not_among(unseen, coords)]
        looked = f" {len(coords):,} of its {len(coords) + len(unseen):,} patches were looked at."
        drawn = replace(drawn, coords=coords, unseen=unseen, caption=caption + looked)
    try:
        return _on_slide(study, drawn) if study.cohort.slides else drawn
    except SlideError as error:
        return replace(drawn, note=f"It is drawn without its slide. {error}")


def _on_slide(study: Study, drawn: Heatmap) -> Heatmap:
    size, count = study.settings.patches.size, min(EXTREMES, max(1, len(drawn.scores) // 2))
    with open_slide(study, drawn.slide_id) as slide:
        coords, side = drawn.coords, drawn.side
        if not study.cohort.embeds:  # another tool's may be in micrometres
            coords, side, _ = read_slide_coords(study, drawn.slide_id, slide.mpp)
        if (coords.max(0) >= (slide.width, slide.height)).any():
            raise SlideError(
                "Its patches lie outside it. Check that the features are this slide's."
            )
        ranked = coords[np.argsort(-drawn.scores, kind="stable")]
        most, least = (
            read_patches(slide, order[:count], side, size)[1] for order in (ranked, ranked[::-1])
        )
        overview = read_overview(slide, max(slide.width, slide.height) * slide.mpp / OVERVIEW_PX)
        drawn = replace(drawn, coords=coords, side=side, origin=slide.origin, overview=overview)
        return replace(drawn, most=most, least=least, patch_mpp=slide.mpp * side / size)


def export_heatmap(study: Study, drawn: Heatmap) -> list[str]:
    """Write heatmaps/<slide_id>.geojson for QuPath. Returns what a reader should be warned of."""
    notes = [drawn.note] if drawn.note else []
    if drawn.origin is None:
        notes.append("There is no GeoJSON: its coords are micrometres. Give its slide, or its mpp.")
    else:
        measured = {"score": drawn.scores, "percentile": percentiles(drawn.scores)}
        if drawn.predicted:
            measured["evidence"] = drawn.evidence[drawn.predicted].to_numpy()
            measured |= {f"evidence: {name}": p.to_numpy() for name, p in drawn.evidence.items()}
        text = tiles_geojson(drawn.coords, drawn.side, drawn.origin, drawn.kept, **measured)
        write_text(study.folder / (name := f"heatmaps/{drawn.slide_id}.geojson"), text)
        study.record("heatmaps", [name], add=True)
    return [f"{drawn.slide_id}: {note}" for note in notes]
