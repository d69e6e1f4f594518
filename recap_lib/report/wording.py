"""Sentences are written for cohorts in which each patient is one case."""

import re

# Not in an id, such as patient-7 or `patient 7`.
_PATIENT = re.compile(r"(?<!by )(?<!whole )(?<!different )\b[Pp]atient(?=s\b|\b(?![-./]\w| \d))")


def as_cases(text: str) -> str:
    """For a cohort in which a patient has several cases. What is meant of people says "by
    patient", "whole patients" or "different patients", and stays."""
    return _PATIENT.sub(lambda word: "Case" if word[0].istitle() else "case", text)
