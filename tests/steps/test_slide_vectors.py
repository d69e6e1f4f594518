"""One vector a slide, as slide encoders write it."""

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import QUICK, write_bags

import recap_lib as rl
from recap_lib.slides.foreign import read_features
from recap_lib.stats.familiarity import Sketch
from recap_lib.stats.signature import of_another_encoder
from recap_lib.stats.twins import near_twins

LINEAR = {"train": {"models": ["linear"]}, "folds": {"k": 3}}
TABLE = pd.DataFrame({"label": [*"ab"] * 30, "part": np.repeat(["old", "new"], [40, 20])})


def vectors(encoder=0):
    """An encoder has a mean profile, and its slides vary along a few axes."""
    own, random = np.random.default_rng(encoder), np.random.default_rng(9)
    profile, axes = own.normal(size=64), own.normal(size=(16, 64)) / 8
    factors = random.normal(size=(60, 16))
    factors[1::2, 0] += 8
    return profile + factors @ axes + random.normal(0, 0.1, (60, 64))


@pytest.mark.slow
def test_they_are_trained_on_audited_reviewed_and_predicted(here):
    cohort, train = write_bags(here, TABLE, vectors()), QUICK | {"models": ["linear", "abmil"]}
    study = rl.open_study(cohort | {"select": {"part": "old"}}, LINEAR | {"train": train})
    for step in ("04_embed", "05_train", "06_audit", "14_review"):
        rl.publish(study, step)
    assert "(one a slide)" in (study.folder / "methods.txt").read_text()
    new = cohort | {"name": "new", "select": {"part": "new"}}
    rl.publish(applied := rl.open_prediction(new, {"predict": {"run": "runs/study"}}), "11_predict")
    scores = pipeline.ensemble(applied).scores.set_index(["model", "metric"])["value"]
    assert min(scores["linear", "auc"], scores["abmil", "auc"]) > 0.95


def test_a_twin_and_an_outlier_are_found(here):
    slides = vectors()
    slides[1], slides[2] = slides[0] + 0.001 * vectors(1)[0], 100 * slides[2]
    study = rl.open_study(write_bags(here, TABLE, slides), LINEAR)
    assert pipeline.folds(study).twins == [["p000", "p001"]]
    assert "another scale" in pipeline.features(study).table["reason"][2]


def test_real_slides_of_one_hospital_are_neither_twins_nor_foreign(real_data):
    files = sorted((real_data / "tcga/nsclc_features").glob("TCGA-[79][358]-*"))
    means = [read_features(file).features.mean(0, keepdims=True, dtype="f4") for file in files]
    slides = [*map(Sketch.of, means)]
    assert len(slides) > 40 and list(near_twins(slides, means.__getitem__)) == []
    assert [of_another_encoder(slides[start::3]) for start in range(3)] == [[]] * 3


def test_those_of_another_encoder_are_refused(here):
    cohort = write_bags(here, TABLE, [*vectors()[:40], *vectors(1)[40:]])
    with pytest.raises(rl.RecapError, match=r"20 slides \(p040.* two encoders"):
        pipeline.folds(rl.open_study(cohort, LINEAR))
    pipeline.training(rl.open_study(cohort | {"select": {"part": "old"}}, LINEAR))
    new = cohort | {"name": "new", "select": {"part": "new"}}
    with pytest.raises(rl.RecapError, match="another encoder made them"):
        pipeline.ensemble(rl.open_prediction(new, {"predict": {"run": "runs/study"}}))
