"""The ways in which tables say that a value is not known."""

import re

import pandas as pd

CELL_ERROR = r"#(N/A|VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!)"
_NOT = (
    "allowed to collect|applicable|assessable|assessed|available|collected|determined|done|"
    "evaluable|evaluated|given|known|performed|provided|recorded|reported|specified|stated|tested"
)
_UNKNOWN = re.compile(
    rf"|n ?[ad]|nan|null|unk|unknown|missing|pending|tbd|discrepancy|no (data|information|result)"
    rf"|un(available|determined|specified)|(performed but )?not ({_NOT})"
    r"|cannot be (assessed|determined|evaluated)"
)
_UNASSESSED = re.compile(r"([cpy]{0,2}[tnm]|g|r|grade|stage) ?x")  # "X" in grading and in TNM


def is_missing(cells: pd.Series) -> pd.Series:
    """`[Not Available]`, `not_reported`, `N/A`, `'--` and the like."""
    words = cells.str.lower().str.replace(r"[\s\[\]()<>_/.?'#\u2013\u2014-]+", " ", regex=True)
    return words.str.strip().str.fullmatch(_UNKNOWN) | cells.str.fullmatch(CELL_ERROR, case=False)


def is_missing_label(labels: pd.Series) -> pd.Series:
    """Also `GX` beside `G1`, and `pTX` beside `pT2`. Beside `+` or `++`, `-` is a class."""
    missing, lower = is_missing(labels), labels.str.lower()
    for label in set(lower):
        if scale := _UNASSESSED.fullmatch(label):
            level = rf"[cpy]{{0,2}}{scale[1].lstrip('cpy')} ?[\div]"
            missing |= (lower == label) & lower.str.match(level).any()
    return missing & ~((labels == "-") & labels.str.fullmatch(r"\++").any())
