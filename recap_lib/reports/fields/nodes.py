"""How many lymph nodes hold tumour, and how many were examined, over all specimens."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from recap_lib.reports.fields.text import Report, Statement
from recap_lib.reports.mentions import MAX_EVIDENCE_LENGTH
from recap_lib.reports.vocabulary import pattern, words

MOST_NODES = 200
_WORDS = {word: n for n, word in enumerate(words("numbers"))} | {"none": 0, "single": 1, "both": 2}
_WORDS |= {word: 10 * n for n, word in enumerate(words("tens"), 2)}
_N = (
    rf"(?:(?<![\w./#])\d{{1,3}}(?![.,]?\d| ?(?:[cem]m\b|%|x ?\d))"
    rf"|\b(?:(?:{'|'.join(words('tens'))})[ -]{{1,2}})?(?:{'|'.join(_WORDS)}))\b"
)
_REPEATED = r"(?: ?\( ?\d+ ?\))?"  # as in "two (2)"
_NODE = re.compile(r"(?i)nodes?\b|\bnodal|\bLNs?\b|(?-i:p ?N ?[0-3OXx])")
_FRACTION = re.compile(
    rf"(?P<positive>{_N}|(?<=\()o){_REPEATED}"
    r"(?: ?/ ?|(?: (?:positive|involved|lymph|nodes?)){0,3} (?:out )?of (?:the |a total of )?)"
    rf"(?P<examined>{_N}|(?<=/)\d{{1,3}}\b)(?!/\d| ?[cm]m\b)"
)
_SO_MANY = re.compile(
    rf"(?<!level )(?<!station )(?<!zone )(?<!part )(?<!no )(?P<count>{_N}){_REPEATED}\)?"
    r"(?: (?!of\b|in\b|and\b|with\b|for\b)[a-z-]{3,},?(?: and)?){0,5}? (?:lymph[ -]?)?nodes?\b"
    r"|nodes \((?P<after>\d+)\)"
)
_TOTAL = {
    name: re.compile(
        rf"(?i)(?:{'|'.join(words(f'nodes_{name}'))})(?: ?\([^()]*\))?(?: ?[:=]| is)?"
        rf"[ _]{{0,3}}(?P<count>{_N}|(?<=_)\d+|(?-i:O)\b)(?! ?/| of )"
    )
    for name in ("positive", "examined")
}


class Count(NamedTuple):
    positive: int | None  # None if there are some, and the report does not say how many
    examined: int | None
    evidence: str
    is_total: bool = False


def count_nodes(report: Report) -> tuple[Statement | None, Statement | None]:
    """Positive, and examined. A checklist's totals come first; else each group is added up."""
    groups, totals = _groups(report), _checklist(report)
    counted = [count for count in groups if count.examined]
    if len(totals) != 1 and len(stated := {c[:2] for c in counted if c.is_total}) == 1:
        totals = [count for count in counted if count[:2] in stated][:1]
    counts = totals or _without_repeats(counted) or groups
    evidence = " | ".join(dict.fromkeys(count.evidence for count in counts))[:MAX_EVIDENCE_LENGTH]
    positive = sum(count.positive or 0 for count in counts)
    examined = sum(count.examined or 0 for count in counts)
    uncounted = any(count.positive is None for count in counts)
    if not (positive or totals):  # OCR may have lost the one line that mattered
        spread = (report.status(match) != "negated" for match in report.find(pattern("metastases")))
        uncounted |= any(count.positive != 0 for count in groups) or any(spread)
    complete = totals or (not uncounted and (len(counted) == len(groups) or len(counts) == 1))
    return (
        Statement(str(positive), evidence) if counts and not uncounted else None,
        Statement(str(examined), evidence) if complete and positive <= examined > 0 else None,
    )


def _number(text: str) -> int:
    return sum(
        int(w) if w.isdigit() else _WORDS.get(w, 0) for w in re.findall(r"[^\W_]+", text.lower())
    )


def _checklist(report: Report) -> list[Count]:
    """From fields such as "Number examined: 15", if each has its partner."""
    positive, examined = (
        [
            m
            for m in report.find(wanted)
            if _NODE.search(report.text, max(0, m.start() - 120), m.end())
        ]
        for wanted in _TOTAL.values()
    )
    pairs = zip(positive, examined, strict=True) if len(positive) == len(examined) else ()
    counts = [
        Count(
            _number(one["count"]),
            _number(other["count"]),
            " ".join(dict.fromkeys(report.states("", m).evidence for m in (one, other))),
        )
        for one, other in pairs
    ]
    return _without_repeats([count for count in counts if count.examined])


def _groups(report: Report) -> list[Count]:
    spans = dict.fromkeys(map(report.sentence, report.find(_NODE)))
    counts: list[Count] = []
    for start, end in spans:
        ending = pattern("node_results").match(report.text, end)  # OCR may have cut it off
        if ending and not _NODE.search(ending[0]):
            end = ending.end()
        counts += _in_sentence(report.text[start:end].strip()[:MAX_EVIDENCE_LENGTH])
    return counts


def _in_sentence(sentence: str) -> Iterator[Count]:
    text = pattern("not_node_results").sub(" ", sentence.lower())
    if pattern("not_node_counts").search(text):
        return
    fractions = [
        (_number(match["positive"]), _number(match["examined"]))
        for match in _FRACTION.finditer(text)
        if not pattern("not_nodes_before").search(text, 0, match.start())
    ]
    fractions = [
        (some, total) for some, total in fractions if some <= total and 0 < total <= MOST_NODES
    ]
    free = pattern("nodes_free").search(text)
    involved = pattern("nodes_involved").search(pattern("nodes_free").sub(" ", text))
    if fractions:
        is_total = bool(pattern("node_totals").search(text))
        if free and not involved:  # "3 of 3 are negative"
            fractions = [(0 if some == total else some, total) for some, total in fractions]
        repeats = [
            one for one, last in zip(fractions, [None, *fractions], strict=False) if one != last
        ]
        each = fractions if len(_FRACTION.findall(text)) == text.count("/") > 2 else repeats
        yield from _without_repeats([Count(*pair, sentence, is_total) for pair in each])
    elif involved:
        yield Count(None, None, sentence)
    elif free:
        sizes = [_number(match["count"] or match["after"]) for match in _SO_MANY.finditer(text)]
        yield Count(0, sum(sizes) or None, sentence)


def _without_repeats(counts: list[Count]) -> list[Count]:
    """A report may list its groups and then their sum, or say it all twice."""
    pairs = [(count.positive or 0, count.examined or 0) for count in counts]
    if len(pairs) < 2:
        return counts
    half = len(pairs) // 2
    if sorted(pairs[:half]) == sorted(pairs[half:]) and max(n for _, n in pairs) > 4:
        return _without_repeats(counts[:half])
    largest = max(pairs, key=lambda pair: pair[1])
    rest = [pair for pair in pairs if pair != largest]
    if len(rest) > 1 and sum(n for _, n in rest) == largest[1]:
        return [counts[pairs.index(largest)]]
    return counts
