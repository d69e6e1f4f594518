"""What each patient's report can teach a slide space."""

from dataclasses import dataclass
from functools import cached_property

from recap_lib.core.code import code_key
from recap_lib.core.progress import track
from recap_lib.core.step import step
from recap_lib.core.store import Store
from recap_lib.reports.topics import Topics, topics
from recap_lib.stats.space import COMMON, terms_of
from recap_lib.steps.data.patients import Patients, patients

FEWEST_REPORTS = 4 * COMMON


@dataclass(frozen=True)
class ReportTopics:
    """They are read when first needed."""

    patients: Patients
    store: Store

    @cached_property
    def said(self) -> dict[str, Topics]:
        """By `case_id`."""
        texts = self.patients.reports

        def read() -> list[Topics]:
            return [topics(text) for text in track(texts.values(), "Reading diagnoses", len(texts))]

        rows = self.store.cached("topics", code_key(topics), [*texts.values()], read)
        return {case: Topics(*row) for case, row in zip(texts, rows, strict=True)}

    @cached_property
    def terms(self) -> dict[str, set[str]]:
        """By `case_id`, of those whose report has any."""
        return {case: terms for case, said in self.said.items() if (terms := terms_of(said))}


@step(needs=[patients])
def report_topics(patients: Patients, store: Store) -> ReportTopics:
    """Take each report's diagnoses, organ and description."""
    return ReportTopics(patients, store)
