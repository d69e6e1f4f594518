"""Each patient's class as their report gives it, beside the table's and a person's: labels.csv."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.cohort.corrections import NO_CLASS, Row, one_verdict_each, read_sheet
from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.table import per_patient
from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError, format_list, with_names
from recap_lib.core.progress import track
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.step import source
from recap_lib.core.store import Store, load_json, make_key
from recap_lib.params import Params
from recap_lib.report.writer import Kept
from recap_lib.reports.labels import LabelReader
from recap_lib.steps.data.table import SlideTable, slide_table

FILE, WORKBOOK, WRITTEN = "labels.csv", "labels.xlsx", "sections/labels/written.json"
USED = "sections/labels/corrected.json"  # every correction that a run of this folder has used
COLUMNS = ["read", "given", "status", "evidence", "sample", "checked"]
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
class Labels:
    source: SlideTable
    classes: Mapping[str, Sequence[str]]
    matter: bool  # for survival, a label counts only if it selects patients or is a covariate
    folder: Path
    store: Store

    @cached_property
    def are_read(self) -> bool:
        """Whether the reports give what is predicted. Any label in the table comes before them."""
        predicted = bool(self.classes) and not self.source.task_class.reads_follow_up
        return predicted and not self.source.slides["label"].any()

    @cached_property
    def in_use(self) -> bool:
        """What was checked in the sheet holds whether or not `cohort.classes` is still there."""
        return bool(self.classes) or any((self.folder / name).exists() for name in (FILE, WORKBOOK))

    def marked(self, scores: pd.DataFrame) -> pd.DataFrame:
        """With a column `against`, if the labels were read."""
        return scores.assign(against=AGAINST_READ) if self.are_read else scores

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per patient of the whole table. `sample` numbers the read ones in a random order.
        `label` is the one that is used: what was checked, or else the table's, or the report's."""
        table = self._readings
        verdicts = pd.concat([sheet[["checked"]] for sheet in self._sheets]).reset_index()
        verdicts = one_verdict_each(verdicts, f"{self.folder / FILE} and {WORKBOOK}")
        checked = verdicts["checked"].reindex(table.index, fill_value="")
        lots = table.index[table["read"] != ""].to_series().map(lambda c: make_key("lot", 1, c))
        label = checked.mask(checked == "", self._unchecked)
        if NO_CLASS not in {*self.classes, *table["given"]}:
            label = label.replace(NO_CLASS, "")
        table = table.assign(sample=lots.rank().astype("Int64"), checked=checked)
        return table[COLUMNS].assign(label=label)

    @property
    def _unchecked(self) -> pd.Series:
        return self._readings["given" if self._readings["given"].any() else "read"]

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
        return table.assign(given=given)

    def _as_the_table_spells(self, given: pd.Series) -> dict[str, str]:
        spelt = {label.casefold(): label for label in given if label}
        if not spelt.keys() & map(str.casefold, self.classes):
            raise RecapError(
                f"cohort.classes has {format_list(self.classes)}, and the table's labels are "
                f"{format_list(sorted(spelt.values()))}. Name the classes as the table does."
            )
        return {name: spelt.get(name.casefold(), name) for name in self.classes}

    @cached_property
    def _sheets(self) -> list[pd.DataFrame]:
        """labels.csv, and a workbook that was saved from it, as a person has left them."""
        table, written = self._readings, self._saved(WRITTEN)
        classes = [*self.classes, *sorted({*table["given"]} - {""})]  # the table's spelling wins
        nothing = pd.DataFrame({"checked": []}, pd.Index([], name="case_id"), dtype=object)
        return [
            read_sheet(path, table.index, classes, written) if path.exists() else nothing
            for path in (self.folder / FILE, self.folder / WORKBOOK)
        ]

    def _saved(self, name: str) -> dict[str, Any]:
        return load_json(path) if (path := self.folder / name).exists() else {}

    @cached_property
    def corrections(self) -> dict[str, str]:
        """By `case_id`, the checked labels that differ from the table's, or else the report's."""
        if not (self.in_use and self.matter):
            return {}
        return self.table["checked"][self.table["label"] != self._unchecked].to_dict()

    @cached_property
    def lost_corrections(self) -> dict[str, str]:
        """Those that an earlier run used, and that are no longer in the sheet."""
        checked = self.table["checked"] if self.in_use else {}
        return {c: v for c, v in self._saved(USED).get("used", {}).items() if not checked.get(c)}

    def files(self) -> dict[str, Kept]:
        """labels.csv brought up to date. What a person has put there stays: verdicts, further
        columns, and the checked rows of patients who have left the table."""
        files = {}
        if self.corrections:
            files[USED] = Kept({"used": self._saved(USED).get("used", {}) | self.corrections})
        if self.classes:
            table = self.table[COLUMNS[:-1]]
            written: dict[str, list[Row]] = self._saved(WRITTEN)
            for case, row in table[["read", "given", "status"]].to_dict("index").items():
                written[case] = [*(older for older in written.get(case, []) if older != row), row]
            theirs = self._sheets[0].drop(columns=table.columns, errors="ignore")
            cases = table.index.union(theirs.index[theirs.ne("").any(axis=1)])
            rows = table.reindex(cases).join(theirs).sort_values("sample", kind="stable")
            sheet = to_csv(rows.astype(object).fillna("").reset_index())
            files |= {WRITTEN: Kept(written), FILE: Kept(sheet)}
        return files

    def correction_notes(self, cases: Collection[str]) -> list[str]:
        """Which of these patients' labels were corrected, and which corrections have gone."""
        now, gone = (
            [f"{case} ({label})" for case, label in labels.items() if case in cases]
            for labels in (self.corrections, self.lost_corrections)
        )
        sentences = [f"{len(now)} labels are used as corrected in {FILE}: {format_list(now)}."]
        sentences.append(
            f"{len(gone)} corrections that an earlier run used are no longer in {FILE}, and are "
            f"not used now: {format_list(gone)}. Write each patient's right label into `checked` "
            "again."
        )
        return [sentence for sentence, any in zip(sentences, (now, gone), strict=True) if any]

    def warnings(self) -> list[str]:
        checked, sentences = pd.concat([sheet["checked"] for sheet in self._sheets]), []
        if len(unmatched_ids := checked.index[checked != ""].difference(self.table.index)):
            sentences.append(
                with_names("Some checked patients are not in the table.", unmatched_ids)
            )
        read = {label.casefold() for label in self.table["read"]}
        if unseen := [name for name in self.classes if name.casefold() not in read]:
            sentences.append(f"No report was read as {format_list(unseen)}. Check its phrases.")
        return sentences


@source(
    needs=[slide_table],
    settings=["cohort.classes", "cohort.select", "cohort.covariates"],
    writes=Labels.files,
)
def labels(
    table: SlideTable, params: Params, folder: Path, store: Store
) -> tuple[Labels, dict[str, Any]]:
    """Read the labels from the reports, and a person's corrections from the run's folder."""
    named = map(column_name, (*params.cohort.select, *params.cohort.covariates))
    matter = "label" in named or not table.task_class.reads_follow_up
    found = Labels(table, params.cohort.classes, matter, folder, store)
    used = found.table["label"].to_dict() if found.in_use else None
    return found, {"the labels": [used, found.are_read, found.corrections, found.lost_corrections]}


@source(needs=[labels])
def label_sheet(labels: Labels) -> tuple[Labels, dict[str, Any]]:
    """The same, for a step that also shows what was read and what was checked."""
    sheet = [to_csv(labels.table), labels.warnings()] if labels.in_use else None
    return labels, {FILE: [sheet, labels.classes]}
