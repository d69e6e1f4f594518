"""Whole sentences out of OCR text, in which a line end may be a newline or a false full stop."""

import re
import unicodedata

_PAGE_MARKS = re.compile(
    r"(?:(?<!-)-++)?(?:(?<!\s)\s++)?"  # from a run's start alone, or a long run takes hours
    r"\bpage:? ?\d+(?: ?(?:of|/) ?\d+)?\b\s*-*\.?|\(continued\)|continued on next page",
    re.I,
)
_JOINERS = "the|of|and|with|an|is|are|in|to|by|for|or|from|at|as|shows?|has|have|that|which"
_OPENERS = r"(?:Sections?|The|There|This|These)\b"
_FALSE_STOP = re.compile(
    rf"(?<=[,;(-])\.(?= )"
    rf"|\.(?= +[a-zà-ÿ(])"
    rf"|\b((?i:{_JOINERS}|grade|nuclear|fuhrman|nottingham)|a)\.(?= (?!{_OPENERS}))"
    rf"|(?<=[A-Z])\.(?= (?i:cell|type|carcinoma|differentiated|grade \w\b|features|pattern)\b)"
)
_LINE_GOES_ON = re.compile(rf"(?:[,;:(-]|\b(?i:{_JOINERS}|grade|clear)|\ba)$")
_ITEM_NUMBER = re.compile(r"^(?:[-*•]+ ?|(?:Re )?[(#]?(?:\d{1,2}|[A-Z])[.):]+(?: |$))+")


def clean(text: str) -> str:
    """Without control characters, page numbers and runs of spaces."""
    text = unicodedata.normalize("NFC", text)
    text = re.sub(r"[\u00ad\u200b-\u200d\ufeff]", "", re.sub(r"\r\n?", "\n", text))
    text = _PAGE_MARKS.sub(" ", re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd]", " ", text))
    return re.sub(r" ?\n[ \n]*", "\n", re.sub(r"[^\S\n]+", " ", text)).strip()


def sentences(text: str, *, values: bool = False) -> list[str]:
    """The sentences of cleaned text, with broken lines joined and list numbers dropped.

    With `values`, those without a word are kept too, such as the 2 after "Grade:".
    """
    lines: list[str] = []
    for line in text.split("\n"):
        runs_on = line[:1].islower() or line.startswith(("CELL", "TYPE", "CARCINOMA"))
        if lines and (
            runs_on or (_LINE_GOES_ON.search(lines[-1][-12:]) and not re.match(_OPENERS, line))
        ):
            lines[-1] += f" {line}"
        else:
            lines.append(line)
    mended = (_FALSE_STOP.sub(lambda stop: stop[1] or "", line) for line in lines)
    pieces = [piece for line in mended for piece in re.split(r"(?<=[.!?]) +", line)]
    stripped = [_ITEM_NUMBER.sub("", piece).strip(" .,;:-") for piece in pieces]
    if values and pieces and not stripped[0]:
        stripped[0] = pieces[0].strip(" .,;:-")
    wanted = r"[^\W\d]{2}|\d" if values else r"[^\W\d]{2}"
    return [f"{sentence}." for sentence in stripped if re.search(wanted, sentence)]
