"""Validated, frozen settings, and the files that they come from."""

from recap_lib.params.load import load_params, parse_overrides, with_settings
from recap_lib.params.model import (
    Cohort,
    Compute,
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

__all__ = [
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
    "Tissue",
    "load_params",
    "parse_overrides",
    "with_settings",
]
