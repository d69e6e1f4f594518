"""A small cohort for a user's own model, and its study."""

import h5py
import numpy as np
import pandas as pd
import pytest
from making import write_bags
from user_model import SETTINGS

import recap_lib as rl


@pytest.fixture
def cohort(here):
    """An ill patient's first patch is unlike any other, and they die early."""
    random, ill = np.random.default_rng(0), np.arange(32) % 2
    bags = [random.normal(100, 1, (3 + i % 4, 4)) for i in range(32)]
    for bag in bags[1::2]:
        bag[0, 0] += 8
    table = pd.DataFrame({"label": np.where(ill, "ill", "well"), "hospital": np.arange(32) // 8})
    cohort = write_bags(here, table.assign(time_days=2000 - 1800 * ill, event=ill), bags)
    for path in here.glob("features/*.h5"):
        with h5py.File(path, "a") as file:
            file["coords"] = [[256 * x, 0] for x in range(len(file["features"]))]
    return cohort


@pytest.fixture
def study(cohort):
    return rl.open_study(cohort, SETTINGS)
