"""What the speed and memory benchmarks share."""

import multiprocessing
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def quickest(
    rivals: Mapping[Any, Callable[[], object]],
    rounds: int,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[Any, float]:
    """Each rival's best seconds. They take turns, so that a slow spell falls on all alike."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, run in rivals.items():
            start = clock()
            run()
            best[name] = min(best[name], clock() - start)
    return best


def memory_gb(field: str = "VmHWM") -> float:
    """This process's peak resident memory, or with `VmRSS` its present one. Linux only."""
    match = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024 / 1e9


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
