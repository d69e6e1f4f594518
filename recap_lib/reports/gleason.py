"""Gleason scores, however a report writes them."""

import re
from dataclasses import dataclass

_NAME = re.compile(r"(?i)g[l1i ]?ea?[sc]{1,2}on|(?-i:\bGS(?![A-Za-z]))")
_SHARE = r"(?: ?\([<>~]?\d+ ?%\))?"
_TERTIARY = r"(?: ?\(?\+ ?[1-5]\)?(?!\d)|,? \(?(?:with )?tertiary(?: [a-z]+){0,2} [1-5]\)?)?"
_LEVEL = r"(?:\W*(?:\([a-z ]+\)|gleason\W?s?|pattern|grade|score|is|of))+\W*"
_SUM_WORDS = r"(?:\W{0,3}(?:total|combined|gleason\W?s?|sum|score)){1,4}(?: of| is)?"
_PATTERNS = re.compile(
    rf"(?<![\d+])(?<!\d\.)([1-5]){_SHARE}\s?\+\s?(?:pattern |grade )?([1-5])(?!\d){_SHARE}"
    rf"|primary{_LEVEL}([1-5])(?:/5)?(?!\d)[^+]{{0,30}}?secondary{_LEVEL}([1-5])(?:/5)?(?!\d)"
    rf"|primary(?: and | ?[/&] ?)secondary[a-z )]*\W+([1-5])(?:,| and) ([1-5])(?!\d)",
    re.I,
)
_SUM_BEFORE = re.compile(
    r"(?i)(?:son\W?s?|\bgs|score|sum|system|\band)(?: of| is)?\W+(\d\d?)(?: ?/ ?10)?"
    r"\W+(?:(?:gleason|grades?|patterns?)\W+)*$"
)
_SUM_AFTER = re.compile(
    rf"(?i){_TERTIARY}(?:\)?(?:{_SUM_WORDS}[ :=]*| ?= ?)| ?[(~-] ?(?=(?:[6-9]|10)(?! ?%| [a-z])))"
    r"(10|\d)(?: ?[/1] ?10)?(?!\d|\.\d| ?\+)"  # OCR reads "7/10" as "7110"
)


@dataclass(frozen=True)
class GleasonScore:
    start: int  # from the word Gleason, where that leads up to it
    end: int
    primary: int
    secondary: int


def gleason_scores(sentence: str) -> list[GleasonScore]:
    """In order, from text in any letter case. A tertiary pattern is no part of a score. A sum
    without its patterns is no score, nor is one that contradicts them."""
    scores: list[GleasonScore] = []
    named, done = bool(_NAME.search(sentence)), 0
    while found := _PATTERNS.search(sentence, done):
        primary, secondary = map(int, filter(None, found.groups()))
        before = _SUM_BEFORE.search(sentence, max(done, found.start() - 60), found.start())
        after = _SUM_AFTER.match(sentence, found.end())
        names = [*_NAME.finditer(sentence, max(done, found.start() - 60), found.start())]
        start, done = (names[-1] if names else found).start(), (after or found).end()
        adds_up = all(int(total[1]) == primary + secondary for total in (before, after) if total)
        if not adds_up or not (named or "pattern" in found[0].lower()):
            continue
        score = GleasonScore(start, done, primary, secondary)
        spells_out = scores and not found[1] and start - scores[-1].end < 5
        if not (spells_out and (scores[-1].primary, scores[-1].secondary) == (primary, secondary)):
            scores.append(score)  # "3+4, primary pattern 3, secondary pattern 4" is one score
    return scores
