"""Step 11: new patients' predictions, their review and their heatmaps."""

from recap_lib.params import Params
from recap_lib.report.section import Page, section
from recap_lib.steps.analysis.heatmaps.maps import ensemble_heatmaps, unplaced_warnings
from recap_lib.steps.analysis.heatmaps.slide_maps import Canvas, canvas
from recap_lib.steps.analysis.review.reviewing import Review, external_review
from recap_lib.steps.analysis.summary import prediction_summary
from recap_lib.steps.data.slides import add_problems
from recap_lib.steps.prediction.ensemble import NOT_FOR_DIAGNOSIS, Ensemble, ensemble


@section(
    "11_predict",
    "Predictions",
    needs=[ensemble, external_review, canvas, prediction_summary],
    applies=lambda _: False,
)
def predict(
    ensemble: Ensemble, review: Review | None, canvas: Canvas, _: object, params: Params, page: Page
) -> None:
    """Probabilities and heatmaps for new patients; with labels, an external validation."""
    bags, newcomers = ensemble.bags, ensemble.newcomers
    page.say(NOT_FOR_DIAGNOSIS, ensemble.what_is_applied())
    page.table(bags.patients.readings, "columns", "Where each column came from.")
    bags.covariates.add_to(page)
    page.warn(bags.patients.source.report_warnings())
    add_problems(bags.features.table, page)
    page.say(*bags.features.budget_notes())
    page.warn(ensemble.warnings())
    page.say(ensemble.who_was_scored())
    if review:
        ensemble.evaluation.add_to(page, shown=params.settings.display.show)
        review.add_to(page)
    if len(flagged := newcomers["distance"][newcomers["unfamiliar"].fillna(value=False)]):
        caption = "The unfamiliar patients, and their distance as a multiple of the run's limit."
        page.table(
            flagged.sort_values(ascending=False).round(2).reset_index(), "unfamiliar", caption
        )
    page.table(ensemble.predictions.round(3), "predictions", "The mean over the run's folds.")
    page.warn(unplaced_warnings(bags))
    for drawn in ensemble_heatmaps(canvas, ensemble):
        page.heatmap(drawn.plot(), drawn.slide_id, drawn.caption)
        drawn.export(page)
