"""A report's text out of Word, RTF and HTML, and without the escapes of an export."""

import html
import io
import re
import zipfile
from pathlib import Path

import docx2txt
import turbohtml
from striprtf.striprtf import rtf_to_text

from recap_lib.cohort.pdfs import Document
from recap_lib.core import limits
from recap_lib.core.errors import RecapError
from recap_lib.core.files import read_bytes

DOCUMENT_SUFFIXES = (".docx", ".rtf", ".html", ".htm")
_BLOCKS = "p|br|div|hr|h[1-6]|[oud]l|li|d[dt]|table|t[dhr]|t?body|t?head|pre|center|blockquote"
_OTHERS = r"[abisu]|em|strong|span|font|su[bp]|small|big|img|col|colgroup|meta|style|script|\w+:\w+"
# Only with a known name and well-formed attributes, so that "<a third, PR >90%" is no tag.
_ATTRIBUTES = r"""(?:\s+(?:[\w:-]+=(?:"[^"]*"|'[^']*'|[^\s<>]+)|nowrap|noshade))*+\s*/?>"""
_TAG = re.compile(rf"(</?(?:{_BLOCKS}|{_OTHERS}){_ATTRIBUTES}|<!--[^<>]*-->)", re.IGNORECASE)
_BLOCK = re.compile(rf"</?(?:{_BLOCKS})\b", re.IGNORECASE)


def read_document(path: Path) -> Document:
    """A file with one of DOCUMENT_SUFFIXES."""
    raw, suffix = read_bytes(path), path.suffix.lower()
    try:
        if suffix == ".docx":
            size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(raw)).infolist())
            what = f"{path} unpacks to too many bytes"
            limits.check(size, limits.FILE_BYTES, what, "Save its text as .txt.")
            text = docx2txt.process(io.BytesIO(raw))
        elif suffix == ".rtf":
            if not re.fullmatch(rb"(?s).{0,3}\{\\rtf.*\}[\s\0]*", raw):
                raise ValueError("it is not RTF, or is cut short")
            text = _from_rtf(raw[raw.index(b"{") :].decode("cp1252", "replace"))
        else:
            text = _from_page(raw)
    except RecapError:
        raise
    except Exception as error:  # each library raises its own kinds
        return Document("", f"cannot be read ({error}). Save it again, without a password.")
    return Document(text, "" if text.strip() else "holds no text.")


def plain_text(text: str) -> str:
    """Text without markup is returned as it is."""
    # A workbook stores a control character as _x000D_.
    text = re.sub(r"(?i)_x(00[01][\da-f])_", lambda code: chr(int(code[1], 16)), text)
    before, *documents = re.split(r"(?=\{\\rtf\d)", re.sub(r"\r\n?", "\n", text))
    parts = [_from_html(_without_escapes(before)), *map(_from_rtf, documents)]
    return re.sub("[\0\N{NO-BREAK SPACE}]", " ", "\n".join(parts)).strip()


def _without_escapes(text: str) -> str:
    r"""Where some line ends are real, "left\right" holds no escape."""
    all_escaped = "\\n" in text and "\n" not in text.strip()
    end = "" if all_escaped else "(?![a-z])"
    text, line_ends = re.subn(rf"(?:\\\\?r)?\\\\?[nr]{end}\n?", "\n", text)
    return re.sub(rf"\\\\?t{end}", "\t", text) if line_ends else text


def _from_rtf(text: str) -> str:
    """RTF writes a rare character as the two halves that UTF-16 has for it."""
    halves = rtf_to_text(text, errors="replace")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _from_html(text: str) -> str:
    """Short of a whole page, it may be plain text with some tags, whose `<` and lines must stay."""
    if not _TAG.search(text):
        text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
    if re.search(r"(?i)<html[\s>]", text):
        return _from_page(text)
    if len(parts := ["", *_TAG.split(text), ""]) == 3:
        return text
    for i in range(1, len(parts), 2):  # the text between two tags
        words = parts[i].lstrip() if _BLOCK.match(parts[i - 1]) else parts[i]
        words = words.rstrip() if _BLOCK.match(parts[i + 1]) else words
        parts[i] = words.replace("<", "&lt;").replace("\n", "<br>")
    return _from_page("".join(parts))


def _from_page(markup: str | bytes) -> str:
    """Laid out as a grid, a table's cell would lose its line ends, and with them its headings."""
    page = turbohtml.parse(markup)
    for cell in page.select("td, th"):
        cell.append(turbohtml.Element("br"))
    for line_end in page.select("pre br"):
        line_end.replace_with(turbohtml.Text("\n"))
    return page.strip_tags("table, thead, tbody, tfoot, tr, td, th").to_text()
