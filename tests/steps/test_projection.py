"""Patients laid out in a plane, and how far their groups part."""

import numpy as np
import pipeline
import pytest
from making import QUICK, write_feature_cohort

import recap_lib as rl
from recap_lib import plots
from recap_lib.steps.analysis import projection


def test_separation_is_high_for_parted_groups_and_nil_for_mixed_ones():
    random = np.random.default_rng(0)
    groups, noise = np.array(["a", "b", projection.UNKNOWN] * 50), random.normal(size=(150, 5))
    assert abs(projection.separation(noise, groups)) < 0.03
    assert projection.separation(noise + 40 * (groups == "a")[:, None], groups) > 0.9
    assert np.isnan(projection.separation(noise[:2], groups[:2]))


@pytest.mark.parametrize(
    "vectors", [np.ones((1, 4)), np.ones((30, 4)), np.eye(3), np.empty((5, 0))]
)
def test_tiny_or_repeated_cohorts_still_get_a_layout(vectors):
    points, method = projection.lay_out(vectors, 0)
    assert (points.shape, method) == ((len(vectors), 2), "PCA") and np.isfinite(points).all()


def test_a_projection_holds_one_folds_test_patients(here):
    study = rl.open_study(write_feature_cohort(here), {"train": QUICK})
    points = pipeline.projections(study)
    assert tuple(points["case_id"]) == study[pipeline.drawn_folds].splits[0].test
    assert points["separation_all"][0] > 0.5
    assert plots.projection({"x": points}).axes[0].get_xlabel() == "PCA 1"
