"""Tasks that a worker process can import."""

import os
import time


def meet(folder, count):
    """Wait until `count` processes are here, so that no worker takes every task."""
    (folder / str(os.getpid())).touch()
    deadline = time.monotonic() + 60
    while len(list(folder.iterdir())) < count and time.monotonic() < deadline:
        time.sleep(0.01)
    return os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")


def die():
    os._exit(1)
