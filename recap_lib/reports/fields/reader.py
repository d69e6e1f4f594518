"""Every field by name, and a table of them from many reports."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pandas as pd

from recap_lib.core import limits
from recap_lib.core.errors import RecapError
from recap_lib.core.progress import track
from recap_lib.params.fields import OwnField, own_fields
from recap_lib.reports.fields import findings, grading, measures, staging
from recap_lib.reports.fields.inferring import infer as infer_levels
from recap_lib.reports.fields.nodes import count_nodes
from recap_lib.reports.fields.text import Report, Statement
from recap_lib.reports.language import is_english
from recap_lib.reports.phrases import Phrases
from recap_lib.reports.vocabulary import pattern
from recap_lib.reports.whole import BETWEEN_REPORTS

COLUMNS = ["case_id", "field", "value", "source", "probability", "evidence"]
ANSWERS = findings.ABSENT, findings.PRESENT


class Field(NamedTuple):
    read: Callable[[Report], Statement | None]
    levels: Sequence[str] = ()  # none for a number
    inferred: bool = False  # whether a classifier is asked where a report does not state it


_nodes = lru_cache(maxsize=1)(count_nodes)


def _n(report: Report) -> Statement | None:
    """Without a stated one, N0 if all nodes are free. N1 to N3 need each organ's own table."""
    if (stated := staging.category(report, "N")) or not (positive := _nodes(report)[0]):
        return stated
    named = report.find(pattern("deposits"))
    deposits = named and findings.presence(report, pattern("deposits"))
    is_free = positive.value == "0" and (not named or (deposits and deposits.value == ANSWERS[0]))
    return Statement("N0", positive.evidence) if is_free else None


def _category(letter: str, digits: Sequence[str]) -> list[str]:
    return [f"{letter}{digit}{sub}" for digit in digits for sub in ("", *"abcd", "mi")]


def _invasion(name: str, code: str) -> Field:
    return Field(partial(findings.presence, name=pattern(name), code=code), ANSWERS, True)


STAGES = [
    g + sub
    for g in ("0", "I", "II", "III", "IV")
    for sub in ("", *"ABC", "A1", "A2", "A3", "B1", "B2", "B3", "C1", "C2", "C3")
]
FIELDS = {
    "t": Field(
        partial(staging.category, letter="T"), ["Ta", "Tis", *_category("T", "01234")], True
    ),
    "n": Field(_n, _category("N", "0123"), True),
    "m": Field(partial(staging.category, letter="M"), _category("M", "01")),
    "stage": Field(staging.stage, STAGES),
    "grade": Field(grading.grade, ["G1", "G2", "G3", "G4", "low", "high"], True),
    "gleason": Field(grading.gleason, [f"{a}+{b}" for a in "12345" for b in "12345"]),
    "grade_group": Field(grading.grade_group, [*"12345"]),
    "size_mm": Field(measures.size_mm),
    "nodes_positive": Field(lambda report: _nodes(report)[0]),
    "nodes_examined": Field(lambda report: _nodes(report)[1]),
    "lymphovascular_invasion": _invasion("lymphovascular_invasion", "[LV]"),
    "perineural_invasion": _invasion("perineural_invasion", "Pn"),
    "margins": Field(findings.margins, [findings.NEGATIVE, findings.POSITIVE], True),
}


def all_fields(own: Mapping[str, OwnField]) -> dict[str, Field]:
    """One of the user's replaces a built-in one of its name."""
    return FIELDS | {name: _own(field) for name, field in own.items()}


def _own(field: OwnField) -> Field:
    if field.classes:
        return Field(
            partial(findings.category, phrases=Phrases(field.classes)), [*field.classes], True
        )
    pieces = (re.findall(r"[^\W\d_]+|\d+|\+", phrase) for phrase in field.present or field.number)
    forms = (r"\W{0,2}".join(map(re.escape, words)) for words in pieces)
    name = re.compile(
        rf"(?i)(?<!\w)(?:{'|'.join(sorted(forms, key=len, reverse=True))})s?(?!\w)".replace(
            "tumor", "tumour"
        ).replace("tumour", "tumou?r")
    )
    if field.present:
        return Field(partial(findings.presence, name=name), ANSWERS, True)
    return Field(partial(measures.number, name=name, unit=field.unit))


def stated_values(texts: Mapping[Any, str], fields: Mapping[str, Field]) -> list[tuple[Any, ...]]:
    """Rows under COLUMNS."""
    rows = []
    for case, text in track(texts.items(), "Reading fields", len(texts)):
        what = f"The report of '{case}' has too many characters"
        limits.check(len(text), limits.REPORT_CHARACTERS, what, "Keep the pathology report alone.")
        report = Report(text if is_english(text) else "")
        for name, field in fields.items():
            if found := field.read(report):
                rows.append((case, name, found.value, "stated", 1.0, found.evidence))
    return rows


def read_fields(
    texts: pd.Series | Mapping[Any, str],
    *,
    fields: Mapping[str, Any] | None = None,
    infer: bool = False,
) -> pd.DataFrame:
    """A row for each value that a report states, with its sentence. `texts` are by `case_id`.

    `fields` adds your own, as `cohort.fields` does. With `infer`, a report that does not state a
    field gets a row for each of its levels, the likeliest first, with that level's probability.
    """
    if not isinstance(texts, pd.Series | Mapping):
        raise RecapError(
            f"read_fields got a {type(texts).__name__}. Give reports by case_id, such as "
            'table.set_index("case_id")["text"].'
        )
    given = pd.Series(texts, dtype=object).dropna().astype(str)
    by_case = given.groupby(level=0, sort=False).agg(BETWEEN_REPORTS.join)
    chosen = all_fields(own_fields(fields or {}))
    table = pd.DataFrame(stated_values(by_case.to_dict(), chosen), columns=COLUMNS)
    return with_inferred(table, by_case, chosen) if infer else table


def with_inferred(
    stated: pd.DataFrame, texts: pd.Series, fields: Mapping[str, Field]
) -> pd.DataFrame:
    names = [name for name, field in fields.items() if field.inferred]
    readable = texts[texts.map(lambda text: bool(text.strip()) and is_english(text)).astype(bool)]
    rows = [(*row[:3], "inferred", row[3], "") for row in infer_levels(stated, readable, names)]
    return pd.DataFrame([*stated.itertuples(index=False), *rows], columns=COLUMNS)
