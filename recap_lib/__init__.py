"""Report-guided multiple-instance learning on whole slides. docs/python.md is the guide.

    import recap_lib as rl

    study = rl.open_study("params/demo.yaml")
    rl.cross_validate(study, "abmil").scores

Each name is imported when it is first used, so that `recap --help` answers at once.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Bag": "mil.bags",
    "Batch": "mil.bags",
    "LabelReader": "reports.labels",
    "Model": "mil.model",
    "Output": "mil.model",
    "RecapError": "core.errors",
    "Result": "study.result",
    "Run": "study.run",
    "Study": "study.workspace",
    "Task": "tasks",
    "audit": "analysis.audit.checks",
    "compare": "study.result",
    "cross_validate": "study.result",
    "embed_slide": "study.run",
    "hazard_ratios": "analysis.hazards",
    "heatmap": "analysis.heatmaps",
    "load_run": "study.run",
    "open_caption_study": "publishing.opening",
    "open_prediction": "publishing.opening",
    "open_study": "publishing.opening",
    "publish": "publishing.sections",
    "save_run": "study.run",
    "score_heatmaps": "analysis.localisation",
    "show": "publishing.section",
    "umap": "analysis.projection",
    "verdict": "analysis.audit.verdict",
    "with_intervals": "stats.metrics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("plots", "steps"):
        return import_module(f"recap_lib.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'recap_lib' has no attribute '{name}'")
    return getattr(import_module(f"recap_lib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plots", "steps"]
