"""Downloading many files, with their size shown first and their progress after."""

import shutil
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from recap_lib.errors import RecapError
from recap_lib.fetch.transfer import Remote, download
from recap_lib.progress import SECONDS_BETWEEN_LINES

CONNECTIONS = 4
ASKS_ABOVE_BYTES = 5 * 10**9
GIVES_UP_AFTER = 8  # failures in a row


def readable(size: float) -> str:
    unit = next((own for own in (4, 3, 2) if size >= 1000**own), 1)
    return f"{size / 1000**unit:,.1f} {' kMGT'[unit]}B"


def announce(what: str, count: int, size: int, folder: Path, *, exact: bool = True) -> None:
    """Say what is to come, and refuse it if it cannot fit."""
    free = shutil.disk_usage(next(own for own in (folder, *folder.parents) if own.exists())).free
    about = "" if exact else "about "
    print(
        f"To download: {count:,} {what}, {about}{readable(size)}. Free in {folder}: "
        f"{readable(free)}.",
        flush=True,
    )
    if size > free:
        raise RecapError(
            "That does not fit. Free some space, point the params file at a larger disk, or try "
            "a few patients with --limit."
        )


def agreed(size: int) -> bool:
    """Only someone at a terminal is asked."""
    if size <= ASKS_ABOVE_BYTES or not sys.stdin.isatty():
        return True
    return input("Go on? [y/N] ").strip().lower() in {"y", "yes"}


def download_all(files: Sequence[Remote]) -> list[str]:
    """One failure stops no other file, but a run of them stops all. Returns their reasons."""
    stop, failures, streak = threading.Event(), list[str](), list[None]()

    def attempt(own: Remote) -> None:
        try:
            if not stop.is_set():
                download(own, stop)
                streak.clear()
        except RecapError as error:
            if not stop.is_set():
                failures.append(str(error))
                streak.append(None)
            if len(streak) >= GIVES_UP_AFTER:
                stop.set()

    live, start = sys.stdout.isatty(), time.monotonic()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        try:
            pending = futures = {pool.submit(attempt, own) for own in files}
            while pending:
                pending = wait(pending, 1 if live else SECONDS_BETWEEN_LINES).not_done
                line = _progress(files, time.monotonic() - start)
                print(line, end="   \r" if live and pending else "\n", flush=True)
        finally:
            stop.set()
    for own in futures:
        own.result()
    return failures


def _progress(files: Sequence[Remote], seconds: float) -> str:
    done = held = 0
    for own in files:
        try:
            held += own.part.stat().st_size
        except FileNotFoundError:
            if own.path.exists():
                done, held = done + 1, held + own.path.stat().st_size
    total = sum(own.size or 0 for own in files)
    of = f" of {readable(total)}" * bool(total)
    return f"{done:,} of {len(files):,} files, {readable(held)}{of}, in {seconds:.0f} s"
