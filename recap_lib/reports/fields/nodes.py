"""How many lymph nodes hold tumour, and how many were examined, over all specimens."""

import re
from collections.abc import Iterator
from itertools import groupby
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
_NODE = re.compile(
    r"(?i)nodes?\b|\bnodal|\bLNs?\b|(?-i:p ?N ?[0-3OXx])|\blevel \w{1,3}: (?=\d+(?:/| of )\d)"
)
_FRACTION = re.compile(
    rf"(?P<positive>{_N}|(?<=\()o){_REPEATED}"
    r"(?: ?/ ?|(?: (?:positive|involved|lymph|nodes?)){0,3} (?:out )?of (?:the |a total of )?)"
    rf"(?P<examined>{_N}|(?<=/)\d{{1,3}}\b)"
    r"(?!/\d| ?[cm]m\b| (?:core|margin|block|slide|hpf|high.power))"
)
_OF_WHICH = re.compile(
    rf"(?P<examined>{_N})(?: [a-z]+){{0,2}} (?:nodes|examined)(?: [a-z]+){{0,2}},? (?:of which )?"
    rf"(?P<positive>{_N})(?: of which)?(?: is| are)? (?=contain|show|positive|involved)"
    r"|(?:^|: )(?:one|a single)(?: \(1\))?(?: \w+)? lymph node,? (?:with metasta|positive|involved)"
    r"(?!.* nodes)"
)
_SO_MANY = re.compile(
    rf"(?<!level )(?<!station )(?<!zone )(?<!part )(?<!no )(?P<count>{_N}){_REPEATED}\)?"
    r"(?: (?!of\b|in\b|and\b|with\b|for\b)[a-z-]{3,},?(?: and)?){0,5}? (?:lymph[ -]?)?nodes?\b"
    r"|nodes (?:\(|x ?)(?P<after>\d{1,3})(?:\)| -|:)"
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
    part: str = ""
    is_total: bool = False


def count_nodes(report: Report) -> tuple[Statement | None, Statement | None]:
    """Positive, and examined. A checklist's totals come first; else each group is added up."""
    groups, totals = _groups(report), _checklist(report)
    counted = [count for count in groups if count.examined]
    counted = [count for count in counted if "number" not in count.evidence.lower()] or counted
    if len(totals) != 1 and len(stated := {c[:2] for c in counted if c.is_total}) == 1:
        totals = [count for count in counted if count[:2] in stated][:1]
    counts = totals or _without_repeats(_once(_without_repeats(counted))) or groups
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
        [m for m in report.find(wanted) if _NODE.search(report.text, m.start() - 120, m.end())]
        for wanted in _TOTAL.values()
    )
    involved: list[tuple[int, re.Match[str]]] = []
    for match in positive:
        some = _number(match["count"])
        if "micro" in match[0].lower():  # they are added to the macrometastases
            if not (involved and "macro" in involved[-1][1][0].lower()):
                return []
            some += involved.pop()[0]
        involved.append((some, match))
    involved = involved or [(0, match) for match in report.find(pattern("all_nodes_free"))]
    counts = []
    for (some, one), other in zip(involved, examined, strict=False):
        said = dict.fromkeys(report.states("", match).evidence for match in (one, other))
        counts.append(Count(some, _number(other["count"]), " ".join(said)))
    counts = [count for count in counts if count.examined]
    return _without_repeats(counts) if len(involved) == len(examined) else []


def _groups(report: Report) -> list[Count]:
    spans = dict.fromkeys(map(report.sentence, report.find(_NODE)))
    counts: list[Count] = []
    for start, end in spans:
        ending = pattern("node_results").match(report.text, end)  # OCR may have cut it off
        if ending and not _NODE.search(ending[0]):
            end = ending.end()
        sentence = report.text[start:end].strip()[:MAX_EVIDENCE_LENGTH]
        counts += (count._replace(part=report.part(start)) for count in _in_sentence(sentence))
    return counts if len(counts) <= MOST_NODES else []


def _in_sentence(sentence: str) -> Iterator[Count]:
    text = pattern("not_node_results").sub(" ", sentence.lower())
    if pattern("not_node_counts").search(text):
        return
    matches = [*_FRACTION.finditer(text)] or [*_OF_WHICH.finditer(text)]
    fractions = [
        (_number(match["positive"] or "1"), _number(match["examined"] or "1"))
        for match in matches
        if not pattern("not_nodes_before").search(text[: match.start()][-12:])
    ]
    fractions = [(some, n) for some, n in fractions if some <= n and 0 < n <= MOST_NODES]
    free = pattern("nodes_free").search(text)
    involved = pattern("nodes_involved").search(pattern("nodes_free").sub(" ", text))
    if fractions:
        if free and not involved:  # "13 of 15 are negative"
            are_free = len(matches) == 1 and pattern("are_free").match(text, matches[0].end())
            fractions = [(n - k if k == n or (k and are_free) else k, n) for k, n in fractions]
        elif not involved and "isolated tumo" in text:
            fractions = [(0, n) for _, n in fractions]
        elif not involved and pattern("benign_in_nodes").search(text):
            return
        if not len(matches) == text.count("/") > 2:  # "two of five (2/5)"
            fractions = [pair for pair, _ in groupby(fractions)]
        is_total = bool(pattern("node_totals").search(text))
        yield from _without_repeats([Count(*pair, sentence, "", is_total) for pair in fractions])
        if more := pattern("further_nodes").search(text):
            yield Count(0, _number(more[0]) or None, sentence)
    elif involved or "isolated tumo" in pattern("nodes_free").sub(" ", text):
        yield Count(None, None, sentence)
    elif free:
        sizes = [_number(match["count"] or match["after"]) for match in _SO_MANY.finditer(text)]
        yield Count(0, sum(sizes) or None, sentence)


def _once(counts: list[Count]) -> list[Count]:
    """A later part of the report may tell of a group again, and an addendum may revise it."""
    kept: list[Count] = []
    for count in counts:
        same = [old for old in kept if old.part != count.part and old.examined == count.examined]
        same = [old for old in same if _may_be(count, old)]
        rest = [(0, (old.examined or 0) - (old.positive or 0)) for old in kept[-1:]]
        is_rest = count[:2] in rest and re.search("(?i)the (?:remaining|other)", count.evidence)
        is_repeat = count[:2] != (0, 1) and any(old.positive == count.positive for old in same)
        if same and count.part == "addendum" and count.positive and not is_repeat:
            kept.remove(same[0])
        if not (is_rest or is_repeat):
            kept.append(count)
    return kept


def _may_be(one: Count, other: Count) -> bool:
    """Whether they may be the same nodes. Another part may name all but their side otherwise."""
    names = pattern("node_places" if one.part == other.part else "node_sides")
    here, there = ({*names.findall(count.evidence.lower())} for count in (one, other))
    return here <= there or there <= here


def _without_repeats(counts: list[Count]) -> list[Count]:
    """A report may list its groups and then their sum, or say it all twice."""
    pairs = [(count.positive or 0, count.examined or 0) for count in counts]
    if len(pairs) < 2:
        return counts
    half = len(pairs) // 2
    is_twice = sorted(pairs[:half]) == sorted(pairs[half:]) and max(n for _, n in pairs) > 4
    if is_twice and any(_may_be(counts[0], count) for count in counts[half:]):
        return _without_repeats(counts[:half])
    largest = max(pairs, key=lambda pair: pair[1])
    rest = [pair for pair in pairs if pair != largest]
    total = counts[pairs.index(largest)]
    is_sum = len(rest) > 1 and sum(n for _, n in rest) == largest[1]
    return [total] if is_sum and all(_may_be(total, count) for count in counts) else counts
