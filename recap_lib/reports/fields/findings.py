"""What is present or absent: invasion, tumour at a margin, or a finding that the user names."""

import re

from recap_lib.reports.fields.text import DOUBTS, Report, Statement, agreed, highest
from recap_lib.reports.mentions import EARLY_PARTS, NESTED, mentions
from recap_lib.reports.phrases import Phrases
from recap_lib.reports.vocabulary import pattern

PRESENT, ABSENT = "present", "absent"
POSITIVE, NEGATIVE = "positive", "negative"
ANSWER_LENGTH = 90  # characters after a finding's name in which its answer is sought


def presence(report: Report, name: re.Pattern[str], code: str = "(?!)") -> Statement | None:
    """Present anywhere is present: another specimen, or another kind of vessel, may lack it.
    Absent needs every answer to say so. TNM has a `code` for some, as in L1."""
    found = []
    for match in report.find(name, ("history", "frozen section")):
        answer = _answer(report, match)
        if answer and not (answer.value == ABSENT and pattern("partial_names").fullmatch(match[0])):
            found.append(answer)
    coded = re.compile(
        rf"(?:(?<![A-Za-z])p?|(?<=[\dOa-c])){code}\.? ?(?:[01O](?=[LVRP]|\b)|[Il]\b)"
        r"(?![.,/-]\d| vert| lymph| node)"
    )
    for match in report.find(coded):
        if pattern("tnm_nearby").search(report.text, max(0, match.start() - 45), match.end() + 30):
            found.append(report.states(ABSENT if match[0][-1] in "0O" else PRESENT, match))
    worst = highest(found)
    return worst if worst and worst.value == PRESENT else agreed(found)


def _answer(report: Report, match: re.Match[str]) -> Statement | None:
    """Its value is "" for an answer such as "indeterminate"."""
    (before, rest), after = report.around(match), report.text[match.end() :][:ANSWER_LENGTH]
    lead = pattern("before_answer").match(after)
    assert lead  # it may be empty
    status, answer = report.status(match), after[lead.end() :]
    is_field = bool(re.search(r"[:?]", lead[0]))
    if pattern("defining").search(before) and not is_field:
        return None
    doubted = status in DOUBTS or pattern("doubted_before").search(before)
    if pattern("unknown_answer").match(answer) or (doubted and not is_field):
        return report.states("", match)
    before = pattern("not_negations").sub("", before)
    denied = status == "negated" or bool(pattern("denied_before").search(before))
    denied = denied and not pattern("own_clause").search(f"{before[-20:]}@{rest}")
    for value in (ABSENT, PRESENT):
        said = (is_field or not denied) and pattern(f"{value}_answer").match(answer)
        # After a full stop it counts only if it stands alone: OCR may so end a field's name.
        if said and ("." not in lead[0] or re.match(r"[\w ]{0,12}[.\n]", answer[said.end() :])):
            return report.states(value, match, after=lead.end() + said.end())
    alone = report.part(match.start()) == "diagnosis" and not re.search(r"\w", before + rest)
    affirmed = alone or pattern("present_before").search(before)
    affirmed = affirmed or pattern("present_after").match(rest)
    if is_field or not (denied or affirmed):
        return None
    return report.states(ABSENT if denied else PRESENT, match)


def category(report: Report, phrases: Phrases) -> Statement | None:
    """The one class that the report names, outside its early parts. It need not be a tumour's."""
    named = mentions(report.parts, phrases)
    kept = [
        m
        for m in named
        if m.name and m.part not in EARLY_PARTS and m.status not in (*DOUBTS, "negated", NESTED)
    ]
    return agreed(Statement(m.name, m.sentence, m.part == "revision") for m in kept)


def margins(report: Report) -> Statement | None:
    """Positive if any is. None if a positive margin may have been excised again."""
    found = [s for match in report.find(pattern("margin")) if (s := _margin(report, match))]
    for match in report.find(pattern("excision")):
        if not _is_other_margin(report, match):
            is_left = re.search("(?i)[12]|incomplete|not ", match[0])
            found.append(report.states(POSITIVE if is_left else NEGATIVE, match))
    worst = highest(found)
    is_positive = worst and worst.value == POSITIVE
    return None if is_positive and report.find(pattern("new_margins")) else worst


def _is_other_margin(report: Report, match: re.Match[str]) -> bool:
    """Another lesion's, a doubtful one, or one that is only advised."""
    before, after = report.around(match)
    nearby = pattern("along_with_invasive").sub("", f"{before[-60:]}@{after[:60]}")
    return bool(pattern("other_margins").search(nearby)) or report.status(match) in DOUBTS


def _margin(report: Report, match: re.Match[str]) -> Statement | None:
    before, after = report.around(match)
    if not re.search(r"\w\w", after):  # OCR ends a field's name with a full stop
        value = report.text[match.end() + 1 :][:ANSWER_LENGTH].partition(". ")[0]
        after = (
            f":{value}"
            if re.match(r"(?i)\W*(?:free|negative|(?:un)?involved|positive)", value)
            else ""
        )
    if _is_other_margin(report, match):
        return None
    denied = pattern("free_margin_before").search(before)
    free = pattern("free_margin_after").match(after)
    involved = pattern("involved_margin_after").match(after)
    involved = involved or pattern("involved_margin_before").search(before)
    # In "margin involved, nodes negative", the last word is about something else.
    if involved and not denied and (not free or re.search(r"(?:[,;]| and | but )[^:]*$", free[0])):
        return report.states(POSITIVE, match, after=len(after))
    return report.states(NEGATIVE, match, after=len(after)) if denied or free else None
