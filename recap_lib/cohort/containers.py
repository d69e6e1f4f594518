"""The tables inside a file: plain text, a workbook's sheets, or an archive's members."""

import datetime
import gzip
import io
import re
import tarfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from recap_lib.core import limits
from recap_lib.core.errors import RecapError
from recap_lib.core.files import decode, read_bytes

Rows = Iterator[tuple[int, list[str]]]  # each with its line in the file
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".zip", ".gz")
ZIP, GZIP, OLD_EXCEL = b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
MAX_NESTING = 3


@dataclass(frozen=True)
class Part:
    """Either text, or the rows of a sheet."""

    member: str  # its file's name inside an archive, or ""
    sheet: str = ""
    text: Callable[..., str] | None = None  # decodes on demand; takes `errors`
    rows: Callable[[], Rows] | None = None


def parts_of(path: Path, encoding: str | None = None) -> list[Part]:
    """The format is recognised by content, since a download's extension is often wrong."""
    try:
        return list(_parts(path, "", read_bytes(path), MAX_NESTING, encoding))
    except RecapError:
        raise
    except Exception as error:  # each library raises its own kinds
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> RecapError:
    return RecapError(f"{path} is damaged ({error}). Download or save it again.")


def _parts(path: Path, member: str, raw: bytes, depth: int, encoding: str | None) -> Iterator[Part]:
    if raw.startswith(OLD_EXCEL) or raw[30:38] == b"mimetype":
        raise RecapError(
            f"{path} is an .xls or .ods workbook, or has a password. Save it as .xlsx or CSV."
        )
    if not (depth and raw.startswith((ZIP, GZIP))):
        source = f"{path} ({member})" if member else str(path)
        yield Part(member, text=partial(decode, raw, source, encoding))
        return
    for name, inner in _unzip(path, raw) if raw.startswith(ZIP) else _gunzip(path, member, raw):
        if isinstance(inner, bytes):
            yield from _parts(path, name, inner, depth - 1, encoding)
        else:
            yield Part(member, name, rows=inner)


def _is_table(name: str) -> bool:
    member = PurePosixPath(name)
    hidden = "__MACOSX" in member.parts or member.name.startswith(".")
    return member.suffix.lower() in TABLE_SUFFIXES and not hidden


def _check_size(path: Path, size: int) -> None:
    what = f"{path} unpacks to too many bytes"
    limits.check(
        size, limits.FILE_BYTES, what, "Save the table alone, with the rows that you need."
    )


def _unzip(path: Path, raw: bytes) -> Iterator[tuple[str, bytes | Callable[[], Rows]]]:
    archive = zipfile.ZipFile(io.BytesIO(raw))
    _check_size(path, sum(entry.file_size for entry in archive.infolist()))
    if "xl/workbook.xml" not in archive.namelist():
        for name in filter(_is_table, archive.namelist()):
            with archive.open(name) as stream:
                yield PurePosixPath(name).name, _bounded(path, stream)
        return
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
    for sheet in openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state == "visible":
            yield sheet.title, partial(_sheet_rows, path, sheet)


def _gunzip(path: Path, member: str, raw: bytes) -> Iterator[tuple[str, bytes]]:
    inner = _bounded(path, gzip.GzipFile(fileobj=io.BytesIO(raw)))
    if inner[257:262] != b"ustar":
        yield member, inner
        return
    with tarfile.open(fileobj=io.BytesIO(inner)) as archive:
        for entry in archive:
            if entry.isfile() and _is_table(entry.name) and (stream := archive.extractfile(entry)):
                yield PurePosixPath(entry.name).name, _bounded(path, stream)


def _bounded(path: Path, stream: IO[bytes] | gzip.GzipFile) -> bytes:
    _check_size(path, len(data := stream.read(limits.FILE_BYTES + 1)))
    return data


def _sheet_rows(path: Path, sheet: Any) -> Rows:
    sheet.reset_dimensions()  # some programs state a wrong size
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            yield number, [_as_shown(cell) for cell in row]
    except Exception as error:
        raise damaged(path, error) from error


def _as_shown(cell: Any) -> str:
    """An id of 7 that the sheet shows as 007 is 007, and 0.2 that it shows as 20% is 20%."""
    value = cell.value
    if type(value) in (int, float) and re.search(r"[0#?]%", cell.number_format or ""):
        return f"{100 * value:.12g}%"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) in (int, float) and value == int(value):
        padded = re.fullmatch(r"0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return "" if value is None else str(value)
