"""The folds that every model shares."""

from contextlib import suppress

import pandas as pd

from recap_lib.cohort.columns import ALTERNATIVES
from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.folds import Split, make_splits, splits_table
from recap_lib.cohort.published import read_splits, split_notes
from recap_lib.cohort.table import per_patient
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import resolve
from recap_lib.study.cohort import column_readings, patients, slide_table
from recap_lib.study.examples import examples
from recap_lib.study.labels import labels_are_read, write_labels
from recap_lib.study.lookalikes import check_one_encoder, twin_patients
from recap_lib.study.prompts import prompts
from recap_lib.study.workspace import Study, once

TWINS = "patient (those who share a slide as one)"


@once
def splits(study: Study) -> list[Split]:
    """Drawn from the table alone, so that a slide's failure moves nobody else."""
    slides, settings, seed = slide_table(study), study.settings.folds, study.settings.folds_seed
    labels = {*slides["label"]} - {""}
    if needs := study.task.lacks(labels):
        has = f"only {format_list(map(repr, sorted(labels)))}" if labels else "no labels"
        raise RecapError(
            f"Training needs {needs}, and the table has {has}. {_how_to_label(study)} The tissue "
            "and embed steps need no labels."
        )
    study.task.check(per_patient(slides, "label"))
    _target_warnings(study)
    if not settings.file:
        return make_splits(slides, settings, seed)
    file, encoding = resolve(settings.file), study.cohort.encoding
    return read_splits(file, slides, settings.validation, seed, encoding=encoding)


def _target_warnings(study: Study) -> list[str]:
    people, task = patients(study), study.task
    return task.check_targets(task.targets(people[people["label"].isin(task.classes)]))


def _how_to_label(study: Study) -> str:
    slides, origins = slide_table(study), column_readings(study).set_index("column")["file"]
    if labels_are_read(study):
        return "Add phrases to cohort.classes: the step labels_from_reports shows what is missed."
    if origins["label"] or study.task.reads_follow_up:
        return "Keep more rows in cohort.select." if study.cohort.select else "Fill that in."
    others = [name for name in slides if name not in {*origins.index, "slide_file"}]
    remedy = "No column is named label: add one, or give a table of patients in cohort.clinical."
    if others:
        remedy = (
            "No column is named label: say which holds the classes in cohort.columns, as in "
            f"{{label: {others[0]}}}. The table also has: {format_list(others, 12)}."
        )
    if study.cohort.reports:
        remedy += (
            " Or read the labels from the reports: the step labels_from_reports lists their "
            "commonest diagnoses, and cohort.classes takes each class's phrases."
        )
    if all({*names} & {*others} for names in ALTERNATIVES):
        remedy += " To predict its time and event instead, set cohort.task to survival."
    return remedy


@once
def folds(study: Study) -> pd.DataFrame:
    """A row per fold and patient, written to folds.csv."""
    write_labels(study)  # first, since it says why there may be too few labels
    table = splits_table(splits(study), patients(study)["label"])
    study.write_table("folds.csv", table)
    return table


def fold_warnings(study: Study) -> list[str]:
    return study.task.fold_warnings(folds(study)) + _target_warnings(study)


def published_split_warnings(study: Study) -> list[str]:
    if not (file := study.settings.folds.file):
        return []
    return split_notes(resolve(file), slide_table(study), encoding=study.cohort.encoding)


@once
def usable_splits(study: Study) -> list[Split]:
    """The folds without the patients who have no usable slide, and with twins on one side."""
    folds(study)
    cases, drawn = set(examples(study)), splits(study)
    check_one_encoder(study)
    twins = twins_in_training(study)
    if (joined := [split.joining(twins) for split in drawn]) != drawn:
        _check_movable(study, drawn, joined)
        study.assume(folds, table := splits_table(joined, patients(study)["label"]))
        study.write_table("folds.csv", table)
    return [usable for split in joined if (usable := split.among(cases)).test]


def twins_in_training(study: Study) -> list[list[str]]:
    cases = examples(study)
    labelled = ([case for case in twins if case in cases] for twins in twin_patients(study))
    return [twins for twins in labelled if len(twins) > 1]


def _check_movable(study: Study, drawn: list[Split], joined: list[Split]) -> None:
    """Only folds that were drawn by patient are ours to change."""
    settings = study.settings.folds
    moved = {case for a, b in zip(drawn, joined, strict=True) for case in {*a.test} ^ {*b.test}}
    is_fixed = settings.file or column_name(settings.group_by) != "case_id"
    if (moved and is_fixed) or not all(split.train for split in joined):
        twins = (format_list(twins, 3) for twins in twins_in_training(study) if moved & {*twins})
        raise RecapError(
            "One slide, or a copy of it, is listed under several patients: "
            f"{'; '.join([*twins][:5])}. These folds would test a model on a slide that it trained "
            "on. Give such slides one case_id, or keep one of them."
        )


def twin_groups(study: Study) -> pd.Series | None:
    """By `case_id`, one name for each patient and their twins; None if nobody has any."""
    first = {case: twins[0] for twins in twins_in_training(study) for case in twins}
    cases = patients(study).index.to_series()
    return cases.map(first).fillna(cases).rename(TWINS) if first else None


@once
def held_out_groups(study: Study) -> pd.Series | None:
    """By `case_id`, the hospital or other group that the folds hold out whole; else None.

    Intervals resample these groups, since they are what a new site differs by.
    """
    settings, usable = study.settings.folds, usable_splits(study)
    column = "hospital" if settings.file else column_name(settings.group_by)
    with suppress(RecapError, KeyError):  # published splits need not have hospitals
        groups = per_patient(slide_table(study), column).rename(column)
        tested = groups[sorted({case for split in usable for case in split.test})]
        apart = all(
            {*groups[list(split.test)]}.isdisjoint(groups[list(split.train)]) for split in usable
        )
        if apart and 1 < tested.nunique() < len(tested):
            return groups
    return twin_groups(study)


def lacking_classes(study: Study) -> list[str]:
    """The classes that were lost, or that a fold lacks, once failed slides have dropped out."""
    labels = patients(study)["label"]
    table = splits_table(usable_splits(study), labels)
    usable, tested = {*labels[list(examples(study))]}, table.query("role == 'test'")
    sentences = [
        f"The class {label} was lost: none of its patients ({(labels == label).sum()}) "
        + ("is in a test set of folds.file." if label in usable else "has a usable slide.")
        for label in sorted({*labels} - {"", *tested["label"]})
    ]
    return sentences + study.task.fold_warnings(table) + _target_warnings(study)


def example_patient(study: Study, unlike: str | None = None) -> str:
    """A patient to show: where there is a choice, one who is tested, has a description, and has a
    bag of middling size; and whose label is not that of the patient `unlike`."""
    people, labels = examples(study, unlabelled=True), patients(study)["label"]
    tested: set[str] = set()
    with suppress(RecapError):  # the first steps, and new patients, need no labels
        tested = set() if study.trained else {c for split in splits(study) for c in split.test}
    sizes = pd.Series({case: person.size for case, person in people.items()})
    drawbacks = {
        "untested": ~sizes.index.isin(tested),
        "alike": labels == labels.get(unlike),
        "undescribed": prompts(study)["description"] == "",
        "unusual": (sizes - sizes.median()).abs(),
    }
    return pd.DataFrame(drawbacks, sizes.index).sort_values([*drawbacks], kind="stable").index[0]
