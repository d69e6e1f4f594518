"""Which report belongs to which patient."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from recap_lib.cohort.columns import USUAL
from recap_lib.cohort.dates import read_dates, stated_date, written_date
from recap_lib.cohort.delimited import Header, column_name, find_header, read_under
from recap_lib.cohort.hl7 import current_reports, order_text, read_messages
from recap_lib.cohort.ids import barcode, owner, patient_id
from recap_lib.cohort.index_report import Report, accession_in, specimens
from recap_lib.cohort.markup import DOCUMENT_SUFFIXES, plain_text, read_document
from recap_lib.cohort.pdfs import Document, read_pdf
from recap_lib.cohort.report_lines import one_report_a_row
from recap_lib.core import limits
from recap_lib.core.errors import RecapError
from recap_lib.core.files import read_text, resolve, walk
from recap_lib.core.progress import track
from recap_lib.reports.whole import BETWEEN_REPORTS

REPORT_SUFFIXES = (".txt", ".hl7", ".pdf", *DOCUMENT_SUFFIXES)
NAMES = {
    "case_id": (*USUAL["case_id"], "patient_filename"),  # the last is TCGA-Reports'
    "text": ("text", "report", "report_text"),
}
NO_TEXT = (
    "is HL7 without text in any OBX or NTE segment. If the report is an attachment, save that as "
    ".pdf or .txt."
)


class Entry(NamedTuple):
    """One file, or one row of a table, before any HL7 in it is read."""

    case_id: str
    source: str  # names it in messages
    report: Report


@dataclass
class Reports:
    each: dict[str, list[Report]] = field(default_factory=dict)  # by patient
    notes: list[tuple[str, str]] = field(default_factory=list)  # a file, and a warning about it
    unmatched_ids: list[str] = field(default_factory=list)  # ids or files of no known patient

    @property
    def texts(self) -> dict[str, str]:
        return {case: joined(reports) for case, reports in self.each.items()}


def joined(reports: Iterable[Report]) -> str:
    return BETWEEN_REPORTS.join(sorted({report.text for report in reports}))


def read_reports(
    path: Path,
    patients: Mapping[str, str] | None = None,
    pdf: Callable[[Path], Document] = read_pdf,
    *,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Reports:
    """From a `case_id,text` table, or a folder of report files.

    `patients` gives the patient of each name that a file may have. Without it, all are read.
    `columns` gives a table's own names for its columns.
    """
    reports = Reports()
    if path.is_dir():
        entries = _files(path, patients, pdf, reports, encoding)
    else:
        entries = _rows(path, patients, encoding, columns or {})
    by_case = defaultdict[str, list[Entry]](list)
    for entry in entries:
        if patients is not None and patients.get(entry.case_id) != entry.case_id:
            reports.unmatched_ids.append(entry.case_id)
        else:
            by_case[entry.case_id].append(entry)
    for case, of_patient in by_case.items():
        if read := _of_patient(of_patient, reports, encoding):
            what = f"{path}: the reports of patient '{case}' have too many characters"
            size = sum(map(len, {report.text for report in read}))
            limits.check(size, limits.REPORT_CHARACTERS, what, "Keep the pathology report alone.")
            reports.each[case] = read
    return replace(reports, each=_with_days(reports.each))


def one_patients_reports(case_id: str, given: str | Path) -> Reports:
    """From a report's text, or its file."""
    reports, source, text = Reports(), "The report", str(given)
    if isinstance(given, Path) or ("\n" not in text and text.lower().endswith(REPORT_SUFFIXES)):
        source, text = text, _read_file(resolve(text), text, read_pdf, reports, None)
    if read := _of_patient([Entry(case_id, source, Report(text))], reports, None):
        reports.each = _with_days({case_id: read})
    return reports


def _of_patient(entries: list[Entry], reports: Reports, encoding: str | None) -> list[Report]:
    """HL7 messages are read together, since one may withdraw or correct another."""
    plain, orders = [], []
    for _, source, report in entries:
        text, found = read_messages(report.text, source, encoding)
        if found and not any(map(order_text, found)) and len(entries) == 1:
            reports.notes.append((source, NO_TEXT))
        if not found and source.lower().endswith(".hl7"):
            note = "has no HL7 version 2 segments. Save the report's text as .txt."
            reports.notes.append((source, note))
        elif text := plain_text(text):
            plain += _dated_parts(report._replace(text=text))
        orders += found
    return plain + [r._replace(text=plain_text(r.text)) for r in current_reports(orders)]


def _dated_parts(report: Report) -> list[Report]:
    """Several, if its text ends a report and goes on with one of another date."""
    parts: list[Report] = []
    for text in re.split(r"(?i)(?<=end of report)", report.text):
        if parts and (stated := stated_date(text)) and parts[-1].written not in ("", stated):
            parts.append(Report(text.strip(), stated))
        else:
            last = parts.pop() if parts else Report("")
            parts.append(Report(last.text + text, last.written or stated_date(text)))
    return (
        parts if len(parts) > 1 else [report._replace(written=report.written or parts[0].written)]
    )


def _with_days(each: dict[str, list[Report]]) -> dict[str, list[Report]]:
    """A table's column comes before the date that a report's name or text gives."""
    days = iter(read_dates(report.written for reports in each.values() for report in reports))
    return {
        case: [
            r if any(r.days) else r._replace(days=day)
            for r, day in zip(reports, days, strict=False)
        ]
        for case, reports in each.items()
    }


def _read_file(
    file: Path, name: str, pdf: Callable[[Path], Document], reports: Reports, encoding: str | None
) -> str:
    if (suffix := file.suffix.lower()) not in (".pdf", *DOCUMENT_SUFFIXES):
        return read_text(file, encoding=encoding)
    document = pdf(file) if suffix == ".pdf" else read_document(file)
    if document.note:
        reports.notes.append((name, document.note))
    return document.text


def _rows(
    path: Path, patients: Mapping[str, str] | None, encoding: str | None, columns: Mapping[str, str]
) -> Iterator[Entry]:
    if path.suffix.lower() == ".hl7":
        raise RecapError(
            f"{path} is not a table. Put each patient's messages in a file named after them, and "
            "give the folder in cohort.reports."
        )
    choices = NAMES | {ours: (column_name(theirs),) for ours, theirs in columns.items()}
    remedy = "Name yours in cohort.report_columns, as in {case_id: MRN, text: ReportValue}."
    header = find_header(path, [*choices.values()], remedy=remedy, encoding=encoding)
    table = read_under(path, header)
    found = {ours: next(name for name in names if name in table) for ours, names in choices.items()}
    if header.delimiter:
        _refuse_merged_rows(path, table, header, found["case_id"], found["text"], patients or {})
        _refuse_broken_rows(path, table[found["case_id"]], patients or {})
    named = {ours: table[theirs] for ours, theirs in found.items()}
    table = table.drop(columns=[*found.values()]).assign(**named)
    table = one_report_a_row(path, table.assign(case_id=table["case_id"].map(patient_id)))
    cases = table["case_id"]
    rows = zip(table.index, cases, table["text"], specimens(table, cases), strict=True)
    for line, case, text, (slide, accession, days, _) in rows:
        report = Report(text, "", (slide,) * (slide != case), accession, days)
        yield Entry(case, f"{path.name}, line {line}", report)


def _refuse_merged_rows(
    path: Path,
    table: pd.DataFrame,
    header: Header,
    ids: str,
    texts: str,
    patients: Mapping[str, str],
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
    elif place > header.names.index(texts):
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
) -> Iterator[Entry]:
    files = sorted(walk(folder))
    for file in track(files, "Reading report files", len(files), nested=True):
        name, suffix = file.relative_to(folder), file.suffix.lower()
        case = patient_id(file.stem) if patients is None else owner(name, patients)
        if not case:
            reports.unmatched_ids.append(str(name))
        elif suffix not in REPORT_SUFFIXES:
            note = f"is none of {', '.join(REPORT_SUFFIXES)}. Save it as one of them."
            reports.notes.append((str(name), note))
        else:
            text = _read_file(file, str(name), pdf, reports, encoding)
            rest = file.stem.removeprefix(case).strip("_-. ")  # P1_S15-123 names a specimen
            names, path_rest = (file.stem, rest) if rest else (), name.as_posix().replace(case, "")
            yield Entry(
                case, str(name), Report(text, written_date(path_rest), names, accession_in(rest))
            )
