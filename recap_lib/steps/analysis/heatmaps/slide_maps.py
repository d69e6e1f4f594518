"""A map of one slide: scores in their places, on the slide's pixels, and for QuPath."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recap_lib.core.described import Described
from recap_lib.core.errors import SlideError
from recap_lib.core.step import step
from recap_lib.core.store import is_stored
from recap_lib.params import Params
from recap_lib.params.model import Heatmaps
from recap_lib.report.section import Page
from recap_lib.slides.budget import around_highest, not_among
from recap_lib.slides.marks import Marks
from recap_lib.slides.outlines import tiles_geojson
from recap_lib.slides.overview import Overview
from recap_lib.slides.patches import read_patches
from recap_lib.stats.metrics import percentiles
from recap_lib.steps.data.annotations import Annotations, annotations
from recap_lib.steps.data.bags import Bags, bags
from recap_lib.steps.data.feature_files import features_path, open_features
from recap_lib.steps.data.slides import Pixels, overview_of, pixels
from recap_lib.tasks.base import ColourBar, Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure


OVERVIEW_PX, EXTREMES = 1400, 6
NONE = np.empty((0, 2), np.int64)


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

        if self.word and not self.predicted:  # an archive's, which has no model behind it
            return plots.word_map(self.overview, self.coords, self.side, self.word_map, self.word)
        given = self.overview, self.coords, self.side, self.scores, self.kept
        evidence = self.evidence.get(self.predicted)
        return plots.heatmap(
            *given, evidence, self.neutral, self.marks, self.colour_bar, self.unseen
        )

    def export(self, page: Page) -> None:
        """As heatmaps/<slide_id>.geojson for QuPath, with what a reader should be warned of."""
        notes = [self.note] if self.note else []
        if self.origin is None:
            notes.append(
                "There is no GeoJSON: its coords are micrometres. Give its slide, or its mpp."
            )
        else:
            page.file(f"heatmaps/{self.slide_id}.geojson", self.geojson())
        page.warn(f"{self.slide_id}: {note}" for note in notes)

    def geojson(self) -> str:
        measured = {"score": self.scores, "percentile": percentiles(self.scores)}
        if self.predicted:
            measured["evidence"] = self.evidence[self.predicted].to_numpy()
            measured |= {f"evidence: {name}": p.to_numpy() for name, p in self.evidence.items()}
        return tiles_geojson(self.coords, self.side, self.origin or (0, 0), self.kept, **measured)

    def _facts(self) -> Mapping[str, object]:
        return {"case_id": self.case_id, "patches": len(self.scores), "shows": self.caption}


@dataclass(frozen=True)
class Canvas:
    """What a map is drawn on: the patches' places, the slides' pixels and their annotations."""

    bags: Bags
    pixels: Pixels
    annotations: Annotations
    settings: Heatmaps

    def given_mpp(self, slide_id: str) -> float | None:
        """The table's, or `cohort.mpp`."""
        return self.pixels.slides.files[slide_id].mpp or self.pixels.slides.default_mpp

    def unseen_patches(self, slide_id: str) -> np.ndarray:
        """The corners [N, 2] of the slide's patches that `patches.budget` left out."""
        if not ((features := self.bags.features).encoder and features.budget):
            return NONE
        grid = features.grids.coords(slide_id)
        return grid[not_among(grid, features.coords(slide_id)[0])]

    def second_look(self, slide_id: str, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coords and features of up to `heatmaps.budget` further patches, from the `scores` of
        those that were embedded. They are stored, and count towards any later budget."""
        features, budget = self.bags.features, self.settings.budget
        if not (budget and len(unseen := self.unseen_patches(slide_id))):
            return NONE, NONE
        coords = around_highest(unseen, features.coords(slide_id)[0], scores, budget)
        encoding = features.encodings[slide_id]
        if not is_stored(features_path(features.store, key := encoding.key_of(coords.tolist()))):
            try:
                encoding.store(key, coords)
            except SlideError as error:
                print(f"Warning: {slide_id} gets no second look. {error}", flush=True)
                return NONE, NONE
        with open_features(features.store, key) as file:
            return file["coords"][()], file["features"][()]

    def draw(
        self,
        case_id: str,
        slide_id: str,
        caption: str,
        scores: np.ndarray,
        kept: np.ndarray,
        more: np.ndarray = NONE,
    ) -> Heatmap:
        """The scores in their places; on the slide's pixels, if it is there and they fit it.

        The last scores are those of `more` coords, if a second look added some.
        """
        coords, side, in_um = self.bags.features.coords(slide_id, self.given_mpp(slide_id) or 1)
        origin = None if in_um and not self.given_mpp(slide_id) else (0, 0)
        marks = self.annotations.on(slide_id) if origin or self.pixels.available else {}
        drawn = Heatmap(case_id, slide_id, caption, coords, side, scores, kept, origin, marks=marks)
        if len(unseen := self.unseen_patches(slide_id)):
            unseen = unseen[not_among(unseen, coords := np.concatenate([coords, more]))]
            looked = (
                f" {len(coords):,} of its {len(coords) + len(unseen):,} patches were looked at."
            )
            drawn = replace(drawn, coords=coords, unseen=unseen, caption=caption + looked)
        try:
            return self._on_slide(drawn) if self.pixels.available else drawn
        except SlideError as error:
            return replace(drawn, note=f"It is drawn without its slide. {error}")

    def _on_slide(self, drawn: Heatmap) -> Heatmap:
        features, coords, side = self.bags.features, drawn.coords, drawn.side
        size, count = features.grids.patches.size, min(EXTREMES, max(1, len(drawn.scores) // 2))
        with self.pixels.open(drawn.slide_id) as slide:
            if not features.encoder:  # another tool's may be in micrometres
                coords, side, _ = features.coords(drawn.slide_id, slide.mpp)
            if (coords.max(0) >= (slide.width, slide.height)).any():
                raise SlideError(
                    "Its patches lie outside it. Check that the features are this slide's."
                )
            ranked = coords[np.argsort(-drawn.scores, kind="stable")]
            most, least = (
                read_patches(slide, order[:count], side, size)[1]
                for order in (ranked, ranked[::-1])
            )
            overview = overview_of(slide, OVERVIEW_PX)
            drawn = replace(drawn, coords=coords, side=side, origin=slide.origin, overview=overview)
            return replace(drawn, most=most, least=least, patch_mpp=slide.mpp * side / size)


@step(needs=[bags, pixels, annotations], settings=["heatmaps"])
def canvas(bags: Bags, pixels: Pixels, annotations: Annotations, params: Params) -> Canvas:
    """All that a heatmap needs but the model."""
    return Canvas(bags, pixels, annotations, params.settings.heatmaps)
