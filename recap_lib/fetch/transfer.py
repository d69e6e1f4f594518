"""HTTP over an unreliable connection: retries, resuming and checksums."""

import hashlib
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import MaxRetryError

from recap_lib.core.errors import RecapError
from recap_lib.core.files import make_folder, writing

T = TypeVar("T")
RETRY = Retry(
    total=7,
    backoff_factor=1,  # pauses of 0, 2, 4, ... 60 s
    backoff_max=60,
    status_forcelist={408, 429, *range(500, 600)},
    allowed_methods={"GET", "POST"},  # the only POST is a query
    raise_on_status=False,
    respect_retry_after_header=False,  # it can ask for hours
)
TIMEOUT = (15, 120)  # to connect, and between bytes
CHUNK = 2**16


class NotFound(RecapError):
    """The server has no such file."""


class BadBody(Exception):
    """The server replied, but not with the expected content."""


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
        """Bytes in the partial file, which another thread may rename at any moment."""
        try:
            return self.part.stat().st_size
        except FileNotFoundError:
            return 0


def _download_error(url: str, cause: object) -> RecapError:
    return RecapError(
        f"{url} could not be downloaded ({cause}). Check your connection, and run the same "
        "command again: it resumes where it stopped."
    )


@contextmanager
def _request(method: str, url: str, **options: Any) -> Iterator[requests.Response]:
    """A reply whose body is still unread. urllib3 retries failed connections and statuses."""
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        try:
            reply = session.request(method, url, stream=True, timeout=TIMEOUT, **options)
        except requests.RequestException as error:
            raise _download_error(url, type(error).__name__) from error
        with reply:
            yield reply


def _check(reply: requests.Response) -> None:
    status = f"HTTP {reply.status_code} {reply.reason}"
    if reply.status_code in RETRY.status_forcelist:
        raise _download_error(reply.url, status)
    if not reply.ok:
        raise (NotFound if reply.status_code == 404 else RecapError)(
            f"{reply.url} was refused ({status}). It may have moved or been withdrawn."
        )


def _retry_body(url: str, attempt: Callable[[], T], held: Callable[[], int] = lambda: 0) -> T:
    """urllib3 stops retrying once the headers arrive, so apply `RETRY` to a broken body here.

    The count starts again whenever more bytes are `held` than before.
    """
    retry, furthest = RETRY, held()
    while True:
        try:
            return attempt()
        except (BadBody, requests.RequestException) as error:
            if held() > furthest:
                retry, furthest = RETRY, held()
            try:
                retry = retry.increment()
            except MaxRetryError:
                cause = error if isinstance(error, BadBody) else type(error).__name__
                raise _download_error(url, cause) from error
            retry.sleep()


def post_json(url: str, body: Mapping[str, Any]) -> Any:
    def attempt() -> Any:
        with _request("POST", url, json=body) as reply:
            _check(reply)
            return reply.json()

    return _retry_body(url, attempt)


def download(remote: Remote, stop: threading.Event | None = None) -> None:
    """The file gets its name only once its size and md5 are right. `stop` abandons it."""
    make_folder(remote.path.parent)
    for _ in range(2):  # a wrong checksum is worth one fresh start
        md5 = _retry_body(remote.url, lambda: _resume(remote, stop), lambda: remote.held)
        with remote.part.open("rb") as stream:
            if not md5 or hashlib.file_digest(stream, "md5").hexdigest() == md5.lower():
                break
        remote.part.unlink()
    else:
        raise RecapError(f"{remote.url} twice arrived with the wrong md5. Try again later.")
    remote.part.replace(remote.path)


def _resume(remote: Remote, stop: threading.Event | None) -> str:
    """Fetch the rest of the file. Returns the md5 that it should have, if that is known."""
    if remote.held and remote.held == remote.size:
        return remote.md5
    # Without a checksum, the halves of two versions of a file could be joined unnoticed.
    start = remote.held if remote.md5 else 0
    headers = {"Accept-Encoding": "identity"}
    if start:  # with both ends, as the GDC's own client sends it
        headers["Range"] = f"bytes={start}-{remote.size - 1 if remote.size else ''}"
    with _request("GET", remote.url, headers=headers) as reply:
        resumed = reply.status_code == 206
        same_start = re.match(
            rf"(bytes )?{start}-", reply.headers.get("Content-Range", f"{start}-")
        )
        if reply.status_code == 416 or (resumed and not same_start):
            remote.part.unlink(missing_ok=True)
            raise BadBody("the server could not resume")
        _check(reply)
        if "text/html" in reply.headers.get("Content-Type", ""):
            raise BadBody("the server sent a web page; you may need to log in to the network")
        mode = "ab" if resumed else "wb"  # a server may ignore Range
        with writing(remote.path.parent), remote.part.open(mode) as file:
            for chunk in reply.iter_content(CHUNK):
                file.write(chunk)
                if stop and stop.is_set():
                    raise RecapError("Stopped.")
                if remote.size is not None and file.tell() > remote.size:
                    break
    if remote.size is not None and (held := remote.held) != remote.size:
        if held > remote.size:
            remote.part.unlink()
        raise BadBody(f"{held:,} bytes arrived, but {remote.size:,} were expected")
    header_md5 = reply.headers.get("Content-MD5", "")
    return remote.md5 or (header_md5 if re.fullmatch(r"[0-9a-fA-F]{32}", header_md5) else "")
