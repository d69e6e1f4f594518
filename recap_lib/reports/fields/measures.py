"""Numbers: the tumour's size, and any that the user names."""

import re

from recap_lib.reports.fields.text import DOUBTS, Report, Statement, agreed, highest
from recap_lib.reports.vocabulary import pattern

MAX_SIZE_MM = 500
_NUMBER = r"(?<![\w.,])(?:\d{1,3}(?: ?[.,]\d{1,2}|\. \d(?= ?[xcX]))?|\.\d)"
_SIZE = re.compile(
    rf"(?i){_NUMBER}(?:(?: ?[cm]m)?\.? ?(?:[x\u00d7]|by)\.? ?"
    r"\d{0,3}(?: ?[.,] ?)?\d{1,2}){0,2}\.?[ -]?(?P<unit>[cem]m|(?:centi|milli)met(?:er|re)s?)\b"
)
_MM_IN = {"mm": 1, "cm": 10}


def size_mm(report: Report) -> Statement | None:
    """The largest tumour's greatest dimension: from a checklist's field, else from the diagnosis,
    else from the gross description."""
    found: dict[int, list[Statement]] = {}
    for match in report.find(_SIZE, skip=("history", "frozen section")):
        before, after = report.around(match)
        lead = report.text[max(0, match.start() - 100) : match.start()]
        sides = re.findall(r"\d*\.?\d+", re.sub(r" ?[.,] ?(?=\d)", ".", match[0]))
        size = max(map(float, sides)) * (1 if match["unit"].lower()[0] == "m" else 10)
        if not 0 < size <= MAX_SIZE_MM or pattern("not_size_after").match(after):
            continue
        if named := pattern("size_fields").search(lead):
            rank = 0
        elif pattern("not_size_before").search(before):
            continue
        elif pattern("size_before").search(before) or pattern("size_after").match(after):
            rank = 1 + (report.part(match.start()) == "gross")
        else:
            continue
        found.setdefault(rank, []).append(
            report.states(f"{size:g}", match, len(named[0]) if named else 0)
        )
    return highest(found[min(found)], float) if found else None


def number(report: Report, name: re.Pattern[str], unit: str) -> Statement | None:
    """The one that follows its name, with its `unit` if it has one. A bound or a range is none."""
    units = "|".join(_MM_IN) if unit in _MM_IN else re.escape(unit)
    follows = re.compile(
        r"(?i)(?: ?\([^()]*\))?(?P<lead>[^\d.;\n]{0,40}?)(?P<value>(?<![a-z])\d*[.,]?\d+)"
        rf"(?P<range> ?%? ?(?:-|to|/) ?\d[\d.]*)? ?(?P<unit>{units})(?![a-z\d])"
    )
    found = []
    for match in report.find(name):
        said = follows.match(report.text, match.end())
        if (
            said
            and not pattern("other_subject").search(said["lead"])
            and report.status(match) not in DOUBTS
        ):
            value = float(said["value"].replace(",", "."))
            value *= _MM_IN.get(said["unit"].lower(), 1) / _MM_IN.get(unit, 1)
            inexact = said["range"] or pattern("bound_before").search(said["lead"])
            found.append(report.states("" if inexact else f"{value:g}", match, after=len(said[0])))
    return agreed(found)
