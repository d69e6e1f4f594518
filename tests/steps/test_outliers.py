"""Broken and outlying features spoil nobody else's, and are named."""

from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
from making import QUICK, write_bags

import recap_lib as rl
from recap_lib.mil.bags import mean_and_std
from recap_lib.steps.data.slides import problems

SETTINGS = {"train": QUICK | {"models": ["linear", "abmil"]}, "folds": {"k": 2}}


def clean_bags(count=24):
    random = np.random.default_rng(0)
    return [random.normal(size=(6, 8)) + 3 * np.eye(8)[i % 2] for i in range(count)]


def cohort_of(folder, bags):
    labels = pd.DataFrame({"label": ["a", "b"] * len(bags)})[: len(bags)]
    return write_bags(folder, labels, bags) | {"name": folder.name}


def study_of(folder, bags):
    return rl.open_study(cohort_of(folder, bags), SETTINGS)


@pytest.mark.parametrize("value", [3e38, -1e20, np.inf, np.nan])
def test_a_broken_bag_fails_alone(here, value):
    bags = clean_bags()
    bags[3][2, 5] = value
    study = study_of(here, bags)
    ((slide, status, reason),) = problems(pipeline.features(study).table).to_numpy()
    assert (slide, status) == ("p003", "failed") and "in row 2. Extract it again" in reason
    scores = pipeline.training(study).scores.query("metric == 'auc' and model != 'majority'")
    assert scores["value"].tolist() == [1, 1]


@pytest.mark.parametrize("in_source", [True, False])
def test_a_broken_bag_that_is_already_stored(here, monkeypatch, in_source):
    bags = clean_bags()
    if in_source:
        bags[3][2, 5] = 3e38
    cohort = cohort_of(here, bags)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("recap_lib.core.rows.RowLayout.of", lambda _: None)  # so it copies
        earlier_version.setattr("recap_lib.core.limits.FEATURE_NORM", np.inf)
        earlier_version.setattr("recap_lib.steps.data.features.OUTLYING", np.inf)
        pipeline.features(study := rl.open_study(cohort))
    with h5py.File(study.folder / "features/p003.h5", "a") as file:
        file["features"][2, 5] = 3e38
    failed = pipeline.features(study := rl.open_study(cohort)).table.query("status == 'failed'")
    assert failed["slide_id"].tolist() == ["p003"] * in_source
    if not in_source:
        np.testing.assert_allclose(study.bag("p003").features, bags[3], rtol=1e-6)


def test_an_outlying_patch_is_named_and_changes_no_prediction(here):
    bags = clean_bags()
    expected = pipeline.training(study_of(here / "clean", bags)).predictions
    bags[3] = np.insert(bags[3], 2, 1e4 * bags[3][0], axis=0)
    cohort = cohort_of(here / "wild", bags)
    with h5py.File(here / "wild/features/p003.h5", "a") as file:
        file.create_dataset("coords", data=[[x, 0] for x in range(7)]).attrs[
            "patch_size_level0"
        ] = 1
    study = rl.open_study(cohort, SETTINGS)
    pd.testing.assert_frame_equal(pipeline.training(study).predictions, expected, check_exact=True)
    ((slide, status, note),) = problems(pipeline.features(study).table).to_numpy()
    assert (slide, status) == ("p003", "ok") and "Left out 1 of its 7 patches (row 2)" in note
    assert "left out of p003" in " ".join(pipeline.training(study).warnings())
    heatmap = pipeline.chosen_maps(study).of("p003")
    assert (heatmap.coords[:, 0].tolist(), heatmap.side) == ([0, 1, 3, 4, 5, 6], 1)


@pytest.mark.parametrize(("factor", "left_out"), [(30, 0), (1e4, 6)])
def test_large_patches_that_recur_stay_unless_they_are_wild(here, factor, left_out):
    bags = clean_bags()
    for bag in bags[::4]:
        bag[0] *= factor
    assert pipeline.features(study_of(here, bags)).table["outliers"].sum() == left_out


def test_a_slide_on_another_scale_fails_alone(here):
    bags = clean_bags()
    bags[3] *= 255
    ((slide, status, reason),) = problems(pipeline.features(study_of(here, bags)).table).to_numpy()
    assert (slide, status) == ("p003", "failed") and "on another scale" in reason


def test_new_patients_are_held_to_the_runs_scale(here):
    pipeline.training(run := study_of(here / "old", clean_bags()))
    bag = clean_bags(1)[0]
    broken = np.where(np.eye(6, 8), 3e38, bag)
    new = [bag, np.vstack([bag, 1e4 * bag[:1]]), broken, 500 * bag, 500 * bag, 500 * bag]
    study = rl.open_prediction(cohort_of(here / "new", new), {"predict": {"run": str(run.folder)}})
    assert pipeline.features(study).table["status"].tolist() == ["ok"] * 2 + ["failed"] * 4
    for _, rows in pipeline.ensemble(study).predictions.groupby("model"):
        assert rows["p_a"].iloc[0] == pytest.approx(rows["p_a"].iloc[1]) and len(rows) == 2
    assert "no prediction: p002, p003" in " ".join(pipeline.ensemble(study).warnings())


def test_a_bag_made_by_hand_gives_an_error_and_not_nan(here):
    study = study_of(here, clean_bags())
    broken = replace(study.bag("p003"), read_features=np.full((6, 8), np.nan, "f4").view)
    with pytest.raises(rl.RecapError, match="prediction for p003 is NaN"):
        rl.cross_validate(study, "linear").predict_bag(broken)


def assert_plain_statistics(bags):
    """Of the patches, as the networks take them, and of the bags' means, as `linear` does."""
    for arrays in (bags, [bag.mean(0, dtype=float)[None] for bag in bags]):
        rows, (mean, std) = np.concatenate(arrays, dtype=float), mean_and_std(arrays)
        np.testing.assert_allclose(mean, rows.mean(0), rtol=1e-9)
        np.testing.assert_allclose(std, np.maximum(rows.std(0), 0.05 * rows.std(0).mean()), 1e-7)


UNEVEN = {
    "sparse": lambda x: np.maximum(x - 2, 0),
    "mostly empty patches": lambda x: np.maximum(x - 2, 0) * (x[:, :1] > 0.5),
    "huge dimensions": lambda x: x * np.where(np.arange(64) < 2, 1000, 1) + 5000 * np.eye(64)[2],
    "huge in some patches": lambda x: x + 1000 * np.eye(64)[0] * (x[:, 1:2] > 1.5),
}


@pytest.mark.parametrize("kind", UNEVEN)
def test_features_that_are_uneven_by_nature_are_left_alone(here, kind):
    random = np.random.default_rng(0)
    bags = [UNEVEN[kind](random.normal(size=(size, 64))) for size in random.integers(1, 300, 40)]
    assert problems(pipeline.features(study_of(here, bags)).table).empty
    assert_plain_statistics(bags)


@pytest.mark.slow
def test_real_features_are_left_alone(here, real_data):
    name = "brca"
    files = real_data / "tcga" / name
    study = rl.open_study(
        {"name": name, "table": f"{files}_slides.csv", "features": f"{files}_features"}
    )
    slides = pipeline.features(study).table
    assert slides["outliers"].isna().all() and not slides["reason"].str.contains("scale|huge").any()
    bags = []
    for path in study.folder.glob("features/*.h5"):
        with h5py.File(path) as file:
            bags.append(file["features"][()])
    assert_plain_statistics(bags)


@pytest.mark.parametrize("factor", [5, 1e4, 1e30])
def test_a_far_bag_does_not_count_in_the_standardisation(factor):
    bags = [100 + bag for bag in clean_bags()]
    far = np.vstack([bags[0], factor * bags[0][:1]])
    np.testing.assert_array_equal(mean_and_std([far, *bags]), mean_and_std(bags))
