"""Which report belongs to which patient."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from recap_lib import limits
from recap_lib.cohort.columns import USUAL
from recap_lib.cohort.delimited import Header, find_header, read_under
from recap_lib.cohort.hl7 import plain_report
from recap_lib.cohort.ids import barcode, owner, patient_id
from recap_lib.cohort.pdfs import Document, read_pdf
from recap_lib.errors import RecapError
from recap_lib.files import read_text, walk
from recap_lib.progress import track

REPORT_SUFFIXES = (".txt", ".hl7", ".pdf")
NAMES = {
    "case_id": (*USUAL["case_id"], "patient_filename"),  # the last is TCGA-Reports'
    "text": ("text", "report", "report_text"),
}


@dataclass
class Reports:
    texts: dict[str, str] = field(default_factory=dict)
    notes: list[tuple[str, str]] = field(default_factory=list)  # a file, and a warning about it
    strangers: list[str] = field(default_factory=list)  # ids or files of no known patient


def read_reports(
    path: Path,
    patients: Mapping[str, str] | None = None,
    pdf: Callable[[Path], Document] = read_pdf,
    *,
    encoding: str | None = None,
) -> Reports:
    """From a `case_id,text` table, or a folder of report files. A patient's reports are joined.

    `patients` gives the patient of each name that a file may have. Without it, all are read.
    """
    reports, texts_of = Reports(), defaultdict[str, set[str]](set)
    if path.is_dir():
        pairs = list(_files(path, patients, pdf, reports, encoding))
    else:
        pairs = list(_rows(path, patients, reports, encoding))
    for case, text in pairs:
        if patients is not None and patients.get(case) != case:
            reports.strangers.append(case)
        elif text := text.strip():
            texts_of[case].add(text)
    for case, texts in texts_of.items():
        what = f"{path}: the reports of patient '{case}' have too many characters"
        limits.check(
            sum(map(len, texts)), limits.REPORT_CHARACTERS, what, "Keep the pathology report alone."
        )
        reports.texts[case] = "\n\nEND OF REPORT\n\n".join(sorted(texts))
    return reports


def read_report(
    file: Path, pdf: Callable[[Path], Document] = read_pdf, encoding: str | None = None
) -> Document:
    """One PDF, or one file of plain text or HL7."""
    if file.suffix.lower() == ".pdf":
        return pdf(file)
    text = read_text(file, encoding=encoding)
    document = plain_report(text, str(file), encoding)
    if file.suffix.lower() == ".hl7" and document.text == text:
        return Document("", "has no HL7 version 2 segments. Save the report's text as .txt.")
    return document


def _rows(
    path: Path, patients: Mapping[str, str] | None, reports: Reports, encoding: str | None
) -> Iterator[tuple[str, str]]:
    if path.suffix.lower() == ".hl7":
        raise RecapError(
            f"{path} is not a table. Put each patient's messages in a file named after them, and "
            "give the folder in cohort.reports."
        )
    header = find_header(path, [*NAMES.values()], encoding=encoding)
    table = read_under(path, header)
    ids, texts = (next(name for name in names if name in table) for names in NAMES.values())
    if header.delimiter:
        _refuse_merged_rows(path, table, header, ids, patients or {})
        _refuse_broken_rows(path, table[ids], patients or {})
    for line, case, text in zip(table.index, table[ids].map(patient_id), table[texts], strict=True):
        if patients is None or patients.get(case) == case:
            document = plain_report(text, f"{path}, line {line}", encoding)
            if document.note:
                reports.notes.append((f"{path.name}, line {line}", document.note))
            text = document.text
        yield case, text


def _refuse_merged_rows(
    path: Path, table: pd.DataFrame, header: Header, ids: str, patients: Mapping[str, str]
) -> None:
    """Two stray quotes make valid CSV. What shows them is another row's id inside a cell."""

    def shape(name: str) -> str:
        return "barcode" if barcode(name) else re.sub(r"\d+", "0", name)

    listed = {*table[ids].map(patient_id)}
    shapes, delimiter = {*map(shape, listed)} - {""}, re.escape(header.delimiter)
    name = rf'"*(?P<name>[^\n"{delimiter}]{{1,100}})"*'
    place = header.names.index(ids)
    if place == len(header.names) - 1:
        row_id = re.compile(rf"{delimiter}{name}(?P<next>\n)")
    elif place > min(header.names.index(text) for text in NAMES["text"] if text in table):
        row_id = re.compile(rf"{delimiter}{name}(?={delimiter}(?P<next>.|\n))")
    else:
        before = rf"(?:[^\n{delimiter}]*{delimiter}){{{place}}}"
        row_id = re.compile(rf"\n{before}{name}{delimiter}(?=(?P<next>.|\n|$))")
    for line, case, cells in zip(table.index, table[ids], table.to_numpy(), strict=True):
        for match in (match for cell in cells if "\n" in cell for match in row_id.finditer(cell)):
            other = patient_id(match["name"].strip())
            if other == patient_id(case) or (other.isdigit() and match["next"].isdigit()):
                continue  # 1,5 cm
            prose = match["next"] == " " or match["name"].startswith(" ")  # P63, CK5 and P40
            if (other in patients and other not in listed) or (
                shape(other) in shapes and not prose
            ):
                raise RecapError(
                    f"{path}, line {line}: a quote opens and takes in the row of '{other}'. Close "
                    f"or remove it. If '{other}' is part of this report, put it in brackets."
                )


def _refuse_broken_rows(path: Path, ids: pd.Series, patients: Mapping[str, str]) -> None:
    """Without quotes, a report's second line is read as another patient's id."""
    for line, name in ids.items():
        if patient_id(name) not in patients and re.search(r'\s\S+\s|[a-z][.:]$|[:"]$', name):
            raise RecapError(
                f"{path}, line {line}: text stands where a patient's id should. Put quotes around "
                "a report of several lines, or remove this line."
            )


def _files(
    folder: Path,
    patients: Mapping[str, str] | None,
    pdf: Callable[[Path], Document],
    reports: Reports,
    encoding: str | None,
) -> Iterator[tuple[str, str]]:
    files = sorted(walk(folder))
    for file in track(files, "Reading report files", len(files), nested=True):
        name, suffix = file.relative_to(folder), file.suffix.lower()
        case = patient_id(file.stem) if patients is None else owner(name, patients)
        if not case:
            reports.strangers.append(str(name))
        elif suffix not in REPORT_SUFFIXES:
            note = "is neither .txt, .hl7 nor .pdf. Save it as one of them."
            reports.notes.append((str(name), note))
        else:
            document = read_report(file, pdf, encoding)
            if document.note:
                reports.notes.append((str(name), document.note))
            yield case, document.text
