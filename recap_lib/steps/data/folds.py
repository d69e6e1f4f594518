"""The folds that every model shares, and step 01, which shows them with the cohort."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from recap_lib.cohort.columns import ALTERNATIVES
from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.folds import Split, make_splits, splits_table
from recap_lib.cohort.published import SPLIT_SUFFIXES, read_splits, split_notes
from recap_lib.cohort.table import per_whole_patient
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import resolve
from recap_lib.core.step import source, step
from recap_lib.core.store import Store
from recap_lib.params import Params, Settings
from recap_lib.report.section import Page, section
from recap_lib.steps.data.bags import Bags, bags
from recap_lib.steps.data.covariates import Covariates, covariates
from recap_lib.steps.data.lookalikes import check_one_encoder, twin_patients
from recap_lib.steps.data.patients import BY_PATIENT, Patients, patients

TWINS = "patient (those who share a slide as one)"


@dataclass(frozen=True)
class Splits:
    patients: Patients
    settings: Settings  # the folds' own, and the seed
    splits: list[Split]
    notes: list[str] = field(default_factory=list)  # on published ones
    twins: list[list[str]] = field(default_factory=list)  # labelled patients who share a slide
    usable: frozenset[str] | None = None  # the labelled patients with a usable slide, once known

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per fold and patient."""
        return splits_table(self.splits, self.patients.table["label"])

    def files(self) -> dict[str, pd.DataFrame]:
        return {"folds.csv": self.table}

    @cached_property
    def trained(self) -> list[Split]:
        """Without the patients who have dropped out."""
        if self.usable is None:
            return self.splits
        kept = (split.among({*self.usable}, self.twin_groups) for split in self.splits)
        return [split for split in kept if split.test]

    @property
    def tested(self) -> set[str]:
        return {case for split in self.trained for case in split.test}

    @property
    def twin_groups(self) -> pd.Series | None:
        """By `case_id`, one name for each patient and their twins; None if each case is alone."""
        first = {person: twins[0] for twins in self.twins for person in twins}
        people = self.patients.people
        groups = people.replace(first).rename(TWINS if people.is_unique else BY_PATIENT)
        return None if groups.is_unique else groups

    @cached_property
    def groups(self) -> pd.Series | None:
        """By `case_id`, the hospital or other group that the folds hold out whole; else None.

        Intervals resample these groups, since they are what a new site differs by.
        """
        folds = self.settings.folds
        column = "hospital" if folds.file else column_name(folds.group_by)
        with suppress(RecapError, KeyError):  # published splits need not have hospitals
            groups = per_whole_patient(self.patients.slides, column).rename(column)
            tested = groups[sorted(self.tested)]
            apart = all({*groups[[*s.test]]}.isdisjoint(groups[[*s.train]]) for s in self.trained)
            if apart and 1 < tested.nunique() < self.patients.people[tested.index].nunique():
                return groups
        return self.twin_groups

    def warnings(self) -> list[str]:
        """On the classes that were lost, or that a fold lacks."""
        labels = self.patients.table["label"]
        table = splits_table(self.trained, labels)
        lost = {*labels} - {"", *table["label"][table["role"] == "test"]}
        usable = {*labels[[*(self.usable or ())]]}
        sentences = [
            f"The class {label} was lost: none of its patients ({(labels == label).sum()}) "
            + ("is in a test set of folds.file." if label in usable else "has a usable slide.")
            for label in (sorted(lost) if self.usable else ())
        ]
        return sentences + self.patients.task.fold_warnings(table) + _check_targets(self.patients)


def _check_targets(patients: Patients) -> list[str]:
    people, task = patients.table, patients.task
    return task.check_targets(task.targets(people[people["label"].isin(task.classes)]))


@source(settings=["folds.file"])
def published_splits(params: Params, store: Store) -> tuple[str | None, dict[str, Any]]:
    file = params.settings.folds.file
    return file, {"folds.file": file and store.contents(resolve(file), SPLIT_SUFFIXES)}


@step(
    needs=[patients, published_splits],
    settings=["folds", "seed", "cohort.encoding"],
    writes=Splits.files,
)
def drawn_folds(patients: Patients, file: str | None, params: Params) -> Splits:
    """Draw the folds from the table alone, so that a slide's failure moves nobody else."""
    slides, settings, encoding = patients.slides, params.settings, params.cohort.encoding
    labels = {*slides["label"]} - {""}
    if needs := patients.task.lacks(labels):
        has = f"only {format_list(map(repr, sorted(labels)))}" if labels else "no labels"
        raise RecapError(
            f"Training needs {needs}, and the table has {has}. {_how_to_label(patients)} The "
            "tissue and embed steps need no labels."
        )
    patients.task.check(patients.table["label"])
    _check_targets(patients)
    if not file:
        return Splits(patients, settings, make_splits(slides, settings.folds, settings.folds_seed))
    given = resolve(file), slides
    splits = read_splits(*given, settings.folds.validation, settings.folds_seed, encoding=encoding)
    return Splits(patients, settings, splits, split_notes(*given, encoding=encoding))


def _how_to_label(patients: Patients) -> str:
    slides, origins = patients.slides, patients.readings.set_index("column")["file"]
    if patients.labels.from_field:
        return "Few reports state it: the step fields shows how many, and why."
    if patients.labels.are_read:
        return "Add phrases to cohort.classes: the step labels_from_reports shows what is missed."
    if origins["label"] or patients.task.reads_follow_up:
        return "Keep more rows in cohort.select." if patients.cohort.select else "Fill that in."
    others = [name for name in slides if name not in {*origins.index, "slide_file"}]
    remedy = "No column is named label: add one, or give a table of patients in cohort.clinical."
    if others:
        remedy = (
            "No column is named label: say which holds the classes in cohort.columns, as in "
            f"{{label: {others[0]}}}. The table also has: {format_list(others, 12)}."
        )
    if patients.source.has_reports:
        remedy += (
            " Or read the labels from the reports: the step labels_from_reports lists their "
            "commonest diagnoses, and cohort.classes takes each class's phrases."
        )
    if all({*names} & {*others} for names in ALTERNATIVES):
        remedy += " To predict its time and event instead, set cohort.task to survival."
    return remedy


@step(needs=[drawn_folds, bags], writes=Splits.files)
def folds(drawn: Splits, bags: Bags, store: Store) -> Splits:
    """Leave out the patients without a usable slide, and put twins on one side."""
    cases, settings = frozenset(bags.labelled), drawn.settings.folds
    check_one_encoder(bags.features)
    people = bags.patients.people
    found = twin_patients(store, bags.slides.assign(case_id=bags.slides["case_id"].map(people)))
    known = {*people[[*cases]]}
    labelled = ([person for person in twins if person in known] for twins in found)
    twins = [twins for twins in labelled if len(twins) > 1]
    together = [[*people.index[people.isin(own)]] for own in twins]
    joined = [split.joining(together) for split in drawn.splits]
    moved = {c for a, b in zip(drawn.splits, joined, strict=True) for c in {*a.test} ^ {*b.test}}
    is_fixed = settings.file or column_name(settings.group_by) != "case_id"  # not ours to change
    if joined != drawn.splits and ((moved and is_fixed) or not all(s.train for s in joined)):
        listed = [format_list(own, 3) for own in twins if {*people[[*moved]]} & {*own}]
        raise RecapError(
            "One slide, or a copy of it, is listed under several patients: "
            f"{'; '.join(listed[:5])}. These folds would test a model on a slide that it trained "
            "on. Give such slides one case_id, or keep one of them."
        )
    return replace(drawn, splits=joined, twins=twins, usable=cases)


@section("01_cohort", "Cohort", needs=[patients, covariates, drawn_folds])
def cohort(patients: Patients, covariates: Covariates, folds: Splits, page: Page) -> None:
    """Table checks, classes and folds."""
    from recap_lib import plots

    people, task = patients.table, patients.task
    page.table(patients.readings, "columns", "Where each column came from.")
    page.say(f"{len(patients.slides)} slides from {len(people)} patients. {task.note}".strip())
    page.say(*patients.whose(people.index))
    page.warn(patients.cell_warnings("label", "age"))
    page.warn(patients.reading_notes())
    covariates.add_to(page)
    caption = "Patients per class, and how many have a report."
    page.figure(plots.classes(people, task.classes), "classes", caption)
    page.table(patients.whats_missing(strays=False), "missing", "What the cohort lacks.")
    page.warn(patients.source.report_warnings())
    caption = "Each fold's patients, by role and class."
    page.figure(plots.folds(folds.table, task.classes), "folds", caption)
    page.warn(folds.warnings() + folds.notes)
