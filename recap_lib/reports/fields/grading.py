"""The tumour's grade, and the prostate's Gleason patterns and grade group."""

import re
from collections.abc import Callable
from functools import lru_cache

from recap_lib.reports.fields.text import (
    DOUBTS,
    MOST_MENTIONS,
    Report,
    Statement,
    agreed,
    current,
    highest,
    leading,
)
from recap_lib.reports.gleason import gleason_scores
from recap_lib.reports.mentions import EARLY_PARTS
from recap_lib.reports.vocabulary import pattern

_LEVELS = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "well": 1, "mod": 2, "poor": 3, "un": 4}
_LEVEL = r"(?:iv|[il1]{1,3}|[2-4])"  # OCR reads II as 11 or ll
_RANGE = rf"(?P<range> ?(?:-|to|or|and) ?(?:g|grade)? ?{_LEVEL}\b(?![.,]\d| ?[cm]m))?"
_DEGREE = r"(?:well|mod|poor)\w*"
# In order of preference.
_GRADES = [
    re.compile(
        r"(?i)(?<!low.)(?<!high.)(?:\bgrade(?![a-z])(?: ?\([^()]{1,40}\)|\))?(?: is)?[ :;=.]{0,4}"
        r"(?:grade |g ?)?|\b(?:figo(?= [1-3])|isup|fuhrman) |(?-i:(?<![\w-])(?:NH)?(?P<code>G) ?))"
        rf"(?P<level>{_LEVEL})(?:(?<=3)[ab])?\b(?![.,]\d| ?[cm]m| ?\+| ?%| i+\b){_RANGE}"
    ),
    re.compile(
        rf"(?i)\b(?P<level>well|mod|poor|un(?=\W?diff))\w*?(?: well)?"
        rf"(?P<range>\W{{1,3}}(?:(?:to|and)\W{{1,3}})?{_DEGREE})?\W{{0,3}}differ[ae]nt"
        r"|\bdifferentiation(?: by [a-z ]{1,20})?: (?P<after>well|mod|poor)\w*\."
    ),
    re.compile(
        r"(?i)\b(?:(?P<level>low|high)(?P<range> (?:to|and) \w+)?\W{1,2}grade\b"
        r"|grade\W{1,3}(?P<after>low|high)\b)"
    ),
]
_GROUP = re.compile(r"(?i)\b(?:grade group|(?-i:GG))[ :=]{0,3}([1-5]|iv|v|i{1,3})\b(?! ?- ?\d\b)")
_SECTION = re.compile(".+")


def grade(report: Report) -> Statement | None:
    """A numbered grade; else the differentiation; else a nuclear grade; else low or high.

    Of two the higher counts. A range is none, and three are a form's options.
    """
    found: dict[float, list[Statement]] = {}
    for rank, wanted in enumerate(_GRADES):
        for match in report.find(wanted):
            before, said = report.around(match)[0], match.groupdict()
            if not _is_grade(report, match):
                continue
            level = (said["level"] or said["after"]).lower()
            value = level if rank == 2 else f"G{_number(level)}"
            place = 1.5 if pattern("nuclear_grade").search(before) else rank
            found.setdefault(place, []).append(report.states("" if said["range"] else value, match))
    best = current(found[min(found)]) if found else []
    levels = {statement.value for statement in best}
    return (
        None if "" in levels or len(levels) > 2 else highest(best, lambda v: v.replace("low", ""))
    )


def _is_grade(report: Report, match: re.Match[str]) -> bool:
    """Of the tumour: not another lesion's, a block's name, or a range that defines "low grade"."""
    before, after = report.around(match)
    if pattern("not_grade_before").search(before) or pattern("not_grade_after").match(after):
        return False
    nearby = f"{before[-40:]}@{after[:30]}"
    if match.groupdict().get("code") and not pattern("grade_code").search(nearby):
        return False
    if match["range"]:
        return not re.search(r"(?:low|high).grade \($", before)
    return report.status(match) not in (*DOUBTS, "negated")


def _number(level: str) -> int:
    return int(level) if level in "2345" else _LEVELS.get(level) or len(level)


@lru_cache(maxsize=1)
def gleason(report: Report) -> Statement | None:
    """A biopsy's score in the history does not count, unless it is a checklist's."""
    found = {}
    for section in report.find(_SECTION, skip=()):
        for score in gleason_scores(section[0]):
            start, end = section.start() + score.start, section.start() + score.end
            match = _SECTION.match(report.text, start, end)
            assert match
            if report.part(start) not in EARLY_PARTS or ":" in match[0]:
                found[match] = f"{score.primary}+{score.secondary}"
    return _of_the_case(report, found, _group_of)


def _of_the_case(
    report: Report, values: dict[re.Match[str], str], level: Callable[[str], int]
) -> Statement | None:
    """The overall one; else of biopsies the highest. A comment may only list the grades."""
    if len(values) > MOST_MENTIONS:
        return None
    own = [match for match in values if report.status(match) != "an earlier diagnosis"]
    own = [match for match in own if report.part(match.start()) != "comment"] or own
    overall = [match for match in own if pattern("overall_before").search(report.around(match)[0])]
    found = [report.states(values[match], match) for match in own]
    if overall and not any(statement.revises for statement in found):
        return leading((report.states(values[match], match) for match in overall), level)
    is_resection = found and report.find(pattern("resection"), skip=("history", "comment"))
    return (leading if is_resection else highest)(found, level)


def _group_of(score: str) -> int:
    total = int(score[0]) + int(score[-1])
    return 1 if total < 7 else 2 + (score[0] > "3") if total == 7 else min(5, total - 4)


def grade_group(report: Report) -> Statement | None:
    """It follows from the Gleason patterns. If one is stated too, both must agree."""
    named = {match: str(_number(match[1].lower())) for match in report.find(_GROUP)}
    found = [_of_the_case(report, named, int)]
    if score := gleason(report):
        found.append(Statement(str(_group_of(score.value)), score.evidence))
    return agreed(statement._replace(revises=False) for statement in found if statement)
