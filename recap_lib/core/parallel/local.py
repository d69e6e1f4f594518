"""An executor on processes of this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.queues import SimpleQueue

from recap_lib.core.errors import RecapError
from recap_lib.core.threads import cores


@contextmanager
def local_executor(devices: Sequence[str | None]) -> Iterator[Executor]:
    """A process for each of `devices`: its GPU, or None. They share the cores equally."""
    context = multiprocessing.get_context("spawn")  # a fork would share open handles
    unclaimed = context.SimpleQueue()
    for device in devices:
        unclaimed.put(device)
    threads = max(1, cores() // len(devices))
    executor = ProcessPoolExecutor(len(devices), context, _start_worker, (threads, unclaimed))
    try:
        yield executor
    except BrokenExecutor as error:
        raise RecapError(
            "A worker process died, most likely for lack of memory. Finished results are "
            "kept: run again with a smaller compute.workers."
        ) from error
    finally:
        for worker in executor._processes.values():  # or each would first finish its task
            worker.terminate()
        executor.shutdown(cancel_futures=True)


def _start_worker(threads: int, unclaimed: "SimpleQueue[str | None]") -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops it, and says so once
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(threads)
    if (device := unclaimed.get()) is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = device
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would otherwise wait for ever after their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
