"""Whole runs, as a user starts them: python benchmarks/runs.py [demo] [clinical] [two] [archive]

Each starts in an empty folder. `clinical` and `archive` need the TCGA data in `data/`; `archive`
takes the folder of its unpacked features from RECAP_ARCHIVE_FEATURES. It needs Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

from recap_lib.core.devices import describe_processor
from recap_lib.core.threads import cores

ROOT = Path(__file__).parent.parent
RECAP = [sys.executable, "-c", "import sys, recap_lib.cli as cli; sys.exit(cli.main())", "run"]
DEMO = ["cohort", "tissue", "reports", "embed", "train", "audit", "heatmaps"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the whole machine, which should be otherwise idle
    peak_gb: float  # of all its processes together

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.0f} CPU s, {self.peak_gb:.1f} GB"


def cost(folder: Path, *commands: list[str]) -> Cost:
    """Of these commands, run at once."""

    def busy() -> float:
        return (times := psutil.cpu_times()).user + times.system

    start, before, peak = time.perf_counter(), busy(), 0.0
    running = [subprocess.Popen(c, cwd=folder, stdout=subprocess.DEVNULL) for c in commands]
    while any(process.poll() is None for process in running):
        peak = max(peak, sum(map(_memory, psutil.Process().children(recursive=True))))
        # Reading memory takes time from the run, so it is not done more often.
        psutil.wait_procs([psutil.Process(p.pid) for p in running if p.poll() is None], timeout=2)
    return Cost(time.perf_counter() - start, busy() - before, peak / 1e9)


def _memory(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.Error:
        return 0


def write_params(folder: Path, cohort: dict[str, object], **settings: object) -> str:
    (folder / "p.yaml").write_text(yaml.safe_dump({"cohort": cohort, "settings": settings}))
    return "p.yaml"


def demo(folder: Path) -> None:
    command = [*RECAP, str(ROOT / "params/demo.yaml"), *DEMO]
    first = cost(folder, command)
    again = min(cost(folder, command) for _ in range(3))
    torch = min(cost(folder, [sys.executable, "-c", "import torch"]) for _ in range(3))
    print(f"> The demo: {first}, {first.seconds / torch.seconds:.0f}x importing torch")
    print(f"> Unchanged: {again}, {again.seconds / torch.seconds:.1f}x importing torch")


def clinical(folder: Path) -> None:
    """The kidney cohort's 500 clear cell patients, with survival, covariates and linear models."""
    cohort = yaml.safe_load((ROOT / "params/tcga_ccrcc_hipt.yaml").read_text())["cohort"]
    file = write_params(folder, cohort, train={"models": ["linear", "clinical", "combined"]})
    print(f"> train and review: {cost(folder, [*RECAP, file, 'train', 'review'])}")


def two(folder: Path) -> None:
    """A network on bags large enough to use every core."""
    code = (
        "import numpy as np, recap_lib as rl; from recap_lib.mil import baselines, training; "
        "from recap_lib.params import Fit, Recap; from recap_lib.tasks.subtype import Subtype; "
        "bags = [rl.Bag.of(np.random.rand(3000, 256), i % 2) for i in range(16)]; "
        "training.train(baselines.Abmil, Subtype('ab'), bags, bags, Fit(steps=60), Recap(), 0)"
    )
    alone, together = (cost(folder, *[[sys.executable, "-c", code]] * n).seconds for n in (1, 2))
    print(f"> One training takes {alone:.0f} s, and two at once {together / alone:.1f}x that")


def archive(folder: Path) -> None:
    cohort = {
        "name": "archive",
        "table": "data/archive/slides.csv",
        "columns": {"label": "project"},
    }
    cohort["features"] = os.environ["RECAP_ARCHIVE_FEATURES"]
    file = write_params(folder, cohort, train={"models": ["linear"]})
    print(f"> linear on all of TCGA, to report.html: {cost(folder, [*RECAP, file, 'train'])}")


if __name__ == "__main__":
    print(f"{describe_processor()}, {cores()} cores")
    for part in sys.argv[1:] or ("demo", "clinical", "two", "archive"):
        with tempfile.TemporaryDirectory() as temporary:
            Path(temporary, "data").symlink_to((ROOT / "data").resolve())
            {"demo": demo, "clinical": clinical, "two": two, "archive": archive}[part](
                Path(temporary)
            )
