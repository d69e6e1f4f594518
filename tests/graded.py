"""Cohorts whose slides and reports follow a hidden amount, for the ordinal and regression tasks."""

import re

import h5py
import numpy as np
import pandas as pd
from making import write_bags

import recap_lib as rl

AMOUNTS = np.random.default_rng(0).permutation(np.linspace(-1, 1, 60))
TRAIN = {"models": ["linear", "abmil"], "steps": 40, "width": 8, "learning_rate": 0.02}


def graded_study(folder, task, labels, settings=None, **cohort):
    """Each report counts its patient's mitoses, and states a grade."""
    amounts = AMOUNTS[: len(labels)]
    bags = np.random.default_rng(1).normal(0, 0.2, (len(labels), 4, 4)) + amounts[:, None, None]
    mitoses = np.take(["Rare", "Scattered", "Numerous"], np.digitize(amounts, [-1 / 3, 1 / 3]))
    texts = [f"Microscopic description: {word} mitoses in 10 fields. Grade 2." for word in mitoses]
    table = pd.DataFrame({"label": labels, "hospital": np.arange(len(labels)) % 3, "text": texts})
    files = write_bags(folder, table, bags)
    for path in (folder / "features").iterdir():
        with h5py.File(path, "a") as file:
            file["coords"] = 256 * np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
            file["coords"].attrs["patch_size_level0"] = 256
    cohort = files | {"task": task, "reports": files["table"]} | cohort
    return rl.open_study(cohort, {"folds": {"k": 2}, "train": TRAIN} | (settings or {}))


def new_patients(folder, labels, settings):
    """The same amounts, in other slides under other ids."""
    amounts = AMOUNTS[: len(labels), None, None]
    bags = np.random.default_rng(2).normal(0, 0.2, (len(labels), 4, 4)) + amounts
    cohort = write_bags(folder, pd.DataFrame({"label": labels}), bags) | {"name": folder.name}
    table = pd.read_csv(cohort["table"], dtype=str)
    table.assign(case_id=[f"new{i}" for i in table.index]).to_csv(cohort["table"], index=False)
    return rl.open_study(cohort, settings)


def page_text(study):
    return re.sub(r"<img.*?>", "", (study.folder / "report.html").read_text())
