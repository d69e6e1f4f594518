"""From up to two tables, and perhaps the files' names, to a row per slide."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from recap_lib.cohort.columns import ALTERNATIVES, Named, read_named
from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.endpoints import DEATH, Endpoint
from recap_lib.cohort.ids import barcode, bare_name, owner, patient_id, slide_ids, tcga_hospital
from recap_lib.cohort.missing import is_missing_label
from recap_lib.cohort.slide_lists import one_slide_a_row
from recap_lib.cohort.table import PATIENT, Recoding, recode
from recap_lib.cohort.values import missing_note, tidy
from recap_lib.core.errors import RecapError, format_list, suggest

OF_PATIENT = ("label", "sex", "age", "time_days", "status")  # repeated rows must agree on these
BLANKS = {"label": "", "sex": "", "specimen": "", "age": np.nan, "mpp": np.nan}
OUTCOME = {"time_days": np.nan, "status": ""}


@dataclass(frozen=True)
class CohortTable:
    slides: pd.DataFrame
    readings: pd.DataFrame  # how each column was read, for a person to check
    sources: dict[str, Named] = field(default_factory=dict)  # of the columns that get `notes`
    label_lines: dict[str, str] = field(default_factory=dict)  # by label: its first file and line
    before_recoding: pd.DataFrame = field(default_factory=pd.DataFrame)

    def names_in(self, column: str, cases: Collection[str] | None = None) -> set[str]:
        """All that a column calls its values, before `cohort.recode` and after."""
        tables = self.before_recoding, self.slides
        rows = (table if cases is None else table[table["case_id"].isin(cases)] for table in tables)
        return {name for table in rows for name in table.get(column, ())}

    def notes(self, cases: Collection[str]) -> dict[str, str]:
        """By column, a sentence on these patients' cells that count as missing."""
        notes = {}
        for column, source in self.sources.items():
            ids = source.table.get("case_id", source.table.get("slide_id"))
            ids = ids.map(patient_id if "case_id" in source.table else _patient_of_slide)
            if note := missing_note(source.table[column][ids.isin(cases).to_numpy()]):
                notes[column] = f"{source.path.name}: {note}"
        return notes


def read_cohort(
    path: Path | None,
    clinical: Sequence[Path] = (),
    columns: Mapping[str, str] | None = None,
    files: Callable[[], Sequence[PurePath]] = tuple,
    *,
    survival: bool = False,
    needs_outcome: bool = True,
    encoding: str | None = None,
    endpoint: Endpoint = DEATH,
    covariates: Sequence[str] = (),
    recoding: Recoding | None = None,
    by_slide: bool = False,
) -> CohortTable:
    """A row per slide, sorted by patient and slide. `slide_file` is the name as it was given.

    Each of `clinical` has a row per patient, and adds the columns that are still lacking. One that
    `columns` names wins, in whichever it is. If the table has no slides, each of `files()` goes to
    the patient that it is named after. Without a table, they are the slides.

    `by_slide` makes each slide a case, once it has its patient's columns.
    """
    if survival and by_slide:
        raise RecapError("Follow-up belongs to a patient, not a slide. Remove cohort.labels_by.")
    named = [read_named(file, columns or {}, encoding) for file in (path, *clinical) if file]
    if not path:
        named.insert(0, _tcga_files(files()))
        path = named[0].path
    _check_chosen(named, columns or {})
    if survival:
        named = _of_endpoint(named, endpoint, columns or {}, needs_outcome)
    if "slide_id" in named[0].table:
        named[0] = replace(named[0], table=one_slide_a_row(named[0].table, files))
    table, *others = (tidy(source, survival=survival, endpoint=endpoint) for source in named)
    notes, lines = {}, _label_lines(named, [table, *others])
    if "slide_id" not in table:
        table = _with_files(path, table, files(), covariates)
        notes["slide_id"] = "the files that are named after a patient"
    elif "case_id" not in table:
        table["case_id"] = _barcodes(named[0], table)
        notes["case_id"] = "the slides' TCGA barcodes"
    for source, patients in zip(named[1:], others, strict=True):
        if "case_id" not in patients and PATIENT in patients and PATIENT in table:
            ours, theirs = (part.assign(case_id=part[PATIENT]) for part in (table, patients))
            table = _join(ours, theirs, source.path, covariates).assign(case_id=table["case_id"])
        else:
            table = _join(table, patients, source.path, covariates)
    if "hospital" not in table and (hospitals := table["case_id"].map(tcga_hospital)).any():
        table["hospital"], notes["hospital"] = hospitals, "the patients' TCGA barcodes"
    if survival and needs_outcome and (absent := OUTCOME.keys() - {*table}):
        names = " or ".join(sorted(absent, reverse=True)).replace("status", "event")
        raise RecapError(
            f"{format_list(source.path for source in named)} has no column named {names}, which "
            "survival needs. Add it, say which column it is in cohort.columns, or give a table of "
            "patients that has it in cohort.clinical."
        )
    blanks = BLANKS | OUTCOME if survival else BLANKS
    table = table.assign(**{name: blank for name, blank in blanks.items() if name not in table})
    if survival:
        known = table["time_days"].notna() & (table["status"] != "")
        table["time_days"] = table["time_days"].where(known)
        table["status"] = table["status"].where(known, "")
    fixed = {"slide_id", "slide_file", "case_id", *(OUTCOME if survival else ())}
    if refused := sorted(fixed & {*map(column_name, recoding or {})}):
        raise RecapError(
            f"cohort.recode cannot change {refused[0]}, which is an id or the follow-up. Correct "
            "it in the table."
        )
    given = _with_patients(_one_row_per_slide(path, table), by_slide)
    slides = recode(given, recoding or {}, strict=needs_outcome)
    sources = {
        column: source
        for source in reversed(named)
        for column in {"label", "age"} & {*source.table}
        if not (survival and column == "label")  # which keeps nobody out of training
    }
    readings = _readings(named, notes, slides, survival, endpoint, by_slide)
    return CohortTable(slides, readings, sources, lines, given)


def _tcga_files(files: Sequence[PurePath]) -> Named:
    names = [file.as_posix() for file in files]
    others = [name for name in names if not _patient_of_slide(name)]
    if others or not names:
        cause = f"These are not: {format_list(others, 3)}" if names else "The folder has none"
        raise RecapError(
            "cohort.table is missing, and only slides or features that are named by TCGA barcodes "
            f"need none. {cause}. Give a table with the columns slide_id and case_id there."
        )
    table = pd.DataFrame({"slide_id": names}, dtype=object)
    return Named(Path("the list of files"), table, "", {"slide_id": "the files' names"}, 1, [])


def _label_lines(named: Sequence[Named], tables: Sequence[pd.DataFrame]) -> dict[str, str]:
    for source, table in zip(named, tables, strict=True):
        if "label" in table:
            first = table["label"].drop_duplicates()
            return {label: f"{source.path}, line {line}" for line, label in first.items()}
    return {}


def _check_chosen(named: Sequence[Named], columns: Mapping[str, str]) -> None:
    for ours, theirs in columns.items():
        read = {source.origins.get(ours, "").removesuffix(", in days") for source in named}
        if column_name(theirs) == "slide_id" and named[0].origins.get("slide_id") in read:
            continue
        if column_name(theirs) not in read:
            known = [name for source in named for name in source.header if name]
            raise RecapError(
                f"cohort.columns: {format_list(source.path for source in named)} has no column "
                f"'{theirs}' to read {ours} from. {suggest(column_name(theirs), known)[:300]}"
            )


def _of_endpoint(
    named: list[Named], endpoint: Endpoint, chosen: Mapping[str, str], needed: bool
) -> list[Named]:
    """Overall survival never stands in for another endpoint, nor another for it."""
    events = [
        (source.path, ours, source.origins[ours])
        for source in named
        for ours in ALTERNATIVES[1]
        if ours in source.origins
    ]
    if not events:
        return named
    path, ours, theirs = events[0]
    held = Endpoint.of_column(theirs) or endpoint
    if held.is_death == endpoint.is_death or (needed and ours in chosen):
        return named
    if needed:
        raise RecapError(
            f"cohort.endpoint is {endpoint.name}, but the column '{theirs}' of {path} is "
            f"{held.name}. Name the endpoint's time and event in cohort.columns, as in "
            "{time_days: PFI.time, event: PFI}."
        )
    outcome = [name for names in ALTERNATIVES for name in names]
    unread = f"not read: '{theirs}' is {held.name}, and the run's endpoint {endpoint.name}"
    return [
        replace(
            source,
            table=source.table.drop(columns=outcome, errors="ignore"),
            origins={name: column for name, column in source.origins.items() if name not in outcome}
            | {"time_days": unread, "event": unread},
        )
        for source in named
    ]


def _patient_of_slide(file: str) -> str:
    return barcode(bare_name(file))


def _barcodes(source: Named, table: pd.DataFrame) -> pd.Series:
    if (cases := table["slide_id"].map(_patient_of_slide)).eq("").any():
        raise RecapError(
            f"{source.path} has no column named case_id, and its slides are in "
            f"'{source.origins['slide_id']}'; it has: "
            f"{format_list(filter(None, source.header), 12)}. Which column is the patient? Say so "
            "in cohort.columns. If each patient has one slide, give {case_id: slide_id} there."
        )
    return cases


def _with_files(
    path: Path, patients: pd.DataFrame, files: Sequence[PurePath], covariates: Sequence[str]
) -> pd.DataFrame:
    cases = {case: case for case in patients["case_id"]}
    pairs = [(file.as_posix(), case) for file in files if (case := owner(file, cases))]
    if not pairs:
        raise RecapError(
            f"{path} has no column named slide_id, and no file is named after one of its patients "
            f"({format_list(sorted(cases), 2)}). Say which column names the files in "
            "cohort.columns, or give a table of slides in cohort.table and this one in "
            "cohort.clinical."
        )
    return _join(pd.DataFrame(pairs, columns=["slide_id", "case_id"]), patients, path, covariates)


def _join(
    slides: pd.DataFrame, patients: pd.DataFrame, path: Path, covariates: Sequence[str]
) -> pd.DataFrame:
    if "case_id" not in patients:
        raise RecapError(f"{path} has no column named case_id. Say which it is in cohort.columns.")
    matched = patients[patients["case_id"].isin(slides["case_id"])]
    if matched.empty:
        raise RecapError(
            f"No patient of {path} has a slide. It has ids such as "
            f"{format_list(patients['case_id'], 2)}, and the slides "
            f"{format_list(slides['case_id'], 2)}. Make them the same."
        )
    matched = matched.drop(columns=[*{*slides} - {"case_id"}], errors="ignore").replace("", np.nan)
    named = {*map(column_name, covariates)} & {*matched} - {*OF_PATIENT, "case_id"}
    for column in named:  # a row that does not know never hides one that does
        unknown = is_missing_label(matched[column].fillna("").map(str))
        hidden = unknown & matched["case_id"].duplicated(keep=False)
        matched[column] = matched[column].mask(hidden)
    grouped = matched.groupby("case_id")
    for column in sorted({*OF_PATIENT, *named} & {*matched}):
        if len(mixed := (counts := grouped[column].nunique())[counts > 1]):
            values = grouped.get_group(mixed.index[0])[column].dropna().drop_duplicates()
            raise RecapError(
                f"{path}, lines {format_list(values.index)}: patient '{mixed.index[0]}' has more "
                f"than one {column}: {format_list(values)}. Keep one."
            )
    per_slide = grouped.first().reindex(slides["case_id"]).set_axis(slides.index).astype(object)
    numbers = dict.fromkeys({*patients.select_dtypes(float)} & {*per_slide}, float)
    blanks = dict.fromkeys({*per_slide} - {*numbers}, "")
    return pd.concat([slides, per_slide.fillna(blanks).astype(numbers).copy()], axis=1)


def _one_row_per_slide(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    files = table.pop("slide_id")
    table = pd.concat([pd.Series(slide_ids(files), files.index, object, "slide_id"), table], axis=1)
    compared = [
        name
        for name in ("slide_id", "case_id", PATIENT, "hospital", *BLANKS, *OUTCOME)
        if name in table
    ]
    table = table.assign(slide_file=files).drop_duplicates(compared)
    if len(repeated := table[table.duplicated("slide_id", keep=False)]):
        slide = repeated["slide_id"].iloc[0]
        raise RecapError(
            f"{path}: slide '{slide}' has rows that differ, on lines "
            f"{format_list(repeated.index[repeated['slide_id'] == slide])}. Keep one row per "
            "slide; give files of one name with their folders."
        )
    return table.sort_values(["case_id", "slide_id"]).reset_index(drop=True)


def _with_patients(slides: pd.DataFrame, by_slide: bool) -> pd.DataFrame:
    """A case whose patient is blank is a patient of its own."""
    if not (by_slide or PATIENT in slides):
        return slides
    cases = slides["case_id"]
    known = slides.get(PATIENT, cases).replace("", np.nan).groupby(cases).transform("first")
    slides = slides.assign(**{PATIENT: known.fillna(cases)})
    return slides.assign(case_id=slides["slide_id"]) if by_slide else slides


def _readings(
    named: Sequence[Named],
    notes: Mapping[str, str],
    slides: pd.DataFrame,
    survival: bool,
    endpoint: Endpoint,
    by_slide: bool,
) -> pd.DataFrame:
    converted = {  # the column that each becomes, and a remark on it
        "event": ("status", ""),
        "censored": ("status", f", where 1 means {endpoint.event_free}"),
        "time_months": ("time_days", ", in months"),
        "time_years": ("time_days", ", in years"),
    }
    origins = {name: (note, "") for name, note in notes.items()}
    for table in named:
        file = f"{table.path.name} ({table.source})" if table.source else table.path.name
        for ours, theirs in table.origins.items():
            name, remark = converted.get(ours, (ours, ""))
            origins.setdefault(name, (theirs + remark, file))
    if by_slide:
        origins = {PATIENT: origins["case_id"]} | origins | {"case_id": origins["slide_id"]}
    outcome = list(OUTCOME) if survival else []
    shown = ["slide_id", "case_id", "label", *outcome, "age", "sex", "specimen", "hospital", "mpp"]
    rows = []
    for name in shown + [name for name in ("stage", PATIENT) if name in slides]:
        values = slides.get(name, pd.Series("", slides.index)).replace("", np.nan).dropna()
        origin = origins.get(name, ("no such column", ""))
        rows.append(
            (
                name.replace("status", "event").replace(PATIENT, "patient_id"),
                *origin,
                _summary(values),
                len(slides) - len(values),
            )
        )
    return pd.DataFrame(rows, columns=["column", "read from", "file", "values", "slides without"])


def _summary(values: pd.Series) -> str:
    if pd.api.types.is_float_dtype(values):
        return f"{values.min():g} to {values.max():g}" if len(values) else ""
    if len(counts := values.value_counts()) > 8:
        return f"{len(counts):,} different, such as {values.iloc[0]}"
    return ", ".join(f"{value} ({count})" for value, count in counts.items())
