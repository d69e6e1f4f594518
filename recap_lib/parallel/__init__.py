"""The one way in which work fans out: in this process, over local workers, or over Dask."""

import copyreg
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from recap_lib.devices import gpus
from recap_lib.parallel.cluster import dask_executor
from recap_lib.parallel.local import local_executor
from recap_lib.params import Compute
from recap_lib.progress import track

T = TypeVar("T")


def run_all(
    tasks: Sequence[Callable[[], T]],
    compute: Compute,
    what: str,
    store: Path,
    *,
    on_gpu: bool = False,
) -> list[T]:
    """Run picklable tasks that write to `store`, showing progress; results come in order.

    Tasks that run `on_gpu` where there is one get at most one local worker per GPU.
    """
    pool: AbstractContextManager[Executor]
    workers = min(compute.workers, len(tasks))
    if tasks and compute.scheduler:
        pool = dask_executor(compute.scheduler, store)
    elif workers > 1 and len(devices := (gpus() if on_gpu else [])[:workers]) != 1:
        pool = local_executor(devices or [None] * workers)
    else:
        return [task() for task in track(tasks, what, len(tasks))]
    with pool as executor:
        futures = [executor.submit(_run_packed, cloudpickle.dumps(task)) for task in tasks]
        for future in track(as_completed(futures), what, len(futures)):
            future.result()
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
