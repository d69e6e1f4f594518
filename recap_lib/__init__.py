"""The library behind the ReCAP notebooks."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "open_caption_study": "study.workspace",
    "publish": "publishing.sections",
    "show": "publishing.section",
    "with_intervals": "metrics",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recap_lib' has no attribute '{name}'")
    return getattr(import_module(f"recap_lib.{_HOMES[name]}"), name)
