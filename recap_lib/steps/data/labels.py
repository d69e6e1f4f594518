"""Each patient's class as their report gives it, beside the table's and a person's: labels.csv."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.table import per_patient
from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.progress import track
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.step import source
from recap_lib.core.store import Store
from recap_lib.params import Params
from recap_lib.reports.labels import LabelReader
from recap_lib.steps.data.sheet import Sheet
from recap_lib.steps.data.table import SlideTable, slide_table

FILE = "labels.csv"
AGAINST_READ = "labels read from reports"
SCORED_ON_READ = (
    f"These scores are against {AGAINST_READ}, on the patients whose report could be read. They "
    "are not scores against checked diagnoses."
)
CIRCULAR = (
    "it reads the reports that the labels were read from, so its score would prove nothing; use "
    "a model that sees only the image, such as abmil"
)


@dataclass(frozen=True)
class Labels(Sheet):
    source: SlideTable
    classes: Mapping[str, Sequence[str]]
    matter: bool  # for survival, a label counts only if it selects patients or is a covariate
    folder: Path
    store: Store
    from_field: bool = False  # whether a field of the reports takes their place
    name = "labels"

    @cached_property
    def are_read(self) -> bool:
        """Whether the reports give what is predicted. Any label in the table comes before them."""
        read = self.from_field or (bool(self.classes) and not self.source.slides["label"].any())
        return read and not self.source.task_class.reads_follow_up

    @cached_property
    def in_use(self) -> bool:
        """What was checked in the sheet holds whether or not `cohort.classes` is still there."""
        return bool(self.classes) or (super().in_use and not self.from_field)

    def marked(self, scores: pd.DataFrame) -> pd.DataFrame:
        """With a column `against`, if the labels were read."""
        return scores.assign(against=AGAINST_READ) if self.are_read else scores

    @property
    def _levels(self) -> list[str]:
        return [
            *self.classes,
            *sorted({*self._readings["given"]} - {""}),
        ]  # the table's spelling wins

    @cached_property
    def _readings(self) -> pd.DataFrame:
        given, texts = per_patient(self.source.slides, "label"), self.source.reports
        reports = [texts.get(case, "") if self.classes else "" for case in given.index]

        def read() -> list[tuple[str, ...]]:
            reader = LabelReader(self.classes)
            return [astuple(reader(r)) for r in track(reports, "Reading labels", len(reports))]

        rows = self.store.cached("labels", code_key(LabelReader), [self.classes, reports], read)
        table = pd.DataFrame(rows, given.index, ["read", "status", "evidence"], dtype=object)
        if self.classes and given.any():
            table["read"] = table["read"].map(self._as_the_table_spells(given)).fillna("")
        return table.assign(given=given)[["read", "given", "status", "evidence"]]

    def _as_the_table_spells(self, given: pd.Series) -> dict[str, str]:
        spelt = {label.casefold(): label for label in given if label}
        if not spelt.keys() & map(str.casefold, self.classes):
            raise RecapError(
                f"cohort.classes has {format_list(self.classes)}, and the table's labels are "
                f"{format_list(sorted(spelt.values()))}. Name the classes as the table does."
            )
        return {name: spelt.get(name.casefold(), name) for name in self.classes}

    def warnings(self) -> list[str]:
        sentences = super().warnings()
        read = {label.casefold() for label in self.table["read"]}
        if unseen := [name for name in self.classes if name.casefold() not in read]:
            sentences.append(f"No report was read as {format_list(unseen)}. Check its phrases.")
        return sentences


@source(
    needs=[slide_table],
    settings=["cohort.classes", "cohort.select", "cohort.covariates", "cohort.columns"],
    writes=lambda labels: labels.files(rewrite=bool(labels.classes)),
)
def labels(
    table: SlideTable, params: Params, folder: Path, store: Store
) -> tuple[Labels, dict[str, Any]]:
    """Read the labels from the reports, and a person's corrections from the run's folder."""
    named = map(column_name, (*params.cohort.select, *params.cohort.covariates))
    matter = "label" in named or not table.task_class.reads_follow_up
    found = Labels(
        table, params.cohort.classes, matter, folder, store, "label" in params.cohort.from_fields
    )
    used = found.table["label"].to_dict() if found.in_use else None
    return found, {"the labels": [used, found.are_read, found.corrections, found.lost_corrections]}


@source(needs=[labels])
def label_sheet(labels: Labels) -> tuple[Labels, dict[str, Any]]:
    """The same, for a step that also shows what was read and what was checked."""
    sheet = [to_csv(labels.table), labels.warnings()] if labels.in_use else None
    return labels, {FILE: [sheet, labels.classes]}
