"""Ten times the patients, step by step: python benchmarks/scale.py [survival | subtype]

Each step runs in a new process, on generated bags of 8 patches and reports of 3 sentences.
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from measuring import in_new_process, memory_gb

import recap_lib as rl
from recap_lib.core.devices import describe_hardware

WORDS = ["cells", "form", "nests", "with", "round", "nuclei", "in", "loose", "stroma", "necrosis"]


def write_cohort(folder: Path, patients: int) -> None:
    random = np.random.default_rng(0)
    (folder / "features").mkdir()
    ill = random.integers(2, size=patients)
    for number in range(patients):
        with h5py.File(folder / f"features/{number}.h5", "w") as file:
            file["features"] = random.normal(ill[number] / 9, 1, (8, 32)).astype("f4")
    sentences = [
        " ".join(f"The {' '.join(random.choice(WORDS, 8))}." for _ in range(3)) for _ in ill
    ]
    table = {
        **dict.fromkeys(("slide_id", "case_id"), range(patients)),
        "label": np.where(ill, "ill", "well"),
        "time_days": random.exponential(2000 / (1 + ill)).round() + 1,
        "event": random.integers(2, size=patients),
        "age": random.integers(30, 90, patients),
        "hospital": random.integers(30, size=patients),
        "text": np.char.add("Microscopic description: ", sentences),
    }
    pd.DataFrame(table).to_csv(folder / "t.csv", index=False)


def run_step(folder: Path, task: str, step: str) -> tuple[float, float]:
    cohort = {"name": "c", "task": task, "features": str(folder / "features")}
    cohort |= dict.fromkeys(("table", "reports"), str(folder / "t.csv"))
    train = {"models": ["abmil", "text_only"], "steps": 40, "batch_size": 32, "width": 16}
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        rl.publish(rl.open_study(cohort, {"output": str(folder / "runs"), "train": train}), step)
    return time.perf_counter() - start, memory_gb()


if __name__ == "__main__":
    print(describe_hardware())
    for task in sys.argv[1:] or ("subtype", "survival"):
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            write_cohort(Path(small), 1_000)
            write_cohort(Path(large), 10_000)
            for step in ("01_cohort", "03_reports", "05_train", "06_audit"):
                (s, gb), (ten_s, ten_gb) = (
                    in_new_process(run_step, Path(folder), task, step) for folder in (small, large)
                )
                print(
                    f"> {task}, {step}: {s:.0f} s to {ten_s:.0f} s ({ten_s / s:.1f}x), "
                    f"{gb:.2f} GB to {ten_gb:.2f} GB ({ten_gb / gb:.1f}x)",
                    flush=True,
                )
