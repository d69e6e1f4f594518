"""Every model of `train.models`, cross-validated into the run folder."""

import pandas as pd

from recap_lib.core.errors import RecapError, format_list
from recap_lib.names import MAJORITY
from recap_lib.stats.intervals import Sampling
from recap_lib.stats.metrics import one_seed, splits_overlap
from recap_lib.study.cohort import patients
from recap_lib.study.embed import embed_slides
from recap_lib.study.examples import examples
from recap_lib.study.folds import held_out_groups, lacking_classes, twins_in_training, usable_splits
from recap_lib.study.labels import SCORED_ON_READ, correction_notes, labels_are_read, marked
from recap_lib.study.planning import run_fits, why_not
from recap_lib.study.recipes import listed
from recap_lib.study.result import Result, planned
from recap_lib.study.scoring import differences_table, metrics_table, resampled_scores
from recap_lib.study.thresholds import study_cut
from recap_lib.study.trained import FILE, model_files, trained_record
from recap_lib.study.workspace import Study, once

FEW_GROUPS = 10  # fewer tell little of how a further one would differ


@once
def not_run(study: Study) -> dict[str, str]:
    """The models of `train.models` that cannot run on this cohort, each with the reason."""
    reasons = {name: why_not(study, recipe) for name, recipe in listed(study).items()}
    if all(reasons.values()):
        name, reason = next(iter(reasons.items()))
        raise RecapError(f"{name} cannot run: {reason}. Add another to train.models.")
    return {name: reason for name, reason in reasons.items() if reason}


@once
def results(study: Study) -> dict[str, Result]:
    """Train what is not yet stored. Writes models/ and trained.json."""
    recipes = {name: r for name, r in listed(study).items() if name not in not_run(study)}
    by_name = {name: planned(study, recipe) for name, recipe in recipes.items()}
    study_cut(study)  # a wrong `threshold` fails before the long work
    run_fits(study, (job for result in by_name.values() for job in result.all_jobs))
    if study.publishes:
        study.link("models", model_files([*by_name.values()]))
        study.write_json(FILE, trained_record([*by_name.values()]))
    return by_name


@once
def cross_validated(study: Study) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Writes and returns predictions.csv, metrics.csv and comparisons.csv."""
    tables = [result.predictions for result in results(study).values()]
    scored = {name: result.resampled for name, result in results(study).items()}
    scored[MAJORITY] = resampled_scores(
        study.task, tables[0], study.settings.seed, held_out_groups(study), majority=True
    )
    spreads = {name: result.seed_sd for name, result in results(study).items()}
    table = pd.concat(tables, ignore_index=True)
    estimates = marked(study, metrics_table(scored, spreads))
    differences = marked(study, differences_table(scored, study.task.metric))
    study.write_table("predictions.csv", table)
    study.write_table("metrics.csv", estimates)
    study.write_table("comparisons.csv", differences)
    reasons = pd.DataFrame(not_run(study).items(), columns=["model", "reason"])
    study.write_table("not_run.csv", reasons)
    return table, estimates, differences


def predictions(study: Study) -> pd.DataFrame:
    return cross_validated(study)[0]


def scores(study: Study) -> pd.DataFrame:
    return cross_validated(study)[1]


def comparisons(study: Study) -> pd.DataFrame:
    """Each `model` minus each `other` that it outscores."""
    return cross_validated(study)[2]


def learning_curves(study: Study) -> pd.DataFrame:
    """A row per network, seed, fold and validation check; `chosen` marks the checkpoint."""
    curves = [result.learning_curves for result in results(study).values()]
    return pd.concat([table for table in curves if len(table)] or curves, ignore_index=True)


def pairs_counted(study: Study) -> str:
    """A sentence that says what the main score, and its interval, rest on."""
    rows, task = one_seed(next(iter(results(study).values())).predictions), study.task
    pairs = {fold: task.pairs(task.read(tested)[0]) for fold, tested in rows.groupby("fold")}
    units = "patients"
    if (groups := held_out_groups(study)) is not None:
        units = f"the {groups[rows['case_id']].nunique()} values of {groups.name}"
    ending = ", widened for the luck of training." if Sampling.of(rows).cross_validated else "."
    if (seeds := max(len(result.repeats) for result in results(study).values())) > 1:
        units += " and the seeds"
        ending += f" Scores are means over {seeds} seeds, ± their standard deviation."
    if None in pairs.values():
        return f"The 95% interval of the {task.metric_name} comes from resampling {units}{ending}"
    empty = [fold for fold, count in pairs.items() if not count]
    aside = f" (none in fold {format_list(empty)})" if empty else ""
    return (
        f"The {task.metric_name} counts {sum(filter(None, pairs.values())):,} pairs of patients "
        f"who share a test fold{aside}, and its 95% interval comes from resampling {units}{ending}"
    )


def who_was_scored(study: Study) -> str:
    """A sentence that says how many patients were left out, and why."""
    labels, usable = patients(study)["label"], len(examples(study))
    unlabelled = int((labels == "").sum())
    tested = len({case for split in usable_splits(study) for case in split.test})
    counts = f"{tested} of {len(labels)} patients were scored; {len(labels) - tested} left out"
    if tested == len(labels):
        return f"{counts}."
    untested = f"{usable - tested} in no test set of folds.file, " if tested < usable else ""
    return (
        f"{counts}: {untested}{len(labels) - usable - unlabelled} without a usable slide "
        f"(see slides.csv) and {unlabelled} without a label."
    )


def training_warnings(study: Study) -> list[str]:
    """What a reader of the scores should know."""
    (predicted, estimates, _), task = cross_validated(study), study.task
    recipes = [result.recipe for result in results(study).values()]
    sentences, people, groups = lacking_classes(study), examples(study), held_out_groups(study)
    sentences[:0] = [SCORED_ON_READ] * labels_are_read(study) + correction_notes(study)
    if groups is not None and (count := groups[predicted["case_id"]].nunique()) < FEW_GROUPS:
        sentences.append(
            f"The intervals speak of a new {groups.name}, and are wide because there are only "
            f"{count}. Folds by patient give intervals for these {count} alone."
        )
    sentences += [note for result in results(study).values() for note in result.notes]
    sentences += [f"{model} was not run: {reason}." for model, reason in not_run(study).items()]
    sentences += [
        f"{recipe.name} assumes that the features were made with encoder.image."
        for recipe in recipes
        if recipe.model.reads_any("class_prompts") and study.cohort.features
    ]
    if splits_overlap(predicted):
        sentences.append(
            "folds.file tests some patients more than once, so each score is the mean over its "
            "splits, without any that lacks the classes or events for it."
        )
    if len(trimmed := embed_slides(study).query("outliers > 0")):
        sentences.append(
            f"Patches with outlying features were left out of {format_list(trimmed['slide_id'])}. "
            "slides.csv gives their rows."
        )
    if twins := twins_in_training(study):
        sentences.append(
            "One slide, or a copy of it, is listed under several patients, who were kept in one "
            f"fold: {format_list(map(' = '.join, twins))}. Give such slides one case_id."
        )
    if readers := [recipe for recipe in recipes if recipe.model.reads_report()]:
        described = sum(person.has_report for person in examples(study, readers[0].model).values())
        if described < len(people) / 2:
            sentences.append(
                f"Only {described} of {len(people)} patients have report text in their prompt, so "
                f"the scores of {', '.join(r.name for r in readers)} say little about what reports "
                "can do."
            )
    below = estimates[(estimates["metric"] == task.metric) & (estimates["high"] < task.chance)]
    if len(below):
        sentences.append(
            f"The {task.metric_name} of {', '.join(below['model'])} is below {task.chance}: what "
            "it learned in training is reversed in its test patients. In a small cohort that "
            "happens by chance."
        )
    return sentences
