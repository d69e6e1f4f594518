"""Removing the diagnosis from text, so that what is left does not show what stood there."""

import re
from collections.abc import Iterable, Iterator

from recap_lib.reports.codes import CODES
from recap_lib.reports.markers import ResultRemover, is_generic
from recap_lib.reports.matching import WORD, Matcher
from recap_lib.reports.vocabulary import any_of, words

_TOUCHING = re.compile(r"[ ,:()\[\]/'\"-]*")
_BETWEEN_TERMS = re.compile(
    r"[ ,;()/&-]*(?:(?:and|or|with|of|the|an?|vs|versus)\b[ ,()/-]*)*", re.I
)
_ARTICLE = re.compile(r"\b(?:an?|the)[ (]+$", re.I)
_DANGLING = re.compile(r"(?:\b(?:with|of|and|or|for)[ (]+)+$", re.I)
# Punctuation and spaces. A long run is tried from its start alone, or it would take hours.
_RUN = r"(?:(?<![,;:\s])[,;:\s]++|[,;:]{1,9}+)"
# A tumour's name is known by its ending, and its type by the adjectives before it or "type" after.
_ADJECTIVE = r"(?:[a-z]{3,}(?:ous|oid|ary|ar|al|ic|ine|form)|[a-z]{3,20}(?:[ -]ring)?[ -]cell)"
_EPONYM = r"(?:wilms|warthin|brenner|phyllodes|krukenberg|yolk sac|hodgkin|paget|ewing|kaposi)\W?s?"
_ANY_DIAGNOSIS = re.compile(
    rf"(?i)\b(?:(?:{_ADJECTIVE}|{_EPONYM})[ -]){{0,4}}"
    rf"(?:{words('tumour_nouns')[0]}|leuka?emia|carcinoid|{_EPONYM} (?:tumou?r|disease))\b"
    r"(?:,? \(?[a-z]{4,}(?: cell)?[ -](?:type|variant|subtype)\b\)?)?"
)
_CLAUSE_ENDS = re.compile(r"[ )]*(?:[.,;:]|$)")


class Redactor:
    """Removes the built-in terms, codes and staging, and the `extra` terms of one cohort.

    It never sees a patient's label: give it every class name, and it treats all patients alike.
    """

    def __init__(
        self,
        extra: Iterable[str] = (),
        names: Iterable[str] = (),
        *,
        tests: Iterable[str] = (),
        even_if_generic: Iterable[str] = (),
    ) -> None:
        """`names`, such as hospitals, are removed only as written or in capitals. Statements of
        the `tests` go too. An `extra` term such as Negative stays, since
        without it "negative for invasion" would say the opposite."""
        extra = [*(term for term in extra if not is_generic(term)), *even_if_generic]
        built_in = [*words("paper_terms"), *words("terms")]
        self._without_results = ResultRemover(tests)
        variants = [form for term in extra for form in _other_forms(term)]
        acronyms = [term for term in built_in if term.isupper() and len(term) > 3]
        self._terms = Matcher([*built_in, *extra, *variants], words("spared"), acronyms)
        self._companions = Matcher(words("companions"), words("spared"))
        # "3+4" has no letters to match tolerantly. A bare 0 or 1 is a code, not a name.
        literal = {term for term in extra if not re.search(r"[^\W\d]|^\d?$", term)}
        names = [name for name in names if re.search(r"[^\W\d]{3}", name)]
        either = any_of({*literal, *names, *map(str.upper, names)}).replace(r"\+", r" ?\+ ?")
        self._literal = re.compile(rf"(?<!\w)(?:{either})(?!\w)")

    def __call__(self, text: str) -> str:
        """Repeats until nothing changes, since a cut can bring the halves of a term together."""
        while True:
            redacted = self._literal.sub(" ", CODES.sub(" ", self._without_results(text)))
            if redacted == text:  # codes first, so that none keeps a term from its companions
                for start, end in reversed(self._spans(text)):
                    redacted = f"{redacted[:start]} {redacted[end:]}"
            if (redacted := tidy(redacted)) == text:
                return text
            text = redacted

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Each diagnosis as a whole phrase: its terms, their companions and its article."""
        unlisted = [match.span() for match in _ANY_DIAGNOSIS.finditer(text)]
        if not (terms := self._terms.spans(text) + unlisted):
            return []
        marked = sorted(
            [(*span, True) for span in terms]
            + [(*span, False) for span in self._companions.spans(text)]
        )
        runs: list[tuple[int, int, bool]] = []
        for start, end, is_term in marked:
            if runs and (start <= runs[-1][1] or _TOUCHING.fullmatch(text, runs[-1][1], start)):
                runs[-1] = (runs[-1][0], max(end, runs[-1][1]), runs[-1][2] or is_term)
            else:
                runs.append((start, end, is_term))
        phrases: list[tuple[int, int]] = []
        for start, end, has_term in runs:
            if not has_term:
                continue
            if phrases and _BETWEEN_TERMS.fullmatch(text, phrases[-1][1], start):
                start = phrases.pop()[0]
            elif article := _ARTICLE.search(text, max(0, start - 8), start):
                start = article.start()
            if _CLAUSE_ENDS.match(text, end) and (
                lead := _DANGLING.search(text, max(0, start - 20), start)
            ):
                start = lead.start()
            phrases.append((start, end))
        return phrases


class ListRedactor(Redactor):
    """Removes only these terms and `names`: the diagnosis and the stage stay, for a prognosis."""

    def __init__(
        self, terms: Iterable[str] = (), names: Iterable[str] = (), *, tests: Iterable[str] = ()
    ) -> None:
        terms = [*terms]
        super().__init__(terms, names, tests=tests, even_if_generic=terms)
        self._terms = Matcher(terms, words("spared"))

    def __call__(self, text: str) -> str:
        """Without `tidy`, which would take the sign from "ER (+)"."""
        text = self._literal.sub(" ", self._without_results(text))
        return " ".join(_blanked(text, self._terms.spans(text)).split())


def _blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """With spaces in place of the `spans`, which may overlap."""
    characters = list(text)
    for start, end in spans:
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def _other_forms(term: str) -> Iterator[str]:
    """What else gives a cohort's own term away."""
    common = {word.lower() for name in ("companions", "generic", "spared") for word in words(name)}
    # "serous" gives "serous carcinoma" away on its own; "high" does not.
    yield from (word for word in WORD.findall(term) if len(word) > 5 and word.lower() not in common)
    if graded := re.fullmatch(r"(.*[^\W\d]{3})[ _-]*(?:\d+|(?<=[ _-])[IV]+)", term):
        # Every level is removed, or those that remain would reveal the class by elimination.
        levels = [*range(11), "I", "II", "III", "IV", "V"]
        yield from (f"{graded[1]} {word} {level}" for word in ("", "score") for level in levels)
    if not term.isupper() and len(term) < 6:  # too short to be matched with a wrong letter
        yield from (term.replace("e", "ae", 1), term.replace("or", "our"), re.sub("us$", "i", term))


def paper_redaction(text: str) -> str:
    """Table 10 read literally, as a list of words: the baseline that the audit compares with."""
    terms = "|".join(r"\s+".join(term.split()) for term in words("paper_terms"))
    return re.sub(rf"\b(?:{terms})\b", " ", text, flags=re.I)


def tidy(text: str) -> str:
    """Close the gaps: no doubled space, empty or lone bracket, or orphaned punctuation."""
    text = _paired_brackets(" ".join(text.replace('"', " ").split()))
    text = re.sub(r"[(\[][^\w()\[\]]*[)\]]", " ", text)
    text = re.sub(r"(?<![^\s(])[-/]+(?![\d])|(?<=\w)[-/]+(?=[\s.,;:)]|$)", " ", text)
    text = re.sub(_RUN + r"?\.(?:(?!\d)[.,;:\s]*(?<!\S)|[.,;:]*$)", ". ", text)
    text = re.sub(r"\.(?: \.)+(?!\d)", ".", re.sub(r"(?i)\b(of|with|and)(?: \1\b)+", r"\1", text))
    text = re.sub(r"(?:(?<!\s)\s++)?([,;:])(?:\s*[,;:])*", r"\1", text)
    text = re.sub(r"(?<=[(\[])[\s,;:]+|" + _RUN + r"(?=[)\]])", "", text)
    return re.sub(r"^[^\w(]+|[\s,;:]+$", "", " ".join(text.split()))


def _paired_brackets(text: str) -> str:
    lone: list[re.Match[str]] = []
    for bracket in re.finditer(r"[()\[\]]", text):
        if bracket[0] in ")]" and lone and lone[-1][0] in "([":
            lone.pop()
        else:
            lone.append(bracket)
    return _blanked(text, (bracket.span() for bracket in lone))
