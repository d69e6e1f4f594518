"""Step 05: cross-validation, out-of-fold predictions and their scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recap_lib.cohort.folds import missing_classes, splits_table
from recap_lib.errors import RecapError, some
from recap_lib.metrics import count_pairs
from recap_lib.publishing.summary import describe_cohort, write_summary
from recap_lib.study.cohort import patients
from recap_lib.study.examples import READS_TOKENS, READS_WORDS, examples
from recap_lib.study.fits import Job, fit_path, load_fit
from recap_lib.study.planning import plan, run_fits, usable_splits, why_not
from recap_lib.study.scoring import (
    differences_table,
    held_out_groups,
    metrics_table,
    prediction_rows,
    score_models,
    truth_and_probabilities,
)
from recap_lib.study.trained import record_trained
from recap_lib.study.workspace import Study, once

FEW_GROUPS = 10  # a bootstrap of fewer has too few different resamples


@once
def not_run(study: Study) -> dict[str, str]:
    """The models of `train.models` that cannot run on this cohort, each with the reason."""
    models = study.settings.train.models
    found: dict[str, str] = {model: reason for model in models if (reason := why_not(study, model))}
    if len(found) == len(models):
        raise RecapError(
            f"{models[0]} cannot run: {found[models[0]]}. Add another to train.models."
        )
    return found


def models(study: Study) -> list[str]:
    return [model for model in study.settings.train.models if model not in not_run(study)]


def by_fold(cases: Sequence[str], fold: int, probabilities: np.ndarray) -> pd.DataFrame:
    """One fold's probabilities, indexed by `case_id` and `fold`."""
    index = pd.MultiIndex.from_product([cases, [fold]], names=["case_id", "fold"])
    return pd.DataFrame(probabilities, index)


def out_of_fold(study: Study, jobs: Sequence[Job]) -> pd.DataFrame:
    """Each patient's class probabilities from the fold that tested them."""
    stored = enumerate(load_fit(study.store, job.key) for job in jobs)
    parts = [by_fold(about["test"], fold, tensors["test"]) for fold, (tensors, about) in stored]
    return pd.concat(parts).sort_index()


@once
def fits(study: Study) -> dict[str, list[Job]]:
    """Every model of `train.models`, trained on every fold."""
    jobs: dict[str, list[Job]] = {model: plan(study, model) for model in models(study)}
    run_fits(study, (job for own in jobs.values() for job in own))
    files = {
        each.key: f"{model if each is job else each.model}_fold{split.fold}.safetensors"
        for model, own in jobs.items()
        for split, job in zip(usable_splits(study), own, strict=True)
        for each in (job, *job.parts)
    }
    study.link("models", {name: fit_path(study.store, key) for key, name in files.items()})
    if study.publishes:
        record_trained(study, jobs, files)
    return jobs


@once
def _cross_validated(study: Study) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    tables = [prediction_rows(study, model, jobs) for model, jobs in fits(study).items()]
    table = pd.concat(tables, ignore_index=True)
    scored = score_models(table, study.settings.seed, held_out_groups(study))
    estimates = metrics_table(scored)
    differences = differences_table(scored, "c_index" if study.survival else "auc")
    study.write_table("predictions.csv", table)
    study.write_table("metrics.csv", estimates)
    study.write_table("comparisons.csv", differences)
    study.write_table(
        "not_run.csv", pd.DataFrame(not_run(study).items(), None, ["model", "reason"])
    )
    if study.publishes:
        stored = (load_fit(study.store, jobs[0].key)[1] for jobs in fits(study).values())
        devices = sorted({about["device"] for about in stored if "device" in about})
        about = [describe_cohort(study), who_was_scored(study), _pairs_counted(study, table)]
        warnings = _warnings(study, table, estimates)
        write_summary(study, estimates, differences, about, warnings, devices)
    return table, estimates, differences


def predictions(study: Study) -> pd.DataFrame:
    """Train what is not yet stored. Writes predictions.csv, metrics.csv and comparisons.csv."""
    return _cross_validated(study)[0]


def scores(study: Study) -> pd.DataFrame:
    """The content of metrics.csv."""
    return _cross_validated(study)[1]


def comparisons(study: Study) -> pd.DataFrame:
    """The content of comparisons.csv: each `model` minus each `other` that it outscores."""
    return _cross_validated(study)[2]


def pairs_counted(study: Study) -> str:
    """A sentence that says what the AUC or c-index, and its interval, rest on."""
    return _pairs_counted(study, predictions(study))


def _pairs_counted(study: Study, predicted: pd.DataFrame) -> str:
    rows = predicted[predicted["model"] == predicted["model"].iloc[0]]
    pairs = count_pairs(truth_and_probabilities(rows)[0], rows["fold"].to_numpy())
    empty = [fold for fold, n in zip(np.unique(rows["fold"]), pairs, strict=True) if not n]
    groups = held_out_groups(study)
    units = "patients"
    if groups is not None:
        units = f"the {groups[rows['case_id']].nunique()} values of {groups.name}"
    return (
        f"The {'c-index' if study.survival else 'AUC'} counts {sum(pairs):,} pairs of patients "
        f"who share a test fold{f' (none in fold {some(empty)})' * bool(empty)}, and its 95% "
        f"interval resamples {units}."
    )


def learning_curves(study: Study) -> pd.DataFrame:
    """A row per network, fold and validation check; `chosen` marks the checkpoint."""
    rows = []
    for model, jobs in fits(study).items():
        for split, job in zip(usable_splits(study), jobs, strict=True):
            about = load_fit(study.store, job.key)[1]
            rows += [
                {
                    "model": model,
                    "fold": split.fold,
                    **check,
                    "chosen": check["step"] == about["best_step"],
                }
                for check in about.get("history", [])
            ]
    return pd.DataFrame(rows)


def who_was_scored(study: Study) -> str:
    """A sentence that says how many patients were left out, and why."""
    people, scored = patients(study), len(examples(study, "mean"))
    unlabelled = int(np.sum(people["label"] == ""))
    tested = len({case for split in usable_splits(study) for case in split.test})
    said = f"{tested} of {len(people)} patients were scored; {len(people) - tested} left out"
    if tested == len(people):
        return f"{said}."
    untested = f"{scored - tested} in no test set of folds.file, " * (tested < scored)
    return (
        f"{said}: {untested}{len(people) - scored - unlabelled} without a usable slide "
        f"(see slides.csv) and {unlabelled} without a label."
    )


def lacking_classes(study: Study) -> list[str]:
    """The classes that were lost, or that a fold lacks, once failed slides have dropped out."""
    labels = patients(study)["label"]
    table = splits_table(usable_splits(study), labels)
    usable, tested = {*labels[list(examples(study, "mean"))]}, table.query("role == 'test'")
    lost = sorted({*labels} - {"", *tested["label"]})
    sentences = [
        f"The class {label} was lost: none of its patients ({(labels == label).sum()}) "
        + ("is in a test set of folds.file." if label in usable else "has a usable slide.")
        for label in lost
    ]
    return sentences + missing_classes(table, survival=study.survival)


def training_warnings(study: Study) -> list[str]:
    """What a reader of the scores should know."""
    return _warnings(study, predictions(study), scores(study))


def _warnings(study: Study, predicted: pd.DataFrame, estimates: pd.DataFrame) -> list[str]:
    said, people = lacking_classes(study), examples(study, "mean")
    groups = held_out_groups(study)
    if groups is not None and (count := groups[predicted["case_id"]].nunique()) < FEW_GROUPS:
        said.append(f"With only {count} values of {groups.name}, the intervals are too narrow.")
    said += [f"{model} was not run: {reason}." for model, reason in not_run(study).items()]
    if "mi_zero" in models(study) and study.cohort.features:
        said.append("mi_zero assumes that the features were made with encoder.image.")
    if predicted.duplicated(["model", "case_id"]).any():
        said.append(
            "folds.file tests some patients more than once, so each score is the mean over its "
            "splits, without any that lacks the classes or deaths for it."
        )
    owners: dict[str, set[str]] = {}
    for own in people.values():
        for key in own.features:
            owners.setdefault(key, set()).add(own.case_id)
    if twins := sorted({case for cases in owners.values() if len(cases) > 1 for case in cases}):
        said.append(
            f"Identical files are listed under different patients ({some(twins)}), so a model can "
            "be tested on a slide that it trained on. Give such slides one case_id."
        )
    readers = [own for own in study.settings.train.models if own in READS_TOKENS + READS_WORDS]
    if (
        readers
        and (described := sum(own.has_report for own in examples(study, readers[0]).values()))
        < len(people) / 2
    ):
        said.append(
            f"Only {described} of {len(people)} patients have report text in their prompt, so the "
            f"scores of {', '.join(readers)} say little about what reports can do."
        )
    metric, name = ("c_index", "c-index") if study.survival else ("auc", "AUC")
    if reversed_ := list(estimates.query(f"metric == '{metric}' and high < 0.5")["model"]):
        said.append(
            f"The {name} of {', '.join(reversed_)} is below 0.5: what it learned in training is "
            "reversed in its test patients. In a small cohort that happens by chance."
        )
    return said
