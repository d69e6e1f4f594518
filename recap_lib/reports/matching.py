"""Finding terms in text as it is really spelt: inflected, split, run together or misread."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from rapidfuzz import process
from rapidfuzz.distance import OSA

WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+")
MAX_GAP = 3  # characters between the pieces of a split word
_ENDING = re.compile(r"(?:ous|ary|al|ar|ic|um|us|is|[aes])$")
_ENDINGS = (
    *("a", "e", "s", "ae", "es", "ic", "is", "um", "us"),
    *("al", "ar", "ous", "ary", "are", "ata"),
)
_LAST_DOT = re.compile(r"\.\w\.(?! [A-Z]|$)")  # of "I.D.C.", unless it also ends the sentence
_CAPITALS = re.compile(r"[A-Z]{3,}")  # as in "GISTwith"
_NEW_SENTENCE = re.compile(r"\. [A-Z][a-z]+ [a-z]")
_LOOK_ALIKES = str.maketrans("01i5", "olls")


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if letter.isalnum())


@lru_cache(maxsize=200_000)
def fold(text: str) -> str:
    """One spelling for what OCR confuses: case, accents, spacing, 0 and o, 1 and l, rn and m."""
    return _plain(text).translate(_LOOK_ALIKES).replace("rn", "m")


def _inflections(term: str) -> set[str]:
    term = _plain(term)
    if len(term) < 6:
        return {term, f"{term}s"}
    stems = {term, _ENDING.sub("", term)}
    if term.endswith("oma") and len(term) > 8:
        stems.add(term[:-3])  # oncocytoma, oncocytic
    forms = {stem + ending for stem in stems for ending in _ENDINGS}
    return forms | {stem for stem in stems if len(stem) >= 7} | {term}


def _allowed_edits(length: int) -> int:
    """How many wrong letters still leave a term of this length recognisable."""
    return sum(length >= threshold for threshold in (6, 8, 13))


def _may_join(text: str, first: re.Match[str], second: re.Match[str]) -> bool:
    """Whether two neighbouring words could be pieces of one term."""
    if second.start() - first.end() > MAX_GAP:
        return False
    return not (first[0].islower() and _NEW_SENTENCE.match(text, first.end()))


class Matcher:
    """Finds `terms`, and leaves alone the `spared` words that merely resemble one.

    Short terms match whole words only, or READ would be found in "spread". Those in `glued` are
    known to be in no other word, and also match at either end of one.
    """

    def __init__(
        self, terms: Iterable[str], spared: Iterable[str] = (), glued: Iterable[str] = ()
    ) -> None:
        terms = [term for term in terms if any(letter.isalpha() for letter in term)]
        self._terms = sorted({fold(term) for term in terms})
        self._spared = sorted({fold(word) for word in spared} - {*self._terms})
        self._exact = {fold(form) for term in terms for form in _inflections(term)}
        self._exact -= {*self._spared}
        self._prefixes = {form[:end] for form in self._exact for end in range(1, len(form))}
        self._long = [term for term in self._terms if _allowed_edits(len(term))]
        self._longest = re.compile("|".join(t for t in self._terms if len(t) >= 8) or "(?!)")
        self._glued = tuple(fold(term) for term in glued)
        self._distance = lru_cache(maxsize=500_000)(self._find_distance)
        self._matches_alone = lru_cache(maxsize=200_000)(self._find_alone)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Start and end of each match, in order. Matches may overlap."""
        words = list(WORD.finditer(text))
        pieces = [fold(word[0]) for word in words]
        joins_next = [_may_join(text, *pair) for pair in pairwise(words)]
        matches = []
        for i, word in enumerate(words):
            if word[0].isdigit():
                continue
            last = i if self._matches_alone(word[0]) else None
            for j in range(i + 1, len(words)):
                if not joins_next[j - 1]:
                    break
                if j - i > 2 and "".join(pieces[i:j]) not in self._prefixes:
                    break
                if self._joins(pieces[i : j + 1], words[j][0]):
                    last = j
            if last is not None:
                end = words[last].end()
                if _LAST_DOT.match(text, max(0, end - 2)):
                    end += 1
                matches.append((word.start(), end))
        return matches

    def _find_alone(self, word: str) -> bool:
        """Whether one word is a term, or holds one."""
        if self._distance(folded := fold(word)) is not None or self._find_inside(folded):
            return True
        return any(fold(run) in self._exact for run in _CAPITALS.findall(word))

    def _joins(self, pieces: list[str], last: str) -> bool:
        """Whether the pieces spell a term better together than without the first or the last."""
        joined = "".join(pieces)
        if len(joined) < 5 and (max(map(len, pieces)) > 1 or last.isdigit()):
            return False  # "a is" and "a 1.5" are not AIS, though "A.I.S." is
        last_stands_alone = last.isdigit() or last.lower() in {"a", "is", "are", "us"}
        if (
            last_stands_alone
            and joined not in self._terms
            and (len(joined) < 7 or "".join(pieces[:-1]) in self._terms)
        ):
            return False  # "carcinoma is" is not Latin
        distance = self._distance(joined)
        if distance is None:
            return len(pieces) == 2 and self._straddles(*pieces)
        if distance == 0:
            return True
        if any(piece in self._spared for piece in pieces if len(piece) > 4):
            return False  # "invasive tubular" is not a misreading of "invasive lobular"
        parts = (self._distance("".join(part)) for part in (pieces[1:], pieces[:-1]))
        tolerable = distance <= sum(len(joined) >= length for length in (8, 12))
        return tolerable and all(part is None or part > distance for part in parts)

    def _straddles(self, first: str, second: str) -> bool:
        """Whether a term is both split and run together: "clear cellsand", "ofclear cell"."""
        if not self._longest.search(first + second):  # this only saves time
            return False
        matches = (self._longest.match(first + second, start) for start in range(len(first)))
        if not any(match and match.end() > len(first) for match in matches):
            return False
        return not any(len(word) > 6 and first.endswith(word) for word in self._spared)

    def _find_distance(self, word: str) -> int | None:
        """The edits from `word` to a term, if they are few and no spared word is nearer."""
        if word in self._exact:
            return 0
        if len(word) < 5:
            return None
        near = process.extract(word, self._long, scorer=OSA.distance, score_cutoff=3, limit=None)
        fits = (
            edits
            for term, edits, _ in near
            # Two edits that include the first letter usually make a short word into another.
            if edits <= _allowed_edits(len(term))
            and (edits < 2 or word[0] == term[0] or len(term) > 8)
        )
        if (best := next(fits, None)) is None:
            return None
        rival = process.extractOne(word, self._spared, scorer=OSA.distance, score_cutoff=best - 1)
        return None if rival else int(best)

    def _find_inside(self, word: str) -> bool:
        """Whether OCR ran a term together with its neighbours, as in "withpapillaryfeatures"."""
        if word in self._spared:
            return False
        if word.startswith(self._glued) or word.endswith(self._glued):
            return True
        for term in self._long:
            if term in word:
                return True
            if len(term) >= 8 and len(word) > len(term) + 1:
                sizes = (len(term), len(term) + 1)
                windows = [word[i : i + n] for n in sizes for i in range(len(word) - n + 1)]
                near = process.extractOne(term, windows, scorer=OSA.distance, score_cutoff=1)
                if near and self._distance(near[0]) is not None:
                    return True
        return False
