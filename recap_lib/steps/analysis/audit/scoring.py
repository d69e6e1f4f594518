"""Every check's rows: scored on the same resamples of the patients, and put into words."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

import numpy as np
import pandas as pd

from recap_lib.core.titles import model_title
from recap_lib.names import MAJORITY, REFERENCE
from recap_lib.stats import fold_scores, resampling
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.stats.resampling import Estimate, Scores
from recap_lib.steps.analysis.audit import checks
from recap_lib.steps.analysis.audit.check import QUESTIONS, VERBATIM, Check, Finding, Scored
from recap_lib.steps.training.experiment import Experiment
from recap_lib.tasks import Task, task_scored_by

_FILES = (import_module(f"{checks.__name__}.{file.name}") for file in iter_modules(checks.__path__))
CHECKS: list[Check] = sorted((file.CHECK for file in _FILES), key=lambda check: check.order)
ROWS = {row.name: row for check in CHECKS for row in check.rows}
FAIR_STAGES = {
    "text: the whole report": "text: the raw report, with addenda",
    "text: fully redacted": "text: as the models read it",
}
Draws = dict[tuple[str, str], list[pd.DataFrame]]  # by row and model


def score_checks(
    experiment: Experiment, cases: list[str], draws: Draws, seeds: Mapping[str, int] | None = None
) -> pd.DataFrame:
    """Each check's main score and accuracy, averaged over its draws; then the differences.

    An interval resamples what its check's folds hold out: patients, or hospitals. It also
    resamples a model's `seeds`, whose draws come one seed after another.
    """
    task, index = experiment.task, pd.Index(cases)
    target, main = task.targets(experiment.patients.table.loc[cases]), task.metric
    second_metric = next(iter(task.other_metrics))
    groups = {"study": experiment.folds.groups, "patient": experiment.folds.twin_groups}
    if any(ROWS[check].resamples == "hospital" for check, _ in draws):
        groups["hospital"] = experiment.patients.hospitals()
    seed = experiment.settings.seed
    counts = {unit: resampling.resample_cases(cases, seed, group) for unit, group in groups.items()}

    def score_draw(draw: pd.DataFrame, unit: str, scorer: fold_scores.Scorer) -> Scores:
        draw = draw[draw.index.isin(cases, level=0)]
        patient = index.get_indexer(draw.index.get_level_values(0))
        folds = np.asarray(draw.index.to_frame().get("fold", np.zeros(len(draw), int)))
        given = target[patient], draw.to_numpy(), counts[unit], folds, patient
        return fold_scores.score_splits(scorer, *given)

    @cache
    def scored(check: str, model: str, unit: str) -> Bootstrap:
        scorer = task.guess_scores if model == MAJORITY else task.scores
        tables = draws[check, model]
        by_draw = [score_draw(draw, unit, scorer) for draw in tables]
        size = len(by_draw) // (seeds or {}).get(model, 1) or 1
        by_seed = [
            fold_scores.mean_scores(by_draw[i : i + size]) for i in range(0, len(by_draw), size)
        ]
        means = fold_scores.over_seeds(by_seed, seed)
        shown = {name: means[name] for name in (main, second_metric) if name in means}
        tested = tables[0].index.to_frame()[["case_id"] if model == MAJORITY else slice(None)]
        return Bootstrap(shown, Sampling.of(tested, groups[unit]), main, task.chance)

    rows = [
        (check, model, name, *estimate)
        for check, model in draws
        for name, estimate in scored(check, model, ROWS[check].resamples).estimates.items()
    ]
    differences = {name: row.difference for name, row in ROWS.items() if row.difference}
    for model in [model for check, model in draws if check == "intact"]:
        for check, (first, second) in differences.items():
            if (first, model) in draws and (second or first, model) in draws:
                minuend = scored(first, model, ROWS[first].resamples)
                chance = replace(minuend, scores={main: np.full(len(counts["study"]), task.chance)})
                gain = minuend - (
                    scored(second, model, ROWS[first].resamples) if second else chance
                )
                if main in gain.scores:
                    rows.append((check, model, f"{main}_difference", *gain.estimates[main]))
        if model != REFERENCE and ("intact", REFERENCE) in draws:
            gain = scored("intact", model, "study") - scored("intact", REFERENCE, "study")
            rows += [
                (f"vs_{REFERENCE}", model, f"{name}_difference", *estimate)
                for name, estimate in gain.estimates.items()
            ]
    return pd.DataFrame(rows, columns=["check", "model", "metric", "value", "low", "high"])


def _main_score(audit: pd.DataFrame) -> tuple[type[Task], pd.DataFrame]:
    """The task, and the rows of its main score and of that score's differences."""
    task = task_scored_by(audit["metric"])
    return task, audit[audit["metric"].isin([task.metric, f"{task.metric}_difference"])]


def readable(audit: pd.DataFrame) -> pd.DataFrame:
    """The main score's rows of audit.csv, named in words and in the order of the questions."""
    task, rows = _main_score(audit)
    order = [
        row.name for question in QUESTIONS for row in ROWS.values() if row.question == question
    ]
    rows = rows[rows["check"].isin(order)]
    rows = rows.assign(
        question=rows["check"].map(lambda check: _reword(task, ROWS[check].question)),
        what=rows["check"].map(lambda check: _reword(task, ROWS[check].what)),
    )
    return rows.sort_values("check", key=lambda names: names.map(order.index), kind="stable")


def verdict(
    audit: pd.DataFrame, caveats: Iterable[str] = (), title: Callable[[str], str] = str
) -> list[Finding]:
    """Findings computed from audit.csv alone, then the audit's `caveats`. `title` names a model."""
    task, rows = _main_score(audit)
    scores = {
        (r.check, r.model): Estimate(r.value, r.low, r.high) for r in rows.dropna().itertuples()
    }
    found = (finding for check in CHECKS for finding in check.findings(Scored(task, scores)))
    findings = [
        replace(finding, sentence=_reword(task, finding.sentence, title)) for finding in found
    ]
    caveats = caveats or audit.attrs.get("caveats", ())
    return findings + [Finding("caveat", True, sentence) for sentence in caveats]


def _reword(task: type[Task], text: str, title: Callable[[str], str] = model_title) -> str:
    """From the words for subtypes, in which the sentences are written, to the task's."""
    stages = {} if task.report_holds_answer else FAIR_STAGES
    parts = text.split(VERBATIM)
    for old, new in {"AUC": task.metric_name, **stages, **task.wording}.items():
        parts[::2] = [part.replace(old, new) for part in parts[::2]]
    parts[1::2] = map(title, parts[1::2])
    return "".join(parts)
