"""Which report and which slides were there at a patient's baseline.

A later biopsy is taken because the patient did worse, so it gives a survival outcome away.
"""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import pandas as pd

from recap_lib.cohort.dates import ORDERS, UNDATED, Readings, date_columns, latest, read_dates
from recap_lib.cohort.missing import is_missing

ACCESSION_COLUMNS = ("report_id", "accession", "accession_number", "accession_no", "specimen_id")
SAME_SPECIMEN, SIGNED_WITHIN = timedelta(days=14), timedelta(days=90)
# TCGA's sample types
PRIMARY, RELAPSED = ("01", "03", "09"), ("02", "04", "05", "06", "07")
NORMAL = ("10", "11", "12", "13", "14")


class Report(NamedTuple):
    text: str
    written: str = ""  # the date in its file's name, its text or its message
    names: tuple[str, ...] = ()  # of its file or its slide
    accession: str = ""
    days: Readings = UNDATED
    patient: tuple[str, ...] = ()  # the names and numbers that its message gives them


class Specimen(NamedTuple):
    """One slide of the table."""

    slide_id: str
    accession: str = ""
    days: Readings = UNDATED
    unread: tuple[str, ...] = ()  # its cells that should hold a date, and hold something else


Baseline = tuple[list[Specimen], list[Report]]


def tcga_sample(slide_id: str) -> str:
    return match[1] if (match := re.match(r"(?i)TCGA-\w\w-\w{4}-(\d\d)", slide_id)) else ""


def accession_in(name: str) -> str:
    """Such as S15-123, without the part, block or stain that may follow it; "" if there is none."""
    match = re.search(r"(?i)(?<![a-z\d])[a-z]{1,3}-?\d\d-\d{3,}(?!\d)", name)
    return match[0].upper() if match and not name.upper().startswith("TCGA") else ""


def specimens(table: pd.DataFrame, cases: pd.Series) -> list[Specimen]:
    """What each row of a table of slides or of reports says of its specimen."""
    columns = date_columns(table, cases)
    named = [name for name in ACCESSION_COLUMNS if name in table]
    cells = table[columns + named].astype(str).apply(lambda cell: cell.mask(is_missing(cell), ""))
    days = {name: read_dates(cells[name]) for name in columns}
    rows = []
    for i, (case, slide) in enumerate(zip(cases, table.get("slide_id", cases), strict=True)):
        given = next(filter(None, (cells[name].iat[i] for name in named)), "").upper()
        given = re.sub(r"(?<=\d)[-_ .]?[A-Z]\d{0,2}$", "", given)  # a part or a block
        unread = tuple(cells[name].iat[i] for name in columns if not any(days[name][i]))
        accession = accession_in(given) or given or accession_in(slide.removeprefix(case))
        rows.append(Specimen(slide, accession, latest(days[name][i] for name in columns), unread))
    return rows


def at_baseline(slides: Sequence[Specimen], reports: Sequence[Report]) -> Baseline | None:
    """One patient's index slides and reports. None if they cannot be told from later ones, also
    where it depends on whether 01/02 is in January."""
    first, *others = choices = [_choose(slides, reports, order) for order in range(len(ORDERS))]
    if all(other == first for other in others):
        return first
    whole = [*slides], [*reports]  # one slide and one report are not parted on a doubt
    return whole if len(slides) == len(reports) == 1 and whole in choices else None


def _describes(report: Report, slide: Specimen) -> bool:
    """Whether they share an accession, or the slide's name starts with the report's."""
    *names, own = (
        re.sub(r"[\W_]+", " ", f"{n.casefold()} ") for n in (*report.names, slide.slide_id)
    )
    accessions = {report.accession, *map(str.upper, report.names)} - {""}
    return own.startswith((*names,)) or slide.accession in accessions


def _choose(slides: Sequence[Specimen], reports: Sequence[Report], order: int) -> Baseline | None:
    links = {slide: [report for report in reports if _describes(report, slide)] for slide in slides}

    def taken(slide: Specimen) -> date | None:
        signed = filter(None, (report.days[order] for report in links[slide]))
        return slide.days[order] or min(signed, default=None)

    kept = [*slides]
    if any(tcga_sample(slide.slide_id) in PRIMARY for slide in slides):
        kept = [slide for slide in slides if tcga_sample(slide.slide_id) not in RELAPSED]
    days = [day for slide in kept if (day := taken(slide))]
    first = min(days) if len(days) == len(kept) else None
    accessions = {slide.accession for slide in kept} - {""}
    if first:
        kept = [
            slide for slide, day in zip(kept, days, strict=True) if day <= first + SAME_SPECIMEN
        ]
    elif len(accessions) > 1 or len({(slide.days, slide.unread) for slide in kept}) > 1:
        return None

    def is_of_kept(report: Report) -> bool:
        if any(report in links[slide] for slide in kept):
            return True
        if all(links[slide] for slide in kept) or any(report in own for own in links.values()):
            return False
        return not (report.accession and all(slide.accession for slide in kept))

    index = [
        report
        for report in filter(is_of_kept, reports)
        if not first or (report.days[order] or first) <= first + SIGNED_WITHIN
    ]
    if len({report.text for report in index}) > 1:
        if len(signed := [day for report in index if (day := report.days[order])]) < len(index):
            return None
        start = first or min(signed)
        nearest = min(signed, key=lambda day: (abs(day - start), day))
        index = [report for report in index if report.days[order] == nearest]
    if len(kept) > 1 and {report.text for report in reports} - {report.text for report in index}:
        # There was another specimen, so each slide must be known to be of this one.
        kept = [s for s in kept if s.days[order] or s.accession or {*links[s]} & {*index}]
    return (kept, index) if kept else None
