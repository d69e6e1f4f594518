"""Which report belongs to which patient."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from recap_lib import limits
from recap_lib.cohort.columns import USUAL
from recap_lib.cohort.delimited import read_delimited
from recap_lib.cohort.ids import owner, patient_id
from recap_lib.cohort.pdfs import Document, read_pdf
from recap_lib.files import read_text, walk
from recap_lib.progress import track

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
    """From a `case_id,text` table, or a folder of .txt and .pdf. A patient's reports are joined.

    `patients` gives the patient of each name that a file may have. Without it, all are read.
    """
    reports, texts_of = Reports(), defaultdict[str, set[str]](set)
    if path.is_dir():
        pairs = list(_files(path, patients, pdf, reports, encoding))
    else:
        table = read_delimited(path, ["case_id", "text"], NAMES, encoding=encoding)
        pairs = list(zip(table["case_id"].map(patient_id), table["text"], strict=True))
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
        elif suffix not in {".txt", ".pdf"}:
            reports.notes.append((str(name), "is neither .txt nor .pdf. Save it as one of them."))
        else:
            document = (
                pdf(file) if suffix == ".pdf" else Document(read_text(file, encoding=encoding))
            )
            if document.note:
                reports.notes.append((str(name), document.note))
            yield case, document.text
