"""Opening a study from a notebook's two parameters, with a report that follows its files."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.kernel import injected_parameters
from recap_lib.params.load import Given, load_caption_params, load_params
from recap_lib.publishing.page import refresh_page
from recap_lib.publishing.retraining import train_if_needed
from recap_lib.study.prediction import prediction_study
from recap_lib.study.workspace import CaptionStudy, Study


def open_study(cohort: Given, settings: Mapping[str, Any] | None = None) -> Study:
    """`cohort` is a params file's path, or its `cohort` mapping. `settings` change the file's."""
    _refuse_other_parameters()
    return Study(load_params(cohort, settings), on_change=refresh_page)


def open_caption_study(cohort: Given, settings: Mapping[str, Any] | None = None) -> CaptionStudy:
    """The same for the ARCH track."""
    _refuse_other_parameters()
    return CaptionStudy(load_caption_params(cohort, settings), on_change=refresh_page)


def open_prediction(cohort: Given, settings: Mapping[str, Any] | None = None) -> Study:
    """A cohort of new patients, prepared as the run in `predict.run` prepared its own."""
    train_if_needed(params := open_study(cohort, settings).params)
    return replace(prediction_study(params), on_change=refresh_page)


def _refuse_other_parameters() -> None:
    if unknown := [name for name in injected_parameters() if name not in {"cohort", "settings"}]:
        raise RecapError(
            f"papermill was given {format_list(unknown)}, and a notebook takes only `cohort` and "
            "`settings`. Correct the name, or move it under `settings`."
        )
