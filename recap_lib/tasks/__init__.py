"""What is predicted. A task is one file here, and one line in `names.TASKS`."""

import re
from collections.abc import Iterable
from pkgutil import resolve_name

from recap_lib.core.titles import capitalised, column_title
from recap_lib.names import TASKS
from recap_lib.stats.survival import in_years
from recap_lib.tasks.base import Task

__all__ = ["Task", "metric_label", "task_named", "task_scored_by"]


def task_named(name: str) -> type[Task]:
    return resolve_name(TASKS[name])


def task_scored_by(metrics: Iterable[str]) -> type[Task]:
    """The task behind a table of scores, from its column of metrics.

    A later task may also give an earlier one's metric, as survival gives an AUC.
    """
    names = {metric.removesuffix("_difference") for metric in metrics}
    first, *later = map(task_named, TASKS)
    return next((task for task in reversed(later) if task.metric in names), first)


def metric_label(metric: str) -> str:
    """For an axis or a column."""
    if metric.endswith("_difference"):
        return f"{metric_label(metric.removesuffix('_difference'))} difference"
    if horizon := re.fullmatch(r"(\w+)_([\d.]+)y", metric):
        return f"{metric_label(horizon[1])} at {in_years(float(horizon[2]))}"
    names = {"brier": "Brier score", "ppv": "PPV", "npv": "NPV"}
    for task in map(task_named, TASKS):
        names |= {**task.other_metrics, task.metric: task.metric_name}
    return capitalised(names.get(metric) or column_title(metric))
