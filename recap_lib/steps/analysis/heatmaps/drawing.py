"""Step 10: which model and which patients are drawn, and their maps."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.step import step
from recap_lib.report.section import Page, section
from recap_lib.stats.resampling import with_intervals
from recap_lib.steps.analysis.heatmaps.localisation import COLUMNS, annotation_warnings, score_maps
from recap_lib.steps.analysis.heatmaps.maps import (
    NO_COORDS,
    held_out_heatmap,
    most_to_show,
    unplaced_warnings,
)
from recap_lib.steps.analysis.heatmaps.slide_maps import Canvas, Heatmap, canvas
from recap_lib.steps.data.models import model_named
from recap_lib.steps.training.cross_validation import planned
from recap_lib.steps.training.fits import Recipe
from recap_lib.steps.training.training import Lineup, lineup

MAX_CASES = 4


@dataclass(frozen=True)
class ChosenMaps:
    lineup: Lineup
    canvas: Canvas
    recipe: Recipe  # `heatmaps.model`, or the one of `train.models` that has most to show
    cases: list[str]
    scores: pd.DataFrame  # of every model's maps, against `cohort.annotations`

    def of(self, case_id: str) -> Heatmap:
        return held_out_heatmap(self.canvas, planned(self.lineup.experiment, self.recipe), case_id)

    def files(self) -> dict[str, Any]:
        return {"heatmap_scores.csv": self.scores} if self.canvas.annotations.slides else {}

    def warnings(self) -> list[str]:
        sentences = unplaced_warnings(self.canvas.bags)
        if not self.cases and sentences != [NO_COORDS]:
            sentences.append(
                "There are no heatmaps: no patient with coordinates has a label and is ever held "
                "out of training. Put one in a test set, or name an unlabelled one in "
                "heatmaps.cases."
            )
        return sentences + annotation_warnings(self.canvas, self.scores)


@step(needs=[lineup, canvas], writes=ChosenMaps.files)
def chosen_maps(lineup: Lineup, canvas: Canvas) -> ChosenMaps:
    """Choose the model and the patients, and score the maps if there are annotations."""
    if (named := canvas.settings.model) and not model_named(named).reads_any("patches"):
        raise RecapError(f"heatmaps.model: {named} reads no patches. Try recap or abmil.")
    name = named or most_to_show(canvas.bags, {n: r.model for n, r in lineup.recipes.items()})
    recipe = lineup.recipes.get(name) or lineup.experiment.recipe(name)
    cases, scores = _cases(lineup, canvas, recipe), pd.DataFrame(columns=COLUMNS)
    if canvas.annotations.slides:
        scores = score_maps(canvas, [*lineup.results.values()])
    return ChosenMaps(lineup, canvas, recipe, cases, scores)


def _cases(lineup: Lineup, canvas: Canvas, recipe: Recipe) -> list[str]:
    """`heatmaps.cases`, or each class's first patient, by preference one with a description.

    None are chosen by how their map looks. Empty if no slide has coordinates.
    """
    slides, splits = canvas.bags.slides, lineup.experiment.folds.trained
    if not (placed := {*slides["case_id"][slides["placed"].astype(bool)]}):
        return []
    if named := canvas.settings.cases:
        if absent := [case for case in named if case not in placed]:
            raise RecapError(
                f"heatmaps.cases: {format_list(absent)} has no usable slide with coordinates. "
                f"Give a case_id that has, such as {min(placed)}."
            )
        return list(named)
    always_seen = set.intersection(*({*s.train, *s.validation} for s in splits))
    first: dict[int, str] = {}
    people = canvas.bags.examples(recipe.model).values()
    for person in sorted(people, key=lambda person: not person.has_report):
        if person.case_id in placed - always_seen:
            first.setdefault(person.label, person.case_id)
    return [first[label] for label in sorted(first)][:MAX_CASES]


@section("10_heatmaps", "Heatmaps", needs=[chosen_maps])
def heatmaps(chosen: ChosenMaps, page: Page) -> None:
    """Where the model looked, and what each patch says."""
    from recap_lib import plots

    maps = [chosen.of(case) for case in chosen.cases]
    page.warn(chosen.warnings())
    for number, drawn in enumerate(maps, 1):
        page.figure(drawn.plot(), f"heatmap_{number}", drawn.caption)
    if len(scores := chosen.scores):
        caption = "How well each map finds the marked patches, out of fold, with 95% intervals."
        page.figure(plots.heatmap_scores(scores), "scores", f"{caption} The dashed line is chance.")
        table = with_intervals(scores, ["mark", "label", "patients", "model", "chance"], "map")
        page.table(table, "marks", caption)
    for number, drawn in enumerate(maps, 1):
        if len(drawn.most):
            figure = plots.extremes(drawn.most, drawn.least, drawn.patch_mpp)
            caption = f"The highest and lowest scoring patches of {drawn.slide_id}."
            page.figure(figure, f"extremes_{number}", caption)
        if len(drawn.words):
            caption = f"The prompt of {drawn.case_id}. A darker word weighed more."
            page.figure(plots.shaded_words(drawn.words), f"words_{number}", caption, private=True)
        if drawn.word:
            figure = plots.word_map(
                drawn.overview, drawn.coords, drawn.side, drawn.word_map, drawn.word
            )
            caption = f"How well each patch of {drawn.slide_id} matches one word of its prompt."
            page.figure(figure, f"word_{number}", caption, private=True)
        drawn.export(page)
