"""summary.json: what won and whether to trust it, for the first screen of report.html."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.step import step
from recap_lib.core.titles import class_title, listed, model_title
from recap_lib.names import CLINICAL, COMBINED, MAJORITY, MODELS
from recap_lib.params import Params
from recap_lib.report.page import SUMMARY
from recap_lib.stats.intervals import Bootstrap
from recap_lib.stats.resampling import Estimate
from recap_lib.steps.analysis.review.classes import class_scores
from recap_lib.steps.analysis.review.gain import describe_gain, gain_in_words
from recap_lib.steps.analysis.screen.screening import chosen_from_screen
from recap_lib.steps.data.bags import Bags
from recap_lib.steps.prediction.ensemble import Ensemble, ensemble
from recap_lib.steps.prediction.newcomers import unfamiliar_note
from recap_lib.steps.prediction.validation import held_out_warnings, validation
from recap_lib.steps.training.cross_validation import planned
from recap_lib.steps.training.experiment import Experiment, experiment
from recap_lib.steps.training.fits import load_fit
from recap_lib.steps.training.scoring import Evaluation
from recap_lib.steps.training.training import Training, training
from recap_lib.tasks import Task, metric_label


@step(needs=[training, validation], settings=["display", "screen"], writes=SUMMARY)
def training_summary(
    training: Training, held: Ensemble | None, params: Params, variant: Callable[..., Experiment]
) -> dict[str, Any]:
    """The headline stands beside its score on the held-out patients, or at unseen hospitals."""
    ranked, patients = [*_ranking(training)], training.bags.patients
    said, warnings = [training.who_was_scored(), training.pairs_counted()], training.warnings()
    if held:
        unseen, count = held.evaluation.scored, held.evaluation.rows["case_id"].nunique()
        where = f"On the {count:,} held-out patients"
        warnings = held_out_warnings(held) + warnings
    else:
        names = {*ranked[:1], *{CLINICAL, COMBINED} & {*training.with_covariates.models}}
        unseen, where = _at_unseen_hospitals(training, names, variant), "At unseen hospitals"
    warnings = chosen_from_screen(patients, params) + warnings
    summary = _summarise(training, training.with_covariates, said, warnings, unseen, where)
    for row in summary["models"] if held else ():
        row["held_out"] = str(_main(unseen, row["model"]) or "")
    fits = (load_fit(training.bags.store, r.jobs[0].key)[1] for r in training.results.values())
    devices = sorted({fit["device"] for fit in fits if fit.get("device")})
    return summary | {"devices": devices, "validated": bool(held)}


@step(needs=[ensemble], settings=["display"], writes=SUMMARY)
def prediction_summary(ensemble: Ensemble) -> dict[str, Any]:
    """It also says whether the new slides are familiar."""
    note, warns = unfamiliar_note(ensemble.applied.run, ensemble.newcomers)
    evaluation, said = ensemble.evaluation, [ensemble.what_is_applied(), ensemble.who_was_scored()]
    warnings = evaluation.threshold_warnings() + [s for s in ensemble.warnings() if s != note]
    sentences = ensemble.bags.patients.source.worded(note).partition(". ")
    summary = _summarise(evaluation, ensemble.with_covariates, said, warnings, {}, "")
    return summary | {"unfamiliar": {"sentences": sentences, "warns": warns}}


def _at_unseen_hospitals(
    training: Training, names: set[str], variant: Callable[..., Experiment]
) -> dict[str, Bootstrap]:
    """Those models, trained again on folds by hospital. Empty if the table gives none, or the
    study's own folds are such."""
    if getattr(training.groups, "name", "") != "hospital":
        with suppress(RecapError):
            other = variant(experiment, {"folds": training.lineup.experiment.folds_by_hospital()})
            results = (training.with_covariate_models[name] for name in sorted(names))
            return {r.name: planned(other, r.recipe, r.by_seed).resampled for r in results}
    return {}


def _main(scored: Mapping[str, Bootstrap], model: str) -> Estimate | None:
    return scored[model].estimates.get(scored[model].metric) if model in scored else None


def _ranking(evaluation: Evaluation) -> dict[str, Estimate]:
    """The main scores, from the highest."""
    scores = {m: score for m in evaluation.scored if (score := _main(evaluation.scored, m))}
    return dict(sorted(scores.items(), key=lambda item: -item[1].value))


def _summarise(
    evaluation: Evaluation,
    with_covariates: Evaluation,
    sentences: list[str],
    warnings: list[str],
    unseen: Mapping[str, Bootstrap],
    where: str,
) -> dict[str, Any]:
    """`sentences` say who was scored, and `where` to whom the `unseen` scores belong."""
    patients, ranking = evaluation.bags.patients, _ranking(evaluation)
    for titles in (map(model_title, evaluation.models), map(class_title, evaluation.task.classes)):
        if twice := [title for title, count in Counter(titles).items() if count > 1]:
            raise RecapError(
                f"display gives two models or classes the name '{twice[0]}'. Give each its own; "
                "cohort.recode merges classes."
            )
    differences, best = evaluation.comparisons, next(iter(ranking), "")
    behind = {*differences["other"][(differences["model"] == best) & (differences["low"] > 0)]}
    answer = _answer(evaluation, ranking, behind) if evaluation.scored else []
    if score := _main(unseen, best):
        answer.append(f"{where}, {model_title(best)} scores {score}.")
    elif getattr(evaluation.groups, "name", "") == "hospital" and ranking:
        answer.append("Each patient was scored by a model that had not seen their hospital.")
    if gain_in_words(with_covariates.scored):
        elsewhere = [f"{where}, the difference is {it}." for it in [gain_in_words(unseen)] if it]
        answer = [*describe_gain(with_covariates)[:1], *elsewhere, *answer]
    cohort = [_describe_cohort(evaluation.bags), *patients.whose(patients.table.index), *sentences]
    said = {"answer": answer, "cohort": cohort, "warnings": warnings}
    worded = {part: [*map(patients.source.worded, lines)] for part, lines in said.items()}
    question = {"question": f"The outcome is {patients.question}."}
    return question | _standings(evaluation, ranking, behind) | worded


def _describe_cohort(bags: Bags) -> str:
    people, slides = bags.patients.table, bags.features.table
    counts = people["label"].replace("", "unlabelled").value_counts()
    classes = format_list((f"{n} {class_title(name)}" for name, n in counts.items()), 8)
    failed = slides["slide_id"][slides["status"] != "ok"]
    lost = f" Slides that failed: {format_list(failed, 3)}." if len(failed) else ""
    reports = f", {people['report'].sum():,} with a report" * bags.patients.source.has_reports
    return f"{len(people):,} patients ({classes}), {len(slides):,} slides{reports}.{lost}"


def _in_plain_words(name: str, classes: Mapping[str, Any], task: Task) -> str:
    if name == MAJORITY:
        return f"always guesses {task.guess}"
    if name in MODELS:
        return MODELS[name].summary
    return (classes[name].__doc__ or "your own model").strip().splitlines()[0][:70]


def _second_scores(evaluation: Evaluation) -> tuple[str, dict[str, Estimate]]:
    """Its name, and its value by model. Of two classes, it is the average precision."""
    task, scores = evaluation.task, evaluation.scores
    name = task.second_metric or next(iter(task.other_metrics))
    if len(task.classes) == 2 and (positive := task.threshold.positive) and len(scores):
        name, scores = "average_precision", class_scores(evaluation)
        scores = scores[scores["class"] == positive]
    rows = scores[scores["metric"] == name].itertuples()
    return metric_label(name), {row.model: Estimate(row.value, row.low, row.high) for row in rows}


def _standings(
    evaluation: Evaluation, ranking: dict[str, Estimate], behind: set[str]
) -> dict[str, Any]:
    task, best = evaluation.task, next(iter(ranking), "")

    def standing(model: str) -> str:
        if model not in ranking:
            return ""
        if not ranking[model].low > task.chance:
            return "not clearly better than chance"
        relation = "behind" if model in behind else "cannot be told from"
        return "highest" if model == best else f"{relation} {model_title(best)}"

    second, seconds = _second_scores(evaluation)
    guess = {MAJORITY: f"{task.chance:.3f}"} if ranking else {}
    rows = [
        {
            "model": model,
            "title": model_title(model),
            "is": _in_plain_words(model, evaluation.models, task),
            "score": str((ranking | guess).get(model, "")),
            "accuracy": str(seconds.get(model, "")),  # the second metric, whichever it is
            "standing": standing(model),
        }
        for model in ([*(ranking or evaluation.scored), MAJORITY] if evaluation.scored else [])
    ]
    learned = any(score.low > task.chance for score in ranking.values())
    return {"learned": learned, "metric": task.metric_name, "second_metric": second, "models": rows}


def _answer(evaluation: Evaluation, ranking: dict[str, Estimate], behind: set[str]) -> list[str]:
    """`behind` are the models that the first of the `ranking` clearly beats."""
    metric, chance = evaluation.task.metric_name, evaluation.task.chance
    if not ranking:
        return [f"No model can be ranked: too few patients can be compared for the {metric}."]
    best, *others = ranking
    at_chance = [model_title(model) for model, score in ranking.items() if not score.low > chance]
    if len(at_chance) == len(ranking):
        return [
            "No model is clearly better than chance.",
            f"The highest {metric} is {ranking[best]}, of {model_title(best)}; chance is {chance}.",
        ]
    sentences = [f"{model_title(best)} scores highest, with {metric} {ranking[best]}."]
    if tied := [model_title(model) for model in others if model not in behind]:
        sentences.append(f"It cannot be told apart from {listed(tied)}.")
    elif others:
        sentences.append("It is clearly ahead of every other model.")
    if at_chance:
        sentences.append(f"Not clearly better than chance: {listed(at_chance)}.")
    blind = [model for model in ranking if not evaluation.models[model].reads_report()]
    if blind and best not in blind:
        first = model_title(blind[0])
        sentences.append(f"It reads the report; of those that do not, {first} scores highest.")
    return sentences
