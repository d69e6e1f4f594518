"""The selected slides and their patients, with their labels and their task."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from recap_lib.cohort.table import (
    Wanted,
    held_out_cases,
    per_patient,
    per_whole_patient,
    select_rows,
    to_patients,
)
from recap_lib.core.errors import RecapError, SlideError, format_list, no_such
from recap_lib.core.step import step
from recap_lib.core.titles import column_title
from recap_lib.params import Cohort, Params, Threshold
from recap_lib.steps.data.fields import Fields, used_fields
from recap_lib.steps.data.labels import Labels, labels
from recap_lib.steps.data.table import SlideTable, slide_table
from recap_lib.tasks import Task

FROZEN = r"TCGA-\w\w-\w{4}-\w{3}-\d\d-[TBM]S"
NOT_USED, HOLDOUT = "not used", "folds.holdout"
BY_PATIENT = "patient"  # the name of groups that are patients
PATIENT_SETTINGS = [
    f"cohort.{key}"
    for key in ("task", "select", "order", "horizons_years", "endpoint", "columns", "mpp", "recode")
]


@dataclass(frozen=True)
class Patients:
    source: SlideTable
    labels: Labels
    fields: Fields
    cohort: Cohort  # its PATIENT_SETTINGS
    slides: pd.DataFrame  # `label` is what the folds are stratified by, such as died or not
    table: pd.DataFrame  # by `case_id`: label, age, sex, specimen, slides, and whether reported
    task: Task
    class_counts: Mapping[str, int]  # of the patients that are trained on
    holdout: Wanted  # by which the selected patients are divided, of whom these are one part

    @cached_property
    def reports(self) -> dict[str, str]:
        """Report text by `case_id`, for those who have one."""
        texts = self.source.reports.items()
        return {case: text for case, text in texts if case in self.table.index}

    @cached_property
    def people(self) -> pd.Series:
        """By `case_id`, its patient."""
        return self.source.people[self.table.index].rename(BY_PATIENT)

    @property
    def groups(self) -> pd.Series | None:
        """`people`, if some have several cases, which intervals must then draw together."""
        return None if self.people.is_unique else self.people

    def whose(self, cases: Iterable[str]) -> list[str]:
        """A sentence that counts the patients of these cases, if that is another count."""
        if not self.source.has_several_cases:
            return []
        cases = [*dict.fromkeys(cases)]
        each = "Each case is one slide. " * bool((self.table["slides"] == 1).all())
        count = self.people[cases].nunique()
        return [f"{each}The {len(cases):,} cases are from {count:,} different patients."]

    @property
    def may_read_reports(self) -> bool:
        """Whether a model may be trained on them: not if the labels were read from them."""
        return self.source.has_reports and not self.labels.are_read

    @property
    def question(self) -> str:
        """What is predicted, to follow "The outcome was"."""
        column = self.cohort.columns.get("label", "")
        return self.task.question(column_title(column) if column != "label" else "")

    def check(self, case_id: str) -> None:
        if case_id not in self.table.index:
            raise no_such("patient", case_id, self.table.index)

    def hospitals(self) -> pd.Series:
        """Each patient's. It is an error, with the reason, if the table does not tell."""
        if "hospital" not in self.slides:
            raise RecapError("The table has no `hospital` column.")
        return per_whole_patient(self.slides, "hospital")

    def hospital_count(self, cases: Collection[str]) -> int:
        """How many known hospitals the slides of these cases come from."""
        slides = self.slides[self.slides["case_id"].isin(cases)]
        return len({*slides.get("hospital", ())} - {""})

    def deciding(self, balance: bool, threshold: Threshold | None = None) -> Task:
        """The task, with the settings that turn its predictions into decisions."""
        task = copy.copy(self.task)
        task.threshold = threshold or task.threshold
        return task.balanced(self.class_counts) if balance else task

    @cached_property
    def readings(self) -> pd.DataFrame:
        """For each column that the study uses: where it came from, and what it holds."""
        readings = self.source.read.readings.copy()
        if self.labels.classes and not self.source.slides["label"].any():
            values = format_list(self.labels.classes, 8), (self.slides["label"] == "").sum()
            origin = "cohort.classes", "the reports"
            readings.loc[readings["column"] == "label", "read from":] = (*origin, *values)
        for ours, theirs in self.cohort.from_fields.items():
            values = (
                format_list(sorted({*self.slides[ours]} - {""}), 8),
                (self.slides[ours] == "").sum(),
            )
            readings.loc[readings["column"] == ours, "read from":] = (
                theirs,
                "the reports",
                *values,
            )
        if mpp := self.cohort.mpp:
            unread = (readings["column"] == "mpp") & (readings["file"] == "")
            columns = ["read from", "values", "slides without"]
            readings.loc[unread, columns] = "cohort.mpp", f"{mpp:g}", 0
        return readings

    def reading_notes(self) -> list[str]:
        """On what was read from their reports, and corrected."""
        sheets = self.labels, *self.fields.used_sheets
        notes = [note for sheet in sheets for note in sheet.correction_notes(self.table.index)]
        return notes + (self.fields.warnings() if self.fields.used else [])

    def cell_warnings(self, *columns: str) -> list[str]:
        """On cells in these columns that are filled, yet count as missing."""
        notes = self.source.read.notes({*self.table.index, *self.people})
        return [notes[column] for column in columns if column in notes]

    def whats_missing(self, *, strays: bool = True) -> pd.DataFrame:
        """What the cohort lacks, how often, and what follows from it. Without `strays` it gives no
        name that the table does not have."""
        slides, people, source = self.slides, self.table, self.source
        ids, cases = slides["slide_id"], people.index
        no_file = [slide for slide in ids if isinstance(source.paths[slide], SlideError)]
        unlabelled = cases[people["label"] == ""]
        rows = [
            ("slides without a file of their own", no_file, "they fail; the rest go on"),
            ("files that are not in the table", source.unlisted, NOT_USED),
            (f"patients without {self.task.outcome}", unlabelled, "left out of training"),
            ("patients without a report", cases[~people["report"]], "prompt from demographics"),
            ("reports of no patient in the table", source.report_files.unmatched_ids, NOT_USED),
            ("patients without an age", cases[people["age"].isna()], "left out of the prompt"),
            ("patients without a sex", cases[people["sex"] == ""], "left out of the prompt"),
        ]
        if len(frozen := ids[ids.str.match(FROZEN)]):
            rows.append(("TCGA slides of frozen tissue", frozen, "they join the patient's bag"))
        rows += [
            (what, names, "left out") for what, names in source.other_specimens(slides).items()
        ]
        if "hospital" in slides:
            blank = cases.difference(slides["case_id"][slides["hospital"] != ""])
            rows.append(("patients without a hospital", blank, "they count as one hospital"))
        return pd.DataFrame(
            [
                (what, len(names), effect, format_list(names, 2) * (strays or effect != NOT_USED))
                for what, names, effect in rows
            ],
            columns=["what", "count", "effect", "for example"],
        )


@step(needs=[slide_table, labels, used_fields], settings=[*PATIENT_SETTINGS, HOLDOUT])
def patients(table: SlideTable, labels: Labels, fields: Fields, params: Params) -> Patients:
    """Select the slides, and reduce them to a row per patient. No later step that fits or chooses
    anything sees those who are held out."""
    return select_patients(table, labels, fields, params.cohort, params.settings.folds.holdout)


@step(needs=[patients, slide_table])
def held_out_patients(others: Patients, table: SlideTable) -> Patients:
    """Those of `folds.holdout`, with the other patients' classes."""
    given = table, others.labels, others.fields, others.cohort, others.holdout
    return select_patients(*given, others.task.classes, others.class_counts)


def select_patients(
    source: SlideTable,
    labels: Labels,
    fields: Fields,
    cohort: Cohort,
    holdout: Wanted,
    classes: Sequence[str] = (),
    class_counts: Mapping[str, int] | None = None,
) -> Patients:
    """New or held-out patients need no outcome, and get the `classes` that were trained on."""
    kind, are_new = source.task_class, class_counts is not None
    source = fields.added_to(source, cohort, strict=not are_new)
    slides = source.slides
    if labels.in_use:
        slides = slides.assign(label=slides["case_id"].map(labels.table["label"]))
    slides, whole = select_rows(slides, cohort.select), slides
    if holdout:
        held = slides["case_id"].isin(held_out_cases(whole, holdout))
        if held.nunique() == 1:
            part = "to train on. Hold out fewer" if held.all() else "held out. Name selected ones"
            raise RecapError(f"folds.holdout leaves no patient {part}.")
        slides = slides[held == are_new].reset_index(drop=True)
    slides = source.without_other_specimens(slides, needs_outcome=not are_new)
    read = kind.read_labels(slides["label"], cohort, source.read.label_lines, new=are_new)
    slides = kind.prepare(slides.assign(label=read))
    spelt = {name.casefold(): name for name in classes}
    slides["label"] = slides["label"].map(lambda label: spelt.get(label.casefold(), label))
    table = to_patients(slides)
    for column in kind.columns:
        table[column] = pd.to_numeric(per_patient(slides, column))
    table["report"] = table.index.isin([*source.reports])
    task = kind.of_cohort(cohort, classes or kind.classes_among(slides["label"]))
    counts = table["label"].value_counts().to_dict() if class_counts is None else class_counts
    return Patients(source, labels, fields, cohort, slides, table, task, counts, holdout)
