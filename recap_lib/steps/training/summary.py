"""summary.json: what won and whether to trust it, for the first screen of report.html."""

from collections.abc import Mapping
from typing import Any

from recap_lib.core.errors import format_list
from recap_lib.names import MAJORITY, MODELS
from recap_lib.stats.metrics import Estimate
from recap_lib.steps.data.bags import Bags
from recap_lib.steps.training.scoring import Evaluation
from recap_lib.tasks import Task


def summarise(evaluation: Evaluation, sentences: list[str], warnings: list[str]) -> dict[str, Any]:
    """`sentences` say who was scored."""
    patients, standings = evaluation.bags.patients, _standings(evaluation)
    cohort = [_describe_cohort(evaluation.bags), *patients.whose(patients.table.index), *sentences]
    said = {"answer": standings["answer"], "cohort": cohort, "warnings": warnings}
    worded = {part: [*map(patients.source.worded, lines)] for part, lines in said.items()}
    return standings | worded | {"devices": []}


def _describe_cohort(bags: Bags) -> str:
    people, slides = bags.patients.table, bags.features.table
    counts = people["label"].replace("", "unlabelled").value_counts()
    classes = format_list((f"{n} {name}" for name, n in counts.items()), 8)
    failed = slides["slide_id"][slides["status"] != "ok"]
    lost = f" Slides that failed: {format_list(failed, 3)}." if len(failed) else ""
    return (
        f"{len(people):,} patients ({classes}), {len(slides):,} slides, "
        f"{people['report'].sum():,} with a report.{lost} {bags.patients.task.note}"
    ).strip()


def _in_plain_words(name: str, classes: Mapping[str, Any], task: Task) -> str:
    if name == MAJORITY:
        return f"always guesses {task.guess}"
    if name in MODELS:
        return MODELS[name].summary
    return (classes[name].__doc__ or "your own model").strip().splitlines()[0][:70]


def _standings(evaluation: Evaluation) -> dict[str, Any]:
    task, classes = evaluation.task, evaluation.models
    scores, differences = evaluation.scores, evaluation.comparisons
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
