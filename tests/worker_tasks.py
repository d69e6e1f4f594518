"""Tasks that a worker process can import."""

import os
import signal
import time


def meet(folder, count):
    """Wait until `count` processes are here, so that no worker takes every task."""
    (folder / str(os.getpid())).touch()
    deadline = time.monotonic() + 60
    while len(list(folder.iterdir())) < count and time.monotonic() < deadline:
        time.sleep(0.01)
    return os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")


def outlast_walltime(folder, number):
    """Slurm ends the first worker to reach task 1."""
    if number == 1 and not (folder / "ended").exists():
        (folder / "ended").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def die():
    os._exit(1)
