"""Progress: a live bar for someone who is watching, a few plain lines for a log."""

import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import TypeVar

from recap_lib.kernel import someone_is_watching

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 15

# Libraries that import tqdm.auto in a notebook ask for a widget extension that no bar here needs.
warnings.filterwarnings("ignore", "IProgress not found")


def track(items: Iterable[T], what: str, total: int, *, nested: bool = False) -> Iterator[T]:
    """Yield `items`, showing how far along they are.

    A `nested` loop runs inside another tracked one, and shows itself only when it is slow.
    """
    if someone_is_watching() and not nested:
        from tqdm import tqdm  # the text bar: it needs no widget extension

        yield from tqdm(items, desc=what, total=total, file=sys.stdout, disable=not total)
        return
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        pause = SECONDS_BETWEEN_LINES * (4 if nested else 1)
        if now - last >= pause or (done == total and not nested):
            print(f"{'  ' * nested}{what}: {done}/{total} in {now - start:.0f} s", flush=True)
            last = now
