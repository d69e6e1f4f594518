"""Step 05: cross-validation, out-of-fold predictions and their scores."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.cohort.folds import Split, missing_classes, splits_table
from recap_lib.errors import some
from recap_lib.parallel import run_all
from recap_lib.steps.cohort import class_names, folds, patients, splits
from recap_lib.steps.examples import READS_TOKENS, READS_WORDS, Example, examples
from recap_lib.steps.fits import Job, fit_and_store, fit_path, load_fit
from recap_lib.steps.study import Study, once


@once
def usable_splits(study: Study) -> list[Split]:
    """The folds, less the patients who have no usable slide."""
    folds(study)
    cases = set(examples(study, "mean"))
    return [own for split in splits(study) if (own := split.among(cases)).test]


def plan(study: Study, model: str, people: Mapping[str, Example] | None = None) -> list[Job]:
    """A job per fold. `people` replaces the model's usual examples."""
    own_splits, settings = usable_splits(study), study.settings
    people = people or examples(study, model)
    parts = [plan(study, part) for part in ("recap_plus", "text_only") if model == "recap_fused"]
    network = model not in ("text_only", "recap_fused")
    return [
        Job(
            model,
            tuple(class_names(study)),
            train=tuple(people[case] for case in split.train),
            validation=tuple(people[case] for case in split.validation),
            test=tuple(people[case] for case in split.test),
            seed=1000 * settings.seed + split.fold if network else None,
            fit=settings.train.fit if network else None,
            recap=settings.recap if network and model in READS_TOKENS else None,
            parts=tuple(part[i] for part in parts),
        )
        for i, split in enumerate(own_splits)
    ]


def run_fits(study: Study, jobs: Iterable[Job]) -> None:
    """Train those that are not yet stored; a fused model waits for its parts."""
    jobs = list(jobs)
    singles = [own for job in jobs for own in job.parts or [job]]
    for stage, what in ((singles, "Training"), ([job for job in jobs if job.parts], "Fusing")):
        missing = {job.key: job for job in stage if not fit_path(study.store, job.key).exists()}
        tasks = [partial(fit_and_store, study.store, job) for job in missing.values()]
        networks = any(job.fit for job in missing.values())
        what = f"{what} (model, fold) pairs"
        run_all(tasks, study.settings.compute, what, study.store.root, on_gpu=networks)


def out_of_fold(study: Study, jobs: Sequence[Job]) -> pd.DataFrame:
    """Each patient's class probabilities from the fold that tested them, by `case_id`."""
    stored = [load_fit(study.store, job.key) for job in jobs]
    return pd.concat(
        [pd.DataFrame(own["test"], about["test"]) for own, about in stored]
    ).sort_index()


@once
def fits(study: Study) -> dict[str, list[Job]]:
    """Every model of `train.models`, trained on every fold."""
    jobs: dict[str, list[Job]] = {
        model: plan(study, model) for model in study.settings.train.models
    }
    run_fits(study, (job for own in jobs.values() for job in own))
    files = {
        f"{model}_fold{split.fold}.safetensors": fit_path(study.store, job.key)
        for model, own in jobs.items()
        for split, job in zip(usable_splits(study), own, strict=True)
    }
    study.link("models", files)
    return jobs


@once
def predictions(study: Study) -> pd.DataFrame:
    """Train what is not yet stored. Writes predictions.csv and metrics.csv."""
    fold_of = {case: split.fold for split in usable_splits(study) for case in split.test}
    tables = []
    for model, jobs in fits(study).items():
        found = out_of_fold(study, jobs).set_axis([f"p_{c}" for c in class_names(study)], axis=1)
        first = {"model": model, "fold": found.index.map(fold_of), "case_id": found.index}
        known = pd.DataFrame({**first, "label": patients(study)["label"][found.index]})
        tables.append(pd.concat([known, found], axis=1))
    table = pd.concat(tables, ignore_index=True)
    study.write_table("predictions.csv", table)
    study.write_table("metrics.csv", score(table, study.settings.seed))
    return table


def score(predictions: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """`model, metric, value, low, high` for each model, and for the majority guess."""
    columns = [column for column in predictions if column.startswith("p_")]
    index = {column.removeprefix("p_"): i for i, column in enumerate(columns)}
    by_model = {}
    for model, own in predictions.groupby("model", sort=False):
        by_model[model] = own["label"].map(index).to_numpy(), own[columns].to_numpy()
    labels = next(iter(by_model.values()))[0]
    by_model["majority"] = labels, metrics.majority_guess(labels, len(columns))
    counts = metrics.resample(len(labels), seed)
    rows = [
        (model, name, *metrics.estimate(metric(*own, counts)))
        for model, own in by_model.items()
        for name, metric in metrics.METRICS.items()
    ]
    return pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high"])


def scores(study: Study) -> pd.DataFrame:
    """The content of metrics.csv."""
    return score(predictions(study), study.settings.seed)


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
    said = f"{scored} of {len(people)} patients were scored; {len(people) - scored} left out"
    if scored == len(people):
        return f"{said}."
    return (
        f"{said}: {len(people) - scored - unlabelled} without a usable slide (see slides.csv) "
        f"and {unlabelled} without a label."
    )


def lacking_classes(study: Study) -> list[str]:
    """The classes that a fold lacks once failed slides have dropped out."""
    return missing_classes(splits_table(usable_splits(study), patients(study)["label"]))


def training_warnings(study: Study) -> list[str]:
    """What a reader of the scores should know."""
    said, people = lacking_classes(study), examples(study, "mean")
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
    if reversed_ := list(scores(study).query("metric == 'auc' and high < 0.5")["model"]):
        said.append(
            f"The AUC of {', '.join(reversed_)} is below 0.5. Read it as chance: a model that "
            "learns only its training folds' class shares is wrong about its test fold's."
        )
    return said
