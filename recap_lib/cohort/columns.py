"""Which of a table's columns means what: by `cohort.columns`, by its source, or by its name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from recap_lib.cohort.containers import parts_of
from recap_lib.cohort.delimited import Header, column_name, find_header, read_under
from recap_lib.cohort.missing import is_missing
from recap_lib.cohort.table import PATIENT
from recap_lib.core.errors import RecapError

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
    "stage": (
        *("stage", "ajcc_pathologic_tumor_stage", "ajcc_pathologic_stage", "pathologic_stage"),
        *("diagnoses.ajcc_pathologic_stage", "tumor_stage", "tumour_stage"),
    ),
    "specimen": ("specimen",),
    "hospital": ("hospital",),
    "mpp": ("mpp",),
}
PERSON = (  # too loose to choose case_id by, and enough to keep a patient together
    r"(bcr_)?(patient|pat|pt|subject|participant|donor|person)_?(id|no|nr|number|code|barcode)?"
    r"|mrn|pid|case_submitter_id"
)
ALTERNATIVES = (("time_days", "time_months", "time_years"), ("event", "censored"))
DAYS_IN = {"time_days": 1.0, "time_months": 365.25 / 12, "time_years": 365.25}
NAME_HINTS = {
    "time_days": "day",
    "time_months": "month",
    "time_years": "year",
    "event": "event|dead|death|died|deceased",
    "censored": "censor|alive|living",
}
OTHER_ENDPOINTS = r"(?<![a-z])(pf[si]|df[si]|dss|rfs)(?![a-z])|progress|recurr|relapse"
AGES_IN_DAYS = ("age_days", "age_in_days", "days_to_birth", "birth_days_to")
GDC_FOLLOW_UP = "follow_up.tsv"


@dataclass(frozen=True)
class PublicTable:
    """A public table, recognised by `marks`: columns that no other source has."""

    name: str
    marks: tuple[str, ...]
    columns: Mapping[str, tuple[str, ...]]
    days_in: Mapping[str, float] = field(default_factory=dict)


def _gdc(case: str, person: str = "", diagnosis: str = "") -> PublicTable:
    columns = {
        "case_id": (case,),  # the GDC's own case_id is a UUID that no file name has
        "label": (f"{diagnosis}primary_diagnosis",),
        "event": (f"{person}vital_status",),
        "age": (f"{person}age_at_index",),
        "sex": (f"{person}sex_at_birth", f"{person}gender"),
    }
    return PublicTable(
        "GDC", (case, f"{person}days_to_death", f"{diagnosis}days_to_last_follow_up"), columns
    )


_OS = {"time_days": ("os.time",), "event": ("os",)}
PUBLIC_TABLES = (
    _gdc("cases.submitter_id", "demographic.", "diagnoses."),
    _gdc("case_submitter_id"),
    _gdc("submitter_id"),
    PublicTable(
        "TCGA-CDR",
        ("bcr_patient_barcode", "os.time"),
        {
            "case_id": ("bcr_patient_barcode",),
            "label": ("histological_type",),
            "age": ("age_at_initial_pathologic_diagnosis",),
            **_OS,
        },
    ),
    PublicTable("Xena", ("_patient", "os.time"), {"case_id": ("_patient",), **_OS}),
    PublicTable(
        "Xena",
        ("_patient", "_os_ind"),
        {"case_id": ("_patient",), "time_days": ("_os",), "event": ("_os_ind",)},
    ),
    PublicTable(
        "cBioPortal",
        ("patient_id", "os_status", "os_months"),
        {"label": ("label", "subtype")},
        {"time_months": 365 / 12},  # as its TCGA studies count
    ),
    PublicTable("CLAM", ("slide_id", "oncotree_code"), {"label": ("label", "oncotree_code")}),
)


@dataclass(frozen=True)
class Named:
    """A table with its recognised columns added under the standard names."""

    path: Path
    table: pd.DataFrame
    source: str  # the public source that was recognised, and its sheet or member; may be ""
    origins: dict[str, str]  # standard column name -> the file's column name
    days_in: float  # days per unit of its time column
    header: list[str]


def read_named(path: Path, chosen: Mapping[str, str], encoding: str | None = None) -> Named:
    """`chosen` wins where the table has that column; it may be meant for the other table."""
    chosen = {ours: column_name(theirs) for ours, theirs in chosen.items()}
    _refuse_mismatches(chosen)
    ids = [*USUAL["slide_id"], *USUAL["case_id"], *(source.marks[0] for source in PUBLIC_TABLES)]
    ids += [chosen[ours] for ours in ("slide_id", "case_id") if ours in chosen]
    known = [*chosen.values(), *(name for names in USUAL.values() for name in names)]
    remedy = "Or name yours in cohort.columns, as in {slide_id: Scan, case_id: Nr, label: Type}."
    header = find_header(path, [ids], "clinical.tsv", known, remedy, encoding)
    table = read_under(path, header)
    _refuse_merged_rows(path, table, header)
    source = next(
        (public for public in PUBLIC_TABLES if {*public.marks} <= {*table}), PublicTable("", (), {})
    )
    if chosen.get("case_id") == "slide_id" and "slide_id" not in table:  # under another name
        slides = [chosen.get("slide_id", ""), *USUAL["slide_id"]]
        chosen["case_id"] = next((name for name in slides if name in table), "slide_id")
    origins = {ours: theirs for ours, theirs in chosen.items() if theirs in table}
    for ours, names in {**USUAL, **source.columns}.items():
        alternatives = next((group for group in ALTERNATIVES if ours in group), (ours,))
        present = [name for name in names if name in table]
        if ours == "case_id" and "case_id" not in present:  # CAMELYON17's `patient` names slides
            present = [name for name in present if name != origins.get("slide_id")]
        if present and not {*alternatives} & {*origins, *chosen}:
            origins[ours] = present[0]
    if "case_id" in origins.keys() - chosen:
        _refuse_split_patients(path, table, origins["case_id"], {*chosen.values()})
    elif "case_id" in chosen and (person := _person_column(table, origins, chosen)):
        origins[PATIENT] = person
    named = {ours: table[theirs] for ours, theirs in origins.items()}
    if "sex" not in {*origins, *chosen} and "is_female" in table:
        origins["sex"] = "is_female"
        named["sex"] = table["is_female"].str[:1].map({"1": "female", "0": "male"}).fillna("")
    if source.name == "GDC" and not {*ALTERNATIVES[0]} & {*chosen, *origins}:
        named["time_days"], origins["time_days"] = _gdc_days(path, table, source, encoding)
    if in_days := _ages_in_days(table, source, origins.get("age", ""), chosen):
        given = "" if origins.get("age") in in_days else origins.get("age", "")
        named["age"] = _years(table, given, in_days, named.get("case_id"))
        origins["age"] = ", or else ".join(filter(None, [given, f"{in_days[0]}, in days"]))
    table = table.drop(columns=[*USUAL], errors="ignore").assign(**named)
    if (primary := table.get("diagnoses.diagnosis_is_primary_disease")) is not None:
        table = table[primary.str.lower() != "false"]
    unit = next((name for name in ALTERNATIVES[0] if name in origins), "time_days")
    where = ", ".join(filter(None, [source.name, header.part.member, header.part.sheet]))
    return Named(path, table, where, origins, {**DAYS_IN, **source.days_in}[unit], header.names)


def _ages_in_days(
    table: pd.DataFrame, source: PublicTable, age: str, chosen: Mapping[str, str]
) -> list[str]:
    """The columns to read. Only the GDC counts `age_at_diagnosis` in days; METABRIC has years."""
    names = [
        column
        for name in (*AGES_IN_DAYS, "age_at_diagnosis")
        for column in table
        if column.rpartition(".")[2] == name
        and (name in AGES_IN_DAYS or pd.to_numeric(table[column], errors="coerce").max() > 120)
    ]
    if "age" in chosen:
        return [name for name in names if name == age]
    return names if source.name == "GDC" or not age else []


def _years(
    table: pd.DataFrame, given: str, in_days: list[str], cases: pd.Series | None
) -> pd.Series:
    """The ages `given` in years, or else a patient's age at their first diagnosis."""
    days = table[in_days].apply(pd.to_numeric, errors="coerce").abs().bfill(axis=1).iloc[:, 0]
    days = days if cases is None else days.groupby(cases).transform("min")
    years = (days // 365.25).map(lambda age: f"{age:.0f}" if age >= 0 else "")
    return table[given].mask(is_missing(table[given]), years) if given else years


def _refuse_merged_rows(path: Path, table: pd.DataFrame, header: Header) -> None:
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
            resembles = [name for name in names if re.search(NAME_HINTS[name], chosen[ours])]
            if resembles and ours not in resembles:
                raise RecapError(
                    f"cohort.columns: {ours} is '{chosen[ours]}', which sounds like "
                    f"{resembles[0]}. Give it as {resembles[0]}, or rename the column if it "
                    f"really holds {ours}."
                )
    time, event = ([chosen[name] for name in names if name in chosen] for names in ALTERNATIVES)
    if not (time and event) and re.search(OTHER_ENDPOINTS, given := "".join(time + event)):
        raise RecapError(
            f"cohort.columns: '{given}' is not overall survival, so name both its time and its "
            "event."
        )


def _id_columns(table: pd.DataFrame, taken: set[str]) -> list[str]:
    """Those named as a patient's are. A `case` with two values says case or control."""
    names = sorted({*USUAL["case_id"]} & {*table} - taken)
    return [name for name in names if name != "case" or table[name].nunique() > 2]


def _groups(table: pd.DataFrame, wider: str, narrower: str) -> bool:
    """Whether an id in one column has several in the other."""
    return (table[table[wider] != ""].groupby(wider)[narrower].nunique() > 1).any()


def _person_column(
    table: pd.DataFrame, origins: Mapping[str, str], chosen: Mapping[str, str]
) -> str:
    """The table's own column of patients, where `case_id` was given as a part of them."""
    case, taken = origins.get("case_id"), {*chosen.values()}
    others = [name for name in table if re.fullmatch(PERSON, name) and name not in taken]
    others += _id_columns(table, taken)
    if case and case != origins.get("slide_id"):
        if re.fullmatch(PERSON, case):
            return ""
        others = [n for n in others if _groups(table, n, case) and not _groups(table, case, n)]
    return min(others, key=lambda name: table[name].nunique(), default="")


def _refuse_split_patients(path: Path, table: pd.DataFrame, case: str, taken: set[str]) -> None:
    """In a laboratory's export a case is one specimen, and a patient may have several."""
    for other in _id_columns(table, {case, *taken}):
        if _groups(table, other, case):
            raise RecapError(
                f"{path} has both {case} and {other}, and they group the rows differently. Say "
                f"which is the person in cohort.columns, such as {{case_id: {other}}}."
            )


def _gdc_days(
    path: Path, table: pd.DataFrame, source: PublicTable, encoding: str | None
) -> tuple[pd.Series, str]:
    """Days to death, or to last contact for the living. The download's follow_up.tsv may have a
    later contact than the diagnosis row.
    """
    case, *names = source.marks
    death, last_contact = (pd.to_numeric(table[name], errors="coerce") for name in names)
    origin, beside = f"{names[0]}, or for the living {names[1]}", path.with_name(GDC_FOLLOW_UP)
    packed = any(part.member == GDC_FOLLOW_UP for part in parts_of(path))
    if packed or (path.name == "clinical.tsv" and beside.is_file()):
        day_columns = ("follow_ups.days_to_follow_up", "days_to_follow_up")
        file = path if packed else beside
        header = find_header(file, [[case], day_columns], GDC_FOLLOW_UP, encoding=encoding)
        visits = read_under(file, header, empty=True)
        days = pd.to_numeric(
            visits[next(name for name in day_columns if name in visits)], errors="coerce"
        )
        last_visit = table[case].map(days.groupby(visits[case]).max())
        last_contact = pd.concat([last_contact, last_visit], axis=1).max(axis=1)
        origin += f" and {GDC_FOLLOW_UP}"
    dead = table.get(source.columns["event"][0], pd.Series("", table.index)).str.lower() == "dead"
    days = death.where(dead, last_contact.groupby(table[case]).transform("max"))
    return days.map(lambda day: f"{day:.0f}" if day >= 0 else ""), origin
