"""Where a sentence names a class. Stricter than redaction: a near miss here is a wrong label."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

from rapidfuzz import process
from rapidfuzz.distance import OSA

from recap_lib.core.errors import RecapError
from recap_lib.reports.gleason import gleason_scores
from recap_lib.reports.matching import WORD, fold
from recap_lib.reports.vocabulary import pattern, words

NOUN = rf"(?:{'|'.join(words('tumour_nouns'))})\b"
AS_GIVEN, SPREAD, REVERSED = range(3)
MAX_MATCHES_PER_FORM = 30
_FILLER = r"is|are|was|status|score|by|ihc|immuno\w+|expression|staining|neu"
_NEXT = rf"(?: \(\w+\))?\W{{1,3}}(?:(?:{_FILLER})\W{{1,3}}){{0,3}}"
_JOINER = r"(?: \(?\d+ ?%\)?)?(?: ?[/&] ?|-| and | to )"
_JOINED_BEFORE = re.compile(rf"\b(\w+)(?: cell)?{_JOINER}$")
_JOINED_AFTER = re.compile(rf"{_JOINER}(\w+)")
_GAP = r"[^\w;]{1,4}(?:(?!(?:with|and|or|no(?! spec)|not|situ|vs)\b)\w+[^\w;]{1,4}){0,5}?"
_ROMAN = {"1": "i", "2": "ii", "3": "iii", "4": "iv", "5": "v"}
_GRADE = rf"(?:{'|'.join(words('grade_words'))})(?:ly)?"
_OTHER_END = rf"{words('grade_joiner')[0]}{_GRADE}\W{{1,3}}(?:differentiated|grade)\b"
GRADE_RANGE = re.compile(rf"\b{_GRADE}{_OTHER_END}")
_VARIANT = re.compile(rf"(?:.*{NOUN} )?(.+) (?:variant|subtype)\b.*")
_GLEASON_SUM = re.compile(r"gleason\D*\b([6-9]|10)")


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
        if known := self._known.get(folded) or self._known.get(re.sub("[ao]e", "e", folded)):
            return known
        if len(word) < 40 and re.fullmatch(f"(?:{self._piece}){{2,}}", folded):
            pieces = re.findall(f"(?:{self._piece})(?=(?:{self._piece})*$)", folded)
            if max(map(len, pieces)) > 4:
                return " ".join(self._pieces[piece] for piece in pieces)
        if len(folded) >= 10 and (cut := [w for w in self._long if w.startswith(folded)]):
            return self._known[cut[0]]  # by the edge of a form's column
        near = process.extract(folded, self._long, scorer=OSA.distance, score_cutoff=2, limit=3)
        for candidate, edits, _ in near:
            tolerable = edits == 1 or (len(candidate) >= 12 and folded[:4] == candidate[:4])
            if tolerable and not folded.endswith(candidate):  # "atypical" is no misreading
                return self._known[candidate]
        return word


@dataclass(frozen=True)
class Match:
    name: str  # of the class
    phrase: str
    start: int
    end: int
    form: int = 0  # AS_GIVEN, SPREAD or REVERSED


class Phrases:
    """A phrase also matches as pathologists reorder it: "carcinoma, papillary type" is "papillary
    carcinoma", and "ductal carcinoma" is "invasive ductal" unless some class is not invasive."""

    def __init__(self, classes: Mapping[str, Sequence[str]]) -> None:
        given = [
            (name, phrase)
            for name, phrases in classes.items()
            for phrase in ([phrases] if isinstance(phrases, str) else phrases)
        ]
        for name, phrase in given:
            if not WORD.search(phrase):
                raise RecapError(f"{name} has the phrase {phrase!r}. Give words that reports use.")
        self.spell = Speller(word for _, phrase in given for word in WORD.findall(phrase.lower()))
        spelt = dict.fromkeys((name, self.spell(phrase)) for name, phrase in given)
        implied = not any(pattern("precursor_phrases").search(phrase) for _, phrase in spelt)
        self._scores = {entry: found[0] for entry in spelt if (found := gleason_scores(entry[1]))}
        self._sums = {e: int(total[1]) for e in spelt if (total := _GLEASON_SUM.fullmatch(e[1]))}
        self._forms = [
            (name, phrase, re.compile(rf"(?<!\w)(?:{text})s?(?!\w)"), form)
            for name, phrase in spelt
            if (name, phrase) not in self._scores
            for form, text in _forms(re.findall(r"[^\W_]+|\+", phrase), implied)
        ]
        self._any = re.compile("|".join(text.pattern for _, _, text, _ in self._forms) or "(?!)")
        owners = {(word, name) for name, phrase in spelt for word in WORD.findall(phrase)}
        self.words = Counter(word for word, _ in owners)
        self._distinctive = {  # the words that only one class has
            word: name
            for word, name in owners
            if self.words[word] == 1 and word[1:] and word not in words("reading_words")
        }

    def matches(self, spelt: str) -> list[Match]:
        """In text that has been through `spell`. Of two that overlap, the one stays whose phrase
        holds the other's, or else the one that is more as it was given."""
        candidates = [*self._gleason(spelt)] if self._scores or self._sums else []
        if not (candidates or self._any.search(spelt)):
            return []
        candidates += [
            Match(name, phrase, *match.span(), form)
            for name, phrase, text, form in self._forms
            for match in islice(text.finditer(spelt), MAX_MATCHES_PER_FORM)
        ]

        def rank(match: Match) -> tuple[bool, bool, int, int]:
            held = any(
                _overlap(match, other) and {*match.phrase.split()} < {*other.phrase.split()}
                for other in candidates
            )
            length = match.end - match.start
            negated = spelt[max(0, match.start - 4) : match.start][:3] == "non"
            return negated, held, match.form, length if match.form else -length

        kept: list[Match] = []
        ranked = sorted(candidates, key=rank)
        coordinated = (match for whole in ranked for match in self._coordinated(whole, spelt))
        for match in chain(ranked, coordinated):
            if not any(_overlap(match, other) for other in kept):
                kept.append(match)
        return sorted(kept, key=lambda match: match.start)

    def _gleason(self, spelt: str) -> Iterator[Match]:
        """A score fits the phrases that give its two patterns, or only their sum."""
        for score in gleason_scores(spelt):
            patterns = score.primary, score.secondary
            fits = [
                e
                for e, given in self._scores.items()
                if (given.primary, given.secondary) == patterns
            ]
            fits = fits or [entry for entry, total in self._sums.items() if total == sum(patterns)]
            yield from (Match(*entry, score.start, score.end) for entry in fits)

    def _coordinated(self, match: Match, spelt: str) -> Iterator[Match]:
        """A class that shares its noun with this one: "ductal and lobular carcinoma", "B2/B3"."""
        before = _JOINED_BEFORE.search(spelt, max(0, match.start - 60), match.start)
        for joined in filter(None, (before, _JOINED_AFTER.match(spelt, match.end))):
            if self._distinctive.get(joined[1], match.name) != match.name:
                yield Match(self._distinctive[joined[1]], joined[1], *joined.span(1))


def _overlap(first: Match, second: Match) -> bool:
    return first.start < second.end and second.start < first.end


def _forms(phrase: list[str], invasion_implied: bool) -> Iterator[tuple[int, str]]:
    """Patterns for the words of a phrase: as given, with other words among them, and reversed."""
    yield AS_GIVEN, _sequence_pattern(phrase)
    first, *rest = phrase
    if not rest or first in {"no", "non", "negative"}:
        return
    if variant := _VARIANT.fullmatch(" ".join(phrase)):
        kind = _sequence_pattern(variant[1].split())
        yield SPREAD, rf"{kind}\W{{1,3}}(?:variant|subtype|type)"
        yield REVERSED, f"(?:variant|subtype) ?[:=] ?{kind}"
    elif re.fullmatch(_GRADE, first) and rest in (["differentiated"], ["grade"]):
        yield SPREAD, f"{first.removesuffix('ly')}(?:ly)?(?={_OTHER_END})"
    if first == "invasive":
        yield SPREAD, f"invasive{_GAP}{_sequence_pattern(rest)}"
        yield REVERSED, f"{_sequence_pattern(rest)}{_GAP}invasive"
        if invasion_implied and not re.fullmatch(NOUN, rest[0]):
            whole = rest if re.fullmatch(NOUN, rest[-1]) else [*rest, "carcinoma"]
            yield from ((max(form, SPREAD), text) for form, text in _forms(whole, False))
    elif re.fullmatch(NOUN, rest[-1]):
        for cut in range(1, len(phrase)):
            if phrase[cut] not in {"cell", "grade", "differentiated"}:
                kind, noun = _sequence_pattern(phrase[:cut]), _sequence_pattern(phrase[cut:])
                yield SPREAD, f"{kind}{_GAP}{noun}"
                yield REVERSED, f"{noun}{_GAP}{kind}(?!{_GAP}{NOUN})"
                yield REVERSED, f"{kind}(?= (?:variant|subtype))"
    elif rest[-1] in {"positive", "negative"}:
        yield REVERSED, f"{rest[-1]} for {_sequence_pattern(phrase[:-1])}"
    elif rest[-1] in {"grade", "type"}:
        yield REVERSED, f"{rest[-1]} ?[:=] ?{_sequence_pattern(phrase[:-1])}"
    elif first == "grade" and rest[0].isdigit():
        yield SPREAD, rf"g(?!i\b(?!\W+well)){_sequence_pattern(rest)}"
    elif first == "gleason":
        yield (
            SPREAD,
            rf"gleason\W?s?(?:\W+(?:sum|score|grade|of|is))*\W+{_sequence_pattern(rest[-1:])}",
        )
    elif first == "type":
        yield SPREAD, f"who {_sequence_pattern(rest)}"


def _sequence_pattern(phrase: list[str]) -> str:
    form = ""
    for before, word in zip(["", *phrase], phrase, strict=False):
        level = next((pair for pair in _ROMAN.items() if word in pair), None)
        spelt = rf"(?:{'|'.join(level)})(?!s)" if level else re.escape(word)
        if level and before == "grade":  # not "low grade, 3 cm"
            form += r"(?!(?:(?<=low.grade)|(?<=high.grade)|(?<=ate.grade))[,;])"
            spelt += f"(?!{pattern('quantity_after').pattern})"
        if before in {"positive", "negative"}:  # a colon starts the next field
            form += "(?! ?:)"
        if word == "carcinoma" and before:
            spelt = "(?:(?:adeno|micro)?carcinoma|cancer|ca)"
        elif word.endswith("al") and len(word) > 5:  # "duct carcinoma"
            spelt = rf"{word[:-2]}(?:al|(?=\W+(?:cell\W+)?{NOUN}))"
        spelt = re.sub(r"(?<=[a-z]{3})(?=\d)", "[ -]?", re.sub(r"(?<!o)us$", "(?:us|i)", spelt))
        piece = (r"\W{0,3}" if "+" in (word, before) else _NEXT) * bool(before) + spelt
        form += f"(?:{piece})?" if word == "cell" and len(before) > 7 else piece
    return form
