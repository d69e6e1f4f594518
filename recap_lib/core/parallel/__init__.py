"""The one way in which work fans out: in this process, over local workers, or over Dask."""

import copyreg
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, as_completed
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from recap_lib.core.devices import device_in_use, gpus
from recap_lib.core.parallel.cluster import connect
from recap_lib.core.parallel.local import local_executor
from recap_lib.core.progress import Forecast, track
from recap_lib.params import Compute

T = TypeVar("T")


def run_all(
    tasks: Sequence[Callable[[], T]],
    compute: Compute,
    what: str,
    store: Path,
    *,
    on_gpu: bool = False,
    forecast: Forecast | None = None,
) -> list[T]:
    """Run picklable tasks that write to `store`, showing progress; results come in order.

    Tasks that run `on_gpu` where there is one get at most one local worker per GPU, and their
    device is printed.
    """
    if not tasks:
        return []
    forecast = forecast or Forecast([1] * len(tasks))
    packed = (partial(_run_packed, cloudpickle.dumps(task)) for task in tasks)
    if compute.scheduler:
        with connect(compute.scheduler, store) as cluster:
            futures = cluster.submit(packed, what if on_gpu else None)
            return _results(
                futures, cluster.as_completed(futures, compute.wait_minutes), what, forecast
            )
    if on_gpu:
        print(f"{what} on {device_in_use()}", flush=True)
    workers = min(compute.workers, len(tasks))
    if workers == 1 or len(devices := (gpus() if on_gpu else [])[:workers]) == 1:
        numbered = track(enumerate(tasks), what, len(tasks))
        return [forecast.note(what, number, task()) for number, task in numbered]
    with local_executor(devices or [None] * workers) as executor:
        futures = [executor.submit(task) for task in packed]
        return _results(futures, as_completed(futures), what, forecast)


def _results(
    futures: Sequence[Future[T]], finishing: Iterable[Future[T]], what: str, forecast: Forecast
) -> list[T]:
    numbers = {id(future): number for number, future in enumerate(futures)}
    for future in track(finishing, what, len(futures)):
        forecast.note(what, numbers[id(future)], future.result())
    return [future.result() for future in futures]


def _run_packed(task: bytes) -> Any:
    """Plain pickle sends a class by its name, which a worker cannot look up in a notebook."""
    return cloudpickle.loads(task)()


def send_by_value(modules: Iterable[str]) -> None:
    """Let workers get these modules' classes and functions as they are here, without importing."""
    # cloudpickle takes `self.classes` beside `torch` for the module torch.classes, and fails on it.
    for name in sys.modules.keys() & {"torch.classes", "torch.ops"}:
        copyreg.pickle(type(sys.modules[name]), lambda module: (import_module, (module.__name__,)))
    for name in {*modules} & sys.modules.keys() - {"__main__"}:
        cloudpickle.register_pickle_by_value(sys.modules[name])
