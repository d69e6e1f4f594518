"""Step 01: the table, its files and reports, and the folds."""

import os
from collections import Counter
from collections.abc import Collection
from functools import partial
from pathlib import Path

import pandas as pd

from recap_lib import demo
from recap_lib.cohort.folds import Split, check_classes, make_splits, missing_classes, splits_table
from recap_lib.cohort.ids import FEATURE_SUFFIXES, PICTURE_SUFFIXES, SLIDE_SUFFIXES
from recap_lib.cohort.joining import CohortTable, read_cohort
from recap_lib.cohort.pdfs import Document, has_ocr, read_pdf
from recap_lib.cohort.published import read_splits
from recap_lib.cohort.report_files import Reports, read_reports
from recap_lib.cohort.sources import Folder
from recap_lib.cohort.table import per_patient, select_rows, to_patients
from recap_lib.errors import RecapError, SlideError, some
from recap_lib.files import resolve, walk
from recap_lib.outcomes import STATUSES
from recap_lib.params.inputs import check_inputs
from recap_lib.slides.foreign import rank
from recap_lib.slides.outlines import GEOJSON_SUFFIXES
from recap_lib.store import Store, load_json, make_key, save_json
from recap_lib.study.workspace import Study, Workspace, once

PDF_VERSION = 1
NOT_DIAGNOSTIC = r"TCGA-\w\w-\w{4}-(1\d|\w{3}-\d\d-[TBM]S)"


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
    own = study.cohort
    if own.synthetic and own.slides and own.reports:
        demo.generate(own.synthetic, resolve(own.table), resolve(own.slides), resolve(own.reports))
    check_inputs(study.params)
    note_input(study, "cohort.table", own.table)
    note_input(study, "cohort.clinical", own.clinical)
    note_input(study, "cohort.reports", own.reports, (".txt", ".pdf"))
    note_input(study, "cohort.masks", own.masks, GEOJSON_SUFFIXES)
    note_input(study, "folds.file", study.settings.folds.file)
    kinds = SLIDE_SUFFIXES + PICTURE_SUFFIXES if own.embeds else FEATURE_SUFFIXES
    note_input(study, "the list of slide files", own.features or own.slides, kinds, read=False)


@once
def _cohort_table(study: Study) -> CohortTable:
    own = study.cohort
    present(study)
    return read_cohort(
        resolve(own.table),
        resolve(own.clinical) if own.clinical else None,
        {str(ours): theirs for ours, theirs in own.columns.items()},
        lambda: source_folder(study).slides(),
        survival=study.survival,
        needs_outcome=not study.trained,
    )


def whole_table(study: Study) -> pd.DataFrame:
    """The checked table, before `cohort.select`."""
    return _cohort_table(study).slides


def column_readings(study: Study) -> pd.DataFrame:
    """For each column that the study uses: where it came from, and what it holds."""
    readings = _cohort_table(study).readings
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
    """The cohort's slides. For survival, `label` is died or censored: what folds are spread by."""
    table = select_rows(whole_table(study), study.cohort.select)
    if study.survival:
        return table.assign(label=table.pop("status"))
    spelt = {name.casefold(): name for name in study.trained["classes"]} if study.trained else {}
    return table.assign(label=table["label"].map(lambda own: spelt.get(own.casefold(), own)))


def is_synthetic(study: Workspace) -> bool:
    generated = isinstance(study, Study) and demo.is_generated(resolve(study.cohort.table))
    return generated or bool(study.params.cohort.synthetic)


@once
def slide_folder(study: Study) -> Folder:
    present(study)
    return Folder(resolve(study.cohort.slides or ""), SLIDE_SUFFIXES, pictures=PICTURE_SUFFIXES)


@once
def source_folder(study: Study) -> Folder:
    """The cohort's slides, or its features made elsewhere."""
    if study.cohort.embeds:
        return slide_folder(study)
    present(study)
    return Folder(resolve(study.cohort.features or ""), FEATURE_SUFFIXES, rank)


@once
def slide_paths(study: Study) -> dict[str, Path | SlideError]:
    """Each slide's file, or why it has none. A namesake never stands in for a missing file."""
    folder, table, found = source_folder(study), whole_table(study), dict[str, Path | SlideError]()
    names = dict(zip(table["slide_id"], table["slide_file"], strict=True))
    for slide, name in names.items():
        try:
            found[slide] = folder.find(name)
        except SlideError as error:
            found[slide] = error
    claims = Counter(found.values())
    for slide, path in found.items():
        if claims[path] > 1 and not Path(str(path)).as_posix().endswith(
            "/" + names[slide].replace("\\", "/")
        ):
            found[slide] = SlideError(
                f"{names[slide]} matches only {path}, as another slide does. Add its own file, or "
                "correct slide_id."
            )
    return found


def _stored_pdf(store: Store, file: Path) -> Document:
    """OCR takes seconds a page, and every notebook reads the reports."""
    path = store.path("pdfs", make_key("pdf", PDF_VERSION, store.digest(file), has_ocr()), ".json")
    if not path.exists():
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
    found = read_reports(resolve(study.cohort.reports), names, partial(_stored_pdf, study.store))
    if found.strangers and not (found.texts or found.notes or study.trained):
        raise RecapError(
            f"No report in {study.cohort.reports} belongs to a patient of the table. The reports "
            f"have ids such as {some(found.strangers, 2)}, the table {some(table['case_id'], 2)}. "
            "Make them the same, or remove `reports` from the params file."
        )
    return found


@once
def reports(study: Study) -> dict[str, str]:
    """Report text by `case_id`, for the table's patients who have one."""
    cases = set(slide_table(study)["case_id"])
    return {case: text for case, text in _report_files(study).texts.items() if case in cases}


def report_warnings(study: Study) -> list[str]:
    """The report files that could not be read, or only by OCR."""
    files: dict[str, list[str]] = {}
    for name, note in _report_files(study).notes:
        files.setdefault(note, []).append(name)
    return [
        f"{some(names, 20)}: {'each ' * (len(names) > 1)}{note}" for note, names in files.items()
    ]


@once
def patients(study: Study) -> pd.DataFrame:
    """A row per patient: label, age, sex, specimen, number of slides, and whether reported."""
    table = to_patients(slide_table(study))
    if study.survival:
        table["time_days"] = pd.to_numeric(per_patient(slide_table(study), "time_days"))
    return table.assign(report=table.index.isin(list(reports(study))))


def class_names(study: Study) -> list[str]:
    if study.trained:
        return list(study.trained["classes"])
    return [*STATUSES] if study.survival else sorted({*slide_table(study)["label"]} - {""})


def whats_missing(study: Study) -> pd.DataFrame:
    """What the cohort lacks, how often, and what follows from it."""
    slides, people, folder = slide_table(study), patients(study), source_folder(study)
    paths = slide_paths(study)
    no_file = [slide for slide in slides["slide_id"] if isinstance(paths[slide], SlideError)]
    unlisted = [file.name for file in folder.unlisted(whole_table(study)["slide_file"])]
    outcome = "a time or an event" if study.survival else "a label"
    rows = [
        ("slides without a file of their own", no_file, "they fail; the rest go on"),
        ("files that are not in the table", unlisted, "not used"),
        (
            f"patients without {outcome}",
            people.index[people["label"] == ""],
            "left out of training",
        ),
        ("patients without a report", people.index[~people["report"]], "prompt from demographics"),
        ("reports of no patient in the table", _report_files(study).strangers, "not used"),
        ("patients without an age", people.index[people["age"].isna()], "left out of the prompt"),
        ("patients without a sex", people.index[people["sex"] == ""], "left out of the prompt"),
    ]
    if len(odd := slides["slide_id"][slides["slide_id"].str.match(NOT_DIAGNOSTIC)]):
        rows.append(("TCGA slides of normal or frozen tissue", odd, "they join the patient's bag"))
    if "hospital" in slides:
        blank = people.index.difference(slides["case_id"][slides["hospital"] != ""])
        rows.append(("patients without a hospital", blank, "they count as one hospital"))
    return pd.DataFrame(
        [(what, len(names), effect, some(names, 2)) for what, names, effect in rows],
        columns=["what", "count", "effect", "for example"],
    )


@once
def splits(study: Study) -> list[Split]:
    """Drawn from the table alone, so that a slide's failure moves nobody else."""
    slides, own, seed = slide_table(study), study.settings.folds, study.settings.seed
    if study.survival and STATUSES[1] not in {*slides["label"]}:
        raise RecapError(
            "Survival needs patients who died, with their time_days. "
            "Check that the table's event column is 1 for a death and 0 otherwise."
        )
    if not study.survival:
        check_classes(slides)
    if own.file:
        return read_splits(resolve(own.file), slides, own.validation, seed)
    return make_splits(slides, own, seed)


@once
def folds(study: Study) -> pd.DataFrame:
    """A row per fold and patient, written to folds.csv."""
    table = splits_table(splits(study), patients(study)["label"])
    study.write_table("folds.csv", table)
    return table


def fold_warnings(study: Study) -> list[str]:
    return missing_classes(folds(study), survival=study.survival)
