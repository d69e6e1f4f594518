"""What a report says of its slide, as words that can teach a space: no size, stage or denial."""

import re
from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

from recap_lib.reports.diagnoses import diagnoses
from recap_lib.reports.language import is_english
from recap_lib.reports.mentions import EARLY_PARTS, parts
from recap_lib.reports.phrases import Speller
from recap_lib.reports.vocabulary import pattern, words

MAIN_ORGAN = 0.6  # of the mentions of the most mentioned one
_CLAUSE = re.compile(r"[;.]| but | without ")


class Topics(NamedTuple):
    diagnosis: str
    organ: str
    description: str


@cache
def _spell() -> Speller:
    return Speller(())


@lru_cache(maxsize=200_000)
def _organ_of(word: str) -> str:
    named = (names for names in words("organs") if re.fullmatch(names, word))
    return next(named, "").partition("|")[0]


def _words(text: str) -> list[str]:
    return re.findall(r"soft tissue|small (?:bowel|intestine)|[a-z]{3,}", text.lower())


def plain(text: str) -> str:
    """Its words in one spelling, with each organ under one name: "renal" is "kidney"."""
    return " ".join(_organ_of(word) or word for word in _words(_spell()(text)))


def topics(report: str) -> Topics:
    """Its diagnoses, the organ that it names most, and the clauses that describe the tissue."""
    if not is_english(report):
        return Topics("", "", "")
    parsed = [*parts(report)]
    organs = Counter(filter(None, map(_organ_of, _words(report))))
    main = (name for name, n in organs.items() if n >= MAIN_ORGAN * max(organs.values()))
    lines = (line for part, _, said in parsed if part not in EARLY_PARTS for line in said)
    clauses = (
        clause
        for line in lines
        for clause in _CLAUSE.split(line)
        if pattern("describing").search(clause) and not pattern("not_describing").search(clause)
    )
    named = sorted(diagnoses(parsed, _spell()))
    return Topics("; ".join(named), "; ".join(sorted(main)), "; ".join(map(plain, clauses)))
