"""Other tools' features are read where they lie, and a row at a time."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
from making import stored, write_bags

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.core.store import create_h5
from recap_lib.steps.data import bag_reader
from recap_lib.steps.data.feature_files import features_path

BAGS = np.random.default_rng(0).normal(size=(3, 700, 64)).astype("f2").astype("f4")


@pytest.fixture
def cohort(here, monkeypatch):
    monkeypatch.setattr(bag_reader, "CACHE_BYTES", 0)
    return write_bags(here, pd.DataFrame({"label": [*"aba"]}), BAGS)


@pytest.mark.parametrize(
    ("layout", "in_place"),
    [
        ({}, True),
        ({"chunks": (1, 64), "maxshape": (None, 64)}, True),  # CLAM's
        ({"chunks": (256, 64), "dtype": "f2"}, True),
        ({"chunks": (100, 16)}, False),
        ({"compression": "gzip", "chunks": (100, 64)}, False),
        ({"dtype": "f8"}, False),
        ({"dtype": ">f4"}, False),
    ],
)
def test_every_layout_gives_the_same_rows(cohort, here, layout, in_place):
    with h5py.File(here / "features/p001.h5", "w") as file:
        file.create_dataset("features", data=BAGS[1], **layout)
    pipeline.features(study := rl.open_study(cohort))
    bag, rows = study.bag("p001"), np.array([0, 1, 255, 256, 699])
    np.testing.assert_array_equal(bag.take(rows).features, BAGS[1][rows])
    np.testing.assert_array_equal(bag.features, BAGS[1])
    linked = here / "runs/study/features/p001.h5"
    assert (linked.stat().st_size < 10_000) == in_place
    with h5py.File(linked) as file:
        np.testing.assert_array_equal(file["features"], BAGS[1])


def test_rows_run_across_a_patients_slides(cohort):
    pd.read_csv(cohort["table"]).assign(case_id="x", label="a").to_csv(cohort["table"], index=False)
    rows = np.array([3, 699, 1400, 2099])
    sample = rl.open_study(cohort).bag("x").take(rows)
    np.testing.assert_array_equal(sample.features, np.concatenate(BAGS)[rows])


def test_a_changed_file_is_noticed_and_a_moved_one_keeps_its_key(cohort, here, capsys):
    study = rl.open_study(cohort)
    keys, _ = pipeline.features(study).table["key"], study.bag("p000").features
    with h5py.File(here / "features/p000.h5", "a") as file:
        file["features"][0] = 1
    with pytest.raises(RecapError, match=r"p000\.h5 has been changed"):
        study.bag("p000").read_features()
    shutil.move(here / "features", here / "moved")
    study = rl.open_study(cohort | {"features": "moved"})
    assert (pipeline.features(study).table["key"] == keys).tolist() == [False, True, True]
    assert (study.bag("p000").features[0] == 1).all()
    np.testing.assert_array_equal(study.bag("p002").features, BAGS[2])
    assert "damaged" not in capsys.readouterr().out


def test_a_store_that_holds_a_copy_keeps_it(cohort, here):
    study = rl.open_study(cohort)
    with create_h5(features_path(study.store, pipeline.features(study).table["key"][0])) as file:
        file.create_dataset("features", data=BAGS[0]).attrs["encoder"] = ""
    before = stored(here, "features")
    np.testing.assert_array_equal(rl.open_study(cohort).bag("p000").features, BAGS[0])
    assert stored(here, "features") == before
