"""Whether a report is in the language of the headings, negations and terms that are known."""

import re
import unicodedata
from functools import lru_cache

from recap_lib.reports.vocabulary import pattern
from recap_lib.reports.whole import BETWEEN_REPORTS

NOT_ENGLISH = "not in English"
# Chinese and Japanese have no spaces, so two of their characters count as a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|\b[^\W\d_\u3040-\u9fff]{2,}\b")
_ABBREVIATION = re.compile(r"(?<![A-Z] )\b[A-Z]{3}\b(?! [A-Z])")


def is_english(text: str) -> bool:
    """Unless more of its words are plainly foreign than plainly English. Most words of a diagnosis
    are neither, so "Adenocarcinoma" passes. Of a patient's joined reports, each must pass."""
    text = pattern("loan_phrases").sub(" ", unicodedata.normalize("NFC", text))
    if not text.isupper():
        text = _ABBREVIATION.sub(" ", text)
    reports = (set(_WORD.findall(report)) for report in text.split(BETWEEN_REPORTS))
    return all(sum(map(_vote, found)) >= 0 for found in reports)


@lru_cache(maxsize=200_000)
def _vote(word: str) -> int:
    if len(word) == 2 and word.isupper():  # perhaps an abbreviation
        return int(bool(pattern("english_words").fullmatch(word)))
    if pattern("foreign_denials").fullmatch(word):  # unread, it would turn the diagnosis around
        return -3
    if pattern("foreign_words").fullmatch(word):
        return -1
    if not word.isascii():  # with a capital, it may be a name such as Hürthle
        return -1 if word.islower() and len(word) > 2 else 0
    return 1 if pattern("english_words").fullmatch(word) else 0
