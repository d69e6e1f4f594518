"""An executor on processes of this machine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.queues import SimpleQueue
from typing import Any

from threadpoolctl import threadpool_limits

from recap_lib.core.errors import RecapError
from recap_lib.core.threads import cores

PRELOADED = ["pandas", "h5py", "cv2", "torch", "torch._dynamo"]  # an optimiser imports the last
THREAD_COUNTS = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"


@contextmanager
def local_executor(devices: Sequence[str | None]) -> Iterator[Executor]:
    """A process for each of `devices`: its GPU, or None. They share the cores equally."""
    # A plain fork would share open handles. A server's forks have the libraries imported already.
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(PRELOADED)
    unclaimed = context.SimpleQueue()
    for device in devices:
        unclaimed.put(device)
    threads = max(1, cores() // len(devices))
    executor = ProcessPoolExecutor(
        len(devices), context, _start_worker, (dict(os.environ), threads, unclaimed)
    )
    try:
        yield executor
    except BrokenExecutor as error:
        raise RecapError(
            "A worker process died, most likely for lack of memory. Finished results are "
            "kept: run again with a smaller compute.workers. A script that starts workers also "
            'needs its work under `if __name__ == "__main__":`.'
        ) from error
    finally:
        for worker in executor._processes.values():  # or each would first finish its task
            worker.terminate()
        executor.shutdown(cancel_futures=True)


def _start_worker(
    environment: dict[str, str], threads: int, unclaimed: "SimpleQueue[str | None]"
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops it, and says so once
    os.environ.clear()
    os.environ.update(environment, **dict.fromkeys(THREAD_COUNTS, str(threads)))
    threadpool_limits(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    if (device := unclaimed.get()) is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = device
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would otherwise wait for ever after their parent is killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
