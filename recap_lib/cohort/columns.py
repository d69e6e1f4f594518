"""Which of a table's columns means what: by `cohort.columns`, by its source, or by its name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from recap_lib.cohort.containers import parts_of
from recap_lib.cohort.delimited import Header, column_name, find_header, read_under
from recap_lib.errors import RecapError

USUAL: dict[str, tuple[str, ...]] = {
    "slide_id": ("slide_id", "slideid", "slide", "slide_name", "filename", "file_name"),
    "case_id": ("case_id", "caseid", "patient_id", "patientid", "patient", "case"),
    "label": ("label",),
    "time_days": ("time_days", "survival_days", "os_days"),
    "time_months": ("time_months", "survival_months", "os_months"),
    "time_years": ("time_years",),
    "event": ("event", "os_status", "vital_status"),
    "censored": ("censored", "censorship"),
    "age": ("age",),
    "sex": ("sex", "gender"),
    "specimen": ("specimen",),
    "hospital": ("hospital",),
    "mpp": ("mpp",),
}
ALTERNATIVES = (("time_days", "time_months", "time_years"), ("event", "censored"))
DAYS_IN = {"time_days": 1.0, "time_months": 365.25 / 12, "time_years": 365.25}
SOUNDS_LIKE = {
    "time_days": "day",
    "time_months": "month",
    "time_years": "year",
    "event": "event|dead|death|died|deceased",
    "censored": "censor|alive|living",
}
OTHER_ENDPOINTS = r"(?<![a-z])(pf[si]|df[si]|dss|rfs)(?![a-z])|progress|recurr|relapse"
GDC_FOLLOW_UP = "follow_up.tsv"


@dataclass(frozen=True)
class Source:
    """A public table, known by columns that it alone has."""

    name: str
    marks: tuple[str, ...]
    columns: Mapping[str, tuple[str, ...]]
    days_in: Mapping[str, float] = field(default_factory=dict)


def _gdc(case: str, person: str = "", diagnosis: str = "") -> Source:
    columns = {
        "case_id": (case,),  # the GDC's own case_id is a UUID that no file name has
        "label": (f"{diagnosis}primary_diagnosis",),
        "event": (f"{person}vital_status",),
        "age": (f"{person}age_at_index",),
        "sex": (f"{person}sex_at_birth", f"{person}gender"),
    }
    return Source(
        "GDC", (case, f"{person}days_to_death", f"{diagnosis}days_to_last_follow_up"), columns
    )


_OS = {"time_days": ("os.time",), "event": ("os",)}
SOURCES = (
    _gdc("cases.submitter_id", "demographic.", "diagnoses."),
    _gdc("case_submitter_id"),
    _gdc("submitter_id"),
    Source(
        "TCGA-CDR",
        ("bcr_patient_barcode", "os.time"),
        {
            "case_id": ("bcr_patient_barcode",),
            "label": ("histological_type",),
            "age": ("age_at_initial_pathologic_diagnosis",),
            **_OS,
        },
    ),
    Source("Xena", ("_patient", "os.time"), {"case_id": ("_patient",), **_OS}),
    Source(
        "Xena",
        ("_patient", "_os_ind"),
        {"case_id": ("_patient",), "time_days": ("_os",), "event": ("_os_ind",)},
    ),
    Source(
        "cBioPortal",
        ("patient_id", "os_status", "os_months"),
        {"label": ("label", "subtype")},
        {"time_months": 365 / 12},  # as its TCGA studies count
    ),
    Source("CLAM", ("slide_id", "oncotree_code"), {"label": ("label", "oncotree_code")}),
)


@dataclass(frozen=True)
class Named:
    """A table whose columns have our names too."""

    path: Path
    table: pd.DataFrame
    source: str  # the public table that it was taken for, and its sheet or member; may be ""
    origins: dict[str, str]  # for each of our columns, which of theirs it is
    days_in: float  # a unit of its time column
    header: list[str]


def read_named(path: Path, chosen: Mapping[str, str]) -> Named:
    """`chosen` wins where the table has that column; it may be meant for the other table."""
    chosen = {ours: column_name(theirs) for ours, theirs in chosen.items()}
    _refuse_mismatches(chosen)
    ids = [*USUAL["slide_id"], *USUAL["case_id"], *(own.marks[0] for own in SOURCES)]
    ids += [chosen[own] for own in ("slide_id", "case_id") if own in chosen]
    known = [*chosen.values(), *(name for names in USUAL.values() for name in names)]
    remedy = "Or name yours in cohort.columns, as in {slide_id: Scan, case_id: Nr, label: Type}."
    header = find_header(path, [ids], "clinical.tsv", known, remedy)
    table = read_under(path, header)
    _refuse_swallowed_rows(path, table, header)
    source = next((own for own in SOURCES if {*own.marks} <= {*table}), Source("", (), {}))
    origins = {ours: theirs for ours, theirs in chosen.items() if theirs in table}
    for ours, names in {**USUAL, **source.columns}.items():
        rivals = next((own for own in ALTERNATIVES if ours in own), (ours,))
        if not {*rivals} & {*origins, *chosen} and (
            found := [own for own in names if own in table]
        ):
            origins[ours] = found[0]
    if "case_id" in origins.keys() - chosen:
        _refuse_split_patients(path, table, origins["case_id"])
    named = {ours: table[theirs] for ours, theirs in origins.items()}
    if "sex" not in {*origins, *chosen} and "is_female" in table:
        origins["sex"] = "is_female"
        named["sex"] = table["is_female"].str[:1].map({"1": "female", "0": "male"}).fillna("")
    if source.name == "GDC" and not {*ALTERNATIVES[0]} & {*chosen, *origins}:
        named["time_days"], origins["time_days"] = _gdc_days(path, table, source)
    table = table.drop(columns=[*USUAL], errors="ignore").assign(**named)
    if (primary := table.get("diagnoses.diagnosis_is_primary_disease")) is not None:
        table = table[primary.str.lower() != "false"]
    unit = next((own for own in ALTERNATIVES[0] if own in origins), "time_days")
    where = ", ".join(filter(None, [source.name, header.part.member, header.part.sheet]))
    return Named(path, table, where, origins, {**DAYS_IN, **source.days_in}[unit], header.names)


def _refuse_swallowed_rows(path: Path, table: pd.DataFrame, header: Header) -> None:
    """Between two stray quotes, whole rows become one cell."""
    spans = table.index[:-1][table.index.diff()[1:] > 1].union(table.index[-1:])
    for line, row in table.loc[spans if header.delimiter else []].iterrows():
        for cell in row:
            if 0 < cell.count("\n") * (len(header.names) - 1) == cell.count(header.delimiter):
                raise RecapError(
                    f"{path}, line {line}: a stray quote takes in the rows after it. Remove it."
                )


def _refuse_mismatches(chosen: Mapping[str, str]) -> None:
    """These mistakes would train without complaint."""
    for names in ALTERNATIVES:
        for ours in {*names} & {*chosen}:
            like = [own for own in names if re.search(SOUNDS_LIKE[own], chosen[ours])]
            if like and ours not in like:
                raise RecapError(
                    f"cohort.columns: {ours} is '{chosen[ours]}', which sounds like {like[0]}. "
                    "Give "
                    f"it as {like[0]}, or rename the column if it really holds {ours}."
                )
    time, event = ([chosen[own] for own in names if own in chosen] for names in ALTERNATIVES)
    if not (time and event) and re.search(OTHER_ENDPOINTS, given := "".join(time + event)):
        raise RecapError(
            f"cohort.columns: '{given}' is not overall survival, so name both its time and its "
            "event."
        )


def _refuse_split_patients(path: Path, table: pd.DataFrame, case: str) -> None:
    """In a laboratory's export a case is one specimen, and a patient may have several."""
    for other in {"patient_id", "patientid", "patient"} & {*table} - {case}:
        if (table[table[other] != ""].groupby(other)[case].nunique() > 1).any():
            raise RecapError(
                f"{path} has both {case} and {other}, and they group the rows differently. Say "
                f"which is the person in cohort.columns, such as {{case_id: {other}}}."
            )


def _gdc_days(path: Path, table: pd.DataFrame, source: Source) -> tuple[pd.Series, str]:
    """The dead have their day of death. The living have their last contact, which may be in the
    download's follow_up.tsv and later than the diagnosis row says.
    """
    case, *names = source.marks
    death, seen = (pd.to_numeric(table[own], errors="coerce") for own in names)
    origin, beside = f"{names[0]}, or for the living {names[1]}", path.with_name(GDC_FOLLOW_UP)
    packed = any(own.member == GDC_FOLLOW_UP for own in parts_of(path))
    if packed or (path.name == "clinical.tsv" and beside.is_file()):
        column = ("follow_ups.days_to_follow_up", "days_to_follow_up")
        file = path if packed else beside
        visits = read_under(file, find_header(file, [[case], column], GDC_FOLLOW_UP), empty=True)
        days = pd.to_numeric(visits[next(own for own in column if own in visits)], errors="coerce")
        seen = pd.concat([seen, table[case].map(days.groupby(visits[case]).max())], axis=1).max(
            axis=1
        )
        origin += f" and {GDC_FOLLOW_UP}"
    dead = table.get(source.columns["event"][0], pd.Series("", table.index)).str.lower() == "dead"
    days = death.where(dead, seen.groupby(table[case]).transform("max"))
    return days.map(lambda own: f"{own:.0f}" if own >= 0 else ""), origin
