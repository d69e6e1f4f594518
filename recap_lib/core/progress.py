"""Progress: a live bar for someone who is watching, a few plain lines for a log."""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TypeVar

from recap_lib.core.errors import Stopped
from recap_lib.core.kernel import is_interactive

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 6
SECONDS_OF_SILENCE, HEARTBEAT = 8, " \N{MIDDLE DOT} "
SECONDS_BETWEEN_NESTED_LINES = 60
LINE_FORMAT = "{desc}: {n_fmt}/{total_fmt}{postfix} in {elapsed_s:.0f} s"
FORECAST_FROM, FORECAST_AFTER_SECONDS, LONG_SECONDS = 3, 20, 120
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
    if is_interactive() and not nested:
        with tqdm(
            desc=what, total=total, file=sys.stdout, leave=False, position=0, **options
        ) as bar:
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
        if not (nested or bar.disable) and bar.n != bar.last_print_n:
            print(bar, flush=True)


@contextmanager
def long_step(what: str, *, speaks: bool = True) -> Iterator[None]:
    """An interrupt of the block is told in one line. If it `speaks`, it is never long silent."""
    output, done, start = _Watched(sys.stdout), threading.Event(), time.monotonic()

    is_watched = is_interactive()

    def speak() -> None:
        while not done.wait(0.5):
            if time.monotonic() - output.last >= SECONDS_OF_SILENCE:
                line = f"  {what}: {time.monotonic() - start:.0f} s so far"
                redrawn = f"\r{output.redrawn.partition(HEARTBEAT)[0]}{HEARTBEAT}{line.strip()}"
                output.write(redrawn if is_watched else f"{line}\n")
                output.flush()

    if speaks and not isinstance(sys.stdout, _Watched):
        threading.Thread(target=speak, daemon=True).start()
    try:
        with redirect_stdout(output if speaks else sys.stdout):
            yield
    except KeyboardInterrupt:
        raise Stopped from None
    finally:
        done.set()
        output.erase()


class _Watched:
    """A file that knows when it was last written to. Other text replaces a line that is redrawn,
    such as a bar, so that no part of it is left behind."""

    def __init__(self, file: Any) -> None:
        self._file, self.last, self.redrawn = file, time.monotonic(), ""

    def write(self, text: str) -> int:
        if text:
            self.erase()
            self.last = time.monotonic()
            self.redrawn = text[1:].rstrip() if text.startswith("\r") else ""
        return self._file.write(text)

    def erase(self) -> None:
        if self.redrawn:
            self._file.write(f"\r{' ' * len(self.redrawn)}\r")
            self.redrawn = ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class Forecast:
    """Once the first few parts of a long job are done, it prints what the rest will take.

    `sizes` say how much work each part is, and `bytes_of` how much disk a part's result took. With
    `may_stop`, the job can end early.
    """

    def __init__(
        self,
        sizes: Sequence[float],
        bytes_of: Callable[[Any], int] | None = None,
        *,
        may_stop: bool = False,
    ) -> None:
        self._sizes, self._bytes_of, self._may_stop = sizes, bytes_of, may_stop
        self._total, self._start = sum(sizes), 0.0
        self._done: list[float] = []
        self._bytes, self._decided = 0, False

    def note(self, what: str, part: int, result: T) -> T:
        if self._decided:
            return result
        self._done.append(self._sizes[part])
        self._bytes += self._bytes_of(result) if self._bytes_of else 0
        if len(self._done) == 1:  # its time includes starting the workers and loading a model
            self._start = time.monotonic()
        seconds = time.monotonic() - self._start
        if len(self._done) >= FORECAST_FROM and seconds >= FORECAST_AFTER_SECONDS:
            self._decided, done = True, sum(self._done)
            scale, rate = self._total / done, seconds / (done - self._done[0])
            if (left := rate * (self._total - done)) >= LONG_SECONDS:
                span = f"{left / 3600:.1f} h" if left > 5400 else f"{left / 60:.0f} min"
                disk = f", and {self._bytes * scale / 1e9:,.2f} GB of disk in all" * bool(
                    self._bytes
                )
                bound = "at most" if self._may_stop else "about"
                first = f"{what}: from the first {len(self._done)}"
                print(f"{first}, expect {bound} {span} more{disk}.", flush=True)
        return result


class _Log:
    """A file for tqdm that prints each redraw as a line."""

    def write(self, text: str) -> None:
        if line := text.lstrip("\r").rstrip():
            print(line, flush=True)
