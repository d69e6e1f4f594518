"""Statements of a marker's result or of a grade, which give such a label away."""

import re
from collections.abc import Iterable

from recap_lib.reports.vocabulary import words

_SENTENCE = re.compile(r"(?<=[.!?]) +")
_CLAUSE = re.compile(r"(?i)[,;(]| (?=(?:with|and|which)\b)")
_RESULT = re.compile(
    r"(?i)\b(?:positive|negative|equivocal|amplified|score|\w*reactive|stain\w*|express\w+|of \d)\b"
    r"|\d ?[+%/]|^\W*[\dIV]+\W*$"
)
_NOT_A_NAME = {"status", "ihc", "fish", "by", "label", "class", "result", "score", "group", "final"}


def _whole(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(patterns) or '(?!)'})(?![^\W\d_])", re.I)


def _in_words(name: str) -> str:
    """Columns are called ERStatus, HER2FinalStatus or er_ihc."""
    return re.sub(r"(?i)_|(?=final|status|ihc|score|result|positive|negative)", " ", name)


def is_generic(name: str) -> bool:
    """Whether a class name, such as Positive or Low, is an ordinary word of any report."""
    plain = {word.lower() for name in ("generic", "results") for word in words(name)}
    return bool(parts := re.findall(r"[^\W_]+", name.lower())) and {*parts} <= plain


def tested(names: Iterable[str], classes: Iterable[str], stated: Iterable[str] = ()) -> list[str]:
    """Patterns for the tests behind a label, from the `names` of its column and of its phrases.

    Where the `classes` are results, such as Positive, a marker that is not built in is taken from
    `stated`; and if none is named at all, every built-in one is meant.
    """
    classes, stated = list(classes), [_in_words(name) for name in stated]
    text = _in_words(" ; ".join([*names, *classes]))
    markers = [marker for marker in words("markers") if _whole([marker]).search(text)]
    if re.search(r"(?i)\bG[1-4]\b|grad(?:e|ing)", text) or _whole(words("grades")).search(text):
        markers += words("grades")
    results = {word.lower() for word in words("results")}
    if any(set(re.findall(r"[a-z]+|\+", name.lower()) or [""]) <= results for name in classes):
        others = {word for name in stated for word in re.findall(r"[^\W_]{2,}", name.lower())}
        others = {word for word in others - _NOT_A_NAME if not is_generic(word)}
        markers = markers or [*sorted(others), *words("markers")]
    return markers


class ResultRemover:
    """Cuts a sentence from the clause that names one of the `tests`, or whole if a result stands
    before that clause. A bare result in the next sentence goes too."""

    def __init__(self, tests: Iterable[str]) -> None:
        self._test = _whole(tests)

    def __call__(self, text: str) -> str:
        if not self._test.search(text):
            return text
        kept, after_test = [], False
        for sentence in _SENTENCE.split(text):
            if named := self._test.search(sentence):
                cuts = [gap.start() for gap in _CLAUSE.finditer(sentence, 0, named.start())]
                lead = sentence[: max(cuts, default=0)]
                kept += [f"{lead}."] * (len(lead.split()) > 2 and not _RESULT.search(lead))
            elif not (after_test and len(sentence.split()) <= 5 and _RESULT.search(sentence)):
                kept.append(sentence)
                after_test = False
            after_test = after_test or bool(named)
        return " ".join(kept)
