"""Step 15: each patient's fields as their report gives them, and as columns of the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.table import recode
from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError, format_list, no_such
from recap_lib.core.spreadsheet import to_csv
from recap_lib.core.step import source
from recap_lib.core.store import Store
from recap_lib.params import Cohort, Params
from recap_lib.params.fields import PREFIX, OwnField, is_field
from recap_lib.report.section import Page, section
from recap_lib.report.writer import Kept
from recap_lib.reports.fields.reader import COLUMNS, all_fields, stated_values, with_inferred
from recap_lib.reports.language import NOT_ENGLISH, is_english
from recap_lib.reports.whole import first_signed
from recap_lib.steps.data.sheet import Sheet
from recap_lib.steps.data.table import SlideTable, slide_table

NOT_READ, NO_REPORT = "not stated, or unclear", "no report"


@dataclass(frozen=True)
class Fields:
    """They are read when one is first needed."""

    source: SlideTable
    own: Mapping[str, OwnField]
    used: Sequence[str]  # those that the params name as `report.<field>`
    folder: Path
    store: Store

    @cached_property
    def texts(self) -> dict[str, str]:
        """For survival without addenda, which may tell of the later course."""
        later = self.source.task_class.reads_follow_up
        return {c: first_signed(text) if later else text for c, text in self.source.reports.items()}

    @cached_property
    def stated(self) -> pd.DataFrame:
        """As `read_fields` gives it, before any correction."""
        code, given = code_key(stated_values, all_fields), [self.own, self.texts]
        rows = self.store.cached(
            "fields", code, given, lambda: stated_values(self.texts, all_fields(self.own))
        )
        return pd.DataFrame(rows, columns=COLUMNS)

    @cached_property
    def inferred(self) -> pd.DataFrame:
        """The rows that `read_fields` adds with `infer`. They never enter the table."""
        rows = with_inferred(self.stated, pd.Series(self.texts, dtype=object), all_fields(self.own))
        return rows[rows["source"] == "inferred"].reset_index(drop=True)

    @cached_property
    def unread(self) -> pd.Series:
        """By `case_id`, why a field would have no value."""
        reasons = {
            c: NOT_READ if is_english(text) else NOT_ENGLISH for c, text in self.texts.items()
        }
        cases = pd.Index(self.source.slides["case_id"].unique(), name="case_id")
        return pd.Series(reasons, dtype=object).reindex(cases, fill_value=NO_REPORT)

    @cached_property
    def sheets(self) -> dict[str, "FieldSheet"]:
        return {
            name: FieldSheet(self, name, field.levels or None, self.folder, name in self.used)
            for name, field in all_fields(self.own).items()
        }

    @property
    def used_sheets(self) -> list["FieldSheet"]:
        return [self.sheets[name] for name in self.used]

    @property
    def table(self) -> pd.DataFrame:
        """A row per patient and a column per field, with a person's corrections."""
        return pd.DataFrame({name: sheet.table["label"] for name, sheet in self.sheets.items()})

    def files(self, *, every: bool = False) -> dict[str, Kept]:
        """The sheets of the used fields; or of `every` one that some report states."""
        names = [*self.used, *(self.stated["field"].unique() if every else ())]
        return {k: v for name in dict.fromkeys(names) for k, v in self.sheets[name].files().items()}

    def added_to(self, table: SlideTable, cohort: Cohort, *, strict: bool) -> SlideTable:
        """With a recoded column for each used field. If the table has it, a filled cell wins."""
        if not self.used:
            return table
        slides = table.slides.copy()
        for sheet in self.used_sheets:
            read = slides["case_id"].map(sheet.table["label"])
            given = slides.get(PREFIX + sheet.field, read)
            slides[PREFIX + sheet.field] = given.mask(given == "", read)
        slides = recode(
            slides, {k: v for k, v in cohort.recode.items() if is_field(k)}, strict=strict
        )
        for ours, theirs in cohort.from_fields.items():
            slides[ours] = slides[column_name(theirs)]
            slides = recode(
                slides, {k: v for k, v in cohort.recode.items() if k == ours}, strict=strict
            )
        return replace(table, read=replace(table.read, slides=slides))

    def warnings(self) -> list[str]:
        foreign = self.unread.index[self.unread == NOT_ENGLISH]
        sentence = (
            f"{len(foreign)} reports are not in English, and give no field: {format_list(foreign)}."
        )
        return [sentence] * bool(len(foreign))


@dataclass(frozen=True)
class FieldSheet(Sheet):
    fields: Fields
    field: str
    levels: Sequence[str] | None
    folder: Path
    matter: bool

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"fields/{self.field}"

    @property
    def _levels(self) -> Sequence[str] | None:
        return self.levels

    @cached_property
    def _readings(self) -> pd.DataFrame:
        stated, unread = self.fields.stated, self.fields.unread
        rows = stated[stated["field"] == self.field].set_index("case_id")[["value", "evidence"]]
        rows = rows.astype(object).reindex(unread.index, fill_value="")
        status = unread.mask(rows["value"] != "", "read")
        return pd.DataFrame({"read": rows["value"], "status": status, "evidence": rows["evidence"]})


def _named(params: Params) -> list[str]:
    cohort = params.cohort
    named = *cohort.columns.values(), *cohort.covariates, *cohort.select, *cohort.recode
    return fields_among([*named, params.settings.folds.group_by, *params.settings.folds.holdout])


def fields_among(names: Sequence[str]) -> list[str]:
    columns = map(column_name, names)
    return [*dict.fromkeys(name.removeprefix(PREFIX) for name in columns if is_field(name))]


@source(
    needs=[slide_table],
    settings=[
        *(f"cohort.{key}" for key in ("fields", "columns", "covariates", "select", "recode")),
        *("folds.group_by", "folds.holdout"),
    ],
    writes=Fields.files,
)
def used_fields(
    table: SlideTable, params: Params, folder: Path, store: Store
) -> tuple[Fields, dict[str, Any]]:
    """Read the fields that the params name, and a person's corrections from the run's folder."""
    return checked(Fields(table, params.cohort.fields, _named(params), folder, store))


def checked(found: Fields) -> tuple[Fields, dict[str, Any]]:
    """With the contents of the used ones."""
    table = found.source
    for name in found.used:
        if name not in found.sheets:
            raise no_such("field of the reports named", name, found.sheets)
        if not (table.has_reports or PREFIX + name in table.slides):
            raise RecapError(f"{PREFIX}{name} is read from reports. Give cohort.reports too.")
    contents = {
        PREFIX + sheet.field: [
            to_csv(sheet.table[["label", "checked"]].reset_index()),
            sheet.lost_corrections,
        ]
        for sheet in found.used_sheets
    }
    return found, contents


@source(needs=[used_fields], writes=lambda fields: fields.files(every=True))
def field_sheets(fields: Fields) -> tuple[Fields, dict[str, Any]]:
    """Every field, with what was checked."""
    if not fields.source.has_reports:
        raise RecapError("Fields are read from reports. Give cohort.reports.")
    sheets = {
        name: [to_csv(s.table.reset_index()), s.warnings()] for name, s in fields.sheets.items()
    }
    return fields, {"the fields of the reports": sheets}


def field_coverage(fields: Fields) -> pd.DataFrame:
    """How many patients have each field, and how far its reader has been checked."""
    reports, rows = max(1, len(fields.texts)), []
    for name, sheet in fields.sheets.items():
        values = sheet.table["label"][sheet.table["label"] != ""]
        holds = format_list((f"{value} ({n:,})" for value, n in values.value_counts().items()), 4)
        if sheet.levels is None and len(values):
            holds = f"median {values.astype(float).median():g}"
        size, accuracy = sheet.accuracy()
        checked = f"{accuracy} of {size}" if accuracy else "not checked"
        rows.append((name, len(values), round(100 * len(values) / reports), holds, checked))
    return pd.DataFrame(rows, columns=["field", "patients", "% of reports", "values", "accuracy"])


def _are_asked_for(study: Any) -> bool:
    return bool(study.cohort.fields or _named(study.params))


@section("15_fields", "Fields of the reports", needs=[field_sheets], applies=_are_asked_for)
def fields(fields: Fields, page: Page) -> None:
    """Stage, grade, nodes and invasion, read from the reports. Counts alone: evidence is text."""
    from recap_lib import plots

    page.file("fields.csv", fields.table.reset_index())
    page.say(f"{len(fields.texts):,} reports were read into fields.csv. fields/ has the evidence.")
    page.warn(fields.warnings() + [s for sheet in fields.sheets.values() for s in sheet.warnings()])
    coverage = field_coverage(fields)
    caption = "The share of reports that gave each field. The others do not state it, or unclearly."
    page.figure(plots.field_coverage(coverage), "coverage", caption)
    page.table(coverage, "counts", "The same, with the accuracy in a checked random sample.")
