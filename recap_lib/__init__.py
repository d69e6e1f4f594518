"""Report-guided multiple-instance learning on whole slides. docs/python.md is the guide.

    import recap_lib as rl

    study = rl.open_study("params/demo.yaml")
    rl.cross_validate(study, "abmil").scores

Each name is imported when it is first used, so that `recap --help` answers at once.
"""

import os
from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# An idle thread of torch or NumPy otherwise spins, which slows a job beside any other many times.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

_HOMES = {
    "Archive": "study.archive",
    "Bag": "mil.bags",
    "Batch": "mil.bags",
    "LabelReader": "reports.labels",
    "Model": "mil.model",
    "Output": "mil.model",
    "RecapError": "core.errors",
    "Result": "study.result",
    "Run": "study.run",
    "Study": "study.study",
    "Task": "tasks",
    "audit": "study.result",
    "compare": "study.result",
    "cross_validate": "study.result",
    "embed_slide": "study.run",
    "fit_archive": "study.archive",
    "hazard_ratios": "study.result",
    "heatmap": "study.result",
    "load_archive": "study.archive",
    "load_run": "study.run",
    "open_caption_study": "arch.study",
    "open_prediction": "study.prediction",
    "open_study": "study.study",
    "publish": "report.workspace",
    "read_fields": "reports.fields.reader",
    "save_run": "study.result",
    "score_heatmaps": "study.result",
    "screen": "study.screen",
    "show": "report.display",
    "study_from_screen": "study.screen",
    "umap": "study.result",
    "verdict": "steps.analysis.audit.scoring",
    "with_intervals": "stats.resampling",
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
