"""What is predicted. A task is one file here, and one line in `names.TASKS`."""

from collections.abc import Iterable
from pkgutil import resolve_name

from recap_lib.names import TASKS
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
    names = {"brier": "Brier score (lower is better)"}
    for task in map(task_named, TASKS):
        names |= {**task.other_metrics, task.metric: task.metric_name}
    name = names.get(metric, metric.replace("_", " "))
    return name[0].upper() + name[1:]
