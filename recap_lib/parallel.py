"""The one way in which work fans out: in this process, or over local worker processes."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from typing import TypeVar

from recap_lib.errors import RecapError
from recap_lib.params import Compute
from recap_lib.progress import track

T = TypeVar("T")


def run_all(tasks: Sequence[Callable[[], T]], compute: Compute, what: str) -> list[T]:
    """Run picklable tasks, showing progress, and return their results in order."""
    workers = min(compute.workers, len(tasks))
    if workers <= 1:
        return [task() for task in track(tasks, what, len(tasks))]
    with _executor(workers) as executor:
        futures = [executor.submit(task) for task in tasks]
        try:
            for future in track(as_completed(futures), what, len(futures)):
                future.result()
        except BrokenExecutor as error:
            raise RecapError(
                "A worker process died, most likely for lack of memory. Finished results are "
                "kept: run again with a smaller compute.workers."
            ) from error
        return [future.result() for future in futures]


@contextmanager
def _executor(workers: int) -> Iterator[Executor]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    executor = ProcessPoolExecutor(
        workers,
        mp_context=multiprocessing.get_context("spawn"),  # a fork would share open handles
        initializer=_start_worker,
        initargs=(max(1, (cores or 1) // workers),),
    )
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def _start_worker(threads: int) -> None:
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(threads)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would otherwise wait for ever after their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
