"""Numbers: the tumour's size, and any that the user names."""

import re

from recap_lib.reports.fields.text import DOUBTS, Report, Statement, agreed, highest
from recap_lib.reports.vocabulary import pattern

MAX_SIZE_MM = 500
_NUMBER = r"(?<![\w.,])(?:\d{1,3}(?: ?[.,]\d{1,2}|\. \d(?= ?[xcX]))?|\.\d)"
_UNIT = r"(?:[cem]m|(?:centi|milli)met(?:er|re)s?)\b"
_ONE_SIZE = (
    rf"{_NUMBER}(?:(?: ?[cm]m)?\.? ?(?:[x\u00d7]|by)\.? ?"
    rf"\d{{0,3}}(?: ?[.,] ?)?\d{{1,2}}){{0,2}}\.?[ -]?{_UNIT}"
)
_SIZE = re.compile(rf"(?i){_ONE_SIZE}(?:(?:, {_ONE_SIZE}){{0,4}},? and {_ONE_SIZE})?")
_SIDE = re.compile(r"(\d*\.?\d+)(?=.*?([cem])(?:m|enti|illi))")  # and the next unit
_MM_IN = {"mm": 1, "cm": 10}


def size_mm(report: Report) -> Statement | None:
    """The largest tumour's greatest dimension: from a checklist's field, else from the diagnosis,
    else from the gross description. In each, a cancer's comes before a hamartoma's, say."""
    found: dict[float, list[Statement]] = {}
    for match in report.find(_SIZE, skip=("history", "frozen section")):
        before, after = report.around(match)
        lead = report.text[max(0, match.start() - 100) : match.start()]
        if before in ("size: ", "greatest dimension: "):  # of what the line above names
            before = lead.lower().replace("greatest dimension", "size")
        sides = _SIDE.findall(re.sub(r"(?<!m) ?[.,] ?(?=\d)", ".", match[0].lower()))
        size = max(float(side) * (1 if unit == "m" else 10) for side, unit in sides)
        if not 0 < size <= MAX_SIZE_MM or pattern("not_size_after").match(after):
            continue
        if pattern("size_in_node").search(f"{before[-60:]}@{after[:60]}"):
            continue
        if named := pattern("size_fields").search(lead):
            rank = 0.0
        elif pattern("not_size_before").search(before):
            continue
        elif pattern("size_before").search(before) or pattern("size_after").match(after):
            rank = 1 + (report.part(match.start()) == "gross")
            rank += bool(pattern("maybe_benign").search(before + after[:30])) / 2
        else:
            continue
        said = report.states(f"{size:g}", match, len(named[0]) if named else 0)
        found.setdefault(0 if said.revises else rank, []).append(said)
    return highest(found[min(found)], float) if found else None


def number(report: Report, name: re.Pattern[str], unit: str) -> Statement | None:
    """The one that follows its name, with its `unit` if it has one. A bound or a range is none."""
    units = "|".join(_MM_IN) if unit in _MM_IN else re.escape(unit).replace("%", "%|per ?cent")
    follows = re.compile(
        r"(?i)(?: ?\([^()]{0,60}\))?(?P<lead>[^\d.;\n]{0,40}?)"
        r"(?P<value>(?<![a-z])\d{0,9}[.,]?\d{1,9})(?P<range> ?%? ?(?:-|to|and|/) ?\d[\d.]*)?"
        rf" ?(?P<unit>{units})(?![a-z\d])(?P<bound> or (?:more|less|\w+er)\b)?"
    )
    found = []
    for match in report.find(name):
        said = follows.match(report.text, match.end())
        if not said or pattern("other_subject").search(said["lead"]):
            continue
        if report.status(match) not in DOUBTS or "to" in said["lead"].lower().split():
            value = float(said["value"].replace(",", "."))
            value *= _MM_IN.get(said["unit"].lower(), 1) / _MM_IN.get(unit, 1)
            inexact = said["range"] or said["bound"] or pattern("bound_before").search(said["lead"])
            found.append(report.states("" if inexact else f"{value:g}", match, after=len(said[0])))
    return agreed(found)
