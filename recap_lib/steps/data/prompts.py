"""Step 03: each patient's redacted prompt."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property

import pandas as pd

from recap_lib.core.code import code_key
from recap_lib.core.errors import format_list
from recap_lib.core.progress import track
from recap_lib.core.step import step
from recap_lib.core.store import Store
from recap_lib.params import Params
from recap_lib.report.section import Page, section
from recap_lib.reports import whole
from recap_lib.reports.language import is_english
from recap_lib.reports.markers import tested
from recap_lib.reports.prompt import build_prompt
from recap_lib.reports.redact import ListRedactor, Redactor
from recap_lib.reports.sections import split_sections
from recap_lib.steps.data.patients import Patients, patients

WHOLE_HOLDS_ANSWER = (
    "prompt.source is whole, which is meant for an outcome that comes after the report. Here the "
    "report may state the answer. The diagnosis and the stage are still redacted, but sizes, "
    "stains and comments give them away. Unless the reports cannot hold this label, use "
    "microscopic or morphology."
)


@dataclass(frozen=True)
class Redaction:
    """What is removed beside the built-in terms. It is the same for every patient, whatever their
    label, and for every selection of one table."""

    asked_for: list[str]  # in `cohort.redact`
    class_words: list[str]
    hospitals: list[str]
    tests: list[str]  # patterns for the markers or the grade that the label is the result of


@dataclass(frozen=True)
class Prompts:
    """They are built when the `table` is first needed."""

    patients: Patients
    source: str
    redaction: Redaction
    store: Store

    @property
    def keeps_diagnosis(self) -> bool:
        """Type and stage are fair input where the whole report is read for a later outcome."""
        return self.source == "whole" and not self.patients.task.report_holds_answer

    @property
    def terms(self) -> list[str]:
        class_words = () if self.keeps_diagnosis else self.redaction.class_words
        return words(self.redaction.asked_for, class_words)

    @cached_property
    def redact(self) -> Redactor:
        """The function that redacts this cohort's text."""
        names, tests = self.redaction.hospitals, self.redaction.tests
        if self.keeps_diagnosis:
            return ListRedactor(self.terms, names, tests=tests)
        return Redactor(self.terms, names, tests=tests, even_if_generic=self.redaction.asked_for)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per patient. `selected` is the text taken from the report, `description` the same
        after redaction, `demographics` the prompt without it, and `prompt` what the encoder gets.
        """
        people, texts = self.patients.table, self.patients.reports
        names = self.patients.source.own_names()
        inputs = [
            (texts.get(row.Index, ""), row.age, row.sex, row.specimen, names[row.Index])
            for row in people.itertuples()
        ]

        def build() -> list[dict[str, str]]:
            return [
                asdict(build_prompt(text, age, sex, site, self.source, self.redact, own))
                for text, age, sex, site, own in track(inputs, "Reading reports", len(inputs))
            ]

        code = code_key(build_prompt, Redactor, ListRedactor)
        given = self.source, asdict(self.redaction), self.keeps_diagnosis, inputs
        return pd.DataFrame(self.store.cached("prompts", code, given, build), people.index)

    def files(self) -> dict[str, pd.DataFrame]:
        return {"prompts.csv": self.table["prompt"].reset_index()}

    @property
    def coverage(self) -> pd.DataFrame:
        """Per class, how many prompts hold report text, and why the others do not."""
        people = self.patients.table
        kinds = ["with a description", "report without usable text", "no report"]
        kind = pd.Series(kinds[2], people.index).mask(people["report"], kinds[1])
        kind = kind.mask(self.table["description"] != "", kinds[0])
        counts = pd.crosstab(people["label"].replace("", "unlabelled"), kind)
        return counts.reindex(columns=kinds, fill_value=0).rename_axis(columns=None).reset_index()

    def why_no_text(self, case_id: str) -> str:
        """Why a patient's prompt holds nothing of a report; "" if it does."""
        self.patients.check(case_id)
        report, row = self.patients.reports.get(case_id, ""), self.table.loc[case_id]
        reasons = {
            "has no report": not report,
            "has a report that is not in English": not is_english(report),
            f"has a report without text for prompt.source: {self.source}": not row["selected"],
            "has nothing left of their report after redaction": not row["description"],
        }
        return next((f"{case_id} {why}." for why, holds in reasons.items() if holds), "")

    def language_warnings(self) -> list[str]:
        texts, cases = self.patients.reports, self.patients.table.index
        foreign = [case for case in cases if not is_english(texts.get(case, ""))]
        warning = (
            f"The reports of {len(foreign):,} patients are not in English, so they cannot be "
            f"redacted, and their prompts hold only demographics: {format_list(foreign)}. "
            "Translate them."
        )
        return [warning] if foreign else []

    def caveats(self) -> list[str]:
        reads_whole = self.source == "whole" and bool(self.patients.reports)
        holds_answer = reads_whole and not self.keeps_diagnosis
        return [WHOLE_HOLDS_ANSWER] * holds_answer + self.language_warnings()

    def warnings(self) -> list[str]:
        if self.source == "whole":
            return self.caveats()
        if self.source == "morphology":
            return [
                *self.caveats(),
                "These prompts include text written at sign-out. Read the audit before the scores.",
            ]
        described = self.table["description"][self.patients.table["report"]] != ""
        warning = (
            f"Only {described.sum()} of {len(described)} reports have a microscopic section, so "
            "they can guide little. If they describe the tissue elsewhere, set prompt.source to "
            "morphology."
        )
        return self.caveats() + ([warning] if described.mean() < 0.5 else [])

    def example_patient(self) -> str:
        """One to show: by preference, one whose text is short and was changed by redaction."""
        length = self.table["selected"].str.len()
        unchanged = length - self.table["description"].str.len() < 8
        order = pd.DataFrame({"none": length == 0, "same": unchanged, "far": (length - 300).abs()})
        return order.sort_values([*order], kind="stable").index[0]

    def sections(self, case_id: str) -> pd.DataFrame:
        """One report as the parser sees it."""
        self.patients.check(case_id)
        rows = map(asdict, split_sections(self.patients.reports.get(case_id, "")))
        return pd.DataFrame(rows, columns=["kind", "heading", "text"])


@step(
    needs=[patients],
    settings=["prompt", "cohort.redact", "cohort.classes"],
    writes=Prompts.files,
)
def prompts(patients: Patients, params: Params, store: Store) -> Prompts:
    """Take each report's description, and redact it."""
    cohort, task, asked = params.cohort, patients.task, words(params.cohort.redact)
    known = patients.table.index if patients.holdout else None  # no held-out label may count
    labels = patients.source.read.names_in("label", known) if task.labels_are_names else ()
    classes = words(labels, patients.cohort.order, cohort.classes)
    class_words = words(classes, *cohort.classes.values())
    stated = [patients.cohort.columns.get("label", ""), *cohort.redact]
    if task.reads_follow_up:  # its label only selects patients
        tests = tested(cohort.redact, ())
    else:
        tests = tested([*stated, *class_words], classes, stated)
    redaction = Redaction(asked, class_words, hospital_names(patients), tests)
    return Prompts(patients, params.settings.prompt.source, redaction, store)


def words(*lists: Iterable[str]) -> list[str]:
    return sorted({word for given in lists for word in given} - {""})


def hospital_names(patients: Patients) -> list[str]:
    return words(patients.source.read.names_in("hospital"))


def what_whole_keeps(prompts: Prompts, max_tokens: int) -> str:
    texts = prompts.patients.reports.values()
    kept = prompts.table["description"].str.len().sum() / max(1, sum(map(len, texts)))
    return (
        f"{sum(map(whole.has_later_part, texts))} of {len(texts)} reports lost an addendum or "
        f"another later part, and {kept:.0%} of all text is kept. Models of words read all of "
        f"that; models of tokens read only a prompt's first {max_tokens} tokens (text.max_tokens)."
    )


@section(
    "03_reports",
    "Reports",
    needs=[prompts],
    settings=["text"],
    applies=lambda study: study.may_read_reports,
)
def reports(prompts: Prompts, params: Params, page: Page) -> None:
    """Sections, redaction and prompts."""
    from recap_lib import plots

    page.warn(prompts.patients.cell_warnings("age") + prompts.warnings())
    bare = prompts.table["description"] == ""
    page.say(
        f"{bare.sum()} of {len(bare)} patients have no usable section and keep only demographics."
    )
    if prompts.source == "whole":
        page.say(what_whole_keeps(prompts, params.settings.text.max_tokens))
    caption = "What each patient's prompt is made from."
    page.figure(plots.coverage(prompts.coverage), "coverage", caption)
    page.table(prompts.coverage, "counts", "The same, in numbers.")
