"""A parsed report as one text, and the places in it that state a value."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from recap_lib.reports.mentions import (
    CONTEXT,
    EARLY_PARTS,
    GENERAL,
    MAX_EVIDENCE_LENGTH,
    citations,
    parts,
    status,
)
from recap_lib.reports.vocabulary import pattern

NOT_OF_THIS = ("an unticked option", "an earlier diagnosis", GENERAL)
DOUBTS = ("uncertain", *NOT_OF_THIS)
MOST_MENTIONS = 1000  # of one thing; more are no patient's report, and would take minutes
_SENTENCE_END = re.compile(r"\. |\n")
# Each layout of a field becomes "Name: value unit".
_LAYOUTS = {
    r"[\u2010-\u2015]": "-",
    r"\*\*": "",
    r"(?<=[a-z]):? ?\(?(?:\+/-|±)\)?(?! ?\w)": ": equivocal",
    r"(?:(?<=[a-z]):? ?\(\+\)|(?<=LVI|PNI) ?\+)(?! ?[\w/+-])": ": positive",
    r"(?:(?<=[a-z]):? ?\(-\)|(?<=LVI|PNI) ?-(?=[,.;]|$))(?! ?\w)": ": negative",
    r":? ?\.{4,}[ \t]*| \| (?<=[a-z)]...)": ": ",
    r"(?<=[a-z)])[ \t]*\r?\n[ \t]*(?=\d+(?:\.\d+)? ?(?:%|[cm]m)?[ \t\r]*$)": ": ",
    r" ?\((?:(%|[cm]m)|([cm])(?:enti|illi)(m)et\w+)\):? ([\d.]++)(?! ?[x%cm-])": r": \4 \1\2\3",
    r"exact number(?: \(specify\))?:": "",
    r"\b(revised|amended|corrected|changed|(?:up|down)\w{4}ed) from .{1,25}? to\b": r"\1 to",
}


class Statement(NamedTuple):
    value: str  # "" where the report gives a value that cannot be used, such as a range
    evidence: str
    revises: bool = False


class Report:
    """Its `text` has a line for each section, and a full stop after each sentence."""

    def __init__(self, report: str) -> None:
        for layout, plain in _LAYOUTS.items():
            report = re.sub(layout, plain, report, flags=re.I | re.M)
        self.parts, lines = [*parts(report)], []
        for _, heading, said in self.parts:
            cited = citations(heading, said)
            own = (sentence for i, sentence in enumerate(said) if i not in cited)
            lines.append(f"{' '.join([heading, *own]).strip()}\n")
        self.text, self._starts = "".join(lines), [0, *accumulate(map(len, lines))]
        kinds = [*(kind for kind, _, _ in self.parts), "addendum"]
        self._addenda = self._starts[kinds.index("addendum")]  # where they start
        self._ends = [0, *(end.end() for end in _SENTENCE_END.finditer(self.text))]

    def part(self, at: int) -> str:
        return self.parts[bisect_right(self._starts, at) - 1][0]

    def find(
        self, wanted: re.Pattern[str], skip: Sequence[str] = EARLY_PARTS
    ) -> list[re.Match[str]]:
        found = [m for m in wanted.finditer(self.text) if self.part(m.start()) not in skip]
        return found if len(found) <= MOST_MENTIONS else []

    def sentence(self, match: re.Match[str]) -> tuple[int, int]:
        """The start and end of those that it lies in."""
        first, last = (bisect_right(self._ends, at) for at in (match.start(), match.end() - 1))
        return self._ends[first - 1], self._ends[last]

    def around(self, match: re.Match[str]) -> tuple[str, str]:
        """What its sentence says before and after it, in lower case."""
        start, end = self.sentence(match)
        start, end = max(start, match.start() - CONTEXT), min(end, match.end() + CONTEXT)
        return self.text[start : match.start()].lower(), self.text[match.end() : end].lower()

    def status(self, match: re.Match[str]) -> str:
        before, after = self.around(match)
        return status(before, match[0].lower(), after)

    def states(
        self, value: str, match: re.Match[str], before: int = 0, after: int = 0
    ) -> Statement:
        """So many characters `before` and `after` the match are evidence, even past a full stop."""
        (start, end), at = self.sentence(match), match.start()
        start = min(max(start, at - MAX_EVIDENCE_LENGTH // 2), at - before)
        end = min(max(end, match.end() + after), start + MAX_EVIDENCE_LENGTH)
        evidence, nearby = self.text[start:end], self.text[max(0, at - 2 * CONTEXT) : end + CONTEXT]
        is_added = at >= self._addenda and self.part(at) in ("addendum", "checklist")
        revises = is_added and bool(pattern("revising_value").search(nearby))
        return Statement(value, " ".join(evidence.split()), revises)


def current(statements: Iterable[Statement]) -> list[Statement]:
    """An addendum that revises a value replaces all before it."""
    found = [*statements]
    return [statement for statement in found if statement.revises][-1:] or found


def highest(statements: Iterable[Statement], key: Callable[[str], Any] = str) -> Statement | None:
    return max(
        (s for s in current(statements) if s.value), key=lambda s: key(s.value), default=None
    )


def agreed(statements: Iterable[Statement]) -> Statement | None:
    found = current(statements)
    return found[0] if len({s.value for s in found}) == 1 and found[0].value else None


def leading(statements: Iterable[Statement], level: Callable[[str], Any]) -> Statement | None:
    """Of two tumours' values the higher, if it is also the first. Three are a form's options."""
    found = current(statements)
    levels = [level(statement.value) for statement in found if statement.value]
    if not (found and found[0].value) or len({*levels}) > 2 or levels[0] != max(levels):
        return None
    alike = (s for s in found if s.value and level(s.value) == levels[0])
    return max(alike, key=lambda statement: len(statement.value))
