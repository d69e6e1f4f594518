"""An executor on the workers of a Dask scheduler."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from recap_lib.errors import RecapError
from recap_lib.files import make_folder

CONNECT_SECONDS = 30
_ONE_TASK = threading.Lock()  # a process has one torch seed, which two fits must not share


@contextmanager
def dask_executor(address: str, store: Path) -> Iterator[Executor]:
    """Dask gives a dead worker's task to another, and the store makes doing it twice harmless."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise RecapError(
            "compute.scheduler needs Dask. Install it with: pip install 'dask[distributed]'"
        ) from None
    make_folder(store)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise RecapError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or correct "
            "compute.scheduler; null runs on this machine."
        ) from error
    with client:
        if not client.nthreads():
            print(f"Waiting for workers to join {address}", flush=True)
        executor = client.get_executor(pure=False)
        try:
            yield _Checked(executor, store)
        except KilledWorker as error:
            raise RecapError(
                "One task killed every Dask worker that tried it, most likely for lack of memory. "
                "Finished results are kept: give the workers more, and run again."
            ) from error
        except CancelledError as error:
            raise RecapError(
                f"The Dask scheduler at {address} has gone. Finished results are kept: start it "
                "and run again."
            ) from error


class _Checked(Executor):
    def __init__(self, executor: Executor, store: Path) -> None:
        self._executor, self._store = executor, store

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(recap_task, self._store, _code(), task, *args, **kwargs)


def recap_task(store: Path, code: str, task: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run a task on a worker, if that worker would store the same result in the same place."""
    if not store.is_dir():
        raise RecapError(
            f"A Dask worker cannot see {store}. Put `output`, the slides and the encoders on a "
            "file system that every node mounts at the same path."
        )
    if code != _code():
        raise RecapError(
            "A Dask worker runs another version of ReCAP. Restart the workers with this one."
        )
    with _ONE_TASK:
        return task(*args, **kwargs)


@cache
def _code() -> str:
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
