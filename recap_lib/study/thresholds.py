"""Each model's threshold: chosen out of fold, stored with the run, applied to new patients."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from recap_lib.stats.cuts import Cut
from recap_lib.study.cohort import patients
from recap_lib.study.result import Result
from recap_lib.study.workspace import Study
from recap_lib.tasks import Task


def study_cut(study: Study) -> Cut | None:
    """None if its task, or the run that predicts it, has none."""
    if study.trained and not study.trained.get("threshold"):
        return None
    return study.task.cut(study.settings.threshold, patients(study)["label"])


def chosen_thresholds(results: Sequence[Result]) -> dict[str, float]:
    """By model, from its out-of-fold predictions."""
    if not (cut := study_cut(results[0].study)):
        return {}
    chosen = {result.name: cut.choose(result.predictions) for result in results}
    return {name: threshold for name, threshold in chosen.items() if threshold is not None}


def threshold_record(results: Sequence[Result]) -> dict[str, Any] | None:
    """For trained.json."""
    if not (cut := study_cut(results[0].study)):
        return None
    return {"setting": cut.setting.model_dump(), "of": cut.of, "models": chosen_thresholds(results)}


def locked_thresholds(study: Study) -> dict[str, float]:
    """By model, those of the run that predicts this study."""
    return ((study.trained or {}).get("threshold") or {}).get("models", {})


def locked_tasks(study: Study) -> dict[str, Task]:
    """By model, the task that decides at the run's threshold."""
    cut, thresholds = study_cut(study), locked_thresholds(study)
    return {name: study.task.at_threshold(cut, at) for name, at in thresholds.items() if cut}


def scores_at(
    cut: Cut | None, rows: pd.DataFrame, thresholds: Mapping[str, float], chosen_on: str
) -> pd.DataFrame:
    """Laid out as thresholds.csv."""
    tables = []
    for model, scored in rows.groupby("model", sort=False):
        if cut and model in thresholds:
            first = {"model": model, "threshold": thresholds[model], "chosen_on": chosen_on}
            tables.append(pd.DataFrame(first | {**cut.scores(scored, thresholds[model])}))
    if not tables:
        return pd.DataFrame(columns=["model", "threshold", "chosen_on"])
    return pd.concat(tables, ignore_index=True)
