"""The pseudo-prompt of Table 9: age, sex, specimen site and the redacted description."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from recap_lib.reports.language import is_english
from recap_lib.reports.redact import Redactor
from recap_lib.reports.sections import microscopic_description, morphology_sentences
from recap_lib.reports.whole import report_at_surgery

SOURCES: dict[str, Callable[..., str]] = {
    "microscopic": partial(report_at_surgery, select=microscopic_description),
    "morphology": partial(report_at_surgery, select=morphology_sentences),
    "whole": report_at_surgery,
}


@dataclass(frozen=True)
class PatientPrompt:
    selected: str  # what was taken from the report
    description: str  # the same, redacted; empty if the report gave nothing
    demographics: str  # the prompt of a patient without a report
    prompt: str


def build_prompt(
    report: str,
    age: float,
    sex: str,
    specimen: str,
    source: str,
    redact: Redactor,
    names: Sequence[str] = (),
) -> PatientPrompt:
    """Leaves out whatever is unknown. The hospital is never part of a prompt, nor are the
    patient's `names`; nor is a report in another language, which cannot be redacted."""
    selected = SOURCES[source](report, names=names) if is_english(report) else ""
    description = redact(selected)
    years = "" if math.isnan(age) else f"{int(age)}-year-old"
    person = " ".join(filter(None, [years, redact(sex)]))
    site = redact(specimen).rstrip(".")
    demographics = " ".join(f"{part}." for part in (person, site and f"Specimen: {site}") if part)
    prompt = f"{demographics} {description}".strip()
    # So that prompts.csv holds a prompt exactly, none may start as a spreadsheet's formula does.
    return PatientPrompt(selected, description, demographics, re.sub(r"^[\s=+@-]+", "", prompt))
