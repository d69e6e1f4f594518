"""Step 01: the table, its files and reports, and the folds."""

import pandas as pd

from recap_lib import demo
from recap_lib.cohort.folds import Split, check_classes, make_splits, missing_classes, splits_table
from recap_lib.cohort.published import read_splits
from recap_lib.cohort.sources import FEATURE_SUFFIXES, SLIDE_SUFFIXES, Folder, read_reports
from recap_lib.cohort.table import per_patient, read_slide_table, select_rows, to_patients
from recap_lib.errors import RecapError, SlideError, some
from recap_lib.files import resolve
from recap_lib.outcomes import STATUSES
from recap_lib.steps.study import Study, Workspace, once


@once
def whole_table(study: Study) -> pd.DataFrame:
    """The checked table, before `cohort.select`. A synthetic cohort is generated first."""
    own = study.cohort
    if own.synthetic and own.slides and own.reports:
        demo.generate(own.synthetic, resolve(own.table), resolve(own.slides), resolve(own.reports))
    return read_slide_table(resolve(own.table), survival=study.survival)


@once
def slide_table(study: Study) -> pd.DataFrame:
    """The cohort's slides. For survival, `label` is died or censored: what folds are spread by."""
    table = select_rows(whole_table(study), study.cohort.select)
    return table.assign(label=table.pop("status")) if study.survival else table


def is_synthetic(study: Workspace) -> bool:
    generated = isinstance(study, Study) and demo.is_generated(resolve(study.cohort.table))
    return generated or bool(study.params.cohort.synthetic)


@once
def source_folder(study: Study) -> Folder:
    """The cohort's slides, or its features made elsewhere."""
    slide_table(study)
    if study.cohort.slides:
        return Folder(resolve(study.cohort.slides), SLIDE_SUFFIXES)
    return Folder(resolve(study.cohort.features or ""), FEATURE_SUFFIXES)


@once
def reports(study: Study) -> dict[str, str]:
    """Report text by `case_id`, for the table's patients who have one."""
    cases = set(slide_table(study)["case_id"])
    if study.cohort.reports is None:
        return {}
    found = read_reports(resolve(study.cohort.reports))
    if found and cases.isdisjoint(found):
        raise RecapError(
            f"No report in {study.cohort.reports} belongs to a patient of the table. The reports "
            f"have ids such as {some(found, 2)}, the table {some(sorted(cases), 2)}. "
            "Make them the same, or remove `reports` from the params file."
        )
    return {case: text for case, text in found.items() if case in cases}


@once
def patients(study: Study) -> pd.DataFrame:
    """A row per patient: label, age, sex, specimen, number of slides, and whether reported."""
    table = to_patients(slide_table(study))
    if study.survival:
        table["time_days"] = pd.to_numeric(per_patient(slide_table(study), "time_days"))
    return table.assign(report=table.index.isin(list(reports(study))))


def class_names(study: Study) -> list[str]:
    return [*STATUSES] if study.survival else sorted({*slide_table(study)["label"]} - {""})


def whats_missing(study: Study) -> pd.DataFrame:
    """What the cohort lacks, how often, and what follows from it."""
    slides, people, folder = slide_table(study), patients(study), source_folder(study)
    no_file = []
    for slide in slides["slide_id"]:
        try:
            folder.find(slide)
        except SlideError:
            no_file.append(slide)
    unlisted = [file.name for file in folder.unlisted(whole_table(study)["slide_id"])]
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
        ("patients without an age", people.index[people["age"].isna()], "left out of the prompt"),
        ("patients without a sex", people.index[people["sex"] == ""], "left out of the prompt"),
    ]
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
    return missing_classes(folds(study))
