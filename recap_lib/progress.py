"""Progress: a live bar for someone who is watching, a few plain lines for a log."""

import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from recap_lib.kernel import someone_is_watching

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 15
SECONDS_BETWEEN_NESTED_LINES = 60
LINE_FORMAT = "{desc}: {n_fmt}/{total_fmt}{postfix} in {elapsed_s:.0f} s"
_LOCK = threading.RLock()

# Libraries that import tqdm.auto in a notebook ask for a widget extension that no bar here needs.
warnings.filterwarnings("ignore", "IProgress not found")


def track(items: Iterable[T], what: str, total: int, *, nested: bool = False) -> Iterator[T]:
    """Yield `items`, showing how far along they are.

    A `nested` loop runs inside another tracked one, and shows itself only when it is slow.
    """
    if not total:
        yield from items
        return
    with progress_bar(what, total, nested=nested) as bar:
        for item in items:
            yield item
            bar.update()


@contextmanager
def progress_bar(what: str, total: int, *, nested: bool = False, **options: Any) -> Iterator[Any]:
    """A tqdm bar for the caller to update. `options` go to tqdm."""
    from tqdm import tqdm  # the text bar: it needs no widget extension

    # The default lock is a semaphore, about which Python warns when a worker process is killed.
    tqdm.set_lock(_LOCK)
    if someone_is_watching() and not nested:
        with tqdm(desc=what, total=total, file=sys.stdout, **options) as bar:
            yield bar
        return
    pause = SECONDS_BETWEEN_NESTED_LINES if nested else SECONDS_BETWEEN_LINES
    with tqdm(
        desc=f"  {what}" if nested else what,
        total=total,
        file=_Log(),
        bar_format=LINE_FORMAT,
        delay=pause,
        mininterval=pause,
        miniters=0,
        position=0,  # at any other, tqdm moves the cursor with escape codes
        leave=False,
        **options,
    ) as bar:
        yield bar
        if not nested and bar.n != bar.last_print_n:
            print(bar, flush=True)


class _Log:
    """A file for tqdm that prints each redraw as a line."""

    def write(self, text: str) -> None:
        if line := text.lstrip("\r").rstrip():
            print(line, flush=True)
