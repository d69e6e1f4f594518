"""The text of a pathology report that came as HL7 version 2 messages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import NamedTuple

from recap_lib.cohort.index_report import Report, accession_in
from recap_lib.core.errors import RecapError

# What OBX-3 may give in place of a heading: a LOINC code, or one of HL7's suffixes.
SECTIONS = {
    "22633-2": "Specimen submitted",
    "22634-0": "Gross description",
    "22635-7": "Microscopic description",
    "22636-5": "Clinical history",
    "22637-3": "Final diagnosis",
    "22638-1": "Comment",
    "22639-9": "Supplementary report",
    "GDT": "Gross description",
    "MDT": "Microscopic description",
    "IMP": "Impression",
    "ADT": "Addendum",
}
TEXT_TYPES, CODED_TYPES = ("TX", "FT", "ST", "NM", ""), ("CE", "CWE", "CNE")  # OBX-2
# A result's status, in OBX-11 or for a whole order in OBR-25. Any other is final.
WITHDRAWN = ("D", "W", "X")  # deleted, posted for the wrong patient, or not to be obtained
PRELIMINARY, CORRECTED = ("P", "R", "S", "I"), "C"
WRONG_PATIENT, MADE_FINAL = "W", "U"  # the last repeats no text
CANCELLED = ("CA", "CR", "OC")  # ORC-1
DELIMITER_ESCAPES = "FSRET"  # in the order of `Delimiters`
OTHER_ESCAPES = {"P": "#", ".sk": " ", ".br": "\n", ".sp": "\n", ".ce": "\n"}

_LINE_END = r"[\r\n\x0b\x1c]|_x000D_|<CR>"  # with MLLP's frame, and as Excel and logs write CR
_HEADER = r"(?:MSH|BHS|FHS)(?P<field>[^\w\s])(?P<others>(?:(?!(?P=field))[^\w\s]){3,5})(?P=field)"
_START = re.compile(rf"{_HEADER}|^[ \t]*(?:PID|OBR|OBX)\|\d*\|", re.MULTILINE)
_USUAL_SEGMENTS = "MSH|PID|PD1|NK1|PV1|PV2|ORC|OBR|OBX|NTE|SPM|IN1|GT1|BTS|FTS|Z[A-Z0-9]{2}"
_ATTACHMENT = re.compile(r"(?i:\Wbase64\W)|^[A-Za-z0-9+/]{60,}={0,2}$|^\{\W(?:E\W)?rtf")
_COUNTED_LINE = re.compile(  # "Line 2", unlike CK20
    r"(?i)(^[lt]|line|text|txt|row|report|description|diagnosis|dx|comment|note|micro\w*|gross"
    r"|history|addendum)[ :.#-]*\d+$"
)
_POINTS_TO_NOTE = re.compile(r"\W*(?:see (?:notes?|comments?|below|text)\W*)?", re.IGNORECASE)


class Delimiters(NamedTuple):
    field: str = "|"
    component: str = "^"
    repeat: str = "~"
    escape: str = "\\"
    subcomponent: str = "&"


@dataclass(frozen=True)
class Segment:
    fields: list[str]  # the first is its name
    delimiters: Delimiters
    source: str  # names it in errors
    encoding: str | None  # of hexadecimal escapes

    def __getitem__(self, number: int) -> str:
        value = self.fields[number] if number < len(self.fields) else ""
        return "" if value == '""' else value  # HL7's null

    def repeats(self, number: int) -> list[list[str]]:
        """Each repeat of a field, as its components."""
        repeats = self[number].split(self.delimiters.repeat)
        return [repeat.split(self.delimiters.component) for repeat in repeats]


@dataclass(frozen=True)
class Result:
    """An OBX segment with its notes, or a note on the order."""

    name: tuple[str, str]  # what it reports, and the sub-id that tells one specimen from another
    status: str
    segments: list[Segment]

    @property
    def line(self) -> str:
        return self.segments[0][1]


@dataclass
class Order:
    """What one message says of one order."""

    sent: str = ""
    patient: tuple[str, ...] = ()  # their names and numbers
    number: str = ""
    test: str = ""  # a number may cover several, such as histology and FISH
    observed: str = ""  # when the specimen was taken, or else reported
    status: str = ""
    results: list[Result] = field(default_factory=list)


def read_messages(text: str, source: str, encoding: str | None = None) -> tuple[str, list[Order]]:
    """The text before any HL7, and the orders after it. Other text is returned as it is.

    `source` names the text in errors, and `encoding` is that of hexadecimal escapes.
    """
    lines = re.sub(_LINE_END, "\n", text)
    if not (start := _START.search(lines)):
        return text, []
    segments = list(_segments(lines[start.start() :], source, encoding))
    _refuse_several_patients(segments, source)
    return lines[: start.start()].strip(), _orders(segments)


def current_reports(orders: Sequence[Order]) -> list[Report]:
    """One patient's reports. Results that were withdrawn, corrected or made final are removed
    from `orders`."""
    orders = [order for order in orders if order.results or order.status]
    if all(order.sent for order in orders):
        orders.sort(key=lambda order: order.sent)
    reports: dict[str, list[Order]] = {}
    for place, order in enumerate(orders):
        earlier: list[Result] = []
        for old in orders[:place]:
            if old.number == order.number and len({old.test, order.test} - {""}) < 2:
                old.results = [result for result in old.results if not _supersedes(order, result)]
                earlier += old.results
        order.results = [result for result in order.results if _is_current(result, order, earlier)]
        reports.setdefault(order.number or (order.observed or order.sent)[:8], []).append(order)
    return [
        Report(
            "\nEND OF SECTION\n".join(texts),
            next(filter(None, (order.observed for order in parts)), ""),
            (parts[0].number,) * bool(parts[0].number),
            accession_in(parts[0].number),
            patient=parts[0].patient,
        )
        for parts in reports.values()
        if (texts := dict.fromkeys(filter(None, map(order_text, parts))))
    ]


def _supersedes(order: Order, old: Result) -> bool:
    """Whether a later message withdraws or replaces a result."""
    if order.status in WITHDRAWN or {new.status for new in order.results} == {WRONG_PATIENT}:
        return True
    some_lines = "1" not in {new.line for new in order.results}  # else it is sent whole
    statuses = {
        new.status
        for new in order.results
        if new.name == old.name and (new.line == old.line or not some_lines)
    }
    if old.status in PRELIMINARY and (statuses or _any_final(order.results)):
        return True
    all_withdrawn = bool(statuses) and statuses <= {*WITHDRAWN}
    return CORRECTED in statuses or all_withdrawn or _is_withdrawn(old, order)


def _is_current(new: Result, order: Order, earlier: Sequence[Result]) -> bool:
    """Whether a message's result counts, beside the `earlier` ones that it has left."""
    if order.status in WITHDRAWN or _is_withdrawn(new, order):
        return False
    before, beside = ([r for r in rs if r.name == new.name] for rs in (earlier, order.results))
    if new.status in PRELIMINARY:
        return not _any_final([*earlier, *beside])
    return CORRECTED not in {r.status for r in before} - {r.status for r in beside}


def _is_withdrawn(result: Result, order: Order) -> bool:
    """By a line of the order that repeats it."""
    said = result.name, result.segments[0].fields[3:6]
    return any(
        r.status in WITHDRAWN and (r.name, r.segments[0].fields[3:6]) == said for r in order.results
    )


def _any_final(results: Sequence[Result]) -> bool:
    return any(result.status not in (*PRELIMINARY, *WITHDRAWN) for result in results)


def _segments(text: str, source: str, encoding: str | None) -> Iterator[Segment]:
    """A line that starts no segment continues the one before, as does an ADD segment."""
    delimiters = Delimiters()
    starts = [header.start() for header in re.finditer(_HEADER, text)]
    for start, end in pairwise([0, *starts, len(text)]):
        if header := re.match(_HEADER, message := text[start:end]):
            delimiters = Delimiters(header["field"], *header["others"][:4])
        field = re.escape(delimiters.field)
        message = re.sub(rf"\nADD{field}", "", message)
        # An export may have turned the line ends into spaces.
        boundary = rf"\n[ \t]*(?=[A-Z][A-Z0-9]{{2}}{field})| (?=(?:{_USUAL_SEGMENTS}){field})"
        for line in re.split(boundary, message):
            yield Segment(line.strip().split(delimiters.field), delimiters, source, encoding)


def _refuse_several_patients(segments: list[Segment], source: str) -> None:
    identifiers = {
        frozenset(repeat[0] for number in (2, 3) for repeat in segment.repeats(number) if repeat[0])
        for segment in segments
        if segment[0] == "PID"
    }
    if any(one and other and not one & other for one, other in combinations(identifiers, 2)):
        raise RecapError(
            f"{source} holds HL7 messages of several patients: their PID segments share no id. "
            "Give each patient's messages a file or a row of their own."
        )


def _orders(segments: list[Segment]) -> list[Order]:
    """A note on any other segment than OBR or OBX is about the person, and is left out."""
    orders, noted, cancelled = [Order()], "", False
    for segment in segments:
        kind, last = segment[0], orders[-1]
        if kind in ("MSH", "ORC", "OBR"):
            orders.append(Order(segment[6] if kind == "MSH" else last.sent, last.patient))
        order = orders[-1]
        if kind == "PID":
            names = [part for name in segment.repeats(5) for part in name[:3]]
            order.patient = (*names, *(ids[0] for ids in segment.repeats(3)))
        elif kind == "ORC" and segment[1] in CANCELLED:
            order.number, order.status = _number(segment), WITHDRAWN[0]
        elif kind == "OBR":
            order.number, order.test = _number(segment), segment.repeats(4)[0][0]
            order.observed = segment[7] or segment[22]
            order.status = WITHDRAWN[0] if cancelled else segment[25].strip()
        elif kind == "OBX" and (segment[5] or segment[11] != MADE_FINAL):
            order.results.append(_result(segment, order))
        elif kind == "NTE" and noted == "OBX" and order.results:
            order.results[-1].segments.append(segment)
        elif kind == "NTE" and noted == "OBR":
            order.results.append(Result((kind, ""), order.status, [segment]))
        if kind != "NTE":
            noted, cancelled = kind, kind == "ORC" and segment[1] in CANCELLED
    return orders


def _number(request: Segment) -> str:
    """The laboratory's, or else the ward's."""
    return request.repeats(3)[0][0] or request.repeats(2)[0][0]


def _result(observation: Segment, order: Order) -> Result:
    """A preliminary, a final and a corrected diagnosis are one result."""
    heading, status = _heading(observation), observation[11].strip()
    if status in ("", "F") and order.status in (CORRECTED, *PRELIMINARY):
        status = order.status
    name = re.sub(r"^(final|corrected|amended|revised|preliminary) ", "", heading.casefold())
    return Result((name, observation[4]), status, [observation])


def order_text(order: Order) -> str:
    """Notes come last, as a comment, unless their observation has no text of its own."""
    sections: list[tuple[str, list[str]]] = []
    notes: list[str] = []
    text_is_in_notes = False
    for segment in (segment for result in order.results for segment in result.segments):
        if segment[0] == "NTE":
            (sections[-1][1] if text_is_in_notes else notes).append(_text(segment, 3))
            continue
        text_is_in_notes = False
        if segment[2] in TEXT_TYPES + CODED_TYPES and not _ATTACHMENT.search(segment[5]):
            heading, text = _heading(segment), _text(segment, 5)
            if not sections or sections[-1][0] != heading:
                sections.append((heading, []))
            if not sections[-1][1] and _POINTS_TO_NOTE.fullmatch(text):
                text_is_in_notes = True
            else:
                sections[-1][1].append(text)
    # The section parser need not know a laboratory's name for a section to see the last one end.
    return "\nEND OF SECTION\n".join(
        f"{heading}:\n{text}" if heading else text
        for heading, lines in [*sections, ("Comment", notes)]
        if (text := "\n".join(lines).strip())
    )


def _heading(observation: Segment) -> str:
    """Without the number with which some laboratories count the lines."""
    components = [*observation.repeats(3)[0], "", "", ""]
    for code in (components[0], components[3]):
        name, _, suffix = code.partition(observation.delimiters.subcomponent)
        if heading := SECTIONS.get(suffix) or (name[:1].isdigit() and SECTIONS.get(name)):
            return heading
    name = _unescape(components[1] or components[0], observation)
    name = name.replace("_", " ").rstrip(" :.-")
    return "" if name.isdigit() else _COUNTED_LINE.sub(r"\1", name)


def _text(segment: Segment, number: int) -> str:
    """A line for each repeat. Of a coded value, its words."""
    if segment[0] == "OBX" and segment[2] in CODED_TYPES:
        lines = ["".join(components[1:2]) or components[0] for components in segment.repeats(5)]
    else:
        lines = segment[number].split(segment.delimiters.repeat)
    return "\n".join(_unescape(line, segment) for line in lines)


def _unescape(text: str, segment: Segment) -> str:
    """Highlighting and layout are dropped, except line breaks."""
    escape = re.escape(segment.delimiters.escape)
    meanings = dict(zip(DELIMITER_ESCAPES, segment.delimiters, strict=True)) | OTHER_ESCAPES
    hexadecimal = "X(?:[0-9A-Fa-f]{2})+"

    def meaning(match: re.Match[str]) -> str:
        code = match[1]
        if not code.startswith("X"):
            return meanings.get(code[:3].lower() if code.startswith(".") else code, "")
        raw = bytes.fromhex("".join(re.findall("[0-9A-Fa-f]{2}", code)))
        try:
            return re.sub("\r\n?", "\n", raw.decode(segment.encoding or "utf-8").replace("\0", ""))
        except UnicodeDecodeError as error:
            raise RecapError(
                f"{segment.source}: the HL7 escape X{raw.hex().upper()} is not valid "
                f"{error.encoding}. Name the messages' encoding in cohort.encoding, such as cp1252."
            ) from error

    return re.sub(
        # One character's bytes may be spread over neighbouring escapes.
        rf"{escape}({hexadecimal}(?:{escape}{escape}{hexadecimal})*|[FSRETPHN]"
        rf"|\.[A-Za-z]{{2}} ?[+-]?\d*|[CM][0-9A-Fa-f]{{4,6}}|Z\w*){escape}",
        meaning,
        text,
    )
