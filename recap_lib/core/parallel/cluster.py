"""Running tasks on the workers of a Dask scheduler, which may come and go."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from recap_lib.core.code import library_key
from recap_lib.core.devices import device_in_use
from recap_lib.core.errors import RecapError
from recap_lib.core.files import make_folder

CONNECT_SECONDS = 30
SECONDS_BETWEEN_CHECKS = 5.0
SECONDS_BETWEEN_REMINDERS = 600
_ONE_TASK = threading.Lock()  # a process has one torch seed, which two fits must not share


class Stall(NamedTuple):
    state: str
    cause: str
    remedy: str


NO_WORKERS = Stall(
    "no workers",
    "Their walltime may have ended, or their jobs may still be in the queue.",
    "start more workers and run again, or raise compute.wait_minutes",
)
PAUSED = Stall(
    "a paused worker and none at work",
    "Dask pauses a worker that holds most of its memory limit.",
    "restart the workers with more memory, and run again",
)


@contextmanager
def connect(address: str, store: Path) -> Iterator["Cluster"]:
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
        try:
            yield Cluster(client, address, store)
        except KilledWorker as error:
            raise RecapError(
                "Every Dask worker that tried one task died, for lack of memory or because its "
                "walltime ended. Finished results are kept: give the workers more, and run again."
            ) from error
        except CancelledError as error:
            raise RecapError(
                f"The Dask scheduler at {address} has gone. Finished results are kept: start it "
                "and run again."
            ) from error


class Cluster:
    def __init__(self, client: Any, address: str, store: Path) -> None:
        self._client, self._address, self._store = client, address, store

    def submit(self, tasks: Iterable[Callable[[], Any]], what: str | None) -> list[Future[Any]]:
        """With `what`, print each kind of device that a worker does it on."""
        topic = f"devices of {self._client.id}" if what else None
        if topic:
            say_once = cache(lambda device: print(f"{what} on {device}", flush=True))
            self._client.subscribe_topic(topic, lambda event: say_once(event[1]))
        executor, code = self._client.get_executor(pure=False), library_key()
        return [executor.submit(recap_task, self._store, code, topic, task) for task in tasks]

    def as_completed(
        self, futures: Sequence[Future[Any]], wait_minutes: float | None
    ) -> Iterator[Future[Any]]:
        """Dask itself waits in silence, and for ever, once its workers have gone or are paused."""
        pending, since, next_reminder = set(futures), time.monotonic(), 0.0
        while pending:
            done, pending = wait(pending, SECONDS_BETWEEN_CHECKS, FIRST_COMPLETED)
            yield from done
            if done or not (stall := self._stall()):
                since, next_reminder = time.monotonic(), 0.0
                continue
            waited, left = time.monotonic() - since, f"{len(pending)} of {len(futures)} tasks left"
            if waited >= next_reminder:
                next_reminder += SECONDS_BETWEEN_REMINDERS
                print(
                    f"Waiting for workers at {self._address}, with {left} ({waited / 60:.0f} "
                    f"minutes so far). {stall.cause}",
                    flush=True,
                )
            if wait_minutes and waited >= 60 * wait_minutes:
                raise RecapError(
                    f"The Dask scheduler at {self._address} has had {stall.state} for "
                    f"{wait_minutes:g} minutes, with {left}. {stall.cause} Finished results are "
                    f"kept: {stall.remedy}."
                )

    def _stall(self) -> Stall | None:
        """A paused worker finishes its task, but keeps those that were to follow."""
        with suppress(Exception):  # a scheduler that has gone cancels the futures, which says so
            workers = self._client.run_on_scheduler(
                lambda dask_scheduler: [
                    "busy" if worker.executing else worker.status.name
                    for worker in dask_scheduler.workers.values()
                ]
            )
            if not workers:
                return NO_WORKERS
            if "paused" in workers and "busy" not in workers:
                return PAUSED
        return None


def recap_task(store: Path, code: str, device_topic: str | None, task: Callable[[], Any]) -> Any:
    """Run a task on a worker, if that worker would store the same result in the same place."""
    from distributed import get_worker

    if not store.is_dir():
        raise RecapError(
            f"A Dask worker cannot see {store}. Put `output`, the slides and the encoders on a "
            "file system that every node mounts at the same path."
        )
    if code != library_key():
        raise RecapError(
            "A Dask worker runs another version of ReCAP. Restart the workers with this one."
        )
    with _ONE_TASK:
        if device_topic:
            get_worker().log_event(device_topic, device_in_use())
        return task()
