"""The text of a pathology report that came as HL7 version 2 messages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, pairwise

from recap_lib.cohort.pdfs import Document
from recap_lib.errors import RecapError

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
WITHDRAWN = ("D", "W")  # OBX-11: deleted, or posted for the wrong patient

_LINE_END = r"[\r\n\x0b\x1c]|_x000D_|<CR>"  # with MLLP's frame, and as Excel and logs write CR
_HEADER = r"(?:MSH|BHS|FHS)(?P<field>[^\w\s])(?P<others>(?:(?!(?P=field))[^\w\s]){3,5})(?P=field)"
_START = re.compile(rf"{_HEADER}|^[ \t]*(?:PID|OBR|OBX)\|\d*\|", re.MULTILINE)
_USUAL_SEGMENTS = "MSH|PID|PD1|NK1|PV1|PV2|ORC|OBR|OBX|NTE|SPM|IN1|GT1|BTS|FTS|Z[A-Z0-9]{2}"
_ATTACHMENT = re.compile(r"(?i:\Wbase64\W)|^[A-Za-z0-9+/]{60,}={0,2}$|^\{\W(?:E\W)?rtf")
_POINTS_TO_NOTE = re.compile(r"\W*(?:see (?:notes?|comments?|below|text)\W*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Delimiters:
    field: str = "|"
    component: str = "^"
    repeat: str = "~"
    escape: str = "\\"
    subcomponent: str = "&"


@dataclass(frozen=True)
class Segment:
    fields: list[str]  # the first is its name
    delimiters: Delimiters

    def __getitem__(self, number: int) -> str:
        value = self.fields[number] if number < len(self.fields) else ""
        return "" if value == '""' else value  # HL7's null

    def repeats(self, number: int) -> list[list[str]]:
        """Each repeat of a field, as its components."""
        repeats = self[number].split(self.delimiters.repeat)
        return [repeat.split(self.delimiters.component) for repeat in repeats]


def plain_report(text: str, source: str, encoding: str | None = None) -> Document:
    """Of HL7, the observations and their notes under headings. Other text is returned as it is.

    `source` names the text in errors, and `encoding` is that of hexadecimal escapes.
    """
    lines = re.sub(_LINE_END, "\n", text)
    if not (start := _START.search(lines)):
        return Document(text)
    segments = list(_segments(lines[start.start() :]))
    _refuse_several_patients(segments, source)
    try:
        orders = [_order_text(order, encoding) for order in _orders(segments)]
    except UnicodeDecodeError as error:
        raise RecapError(
            f"{source}: the HL7 escape X{error.object.hex().upper()} is not valid "
            f"{error.encoding}. Name the messages' encoding in cohort.encoding, such as cp1252."
        ) from error
    parts = dict.fromkeys(filter(None, [lines[: start.start()].strip(), *orders]))
    note = (
        "is HL7 without text in any OBX or NTE segment. If the report is an attachment, save that "
        "as .pdf or .txt."
    )
    return Document("\n\nEND OF REPORT\n\n".join(parts), "" if any(orders) else note)


def _segments(text: str) -> Iterator[Segment]:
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
            yield Segment(line.strip().split(delimiters.field), delimiters)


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


def _orders(segments: list[Segment]) -> Iterator[list[Segment]]:
    """The OBX and NTE segments of each order. A note on any other segment is about the person."""
    order: list[Segment] = []
    noted = ""
    for segment in segments:
        if segment[0] in ("MSH", "OBR"):
            yield order
            order = []
        if segment[0] != "NTE":
            noted = segment[0]
        if segment[0] == "OBX" and segment[11].strip() in WITHDRAWN:
            noted = ""
        if noted in ("OBR", "OBX") and segment[0] in ("OBX", "NTE"):
            order.append(segment)
    yield order


def _order_text(order: list[Segment], encoding: str | None) -> str:
    """Notes come last, as a comment, unless their observation has no text of its own."""
    sections: list[tuple[str, list[str]]] = []
    notes: list[str] = []
    text_is_in_notes = False
    for segment in order:
        if segment[0] == "NTE":
            (sections[-1][1] if text_is_in_notes else notes).append(_text(segment, 3, encoding))
            continue
        text_is_in_notes = False
        if segment[2] in TEXT_TYPES + CODED_TYPES and not _ATTACHMENT.search(segment[5]):
            heading, text = _heading(segment, encoding), _text(segment, 5, encoding)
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


def _heading(observation: Segment, encoding: str | None) -> str:
    """Without a number at its end, with which some laboratories count the lines."""
    components = [*observation.repeats(3)[0], "", "", ""]
    for code in (components[0], components[3]):
        name, _, suffix = code.partition(observation.delimiters.subcomponent)
        if heading := SECTIONS.get(suffix) or (name[:1].isdigit() and SECTIONS.get(name)):
            return heading
    name = _unescape(components[1] or components[0], observation.delimiters, encoding)
    return name.replace("_", " ").rstrip("0123456789 :.-")


def _text(segment: Segment, number: int, encoding: str | None) -> str:
    """A line for each repeat. Of a coded value, its words."""
    if segment[0] == "OBX" and segment[2] in CODED_TYPES:
        lines = ["".join(components[1:2]) or components[0] for components in segment.repeats(5)]
    else:
        lines = segment[number].split(segment.delimiters.repeat)
    return "\n".join(_unescape(line, segment.delimiters, encoding) for line in lines)


def _unescape(text: str, delimiters: Delimiters, encoding: str | None) -> str:
    """Highlighting and layout are dropped, except line breaks."""
    escape = re.escape(delimiters.escape)
    meanings = {
        "F": delimiters.field,
        "S": delimiters.component,
        "R": delimiters.repeat,
        "E": delimiters.escape,
        "T": delimiters.subcomponent,
        "P": "#",
        ".sk": " ",
    } | dict.fromkeys((".br", ".sp", ".ce"), "\n")
    hexadecimal = "X(?:[0-9A-Fa-f]{2})+"

    def meaning(match: re.Match[str]) -> str:
        code = match[1]
        if not code.startswith("X"):
            return meanings.get(code[:3].lower() if code.startswith(".") else code, "")
        raw = bytes.fromhex("".join(re.findall("[0-9A-Fa-f]{2}", code)))
        return re.sub("\r\n?", "\n", raw.decode(encoding or "utf-8").replace("\0", ""))

    return re.sub(
        # One character's bytes may be spread over neighbouring escapes.
        rf"{escape}({hexadecimal}(?:{escape}{escape}{hexadecimal})*|[FSRETPHN]"
        rf"|\.[A-Za-z]{{2}} ?[+-]?\d*|[CM][0-9A-Fa-f]{{4,6}}|Z\w*){escape}",
        meaning,
        text,
    )
