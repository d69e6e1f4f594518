"""Validated, frozen settings, and the files that they come from."""

from recap_lib.params.base import Compute
from recap_lib.params.captioning import CaptionParams
from recap_lib.params.load import (
    load_caption_params,
    load_either,
    load_params,
    parse_overrides,
    with_settings,
)
from recap_lib.params.model import (
    Cohort,
    Efficiency,
    Fit,
    Folds,
    Params,
    Patches,
    Prompt,
    Recap,
    Settings,
    Synthetic,
    Text,
    Tissue,
)
from recap_lib.params.validation import Threshold

__all__ = [
    "CaptionParams",
    "Cohort",
    "Compute",
    "Efficiency",
    "Fit",
    "Folds",
    "Params",
    "Patches",
    "Prompt",
    "Recap",
    "Settings",
    "Synthetic",
    "Text",
    "Threshold",
    "Tissue",
    "load_caption_params",
    "load_either",
    "load_params",
    "parse_overrides",
    "with_settings",
]
