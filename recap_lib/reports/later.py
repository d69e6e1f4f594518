"""The parts of a report that were written after it was first signed: addenda and review forms."""

import re
from collections.abc import Iterator

# As OCR spells them: Adderidum, ADDENDIM, Addondun, AMMENDMENT.
ADDENDUM = r"ad?d[eo](?:n|ri)[db](?:[ui][mnr]\w?|a)|am+endments?(?! *\.? *(?:of|\(CLIA))"
SUPPLEMENT = (
    r"(?:supplement(?:ary|al)?|follow.?up|additional)\.? ?"
    r"(?:(?:surgical |pathology )*report|diagnosis)"
    r"|supplement(?:ary|al) (?:findings?|examinations?|comment|note)|follow.?up findings?"
)
AMENDED = r"(?:am+ended|revised|corrected)(?: final| pathology)? (?:report|diagnosis)"
_FORM = r"diagnosis discrepancy form|missing pathology report form|pathologic diagnosis discrepancy"

_OPENING = re.compile(
    rf"(?i)\b(?:(?P<form>{_FORM})|(?P<amended>{AMENDED})"
    rf"|(?P<this>this (?=(?:{ADDENDUM}|{SUPPLEMENT})\b))?(?:{ADDENDUM}|{SUPPLEMENT}))\b"
)
# "See addendum" and "an addendum will follow" only point to one.
_POINTS_BEFORE = re.compile(
    r"(?i)\b(?:see(?: also| attached)?|an|the|as|separate|improvement)\.?\s$"
    r"|\b(?:a|in|for|(?<!start )of|to|per|and|with|review) $|\(\W{0,2}$|(?:status|amend)\W{1,3}$"
)
_POINTS_AFTER = re.compile(
    r"(?i)(?: report)?\.?\s"
    r"(?:to follow|to be|will|(?:is )?pending|present|follows\.|below|above|section)\b"
)
_STARTS_SENTENCE = re.compile(r"(?:^|[\n.:*] ?)$")

_ARTICLE = re.compile(r"(?i)\b(?:the|see|this|above|in|of|for|and) $")
_QUALIFIER = re.compile(  # of a diagnosis that is not the report's own
    r"(?i)\b(?:\w*op|\w*operative|clinical|section|consult\w*|permanent|tissue|supplement\w*)\W{1,3}$"
    r"|\b(?:add\w+|the)\.? $"
)
_COLON = re.compile(r" ?(?:\(\w{1,2}\) ?)?[:;.\n]")
_ENDS = r"(?!(?i: comment| remains))(?= ?(?:\(\w{1,2}\) ?)?(?:[:;.\n]| [A-Z(\d]))"
_HEADINGS = {
    kind: re.compile(rf"\b(?:(?=[A-Z])|(?<=\n))(?i:{names}){_ENDS}")
    for kind, names in {
        "final": r"final (?:\w*patholog\w+ )?diagnos[ie]s|original report",
        "diagnosis": r"(?:(?:final|\w*patholog\w+|microscopic|histolog\w+) ){0,2}diagnos[ie]s",
        "gross": r"(?:gross|macroscop(?:y|ic))(?: descr\w+| exam\w*| findings|(?= ?[:.\n]))",
        "microscopic": r"microscop(?:y|ic)(?: descr\w+| exam\w*)?",
        "history": r"(?:clinical|patient) history",
        "frozen": r"intra.{0,3}operative (?:consult\w*|diagnosis)",
        "synoptic": r"synoptic (?:report|summary|data)(?! ?- ?breast)"
        r"|cancer case summary|case synopsis",
        "end": r"end of addend\w+",
    }.items()
}
_DIAGNOSES = {"final", "diagnosis"}
TITLE_LENGTH = 24  # characters. A heading as near as this to an addendum has no text of its own
_FINDING = re.compile(r"(?i)[a-z]{3}oma\b|\bpT[0-4]|\d ?[cm]m\b")
_SPECIMEN_OR_STAGE = re.compile(
    r"(?i)(?<=[.\n])[^.\n]{0,200}?(?:ectomy|resection|excision|\bpT[0-4]|\d ?[cm]m\b)"
)


def later_parts(text: str) -> list[tuple[int, int]]:
    """The start and end of each, in the cleaned text of one report.

    Laboratories print an addendum before, inside or after the report. So it ends where a section
    starts that the report has not had yet, or else with the text.
    """
    openings = [opening for opening in _OPENING.finditer(text) if _opens(text, opening)]
    headings = sorted(_headings(text)) if openings else []
    parts: list[tuple[int, int]] = []
    for opening in openings:
        start = opening.start()
        if parts and start < parts[-1][1]:
            continue
        title = text[start : start + TITLE_LENGTH]
        if any(first < TITLE_LENGTH and text.startswith(title, first) for first, _ in parts):
            continue  # the header of every page
        had = {
            kind
            for at, kind in headings
            if at < start - TITLE_LENGTH and not any(first <= at < last for first, last in parts)
        } - {"end"}
        ahead = [(at, kind) for at, kind in headings if at >= opening.end()]
        no_other = "diagnosis" in opening[0].lower() or not _DIAGNOSES & {k for _, k in ahead}
        if opening["amended"] and not had & _DIAGNOSES and no_other:
            continue  # the amended version is the only one
        if opening["form"]:  # its fields are named like a report's headings
            ahead = [] if had else [(at, kind) for at, kind in ahead if kind == "gross"]
            if start < 2 * TITLE_LENGTH and not ahead:
                return [(0, len(text))]
        new = [at for at, kind in ahead if kind not in had]
        headed = _DIAGNOSES & {*had, *(kind for _, kind in ahead)}
        if not headed and not _FINDING.search(text, 0, start):  # so the diagnosis is yet to come
            specimen = _SPECIMEN_OR_STAGE.search(text, opening.end() + 3)
            new += [specimen.start()] if specimen else []
        parts.append((start, min(new, default=len(text))))
    return parts


def without_later_parts(text: str) -> str:
    for start, end in reversed(later_parts(text)):
        text = f"{text[:start].rstrip()}\n{text[end:]}"
    return text.strip()


def _opens(text: str, opening: re.Match[str]) -> bool:
    if opening["form"] or opening["this"]:
        return True
    before = text[max(0, opening.start() - 30) : opening.start()]
    if _POINTS_BEFORE.search(before) or _POINTS_AFTER.match(text, opening.end()):
        return False
    if opening[0][0].isupper():
        return True
    return bool(_STARTS_SENTENCE.search(before)) and text[opening.end() :][:1] in (":", "\n")


def _headings(text: str) -> Iterator[tuple[int, str]]:
    for kind, heading in _HEADINGS.items():
        for match in heading.finditer(text):
            before = text[max(0, match.start() - 20) : match.start()]
            one_word = " " not in match[0]
            stands_out = _COLON.match(text, match.end()) or (
                match[0].isupper() and _STARTS_SENTENCE.search(before)
            )
            if one_word and (not stands_out or (kind == "diagnosis" and _QUALIFIER.search(before))):
                continue
            if not _ARTICLE.search(before):
                yield match.start(), kind
