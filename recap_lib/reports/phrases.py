"""Where a sentence names a class. Stricter than redaction: a near miss here is a wrong label."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from recap_lib.reports.matching import WORD, fold
from recap_lib.reports.vocabulary import pattern, words

NOUN = rf"(?:{'|'.join(words('tumour_nouns'))})\b"
_NEXT = r"\W{1,3}(?:(?:is|are|was|status)\W{1,3})?"
_GAP = r"[^\w;]{1,4}(?:(?!(?:with|and|or|no(?! spec)|not|situ|vs)\b)\w+[^\w;]{1,4}){0,5}?"
_ROMAN = {"1": "i", "2": "ii", "3": "iii", "4": "iv", "5": "v"}


class Speller:
    """Lower case, with the `known` words spelt right where OCR misread, split or joined them."""

    def __init__(self, known: Iterable[str]) -> None:
        same = dict.fromkeys(words("invasive_words"), "invasive") | {"tumour": "tumor"}
        spelt = {word: word for word in (*words("reading_words"), *known)} | same
        self._known = {fold(word): right for word, right in spelt.items() if word.isalpha()}
        self._long = [word for word in self._known if len(word) >= 6]
        self._spared = {fold(word) for word in words("spared")} - {*self._known}
        companions = (word for word in words("companions") if word.isalpha() and len(word) > 4)
        self._pieces = {fold(word): word for word in companions} | self._known
        self._piece = "|".join(sorted(self._pieces, key=len, reverse=True))
        self._word = lru_cache(maxsize=200_000)(self._spell)

    def __call__(self, text: str) -> str:
        parts = re.split(f"({WORD.pattern})", text.lower())  # gap, word, gap, ..., gap
        for i in range(1, len(parts), 2):
            if i + 2 < len(parts) and len(parts[i + 1]) <= 2:
                whole = self._known.get(fold(parts[i]) + fold(parts[i + 2]), "")
                if len(whole) > 6:
                    parts[i : i + 3] = "", "", whole
            parts[i] = self._word(parts[i])
        return "".join(parts)

    def _spell(self, word: str) -> str:
        folded = fold(word)
        if len(word) < 4 or folded in self._spared:
            return word
        if folded in self._known:
            return self._known[folded]
        if len(word) < 40 and re.fullmatch(f"(?:{self._piece}){{2,}}", folded):
            pieces = re.findall(f"(?:{self._piece})(?=(?:{self._piece})*$)", folded)
            if max(map(len, pieces)) > 4:
                return " ".join(self._pieces[piece] for piece in pieces)
        if len(folded) >= 10 and (cut := [w for w in self._long if w.startswith(folded)]):
            return self._known[cut[0]]  # by the edge of a form's column
        near = process.extract(folded, self._long, scorer=OSA.distance, score_cutoff=2, limit=3)
        for known, edits, _ in near:  # a letter before a word, as in "atypical", is no misreading
            prefixed = folded.endswith(known) and not folded.startswith(("oe", "ae"))
            if (
                not prefixed
                and edits <= 1 + (len(known) >= 12)
                and (edits == 1 or folded[:4] == known[:4])
            ):
                return self._known[known]
        return word


@dataclass(frozen=True)
class Match:
    name: str  # of the class
    phrase: str
    start: int
    end: int
    exact: bool


class Phrases:
    """A phrase also matches as pathologists reorder it: "carcinoma, papillary type" is "papillary
    carcinoma", and "ductal carcinoma" is "invasive ductal" unless some class is not invasive."""

    def __init__(self, classes: Mapping[str, Sequence[str]]) -> None:
        given = [(name, phrase) for name, phrases in classes.items() for phrase in phrases]
        self.spell = Speller(word for _, phrase in given for word in WORD.findall(phrase.lower()))
        spelt = dict.fromkeys((name, self.spell(phrase)) for name, phrase in given)
        implied = not any(pattern("precursor_phrases").search(phrase) for _, phrase in spelt)
        self._forms = [
            (name, phrase, re.compile(rf"(?<!\w)(?:{form})(?!\w)"), not number)
            for name, phrase in spelt
            for number, form in enumerate(_forms(re.findall(r"[^\W_]+|\+", phrase), implied))
        ]
        self._any = re.compile("|".join(form.pattern for _, _, form, _ in self._forms) or "(?!)")

    def matches(self, spelt: str) -> list[Match]:
        """In text that has been through `spell`. Of two that overlap, the fuller phrase stays."""
        if not self._any.search(spelt):
            return []
        candidates = [
            Match(name, phrase, *match.span(), exact)
            for name, phrase, form, exact in self._forms
            for match in form.finditer(spelt)
        ]

        def rank(match: Match) -> tuple[bool, int, bool]:
            return spelt[: match.start][-4:-1] == "non", -len(match.phrase), not match.exact

        kept: list[Match] = []
        for match in sorted(candidates, key=rank):
            if all(match.end <= other.start or other.end <= match.start for other in kept):
                kept.append(match)
        return sorted(kept, key=lambda match: match.start)


def _forms(phrase: list[str], invasion_implied: bool) -> Iterator[str]:
    """Patterns for the words of a phrase: first as given, then in other orders."""
    yield _in_turn(phrase)
    if phrase[0] == "invasive" and phrase[1:]:
        rest = _in_turn(phrase[1:])
        yield f"invasive{_GAP}{rest}"
        yield f"{rest}{_GAP}invasive"
        if invasion_implied and not re.fullmatch(NOUN, phrase[1]):
            has_noun = re.fullmatch(NOUN, phrase[-1])
            yield from _forms(phrase[1:] if has_noun else [*phrase[1:], "carcinoma"], False)
    elif re.fullmatch(NOUN, phrase[-1]) and phrase[0] not in {"no", "non", "negative"}:
        for cut in range(1, len(phrase)):
            if phrase[cut] not in {"cell", "grade", "differentiated"}:
                kind, noun = _in_turn(phrase[:cut]), _in_turn(phrase[cut:])
                yield f"{kind}{_GAP}{noun}"
                yield f"{noun}{_GAP}{kind}(?!{_GAP}{NOUN})"


def _in_turn(phrase: list[str]) -> str:
    form = ""
    for before, word in zip(["", *phrase], phrase, strict=False):
        level = next((pair for pair in _ROMAN.items() if word in pair), None)
        spelt = f"(?:{'|'.join(level)})" if level else re.escape(word)
        if word == "carcinoma":
            spelt = r"(?:(?:adeno)?carcinomas?|cancer|ca)" if before else "carcinomas?"
        elif word.endswith("al") and len(word) > 5:  # "duct carcinoma"
            spelt = rf"{word[:-2]}(?:al|(?=\W+(?:cell\W+)?{NOUN}))"
        piece = (r"\W{0,3}" if "+" in (word, before) else _NEXT) * bool(before) + spelt
        form += f"(?:{piece})?" if word == "cell" and len(before) > 7 else piece
    return form
