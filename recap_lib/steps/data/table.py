"""The table of slides, with each one's file and each patient's report."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib import demo
from recap_lib.cohort.endpoints import Endpoint
from recap_lib.cohort.ids import FEATURE_SUFFIXES, PICTURE_SUFFIXES, SLIDE_SUFFIXES
from recap_lib.cohort.index_report import (
    NORMAL,
    Baseline,
    Report,
    Specimen,
    at_baseline,
    specimens,
    tcga_sample,
)
from recap_lib.cohort.joining import CohortTable, read_cohort
from recap_lib.cohort.pdfs import Document, has_ocr, read_pdf
from recap_lib.cohort.report_files import REPORT_SUFFIXES, Reports, joined, read_reports
from recap_lib.cohort.sources import Folder
from recap_lib.cohort.table import PATIENT, patient_of
from recap_lib.core.errors import RecapError, SlideError, format_list, with_names
from recap_lib.core.files import resolve
from recap_lib.core.step import source, step
from recap_lib.core.store import Store
from recap_lib.params import Cohort, Params
from recap_lib.params.fields import is_field
from recap_lib.params.inputs import KEYS, check_inputs
from recap_lib.report.wording import as_cases
from recap_lib.slides.foreign import rank
from recap_lib.tasks import Task, task_named

PDF_VERSION = "1"
NAME_COLUMN = (
    r"(?:(?:patient|pt|first|last|given|family|full|sur|fore)_?)+name|name_of_(?:the_)?patient|mrn"
    rf"|(?:nhs|hospital|(?:medical_)?record)_(?:no|number)|case_id|{PATIENT}"
)
TABLE_SETTINGS = [
    f"cohort.{key}"
    for key in (
        "task",
        "columns",
        "labels_by",
        "report_columns",
        "recode",
        "encoding",
        "endpoint",
        "order",
        "covariates",
        "classes",
        "normal_slides",
    )
]


@dataclass(frozen=True)
class Inputs:
    cohort: Cohort  # its paths
    folder: Folder  # of the slides, or of features made elsewhere


@source(settings=[*(f"cohort.{key}" for key in (*KEYS, "name", "tcga", "synthetic")), "folds.file"])
def inputs(params: Params, store: Store) -> tuple[Inputs, dict[str, Any]]:
    """Check that the cohort's files are there. A synthetic cohort is generated first."""
    cohort = params.cohort
    if cohort.synthetic and cohort.slides and cohort.reports:
        paths = cohort.table, cohort.slides, cohort.reports, *cohort.paths("annotations")
        demo.generate(cohort.synthetic, *map(resolve, paths))
    check_inputs(params)
    if cohort.features:
        folder = Folder(resolve(cohort.features), FEATURE_SUFFIXES, rank, output=store.root.parent)
    else:
        folder = slide_folder(cohort.slides or "", store)
    kinds = (*folder.suffixes, *PICTURE_SUFFIXES * cohort.embeds)
    files = (file for file in folder.files if file.suffix.lower() in kinds)
    contents: dict[str, Any] = {
        f"cohort.{key}": [
            store.contents(resolve(path), REPORT_SUFFIXES) for path in cohort.paths(key)
        ]
        for key in ("table", "clinical", "reports")
    }
    listed = [file.relative_to(folder.root).as_posix() for file in files]
    if cohort.reports and resolve(cohort.reports).is_dir():
        contents["whether Tesseract is installed"] = has_ocr()
    return Inputs(cohort, folder), contents | {"the list of slide files": listed}


def slide_folder(path: str, store: Store) -> Folder:
    return Folder(
        resolve(path), SLIDE_SUFFIXES, pictures=PICTURE_SUFFIXES, output=store.root.parent
    )


def is_synthetic(cohort: Cohort) -> bool:
    return bool(cohort.synthetic) or bool(cohort.table and demo.is_generated(resolve(cohort.table)))


@dataclass(frozen=True)
class SlideTable:
    """The checked and recoded table, before `cohort.select`."""

    read: CohortTable
    paths: dict[str, Path | SlideError]  # each slide's file, or why it has none
    unlisted: list[str]  # files that are not in the table
    report_files: Reports
    has_reports: bool  # whether the cohort gives any
    task_class: type[Task]
    normal_slides: bool = False
    synthetic: bool = False

    @property
    def slides(self) -> pd.DataFrame:
        return self.read.slides

    @cached_property
    def people(self) -> pd.Series:
        """By `case_id`, its patient."""
        return patient_of(self.slides)

    @property
    def has_several_cases(self) -> bool:
        """Whether some patient has, as where labels belong to slides."""
        return not self.people.is_unique

    def worded(self, text: str) -> str:
        return as_cases(text) if self.has_several_cases else text

    @cached_property
    def _reports_of(self) -> Reports:
        """By `case_id`: its own, and its patient's. An id of both kinds is the patient's."""
        each, patients = self.report_files.each, {*self.people}
        found: dict[str, list[Report]] = {
            case: each.get(person, []) + ([] if case in patients else each.get(case, []))
            for case, person in self.people.items()
        }
        return Reports({case: reports for case, reports in found.items() if reports})

    @cached_property
    def reports(self) -> dict[str, str]:
        """Report text by `case_id`. For survival, the index report's."""
        if not self.task_class.reads_follow_up:
            return self._reports_of.texts
        index = {case: joined(chosen[1]) for case, chosen in self._baselines.items() if chosen}
        return {case: text for case, text in index.items() if text}

    @cached_property
    def _baselines(self) -> dict[str, Baseline | None]:
        table, slides = self._without_normal_tissue(self.slides), dict[str, list[Specimen]]()
        for case, slide in zip(table["case_id"], specimens(table, table["case_id"]), strict=True):
            slides.setdefault(case, []).append(slide)
        each = self._reports_of.each
        return {case: at_baseline(own, each.get(case, [])) for case, own in slides.items()}

    @property
    def _index_slides(self) -> set[str]:
        return {slide.slide_id for found in self._baselines.values() if found for slide in found[0]}

    def _without_normal_tissue(self, table: pd.DataFrame) -> pd.DataFrame:
        """A patient who has no other slide keeps theirs: it may be what the label is of."""
        normal = table["slide_id"].map(tcga_sample).isin(NORMAL) & (not self.normal_slides)
        return table[~normal | normal.groupby(table["case_id"]).transform("all")]

    def without_other_specimens(self, table: pd.DataFrame, *, needs_outcome: bool) -> pd.DataFrame:
        """Of some of its rows."""
        table = self._without_normal_tissue(table)
        if self.task_class.reads_follow_up:
            analysed = table["case_id"][(table["status"] != "") | (not needs_outcome)].unique()
            if unclear := [case for case in analysed if not self._baselines[case]]:
                raise RecapError(
                    f"{format_list(unclear)}: each has several reports or specimens, and no date "
                    "or name tells which was there at baseline. A later one gives the outcome "
                    "away. Give the reports a `report_date` and the slides a `slide_date`, as in "
                    "2015-03-02; or give both tables a `report_id`; or keep each patient's first "
                    "report and its slides."
                )
            unplaced = table["case_id"].map(self._baselines).isna()
            table = table[table["slide_id"].isin(self._index_slides) | unplaced]
        return table.reset_index(drop=True)

    def other_specimens(self, used: pd.DataFrame) -> dict[str, list[str]]:
        """What the patients of the `used` rows have beside them: by kind, slides or patients."""
        selected = self.slides[self.slides["case_id"].isin(used["case_id"])]
        normal = {*selected["slide_id"]} - {*self._without_normal_tissue(selected)["slide_id"]}
        kinds = {"slides of normal tissue": sorted(normal)}
        if self.task_class.reads_follow_up:
            texts = self._reports_of.texts
            kinds["slides of another specimen than the index one"] = sorted(
                {*selected["slide_id"]} - {*used["slide_id"]} - self._index_slides - normal
            )
            kinds["reports other than a patient's index one"] = [
                case
                for case in used["case_id"].unique()
                if texts.get(case) != self.reports.get(case)
            ]
        return {kind: names for kind, names in kinds.items() if names}

    def own_names(self) -> dict[str, list[str]]:
        """By `case_id`, the names and record numbers that the table and any HL7 messages give."""
        table, each = self.slides, self._reports_of.each
        cells = table.filter(regex=f"^(?:{NAME_COLUMN})$")
        if "name" in table:  # one that many share is of a diagnosis, say
            shared = (
                table["case_id"].map(self.people).groupby(table["name"]).transform("nunique") >= 3
            )
            cells["name"] = table["name"].mask(shared, "")
        names = {
            case: {n for r in each.get(case, ()) for n in r.patient} for case in table["case_id"]
        }
        for case, row in zip(table["case_id"], cells.to_numpy(), strict=True):
            names[case].update(row)
        return {case: sorted(own - {""}) for case, own in names.items()}

    def report_warnings(self) -> list[str]:
        """The report files that could not be read, or only by OCR."""
        files: dict[str, list[str]] = {}
        for name, note in self.report_files.notes:
            files.setdefault(note, []).append(name)
        counted = {1: "One report"}
        return [
            with_names(
                f"{counted.get(len(names), f'Each of {len(names)} reports')} {note}", names, 20
            )
            for note, names in files.items()
        ]


@step(needs=[inputs], settings=TABLE_SETTINGS)
def slide_table(inputs: Inputs, params: Params, store: Store) -> SlideTable:
    """Read and check the tables and the reports."""
    table = read_table(inputs, params.cohort, store, needs_outcome=True)
    files = table.report_files
    if files.unmatched_ids and not (files.each or files.notes):
        raise RecapError(
            f"No report in {inputs.cohort.reports} belongs to a patient of the table. The reports "
            f"have ids such as {format_list(files.unmatched_ids, 2)}, the table "
            f"{format_list(table.slides['case_id'], 2)}. Make them the same, or remove `reports` "
            "from the params file."
        )
    return table


def read_table(inputs: Inputs, cohort: Cohort, store: Store, *, needs_outcome: bool) -> SlideTable:
    task, paths, folder = task_named(cohort.task), inputs.cohort, inputs.folder
    task.check_cohort(cohort)
    read = read_cohort(
        resolve(paths.table) if paths.table else None,
        [*map(resolve, paths.paths("clinical"))],
        {str(ours): theirs for ours, theirs in cohort.columns.items() if not is_field(theirs)},
        folder.slides,
        survival=task.reads_follow_up,
        encoding=cohort.encoding,
        needs_outcome=needs_outcome,
        endpoint=Endpoint.of_cohort(cohort.model_dump()),
        covariates=cohort.covariates,
        recoding=cohort.table_recoding,
        by_slide=cohort.labels_by == "slide",
    )
    slides, reports = read.slides, Reports()
    if paths.reports:
        names = _report_owners(slides, resolve(paths.reports))
        pdf = partial(_stored_pdf, store)
        columns = {str(ours): theirs for ours, theirs in cohort.report_columns.items()}
        reports = read_reports(
            resolve(paths.reports), names, pdf, encoding=cohort.encoding, columns=columns
        )
        _refuse_unclear_ids(patient_of(slides), {*reports.each})
    unlisted = [file.name for file in folder.unlisted(slides["slide_file"])]
    flags = bool(paths.reports), task, cohort.normal_slides, is_synthetic(paths)
    return SlideTable(read, _paths(slides, folder), unlisted, reports, *flags)


def _report_owners(slides: pd.DataFrame, reports: Path) -> dict[str, str]:
    """By each id that a report may have, whose it is. All in a patient's folder is theirs."""
    cases = slides["case_id"]
    people = slides.get(PATIENT, cases)
    owners = cases.mask(people.isin([folder.name for folder in reports.glob("**/")]), people)
    pairs = (slides["slide_id"], owners), (cases, owners), (people, people)
    return {name: owner for pair in pairs for name, owner in zip(*pair, strict=True)}


def _refuse_unclear_ids(people: pd.Series, reported: set[str]) -> None:
    """Where slides and patients are both numbered, and reports go by slide."""
    of_others = {case for case, person in people.items() if case != person}
    if reported - {*people} and (unclear := sorted(reported & of_others & {*people})):
        raise RecapError(
            f"The reports' ids {format_list(unclear, 3)} each name a patient, and also another "
            "patient's slide. Give slides and patients different ids."
        )


def _paths(table: pd.DataFrame, folder: Folder) -> dict[str, Path | SlideError]:
    """A namesake never stands in for a missing file."""
    names = dict(zip(table["slide_id"], table["slide_file"], strict=True))
    paths: dict[str, Path | SlideError] = {}
    for slide, name in names.items():
        try:
            paths[slide] = folder.find(name)
        except SlideError as error:
            paths[slide] = error
    claims = Counter(paths.values())
    for slide, path in paths.items():
        ending = "/" + names[slide].replace("\\", "/")
        if claims[path] > 1 and not Path(str(path)).as_posix().endswith(ending):
            paths[slide] = SlideError(
                f"{names[slide]} matches only {path}, as another slide does. Add its own file, or "
                "correct slide_id."
            )
    return paths


def _stored_pdf(store: Store, file: Path) -> Document:
    """OCR takes seconds a page, and every notebook reads the reports."""
    inputs = store.digest(file), has_ocr()
    return Document(**store.cached("pdfs", PDF_VERSION, inputs, lambda: vars(read_pdf(file))))
