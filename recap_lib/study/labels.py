"""Each patient's class as their report gives it, beside the table's and a person's: labels.csv."""

from dataclasses import astuple

import pandas as pd

from recap_lib.cohort.corrections import NO_CLASS, Row, one_verdict_each, read_sheet
from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.table import per_patient
from recap_lib.core.errors import RecapError, format_list, with_names
from recap_lib.core.files import read_text, write_text
from recap_lib.core.progress import track
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.store import load_json, make_key, save_json
from recap_lib.reports import vocabulary
from recap_lib.reports.labels import LabelReader
from recap_lib.study.cohort import all_reports, slide_table, whole_table
from recap_lib.study.workspace import Study, once

VERSION = 1
FILE, WORKBOOK, WRITTEN = "labels.csv", "labels.xlsx", "sections/labels/written.json"
USED = "sections/labels/corrected.json"  # every correction that a run of this folder has used
COLUMNS = ["read", "given", "status", "evidence", "sample", "checked"]
LABELS = "the labels"
AGAINST_READ = "labels read from reports"
SCORED_ON_READ = (
    f"These scores are against {AGAINST_READ}, on the patients whose report could be read. They "
    "are not scores against checked diagnoses."
)
CIRCULAR = (
    "it reads the reports that the labels were read from, so its score would prove nothing; use "
    "a model that sees only the image, such as abmil"
)


@once
def labels_are_read(study: Study) -> bool:
    """Whether the reports give what is predicted. Any label in the table comes before them."""
    if not study.cohort.classes or study.task_class.reads_follow_up:
        return False
    return not whole_table(study)["label"].any()


def marked(study: Study, scores: pd.DataFrame) -> pd.DataFrame:
    """With a column `against`, if the labels were read."""
    return scores.assign(against=AGAINST_READ) if labels_are_read(study) else scores


@once
def _readings(study: Study) -> pd.DataFrame:
    classes, texts = study.cohort.classes, all_reports(study)
    given = per_patient(whole_table(study), "label")
    reports = [texts.get(case, "") if classes else "" for case in given.index]

    def read() -> dict[str, object]:
        reader = LabelReader(classes)
        return {
            "rows": [astuple(reader(r)) for r in track(reports, "Reading labels", len(reports))]
        }

    code = make_key("reader", VERSION, study.store.digest(*vocabulary.FILES))
    rows = study.cached("labels", code, [classes, reports], read)["rows"]
    table = pd.DataFrame(rows, given.index, ["read", "status", "evidence"], dtype=object)
    if classes and given.any():
        table["read"] = table["read"].map(_as_the_table_spells(study, given)).fillna("")
    return table.assign(given=given)


def _as_the_table_spells(study: Study, given: pd.Series) -> dict[str, str]:
    spelt = {label.casefold(): label for label in given if label}
    if not spelt.keys() & map(str.casefold, study.cohort.classes):
        raise RecapError(
            f"cohort.classes has {format_list(study.cohort.classes)}, and the table's labels are "
            f"{format_list(sorted(spelt.values()))}. Name the classes as the table does."
        )
    return {name: spelt.get(name.casefold(), name) for name in study.cohort.classes}


def has_sheet(study: Study) -> bool:
    """What was checked in it holds whether or not cohort.classes is still there."""
    return any((study.folder / name).exists() for name in (FILE, WORKBOOK))


def _written(study: Study) -> dict[str, list[Row]]:
    return load_json(path) if (path := study.folder / WRITTEN).exists() else {}


@once
def _sheets(study: Study) -> list[pd.DataFrame]:
    """labels.csv, and a workbook that was saved from it, as a person has left them."""
    table, folder = _readings(study), study.folder
    classes = [
        *study.cohort.classes,
        *sorted({*table["given"]} - {""}),
    ]  # the table's spelling wins
    nothing = pd.DataFrame({"checked": []}, pd.Index([], name="case_id"), dtype=object)
    return [
        read_sheet(folder / name, table.index, classes, _written(study))
        if (folder / name).exists()
        else nothing
        for name in (FILE, WORKBOOK)
    ]


@once
def label_table(study: Study) -> pd.DataFrame:
    """A row per patient of the whole table. `sample` numbers the read ones in a random order, and
    `label` is the one that is used: what was checked, or else the table's, or else the report's."""
    table = _readings(study)
    verdicts = pd.concat([sheet[["checked"]] for sheet in _sheets(study)]).reset_index()
    verdicts = one_verdict_each(verdicts, f"{study.folder / FILE} and {WORKBOOK}")
    checked = verdicts["checked"].reindex(table.index, fill_value="")
    lots = table.index[table["read"] != ""].to_series().map(lambda case: make_key("lot", 1, case))
    label = checked.mask(checked == "", table["given" if table["given"].any() else "read"])
    if NO_CLASS not in {*study.cohort.classes, *table["given"]}:
        label = label.replace(NO_CLASS, "")
    study.read[LABELS] = make_key("labels", 1, label.to_dict())
    table = table.assign(sample=lots.rank().astype("Int64"), checked=checked)
    return table[COLUMNS].assign(label=label)


def write_labels(study: Study) -> None:
    """Bring labels.csv up to date. What a person has put there stays: verdicts, further columns,
    and the checked rows of patients who have left the table. It is never deleted as stale."""
    if not (study.publishes and study.cohort.classes):
        return
    study.memo.pop(_sheets.__wrapped__, None)  # type: ignore[attr-defined]  # it may be newer now
    table, sheet = label_table(study)[COLUMNS[:-1]], _sheets(study)[0]
    theirs = sheet.drop(columns=table.columns, errors="ignore")
    cases = table.index.union(theirs.index[theirs.ne("").any(axis=1)])
    rows = table.reindex(cases).join(theirs).sort_values("sample", kind="stable")
    text, path = to_csv(rows.astype(object).fillna("").reset_index()), study.folder / FILE
    written = _written(study)
    for case, row in table[["read", "given", "status"]].to_dict("index").items():
        written[case] = [*(older for older in written.get(case, []) if older != row), row]
    save_json(study.folder / WRITTEN, written)
    if not path.exists() or read_text(path) != text:
        write_text(path, text)


def labels_were_checked(study: Study) -> bool:
    """And count: for survival, a label only selects patients, or is a covariate."""
    named = {*map(column_name, (*study.cohort.select, *study.cohort.covariates))}
    return has_sheet(study) and ("label" in named or not study.task_class.reads_follow_up)


def corrections(study: Study) -> pd.Series:
    """By `case_id`, the checked labels that differ from the table's, or else the report's."""
    if not labels_were_checked(study):
        return pd.Series(dtype=object)
    table = label_table(study)
    changed = table["label"] != table["given" if table["given"].any() else "read"]
    return table["checked"][changed & table.index.isin(slide_table(study)["case_id"])]


@once
def correction_notes(study: Study) -> list[str]:
    """Which labels were corrected, and which corrections have gone since a run used them."""
    now, sentences = corrections(study), []
    before = load_json(path)["used"] if (path := study.folder / USED).exists() else {}
    if len(now):
        listed = format_list(f"{case} ({label})" for case, label in now.items())
        sentences.append(f"{len(now)} labels are used as corrected in {FILE}: {listed}.")
        if study.publishes:
            save_json(path, {"used": before | now.to_dict()})
    checked = label_table(study)["checked"] if has_sheet(study) else pd.Series(dtype=object)
    cases = {*slide_table(study)["case_id"]}
    if gone := [case for case in before if case in cases and not checked.get(case)]:
        listed = format_list(f"{case} ({before[case]})" for case in gone)
        sentences.append(
            f"{len(gone)} corrections that an earlier run used are no longer in {FILE}, and are "
            f"not used now: {listed}. Write each patient's right label into `checked` again."
        )
    return sentences


def label_warnings(study: Study) -> list[str]:
    table, sentences = label_table(study), []
    checked = pd.concat([sheet["checked"] for sheet in _sheets(study)])
    if len(unmatched_ids := checked.index[checked != ""].difference(table.index)):
        sentences.append(with_names("Some checked patients are not in the table.", unmatched_ids))
    read = {label.casefold() for label in table["read"]}
    if unseen := [name for name in study.cohort.classes if name.casefold() not in read]:
        sentences.append(f"No report was read as {format_list(unseen)}. Check its phrases.")
    return sentences
