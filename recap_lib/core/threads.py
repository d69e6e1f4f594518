"""Reading ahead on threads, so that a model never waits for the disk."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def cores() -> int:
    """How many cores this process may use: those it is bound to, or OMP_NUM_THREADS if fewer."""
    bound = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    told = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(bound or 1, int(told)) if told.isdecimal() else bound or 1)


def ahead(work: Callable[[A], B], items: Iterable[A], threads: int) -> Generator[B, None, None]:
    """`map(work, items)`, in order, with at most `threads` results waiting for the caller."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[B]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
