"""Which part of a report is which, and the text that each `prompt.source` takes from it."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from recap_lib.reports.sentences import clean, sentences
from recap_lib.reports.vocabulary import pattern, words

KINDS = {
    "microscopic": "microscopic_headings",
    "gross": "gross_headings",
    "other": "other_headings",
    "checklist": "checklist_fields",
}
MAX_HEADING_WORDS = 6

_WORD = re.compile(r"[^\W_]+")
_STARTS_LINE = re.compile(r"(?:^|[\n.:;\])*] ?|\n\W{1,3}|(?:^|\n)\w[.)] )$")
_COLON = re.compile(r" ?(?:\([^()\n]{1,30}\) ?)?[:;]")
_ENDS_LINE = re.compile(r" ?(?:[.,]? ?\n|\.(?: |$)|$|[-\u2013\u2014]+ |(?<= )[-\u2013\u2014]+\n)")
_SPECIMEN_LABELS = re.compile(r"\A(?:\s*(?:\(?\w[.):]|Specimen|Part)[^:\n]{0,80}:(?=\s))+")
_BREAK = re.compile(r"[:;\n]|\. ")
# What can follow a heading within a line, and one that starts a line. This only saves time.
_MAY_END = re.compile(r"\s*(?:[(:;]|[^\Wa-z](?![A-Z]))"), re.compile(r"(?! [a-z])")
_FIELD = re.compile(r"[^:]{3,70}: ?(?:\S+ ?){0,4}")


@dataclass(frozen=True)
class Section:
    kind: str  # a key of KINDS
    heading: str
    text: str


def split_sections(report: str) -> list[Section]:
    """The report in order. What precedes the first heading is of kind `other`."""
    text = clean(report)
    tokens = list(_WORD.finditer(text))
    headings = [("other", 0, 0)]
    for i, token in enumerate(tokens):
        if token.start() >= headings[-1][2] and (heading := _heading_at(text, tokens, i)):
            if heading[0] == "ambiguous":
                heading = _resolve(text, *heading[1:], after=headings[-1][0])
            if heading:
                headings.append(heading)
    ends = [start for _, start, _ in headings[1:]] + [len(text)]
    return [
        Section(kind, text[start:body].strip(), text[body:end].strip())
        for (kind, start, body), end in zip(headings, ends, strict=True)
        if end > start
    ]


def microscopic_description(report: str) -> str:
    """The narrative under the microscopic headings, without checklists or boilerplate."""
    return " ".join(dict.fromkeys(_narrative(split_sections(report))))


def morphology_sentences(report: str) -> str:
    """Sentences that describe morphology, from anywhere but the gross description."""
    sections = split_sections(report)
    narrative = [s for s in _narrative(sections) if _matches("morphology", s)]
    elsewhere = [
        sentence
        for section in sections
        for sentence in sentences(
            f"{section.heading} {section.text}" if section.kind == "checklist" else section.text
        )
        if _matches("morphology", sentence)
        and not _matches("not_morphology", sentence)
        and _describes(sentence)
        and not (section.kind == "gross" and re.search(r"\d ?[cm]m\b", sentence))
    ]
    return " ".join(dict.fromkeys(narrative + elsewhere))


def _narrative(sections: list[Section]) -> list[str]:
    kept: list[str] = []
    inside = False
    for section in sections:
        inside = section.kind == "microscopic" or (inside and section.kind == "checklist")
        if not inside:
            continue
        in_checklist = section.kind == "checklist"
        for sentence in sentences(section.text):
            if _matches("narrative", sentence):
                in_checklist = False
            elif _matches("checklist_lines", sentence):
                in_checklist = True
            if not in_checklist and _describes(sentence):
                kept.append(sentence)
    describes_tissue = any(_matches("histology", s) or _matches("morphology", s) for s in kept)
    return kept if describes_tissue else []


def _describes(sentence: str) -> bool:
    if _matches("boilerplate", sentence):
        return False
    count = len(re.findall(r"[^\W\d]{3,}", sentence))
    if _matches("morphology", sentence):
        return count >= 2
    return count >= 3 and not _FIELD.fullmatch(sentence)


def _resolve(text: str, start: int, end: int, after: str) -> tuple[str, int, int] | None:
    """`Histology` heads a description, or is a checklist's field, or is only a title.

    `after` is the kind of the section that it would end.
    """
    if not _starts_line(text, start):
        return None  # PREVIOUS HISTOLOGY:
    has_colon = text[end - 1] == ":"
    first = "".join(sentences(_SPECIMEN_LABELS.sub("", text[end : end + 600]).strip())[:1])
    # A page's header may interrupt any sentence, and a checklist's value may be a whole one.
    doubtful = after == "checklist" or (not has_colon and "report" in text[start:end].lower())
    if (
        (re.match(r"(?:the )?sections?\b", first, re.I) if doubtful else _matches("prose", first))
        and not _matches("not_prose", first)
        and _describes(first)
    ):
        return "microscopic", start, end
    return ("checklist", start, end) if has_colon else None


def _starts_line(text: str, start: int) -> bool:
    return bool(_STARTS_LINE.search(text, max(0, start - 5), start))


def _heading_at(text: str, tokens: list[re.Match[str]], i: int) -> tuple[str, int, int] | None:
    """The kind, start and end of the longest heading that begins with token `i`.

    A heading ends with a colon, or fills a line, or is several words followed by a capital.
    """
    start = tokens[i].start()
    on_new_line = _starts_line(text, start)
    capital = not tokens[i][0][0].islower()
    if not (capital or on_new_line):
        return None
    for last in reversed(tokens[i : i + MAX_HEADING_WORDS]):
        if not _MAY_END[on_new_line].match(text, last.end()):
            continue
        phrase = text[start : last.end()]
        if _BREAK.search(phrase) or not (kind := _kind(phrase.lower())):
            continue
        several = " " in phrase
        if colon := _COLON.match(text, last.end()):
            if on_new_line or several or (phrase.isupper() and len(phrase) > 7):
                return kind, start, colon.end()
        elif phrase.lower() in {"micro", "macro"}:
            continue  # also how some laboratories label their cassettes
        elif on_new_line and (end := _ENDS_LINE.match(text, last.end())):
            # "Note. the margin..." and "sections. diagnosis." are broken lines, not headings.
            if capital and not text[end.end() : end.end() + 1].islower():
                return kind, start, end.end()
            if phrase.isupper() or (several and "\n" in end[0]):
                return kind, start, end.end()
        elif capital and (several or phrase == "MICROSCOPY"):
            after = text[last.end() : last.end() + 3].lstrip()
            opens_sentence = after[:1].isupper() and after[1:].islower()
            if phrase.isupper() and kind == "checklist" and not opens_sentence:
                continue  # in a report in capitals, "TUMOR SIZE IS..." is prose
            if after[:1].isupper() and (on_new_line or (phrase.isupper() and opens_sentence)):
                return kind, start, last.end()
    return None


@cache
def _headings() -> dict[str, str]:
    lists = KINDS | {"ambiguous": "ambiguous_headings"}
    kinds = {_letters(heading): kind for kind, name in lists.items() for heading in words(name)}
    # One letter apart, so that a gross heading would otherwise pass for a damaged microscopic one.
    return kinds | {
        letters.replace("micro", "macro"): "gross" for letters in kinds if "micro" in letters
    }


def _letters(phrase: str) -> str:
    return re.sub(r"[\W_]", "", phrase).translate(str.maketrans("01", "oi"))


@lru_cache(maxsize=200_000)
def _kind(phrase: str) -> str | None:
    letters, headings = _letters(phrase), _headings()
    if letters in headings or len(letters) < 9 or letters.endswith("ally"):
        return headings.get(letters)
    allowed_edits = 1 if len(letters) < 14 else 2
    near = process.extractOne(
        letters, [*headings], scorer=Levenshtein.distance, score_cutoff=allowed_edits
    )
    if near is None or re.match(r"\w\W", phrase) or re.search(r"\W\w{1,2}$", phrase):
        return None  # a stray letter or number beside a heading is not damage to it
    return headings[near[0]]


def _matches(name: str, sentence: str) -> bool:
    return bool(pattern(name).search(sentence))
