"""Downloading many files, with their size shown first and their progress after."""

import shutil
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from tqdm import tqdm

from recap_lib.core.errors import RecapError
from recap_lib.core.progress import progress_bar
from recap_lib.fetch.transfer import NotFound, Remote, download

CONNECTIONS = 4
CONFIRM_ABOVE_BYTES = 5 * 10**9
MAX_FAILURES_IN_A_ROW = 8


def announce(what: str, count: int, size: int, folder: Path, *, exact: bool = True) -> None:
    """Print the size of the download, and refuse it if the disk is too small."""
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    qualifier = "" if exact else "about "
    print(
        f"To download: {count:,} {what}, {qualifier}{tqdm.format_sizeof(size, 'B')}. Free in "
        f"{folder}: {tqdm.format_sizeof(free, 'B')}.",
        flush=True,
    )
    if size > free:
        raise RecapError(
            "That does not fit. Free some space, point the params file at a larger disk, or try "
            "a few patients with --limit."
        )


def confirm(size: int) -> bool:
    """Ask before a large download, if someone is at a terminal."""
    if size <= CONFIRM_ABOVE_BYTES or not sys.stdin.isatty():
        return True
    return input("Go on? [y/N] ").strip().lower() in {"y", "yes"}


def download_all(files: Sequence[Remote], *, all_exist: bool = True) -> None:
    """Failures are raised at the end. Only `MAX_FAILURES_IN_A_ROW` stop the other files."""
    if not files:
        return
    stop = threading.Event()
    failures: list[str] = []
    failed_in_a_row: list[Remote] = []

    def attempt(remote: Remote) -> None:
        try:
            if not stop.is_set():
                download(remote, stop)
                failed_in_a_row.clear()
        except RecapError as error:
            if isinstance(error, NotFound) and not all_exist:
                return
            if not stop.is_set():
                failures.append(str(error))
                failed_in_a_row.append(remote)
            if len(failed_in_a_row) >= MAX_FAILURES_IN_A_ROW:
                stop.set()

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        try:
            futures = {pool.submit(attempt, remote) for remote in files}
            _wait_with_progress(futures, files)
        finally:
            stop.set()
    for future in futures:
        future.result()
    lacking = sum(not remote.path.exists() for remote in files)
    if failures:
        raise RecapError(
            f"{lacking} of {len(files)} files did not arrive. {failures[0]}\nThe rest are kept, "
            "and a run treats a missing slide as a failed one."
        )
    if lacking:
        print(f"The source lacks {lacking:,} of these files. A run lists their slides as failed.")


def _wait_with_progress(pending: set[Future[None]], files: Sequence[Remote]) -> None:
    """Progress is in bytes where the sizes are known, and otherwise in files."""
    size = sum(remote.size or 0 for remote in files)
    options: dict[str, Any] = {"unit": "file"}
    if size:
        options = {"unit": "B", "unit_scale": True, "initial": sum(remote.held for remote in files)}
    with progress_bar("Downloading", size or len(files), **options) as bar:
        while pending:
            pending = wait(pending, timeout=1).not_done
            complete = [remote for remote in files if remote.path.exists()]
            if size:
                partial_bytes = sum(remote.held for remote in files)
                complete_bytes = sum(remote.size or 0 for remote in complete)
                bar.set_postfix_str(f"{len(complete):,} of {len(files):,} files", refresh=False)
                bar.update(complete_bytes + partial_bytes - bar.n)
            else:
                bar.update(len(complete) - bar.n)
