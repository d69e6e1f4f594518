"""T, N, M and the stage group, where a report states them."""

import re

from recap_lib.reports.fields.text import NOT_OF_THIS, Report, Statement, leading
from recap_lib.reports.vocabulary import pattern

# OCR reads 0 as O and 1 as l or I, and runs the three together: pT3bNOMX.
_DIGITS = str.maketrans("oqli", "0011")
_SUB = (
    r"(?:(?! [cC]M) ?"
    r"(?P<sub>(?i:mi(?=c?\b|cro))|[a-d](?![a-mq-z])|[A-D](?![A-FH-KOQS-Za-z]))[12]?)?"
)
_P = r"(?P<p>(?<![A-Za-z])(?:[yYrm]{0,2}|M(?=PT))(?:[pP] ?|(?i:sn)(?=N)|[on](?=T\d[a-d]? ?N)))?"
_WORDS = r"(?:\([mM]\))?(?:(?: (?i:stage|category)(?:,? (?i:pathologic\w*))?)? ?:)? ?"
_ENDS = r"(?![a-mq-z\d%]|[A-FH-KOQS-UW-Z]|[.,]\d+ ?[cm]m|-\d)"
_LEVELS = {
    "T": "[0-4l]|i(?=[ac]\\b)|I(?=[cN]|\\b)|(?<=T)(?:is|a)|(?<=[pP]T)(?:IS|A)\\b",
    "N": "[0-3OoQlI]",
    "M": r"[01OoQl]|(?<!\dM)I\b",
}
_PATTERNS = {
    letter: re.compile(rf"{_P}{letter}{_WORDS}(?P<level>{levels}){_SUB}{_ENDS}")
    for letter, levels in _LEVELS.items()
}
_GAP = r"(?: ?\([^()]{1,12}\))?[ ,;./:']{0,3}"
_AFTER_ANOTHER = re.compile(
    r"(?:(?<![A-OQ-Z])T ?(?:[0-4lIXx]|is)|(?<![E-OQ-Z])N ?[0-3OolIXx])"
    rf" ?(?:[a-dA-D]|mic?)?{_GAP}p?$"
)
_BEFORE_ANOTHER = re.compile(
    rf"{_GAP}[pP]? ?(?:N ?[0-3OlIXx]|M ?[01OlXx])(?![a-z]{{2}}|[A-KOQS-UW-Z])"
)
_ONE_OF_SEVERAL = re.compile(r"p?[TN]\d[a-d]?\)?(?i:,| and| or| to|/|-) ?\(?p?(?P<letter>[TN])\d")
_STAGE = re.compile(
    r"(?<![TNM] )(?i:\bp?stage(?: group(?:ing)?)?(?: \([^()]{1,25}\))?(?: is)?|FIGO(?= I+[ABC]))"
    r"[ :=]{0,3}p?(?P<level>IV|[Il]{1,3}|[0-4](?![a-c]? N))"
    r"(?:[ -]?(?P<sub>[A-Ca-c][1-3]?)(?![.)] [A-Z]{3}))?(?![\w/-]|\.\d)"
)
_GROUPS = {"0": "0", "1": "I", "2": "II", "3": "III", "4": "IV"}


def category(report: Report, letter: str) -> Statement | None:
    """The pathologist's T, N or M."""
    found = []
    for match in report.find(_PATTERNS[letter], skip=()):
        level = match["level"].lower()
        level = level if level in ("is", "a") else level.translate(_DIGITS)
        if _is_category(report, match):
            found.append(report.states(f"{letter}{level}{(match['sub'] or '').lower()}", match))
    invasive = [statement for statement in found if statement.value not in ("Tis", "Ta")]
    return leading(invasive or found, lambda value: value[:2])


def _is_category(report: Report, match: re.Match[str]) -> bool:
    """A bare `T2` may be a block, and `NO` a word. Those count only beside another category, or
    after a word such as "stage"."""
    before = report.text[max(0, match.start() - 50) : match.start()]
    after = report.text[match.end() : match.end() + 30]
    near = _ONE_OF_SEVERAL.finditer(before[-12:] + match[0] + after[:12])
    is_option = any(pair[0].count(pair["letter"]) > 1 for pair in near)
    if (
        is_option
        or pattern("not_staged_before").search(before)
        or after.lower().startswith(" requires")
    ):
        return False
    if _is_not_stated(report, match):
        return False
    if match[0].strip() in ("PNI", "PMI"):  # perineural or parametrial invasion, or OCR's pN1
        is_staged = _BEFORE_ANOTHER.match(after) or pattern("staged_before").search(before)
        follows = _AFTER_ANOTHER.search(before) and "PT" in before[-20:]  # in capitals too
        return bool(is_staged or follows) and not pattern("answer_after").match(after)
    if report.part(match.start()) == "history":  # which runs on where it is the only heading
        is_only_heading = all(kind in ("text", "history") for kind, _, _ in report.parts)
        is_field = after.startswith(":") or pattern("staging_line").search(before)
        return bool(match["p"] and (is_only_heading or is_field))
    if match["p"]:
        return True
    if (other := _AFTER_ANOTHER.search(before)) and match[0][0] not in ("T", other[0][0]):
        return True
    if before[-1:].isalnum():
        return False
    if match[0][0] != "M" and "I" not in match[0] and _BEFORE_ANOTHER.match(after):
        return True
    is_word = match["level"] in "OoQI" and re.match(r" ?[A-Za-z]{2}", after)
    return not is_word and bool(
        "stage" in match[0].lower() or pattern("staged_before").search(before)
    )


def _is_not_stated(report: Report, match: re.Match[str]) -> bool:
    is_doubted = pattern("doubted_stage").match(report.text, match.end())
    return bool(is_doubted) or report.status(match) in NOT_OF_THIS


def stage(report: Report) -> Statement | None:
    """Only as stated: each organ has its own table."""
    found = []
    for match in report.find(_STAGE):
        before, after = report.around(match)
        is_named = match["sub"] or re.search(r"pathologic\w* $|ajcc|tnm|figo|summary", before)
        if (match["level"].isdigit() and not is_named) or _is_not_stated(report, match):
            continue
        is_other = pattern("other_stages").search(before[-60:] + after[:30])
        if not (is_other or pattern("not_staged_before").search(before[-50:])):
            level = _GROUPS.get(match["level"], match["level"].replace("l", "I"))
            found.append(report.states(level + (match["sub"] or "").upper(), match))
    return leading(found, lambda value: re.sub("[A-C].*", "", value))
