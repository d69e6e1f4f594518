"""HTTP that outlasts a bad connection: retries, resuming and checksums."""

import hashlib
import re
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import requests

from recap_lib.errors import RecapError
from recap_lib.files import make_folder

T = TypeVar("T")
PAUSES = (1, 2, 5, 15, 30, 60)  # seconds before each new try; progress starts the count again
TIMEOUT = (15, 120)  # to connect, and between bytes
CHUNK = 2**16


class Transient(Exception):
    """Worth another try."""


@dataclass(frozen=True)
class Remote:
    url: str
    path: Path
    size: int | None = None
    md5: str = ""

    @property
    def part(self) -> Path:
        """Hidden, so that a half-downloaded slide is never taken for a slide."""
        return self.path.with_name(f".{self.path.name}.part")

    @property
    def held(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0


def _retrying(url: str, attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
    failures, furthest = 0, progress()
    while True:
        try:
            return attempt()
        except (Transient, requests.RequestException) as error:
            failures, furthest = (
                (failures + 1) * (progress() <= furthest),
                max(furthest, progress()),
            )
            if failures > len(PAUSES):
                cause = error if isinstance(error, Transient) else type(error).__name__
                raise RecapError(
                    f"{url} could not be downloaded ({cause}). Check your connection, and run the "
                    "same command again: it goes on from here."
                ) from error
            time.sleep(PAUSES[max(0, failures - 1)])


def _check(reply: requests.Response) -> None:
    said = f"HTTP {reply.status_code} {reply.reason}"
    if reply.status_code in (408, 429) or reply.status_code >= 500:
        raise Transient(said)
    if not reply.ok:
        raise RecapError(f"{reply.url} was refused ({said}). It may have moved or been withdrawn.")


def post_json(url: str, body: Mapping[str, Any]) -> Any:
    def attempt() -> Any:
        _check(reply := requests.post(url, json=body, timeout=TIMEOUT))
        return reply.json()

    return _retrying(url, attempt)


def download(own: Remote, stop: threading.Event | None = None) -> None:
    """The file gets its name only once its size and md5 are right. `stop` abandons it."""
    make_folder(own.path.parent)
    for _ in range(2):  # a wrong checksum is worth one fresh start
        md5 = _retrying(own.url, lambda: _continue(own, stop), lambda: own.held)
        with own.part.open("rb") as stream:
            if not md5 or hashlib.file_digest(stream, "md5").hexdigest() == md5.lower():
                break
        own.part.unlink()
    else:
        raise RecapError(f"{own.url} twice arrived with the wrong md5. Try again later.")
    own.part.replace(own.path)


def _continue(own: Remote, stop: threading.Event | None) -> str:
    """Fetch the rest of the file. Returns the md5 that it should have, if that is known."""
    if own.held and own.held == own.size:
        return own.md5
    # Without a checksum, the halves of two versions of a file could be joined unnoticed.
    start = own.held if own.md5 else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(own.url, headers=headers, stream=True, timeout=TIMEOUT) as reply:
        resumed = reply.status_code == 206
        agreed = re.match(rf"(bytes )?{start}-", reply.headers.get("Content-Range", f"{start}-"))
        if reply.status_code == 416 or (resumed and not agreed):
            own.part.unlink(missing_ok=True)
            raise Transient("the server could not resume")
        _check(reply)
        if "text/html" in reply.headers.get("Content-Type", ""):
            raise Transient("a web page came in its place; you may need to log in to the network")
        try:
            with own.part.open("ab" if resumed else "wb") as file:  # a server may ignore Range
                for chunk in reply.iter_content(CHUNK):
                    file.write(chunk)
                    if stop and stop.is_set():
                        raise RecapError("Stopped.")
                    if own.size is not None and file.tell() > own.size:
                        break
        except requests.RequestException:
            raise
        except OSError as error:
            raise RecapError(
                f"Cannot write {own.part}: {error.strerror}. Free some space."
            ) from error
    if own.size is not None and (held := own.held) != own.size:
        if held > own.size:
            own.part.unlink()
        raise Transient(f"{held:,} bytes came, and {own.size:,} are listed")
    stated = reply.headers.get("Content-MD5", "")
    return own.md5 or (stated if re.fullmatch(r"[0-9a-fA-F]{32}", stated) else "")
