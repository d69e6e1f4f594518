"""What a time and an event measure, and the words for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

OVERALL = "overall survival"
# By what a column's name holds. The first that matches counts.
OF_COLUMN = {
    "pfi": "progression-free interval",
    "pfs|progression.?free": "progression-free survival",
    "dfi": "disease-free interval",
    "dfs|disease.?free": "disease-free survival",
    "dss|css|(disease|cancer).?specific": "disease-specific survival",
    "rfs|(recurrence|relapse).?free": "recurrence-free survival",
    "efs": "event-free survival",
    "d?mfs": "metastasis-free survival",
    "ttp|[a-z]*progress[a-z]*": "progression",
    "ttr|[a-z]*(recurr|relapse)[a-z]*": "recurrence",
    "metastas[ie]s": "metastasis",
    "os|vital.?status|overall.?survival": OVERALL,
}


@dataclass(frozen=True)
class Endpoint:
    """Overall survival speaks of deaths. Any other speaks of events, beside its name."""

    name: str = OVERALL

    @classmethod
    def named(cls, name: str) -> "Endpoint":
        """An abbreviation such as PFI is spelt out."""
        if re.fullmatch(r"(overall.?)?survival( \(os\))?|death", name, re.IGNORECASE):
            return cls()
        return (len(name) <= 4 and cls.of_column(name.lower())) or cls(name)

    @classmethod
    def of_column(cls, column: str) -> "Endpoint | None":
        for pattern, name in OF_COLUMN.items():
            if re.search(rf"(?<![a-z])({pattern})(?![a-z])", column.lower()):
                return cls(name)
        return None

    @classmethod
    def of_cohort(cls, cohort: Mapping[str, Any]) -> "Endpoint":
        """From the key `endpoint`, or else from the names in `columns`."""
        if name := cohort.get("endpoint"):
            return cls.named(name)
        chosen = cohort.get("columns", {})
        outcome = ("event", "censored", "time_days", "time_months", "time_years")
        return next(filter(None, (cls.of_column(chosen.get(ours, "")) for ours in outcome)), cls())

    @classmethod
    def of_table(cls, rows: pd.DataFrame) -> "Endpoint":
        """Predictions and curves have a column `endpoint`, unless it is overall survival."""
        return cls(str(rows["endpoint"].iloc[0])) if "endpoint" in rows and len(rows) else cls()

    @property
    def column(self) -> dict[str, str]:
        return {} if self.is_death else {"endpoint": self.name}

    @property
    def is_death(self) -> bool:
        return self.name == OVERALL

    @property
    def classes(self) -> tuple[str, str]:
        """By the table's `event`."""
        return "censored", "died" if self.is_death else "event"

    @property
    def event(self) -> str:
        return "death" if self.is_death else "event"

    @property
    def had_event(self) -> str:
        return "died" if self.is_death else "had an event"

    @property
    def event_free(self) -> str:
        return "alive" if self.is_death else "event-free"

    @property
    def aside(self) -> str:
        """To follow one of those words."""
        return "" if self.is_death else f" ({self.name})"

    @property
    def competing_risks(self) -> str:
        """A sentence, unless any death is an event."""
        return (
            "Mortality from other causes is a competing risk that counts as censoring here, so "
            "Kaplan-Meier curves and predicted risks overstate the cumulative incidence."
        ) * (not self.is_death and not self.name.endswith("free survival"))

    @property
    def sentence(self) -> str:
        return "" if self.is_death else f"The endpoint is {self.name}."


DEATH = Endpoint()
