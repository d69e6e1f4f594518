"""CPU time of one model's scores with their intervals, and how it grows with the cohort.

python benchmarks/scores.py
"""

import resource
import time

import numpy as np
import pandas as pd

from recap_lib.stats import fold_scores
from recap_lib.stats.intervals import Bootstrap, Sampling
from recap_lib.tasks import Task
from recap_lib.tasks.subtype import Subtype
from recap_lib.tasks.survival import Survival

FOLDS, REPEATS = 5, 3


def predictions(task: Task, count: int) -> pd.DataFrame:
    """Out-of-fold rows of a model that knows something."""
    random = np.random.default_rng(0)
    labels = random.integers(len(task.classes), size=count)
    days = random.exponential(1200, count).round()
    patients = pd.DataFrame({"label": np.take(task.classes, labels), "time_days": days})
    logits = random.normal(size=(count, task.outputs)) + 2 * np.eye(task.outputs)[labels] - 2
    ids = {"case_id": [f"p{i}" for i in range(count)], "fold": random.permutation(count) % FOLDS}
    return pd.DataFrame(ids | task.table(patients, task.predict(logits)))


def seconds(task: Task, rows: pd.DataFrame, seed: int) -> float:
    start = time.process_time()
    scores = fold_scores.score_rows(task.scores, rows, *task.read(rows), seed)
    estimates = Bootstrap(scores, Sampling.of(rows), task.metric, task.chance).estimates
    assert estimates[task.metric].low < estimates[task.metric].high
    return time.process_time() - start


def measure(name: str, task: Task, count: int) -> np.ndarray:
    """The first model of a cohort draws the resamples, and a further one finds them drawn."""
    rows = predictions(task, count)
    times = [[seconds(task, rows, seed) for _ in range(2)] for seed in range(REPEATS)]
    first, further = best = np.min(times, 0)
    print(f"{name}, {count:,} patients: first model {first:.3f} s, a further one {further:.3f} s")
    return best


def main() -> None:
    many = Subtype([f"class {i}" for i in range(30)])
    measure("2 classes", Subtype("ab"), 400)
    measure("survival", Survival(), 400)
    small, large = (measure("30 classes", many, count) for count in (1_000, 10_000))
    first, further = large / small
    print(f"Ten times the patients: {first:.1f} times as long, {further:.1f} for a further model")
    measure("survival", Survival(), 10_000)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
