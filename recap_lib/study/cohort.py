"""The table, its files and its reports."""

import os
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib import demo
from recap_lib.cohort.endpoints import Endpoint
from recap_lib.cohort.ids import FEATURE_SUFFIXES, PICTURE_SUFFIXES, SLIDE_SUFFIXES, slide_ids
from recap_lib.cohort.index_report import (
    NORMAL,
    Baseline,
    Specimen,
    at_baseline,
    specimens,
    tcga_sample,
)
from recap_lib.cohort.joining import CohortTable, read_cohort
from recap_lib.cohort.pdfs import Document, has_ocr, read_pdf
from recap_lib.cohort.published import SPLIT_SUFFIXES
from recap_lib.cohort.report_files import (
    REPORT_SUFFIXES,
    Reports,
    joined,
    one_patients_reports,
    read_reports,
)
from recap_lib.cohort.sources import Folder
from recap_lib.cohort.table import per_patient, select_rows, to_patients
from recap_lib.core.errors import RecapError, SlideError, format_list, with_names
from recap_lib.core.files import resolve, walk
from recap_lib.core.store import Store, is_stored, load_json, make_key, save_json
from recap_lib.params.inputs import check_inputs
from recap_lib.slides.foreign import rank
from recap_lib.slides.outlines import GEOJSON_SUFFIXES
from recap_lib.study.workspace import Study, Workspace, once
from recap_lib.tasks import Task

PDF_VERSION = 1
NAME_COLUMN = (
    r"(?:(?:patient|pt|first|last|given|family|full|sur|fore)_?)+name|name_of_(?:the_)?patient|mrn"
    r"|(?:nhs|hospital|(?:medical_)?record)_(?:no|number)|case_id"
)
FROZEN = r"TCGA-\w\w-\w{4}-\w{3}-\d\d-[TBM]S"


def note_input(
    study: Study, name: str, path: str | None, suffixes: Collection[str] = (), *, read: bool = True
) -> None:
    """Keep the key of a file in `study.read`, or of a folder's files that have one of `suffixes`.

    Without `read`, only their names count.
    """
    if not path:
        return
    root, output = resolve(path), resolve(study.settings.output)
    files = [root]
    if root.is_dir():
        files = [file for file in sorted(walk(root)) if file.suffix.lower() in suffixes]
        files = files if output in root.parents else [f for f in files if output not in f.parents]
    readable = [file for file in files if read and file.is_file() and os.access(file, os.R_OK)]
    names = [file.relative_to(root).as_posix() for file in files]
    study.read[name] = make_key("input", 1, names, study.store.digest_many(readable))


@once
def present(study: Study) -> None:
    """Check that the inputs are there, and note them. A synthetic cohort is generated first."""
    cohort = study.cohort
    if cohort.synthetic and cohort.slides and cohort.reports:
        demo.generate(
            cohort.synthetic, resolve(cohort.table), resolve(cohort.slides), resolve(cohort.reports)
        )
    check_inputs(study.params)
    note_input(study, "cohort.table", cohort.table)
    note_input(study, "cohort.clinical", cohort.clinical)
    note_input(study, "cohort.reports", cohort.reports, REPORT_SUFFIXES)
    note_input(study, "cohort.masks", cohort.masks, GEOJSON_SUFFIXES)
    note_input(study, "folds.file", study.settings.folds.file, SPLIT_SUFFIXES)
    kinds = SLIDE_SUFFIXES + PICTURE_SUFFIXES if cohort.embeds else FEATURE_SUFFIXES
    note_input(
        study, "the list of slide files", cohort.features or cohort.slides, kinds, read=False
    )


@once
def _cohort_table(study: Study) -> CohortTable:
    cohort = study.cohort
    study.task_class.check_cohort(cohort)
    present(study)
    return read_cohort(
        resolve(cohort.table),
        resolve(cohort.clinical) if cohort.clinical else None,
        {str(ours): theirs for ours, theirs in cohort.columns.items()},
        lambda: source_folder(study).slides(),
        survival=study.task_class.reads_follow_up,
        encoding=cohort.encoding,
        needs_outcome=not study.trained,
        endpoint=Endpoint.of_cohort(cohort.model_dump()),
        covariates=cohort.covariates,
    )


def whole_table(study: Study) -> pd.DataFrame:
    """The checked table, before `cohort.select`."""
    return _cohort_table(study).slides


def table_warnings(study: Study, *columns: str) -> list[str]:
    """On the selected patients' cells in these columns that are filled, yet count as missing."""
    notes = _cohort_table(study).notes({*slide_table(study)["case_id"]})
    return [notes[column] for column in columns if column in notes]


def column_readings(study: Study) -> pd.DataFrame:
    """For each column that the study uses: where it came from, and what it holds."""
    readings = _cohort_table(study).readings
    if study.cohort.classes and not whole_table(study)["label"].any():
        labels = slide_table(study)["label"]
        readings.loc[readings["column"] == "label", "read from":] = (
            *("cohort.classes", "the reports"),
            *(format_list(study.cohort.classes, 8), (labels == "").sum()),
        )
    if mpp := study.cohort.mpp:
        unread = (readings["column"] == "mpp") & (readings["file"] == "")
        readings.loc[unread, ["read from", "values", "slides without"]] = (
            "cohort.mpp",
            f"{mpp:g}",
            0,
        )
    return readings


@once
def slide_table(study: Study) -> pd.DataFrame:
    """The cohort's slides. `label` is what the folds are stratified by, such as died or not."""
    from recap_lib.study.labels import has_sheet, label_table

    table = whole_table(study)
    if study.cohort.classes or has_sheet(study):
        table["label"] = table["case_id"].map(label_table(study)["label"])
    table = select_rows(table, study.cohort.select)
    table = _without_other_specimens(study, table)
    given = table["label"], study.cohort, _cohort_table(study).label_lines
    labels = study.task_class.read_labels(*given, new=bool(study.trained))
    table = study.task_class.prepare(table.assign(label=labels))
    spelt = {name.casefold(): name for name in study.trained["classes"]} if study.trained else {}
    return table.assign(label=table["label"].map(lambda label: spelt.get(label.casefold(), label)))


def is_synthetic(study: Workspace) -> bool:
    generated = isinstance(study, Study) and demo.is_generated(resolve(study.cohort.table))
    return generated or bool(study.params.cohort.synthetic)


@once
def slide_folder(study: Study) -> Folder:
    present(study)
    root, output = resolve(study.cohort.slides or ""), resolve(study.settings.output)
    return Folder(root, SLIDE_SUFFIXES, pictures=PICTURE_SUFFIXES, output=output)


@once
def source_folder(study: Study) -> Folder:
    """The cohort's slides, or its features made elsewhere."""
    if study.cohort.embeds:
        return slide_folder(study)
    present(study)
    root, output = resolve(study.cohort.features or ""), resolve(study.settings.output)
    return Folder(root, FEATURE_SUFFIXES, rank, output=output)


@once
def slide_paths(study: Study) -> dict[str, Path | SlideError]:
    """Each slide's file, or why it has none. A namesake never stands in for a missing file."""
    folder, table, paths = source_folder(study), whole_table(study), dict[str, Path | SlideError]()
    names = dict(zip(table["slide_id"], table["slide_file"], strict=True))
    for slide, name in names.items():
        try:
            paths[slide] = folder.find(name)
        except SlideError as error:
            paths[slide] = error
    claims = Counter(paths.values())
    for slide, path in paths.items():
        if claims[path] > 1 and not Path(str(path)).as_posix().endswith(
            "/" + names[slide].replace("\\", "/")
        ):
            paths[slide] = SlideError(
                f"{names[slide]} matches only {path}, as another slide does. Add its own file, or "
                "correct slide_id."
            )
    return paths


def _stored_pdf(store: Store, file: Path) -> Document:
    """OCR takes seconds a page, and every notebook reads the reports."""
    path = store.path("pdfs", make_key("pdf", PDF_VERSION, store.digest(file), has_ocr()), ".json")
    if not is_stored(path):
        save_json(path, vars(read_pdf(file)))
    return Document(**load_json(path))


@once
def _report_files(study: Study) -> Reports:
    if study.cohort.reports is None:
        return Reports()
    table = whole_table(study)
    names = {
        row[name]: row["case_id"]
        for name in ("slide_id", "case_id")
        for row in table[["slide_id", "case_id"]].to_dict("records")
    }
    path, pdf = resolve(study.cohort.reports), partial(_stored_pdf, study.store)
    read = read_reports(path, names, pdf, encoding=study.cohort.encoding)
    if read.unmatched_ids and not (read.each or read.notes or study.trained):
        raise RecapError(
            f"No report in {study.cohort.reports} belongs to a patient of the table. The reports "
            f"have ids such as {format_list(read.unmatched_ids, 2)}, the table "
            f"{format_list(table['case_id'], 2)}. Make them the same, or remove `reports` from "
            "the params file."
        )
    return read


def all_reports(study: Study) -> dict[str, str]:
    """Report text by `case_id`, before `cohort.select`. For survival, the index report's."""
    if not study.task_class.reads_follow_up:
        return _report_files(study).texts
    index = {case: joined(chosen[1]) for case, chosen in _baselines(study).items() if chosen}
    return {case: text for case, text in index.items() if text}


@once
def _baselines(study: Study) -> dict[str, Baseline | None]:
    table, each = _without_normal_tissue(study, whole_table(study)), _report_files(study).each
    slides: dict[str, list[Specimen]] = {}
    for case, slide in zip(table["case_id"], specimens(table, table["case_id"]), strict=True):
        slides.setdefault(case, []).append(slide)
    return {case: at_baseline(own, each.get(case, [])) for case, own in slides.items()}


def _without_normal_tissue(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """A patient who has no other slide keeps theirs: it may be what the label is of."""
    normal = table["slide_id"].map(tcga_sample).isin(NORMAL) & (not study.cohort.normal_slides)
    return table[~normal | normal.groupby(table["case_id"]).transform("all")]


def _without_other_specimens(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    table = _without_normal_tissue(study, table)
    if study.task_class.reads_follow_up:
        chosen = _baselines(study)
        analysed = table["case_id"][(table["status"] != "") | bool(study.trained)].unique()
        if unclear := [case for case in analysed if not chosen[case]]:
            raise RecapError(
                f"{format_list(unclear)}: each has several reports or specimens, and no date or "
                "name tells which was there at baseline. A later one gives the outcome away. "
                "Give the reports a `report_date` and the slides a `slide_date`, as in "
                "2015-03-02; or give both tables a `report_id`; or keep each patient's first "
                "report and its slides."
            )
        index = {slide.slide_id for found in chosen.values() if found for slide in found[0]}
        table = table[table["slide_id"].isin(index) | table["case_id"].map(chosen).isna()]
    return table.reset_index(drop=True)


def other_specimens(study: Study) -> dict[str, list[str]]:
    """What the selected patients have that is not used: by kind, the slides or the patients."""
    table, used = whole_table(study), slide_table(study)
    selected = table[table["case_id"].isin(used["case_id"])]
    normal = {*selected["slide_id"]} - {*_without_normal_tissue(study, selected)["slide_id"]}
    kinds = {"slides of normal tissue": sorted(normal)}
    if study.task_class.reads_follow_up:
        index = {s.slide_id for found in _baselines(study).values() if found for s in found[0]}
        texts, kept = _report_files(study).texts, all_reports(study)
        kinds["slides of another specimen than the index one"] = sorted(
            {*selected["slide_id"]} - {*used["slide_id"]} - index - normal
        )
        kinds["reports other than a patient's index one"] = [
            case for case in used["case_id"].unique() if texts.get(case) != kept.get(case)
        ]
    return {kind: names for kind, names in kinds.items() if names}


def own_names(study: Study) -> dict[str, list[str]]:
    """By `case_id`, the names and record numbers that the table and any HL7 messages give."""
    table, each = whole_table(study), _report_files(study).each
    cells = table.filter(regex=f"^(?:{NAME_COLUMN})$")
    if "name" in table:  # one that many share is of a diagnosis, say
        cells["name"] = table["name"].where(
            table.groupby("name")["case_id"].transform("nunique") < 3, ""
        )
    names = {case: {n for r in each.get(case, ()) for n in r.patient} for case in table["case_id"]}
    for case, row in zip(table["case_id"], cells.to_numpy(), strict=True):
        names[case].update(row)
    return {case: sorted(own - {""}) for case, own in names.items()}


@once
def reports(study: Study) -> dict[str, str]:
    """Report text by `case_id`, for the table's patients who have one."""
    cases = set(slide_table(study)["case_id"])
    return {case: text for case, text in all_reports(study).items() if case in cases}


def report_warnings(study: Study) -> list[str]:
    """The report files that could not be read, or only by OCR."""
    files: dict[str, list[str]] = {}
    for name, note in _report_files(study).notes:
        files.setdefault(note, []).append(name)
    return [
        with_names(
            f"{'One report' if len(names) == 1 else f'Each of {len(names)} reports'} {note}",
            names,
            20,
        )
        for note, names in files.items()
    ]


@once
def patients(study: Study) -> pd.DataFrame:
    """A row per patient: label, age, sex, specimen, number of slides, and whether reported."""
    table = to_patients(slide_table(study))
    for column in study.task_class.columns:
        table[column] = pd.to_numeric(per_patient(slide_table(study), column))
    return table.assign(report=table.index.isin(list(reports(study))))


@once
def task(study: Study) -> Task:
    """With the classes of the table, or of the run that predicts it."""
    kind, run = study.task_class, study.trained
    classes = run["classes"] if run else kind.classes_among(slide_table(study)["label"])
    plain = kind.of_cohort(study.cohort, classes)
    plain.threshold = study.settings.threshold
    if not study.settings.train.balance:
        return plain
    return plain.balanced(run["class_counts"] if run else class_counts(study))


def class_counts(study: Study) -> dict[str, int]:
    return patients(study)["label"].value_counts().to_dict()


def class_names(study: Study) -> list[str]:
    return list(study.task.classes)


def whats_missing(study: Study, *, strays: bool = True) -> pd.DataFrame:
    """What the cohort lacks, how often, and what follows from it. Without `strays` it gives no
    name that the table does not have."""
    slides, people, folder = slide_table(study), patients(study), source_folder(study)
    paths = slide_paths(study)
    no_file = [slide for slide in slides["slide_id"] if isinstance(paths[slide], SlideError)]
    unlisted = [file.name for file in folder.unlisted(whole_table(study)["slide_file"])]
    rows = [
        ("slides without a file of their own", no_file, "they fail; the rest go on"),
        ("files that are not in the table", unlisted, "not used"),
        (
            f"patients without {study.task.outcome}",
            people.index[people["label"] == ""],
            "left out of training",
        ),
        ("patients without a report", people.index[~people["report"]], "prompt from demographics"),
        ("reports of no patient in the table", _report_files(study).unmatched_ids, "not used"),
        ("patients without an age", people.index[people["age"].isna()], "left out of the prompt"),
        ("patients without a sex", people.index[people["sex"] == ""], "left out of the prompt"),
    ]
    if len(odd := slides["slide_id"][slides["slide_id"].str.match(FROZEN)]):
        rows.append(("TCGA slides of frozen tissue", odd, "they join the patient's bag"))
    rows += [(what, names, "left out") for what, names in other_specimens(study).items()]
    if "hospital" in slides:
        blank = people.index.difference(slides["case_id"][slides["hospital"] != ""])
        rows.append(("patients without a hospital", blank, "they count as one hospital"))
    return pd.DataFrame(
        [
            (what, len(names), effect, format_list(names, 2) * (strays or effect != "not used"))
            for what, names, effect in rows
        ],
        columns=["what", "count", "effect", "for example"],
    )


def of_one_patient(
    study: Study, files: Sequence[Path], patient: Mapping[str, Any], report: str | Path
) -> Study:
    """`study` with these files as its only patient's slides, in place of its table and folder."""
    study, case = replace(study, publishes=False), slide_ids([files[0].name])[0]
    rows = pd.DataFrame({"slide_id": [file.as_posix() for file in files], "case_id": case})
    with tempfile.TemporaryDirectory() as folder:  # so that the values are checked as a table's are
        rows.assign(**patient).to_csv(path := Path(folder, "patient.csv"), index=False)
        table = read_cohort(path, survival=study.task_class.reads_follow_up, needs_outcome=False)
    slides = table.slides
    study.assume(present, None)
    study.assume(_cohort_table, table)
    study.assume(
        slide_paths, dict(zip(slides["slide_id"], map(Path, slides["slide_file"]), strict=True))
    )
    study.assume(_report_files, one_patients_reports(slides["case_id"][0], report))
    return study
