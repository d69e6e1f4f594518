"""Step 05: the scores of `train.models`, out of fold and on any held-out patients."""

from recap_lib.core.titles import key_of
from recap_lib.names import MAJORITY, MODELS
from recap_lib.params import Params
from recap_lib.report.section import Page, section
from recap_lib.steps.analysis.summary import training_summary
from recap_lib.steps.prediction.ensemble import Ensemble
from recap_lib.steps.prediction.validation import held_out_warnings, validation
from recap_lib.steps.training.training import Training, training


@section("05_train", "Training", needs=[training, validation, training_summary])
def train(training: Training, held: Ensemble | None, _: object, params: Params, page: Page) -> None:
    """Cross-validated scores."""
    from recap_lib import plots

    shown = params.settings.display.show
    page.say(training.who_was_scored())
    page.warn(training.warnings())
    page.warn(
        f"display names '{name}', and this study has none." for name in _unknown(training, params)
    )
    if len(curves := training.learning_curves):
        page.figure(plots.learning_curves(curves), "curves", "Prediction loss, a line per fold.")
    page.say(training.pairs_counted())
    if held:
        page.say(f"Held out: {held.who_was_scored()}")
        page.warn(held_out_warnings(held))
    scored = held.evaluation.only(training.models) if held and len(held.evaluation.rows) else None
    training.add_to(page, scored, shown)


def _unknown(training: Training, params: Params) -> list[str]:
    """The names of `display` that are no model, column or class."""
    bags, display = training.bags, params.settings.display
    known = [*MODELS, MAJORITY, *training.models, *bags.patients.slides, *training.task.classes]
    known += bags.patients.cohort.columns.values()
    keys = {*map(key_of, known)}
    unknown = [name for name in display.names if key_of(name) not in keys]
    return unknown + [name for name in display.show if name not in training.models]
