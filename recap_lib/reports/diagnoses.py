"""The diagnoses that a report states, whatever they are: found by their endings, not by a list."""

import re
from collections.abc import Iterable
from itertools import takewhile

from recap_lib.reports.mentions import CONTEXT, EARLY_PARTS, STATED, Part, citations, status
from recap_lib.reports.phrases import Speller
from recap_lib.reports.vocabulary import words

_DISEASE = rf"(?:{words('tumour_nouns')[0]}|leuka?emia|[a-z]{{4,}}itis|(?:dys|hyper|neo)plasia)\b"
_DIAGNOSIS = re.compile(
    rf"(?P<kind>(?:\b[a-z]{{3,}}[ -]){{0,4}})\b(?P<noun>{_DISEASE}(?: in\W?situ)?)"
    r"(?:\W{1,3}(?P<subtype>[a-z]{4,}(?: cell)?)(?: ?\([a-z ]+\))?\W{1,2}(?:type|variant|subtype))?"
)


def diagnoses(report: Iterable[Part], spell: Speller) -> set[str]:
    """Such as "papillary renal cell carcinoma"; from comments only if it has no other."""
    by_part: dict[bool, set[str]] = {True: set(), False: set()}
    for part, heading, lines in report:
        cited = citations(heading, lines)
        own = (line for i, line in enumerate(lines) if i not in cited)
        for line in map(spell, own if part not in EARLY_PARTS else ()):
            for match in _DIAGNOSIS.finditer(line):
                before = line[: match.start("noun")][-CONTEXT:]
                after = line[match.end() :][:CONTEXT]
                if status(before, match["noun"], after) == STATED:
                    by_part[part != "comment"].add(_name(match))
    names = by_part[True] or by_part[False]
    return {name for name in names if not any(other.endswith(f" {name}") for other in names)}


def _name(match: re.Match[str]) -> str:
    others = words("not_in_a_diagnosis")
    kind = takewhile(lambda word: word not in others, re.findall("[a-z]+", match["kind"])[::-1])
    subtype = [] if match["subtype"] in (None, *others) else [match["subtype"]]
    return " ".join([*subtype, *reversed([*kind]), match["noun"].replace("-", " ")])
