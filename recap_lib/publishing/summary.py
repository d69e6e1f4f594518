"""summary.json: what won and whether to trust it, for the first screen of report.html."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recap_lib.analysis.validation import threshold_warnings
from recap_lib.core.errors import format_list
from recap_lib.names import MAJORITY, MODELS
from recap_lib.stats.metrics import Estimate
from recap_lib.study import prediction, training
from recap_lib.study.cohort import patients, slide_table
from recap_lib.study.embed import embed_slides
from recap_lib.study.fits import load_fit
from recap_lib.study.newcomers import unfamiliar_note
from recap_lib.study.workspace import Study, Workspace
from recap_lib.tasks import Task

FILE = "summary.json"


def describe_cohort(study: Study) -> str:
    people, slides = patients(study), embed_slides(study)
    counts = people["label"].replace("", "unlabelled").value_counts()
    failed = slides["slide_id"][slides["status"] != "ok"]
    lost = f" Slides that failed: {format_list(failed, 3)}." if len(failed) else ""
    return (
        f"{len(people):,} patients "
        f"({format_list((f'{n} {name}' for name, n in counts.items()), 8)}), "
        f"{len(slide_table(study)):,} slides, {people['report'].sum():,} with a report.{lost} "
        f"{study.task.note}"
    ).strip()


def write_summary(study: Workspace) -> None:
    """If the study has cross-validated its models, or has scored a run on new patients."""
    if not isinstance(study, Study):
        return
    devices: set[str | None] = set()
    if study.has_run(training.cross_validated):
        results = training.results(study).values()
        scores, differences = training.cross_validated(study)[1:]
        sentences = [training.who_was_scored(study), training.pairs_counted(study)]
        warnings = training.training_warnings(study)
        classes = {result.name: result.recipe.model for result in results}
        devices = {load_fit(study.store, result.jobs[0].key)[1].get("device") for result in results}
    elif study.has_run(prediction.externally_validated):
        scores, differences = prediction.externally_validated(study)
        sentences = [prediction.what_is_applied(study), prediction.who_was_scored(study)]
        warnings, classes = prediction.prediction_warnings(study), prediction.run_models(study)
        warnings = threshold_warnings(study) + warnings
    else:
        return
    summary = _standings(study, scores, differences, classes)
    if study.trained:
        note, warns = unfamiliar_note(study)
        summary["unfamiliar"] = {"sentences": note.partition(". "), "warns": warns}
        warnings = [sentence for sentence in warnings if sentence != note]
    summary |= {"cohort": [describe_cohort(study), *sentences], "warnings": warnings}
    study.write_json(FILE, summary | {"devices": sorted(filter(None, devices))})


def _in_plain_words(name: str, classes: Mapping[str, Any], task: Task) -> str:
    if name == MAJORITY:
        return f"always guesses {task.guess}"
    if name in MODELS:
        return MODELS[name].summary
    return (classes[name].__doc__ or "your own model").strip().splitlines()[0][:70]


def _standings(
    study: Study, scores: pd.DataFrame, differences: pd.DataFrame, classes: Mapping[str, Any]
) -> dict[str, Any]:
    """From metrics.csv and comparisons.csv."""
    task = study.task
    estimates = {
        (row.model, row.metric): Estimate(row.value, row.low, row.high)
        for row in scores.itertuples()
    }
    models = [model for model in scores["model"].unique() if model != MAJORITY]
    ranking = {m: estimates[m, task.metric] for m in models if (m, task.metric) in estimates}
    ranking = dict(sorted(ranking.items(), key=lambda item: -item[1].value))
    best = next(iter(ranking), "")
    behind = {*differences["other"][(differences["model"] == best) & (differences["low"] > 0)]}

    def standing(model: str) -> str:
        if model not in ranking:
            return ""
        if not ranking[model].low > task.chance:
            return "not clearly better than chance"
        if model == best:
            return "highest"
        return f"behind {best}" if model in behind else f"cannot be told from {best}"

    second, second_name = next(iter(task.other_metrics.items()))
    rows = [
        {
            "model": model,
            "is": _in_plain_words(model, classes, task),
            "score": str(estimates.get((model, task.metric), "")),
            "accuracy": str(estimates.get((model, second), "")),
            "standing": standing(model),
        }
        for model in ([*(ranking or models), MAJORITY] if models else [])
    ]
    readers = {model for model in models if classes[model].reads_report()}
    return {
        "answer": _answer(task, ranking, behind, readers) if models else [],
        "learned": any(score.low > task.chance for score in ranking.values()),
        "metric": task.metric_name,
        "second_metric": second_name,  # what each row has under "accuracy"
        "models": rows,
    }


def _answer(
    task: Task, ranking: dict[str, Estimate], behind: set[str], readers: set[str]
) -> list[str]:
    """`ranking` has the highest score first. `behind` are the models that it clearly beats."""
    metric = task.metric_name
    if not ranking:
        return [f"No model can be ranked: too few patients can be compared for the {metric}."]
    best, *others = ranking
    at_chance = [model for model, score in ranking.items() if not score.low > task.chance]
    if len(at_chance) == len(ranking):
        return [
            "No model is clearly better than chance.",
            f"The highest {metric} is {best}'s, {ranking[best]}, and chance is {task.chance}.",
        ]
    sentences = [f"{best} scores highest, with {metric} {ranking[best]}."]
    if tied := [model for model in others if model not in behind]:
        sentences.append(f"It cannot be told apart from {format_list(tied, 20)}.")
    elif others:
        sentences.append("It is clearly ahead of every other model.")
    if at_chance:
        sentences.append(f"Not clearly better than chance: {format_list(at_chance, 20)}.")
    if best in readers and (blind := [model for model in others if model not in readers]):
        sentences.append(f"It reads the report; of those that do not, {blind[0]} scores highest.")
    return sentences
