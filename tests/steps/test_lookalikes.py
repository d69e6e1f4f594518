"""One slide under two patients, and two encoders in one cohort."""

import io

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from making import write_bags
from PIL import Image

import recap_lib as rl
from recap_lib.encoders.image import load_image_encoder
from recap_lib.encoders.weights import locate
from recap_lib.stats.familiarity import Sketch
from recap_lib.stats.signature import of_another_encoder
from recap_lib.stats.twins import near_twins

LINEAR = {"train": {"models": ["linear"]}}
COPIES = {
    "as it is": lambda bag, random: bag,
    "in half precision, shuffled": lambda bag, random: random.permutation(bag).astype("f2"),
    "compressed again": lambda bag, random: (bag + random.normal(0, 0.3, bag.shape))[1:],
}


def twinned(here, copy, **columns):
    random = np.random.default_rng(0)
    bags = [*random.normal(size=(60, 12, 64))]
    table = pd.DataFrame({"label": np.tile([*"ab"], 60), **columns})
    return write_bags(here, table, bags + [COPIES[copy](bag, random) for bag in bags])


@pytest.mark.parametrize("copy", COPIES)
def test_twins_share_a_fold_and_noise_scores_as_noise(here, copy):
    study = rl.open_study(twinned(here, copy), LINEAR)
    auc = pipeline.training(study).scores.set_index(["model", "metric"]).loc["linear", "auc"]
    assert auc["low"] < 0.5 < auc["high"] and auc["value"] < 0.7
    for _, fold in pd.read_csv(study.folder / "folds.csv").groupby("fold"):
        roles = fold.sort_values("case_id")["role"].tolist()
        assert roles[:60] == roles[60:]
    assert "p000 = p060" in " ".join(pipeline.training(study).warnings())


def test_twins_in_two_held_out_hospitals_stop_the_run(here):
    cohort = twinned(here, "compressed again", hospital=np.repeat([*"XY"], 60))
    with pytest.raises(rl.RecapError, match=r"several patients: p000, p060.*one case_id"):
        pipeline.training(
            rl.open_study(cohort, LINEAR | {"folds": {"group_by": "hospital", "k": 2}})
        )


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_of_a_training_slide_is_no_new_patient(here, copy):
    cohort = twinned(here, copy, part=np.repeat(["old", "new", "new", "new"], 30))
    pipeline.training(rl.open_study(cohort | {"select": {"part": "old"}}, LINEAR))
    new = cohort | {"name": "new", "select": {"part": "new"}}
    rows = pipeline.ensemble(
        rl.open_prediction(new, {"predict": {"run": "runs/study"}})
    ).predictions
    assert rows["in_training"].tolist() == [False] * 30 + [True] * 30 + [False] * 30


@pytest.mark.parametrize("width", [1, 2, 8, 64])
@pytest.mark.parametrize("patches", [1, 3, 20])
def test_different_slides_are_no_twins(width, patches):
    bags = np.random.default_rng(0).normal(size=(400, patches, width))
    assert not [*near_twins([*map(Sketch.of, bags)], bags.__getitem__)]


def encoded(count, encoder, seed=0, offset=1):
    """As HIPT's: a slide's mean is a poor guide to its encoder."""
    weights, random = np.random.default_rng(encoder), np.random.default_rng([seed, 99])
    mixing = weights.normal(size=(48, 48)) * 0.75 ** np.arange(48)[:, None]
    tissue = random.normal(size=(count, 1, 48)) + random.normal(size=(count, 10, 48))
    return [*(tissue @ mixing + offset * weights.normal(size=48))]


@pytest.mark.parametrize("others", [3, 20, 40])
def test_two_encoders_of_one_width_stop_the_run(here, others):
    table = pd.DataFrame({"label": ["a"] * (80 - others) + ["b"] * others})
    cohort = write_bags(here, table, encoded(80 - others, 0) + encoded(others, 1, seed=1))
    with pytest.raises(rl.RecapError, match=f"features of {others} slides .*two encoders"):
        pipeline.training(rl.open_study(cohort, LINEAR))


@pytest.mark.parametrize("offset", [0, 1])
def test_a_run_refuses_another_encoder_and_takes_its_own(here, offset):
    table = pd.DataFrame({"label": [*"ab"] * 30})
    pipeline.training(rl.open_study(write_bags(here, table, encoded(60, 0, 0, offset)), LINEAR))
    run = rl.load_run("runs/study")
    for name, encoder, scale in (("same", 0, 1), ("other", 1, 1), ("small", 0, 0.1)):
        with h5py.File(f"{name}.h5", "w") as file:
            file["features"] = scale * encoded(1, encoder, 1, offset)[0]
    assert len(run.predict("same.h5")) == 1
    for name, cause in (("other", "another encoder"), ("small", "another scale")):
        with pytest.raises(rl.RecapError, match=cause):
            run.predict(f"{name}.h5")


@pytest.mark.slow
def test_hipts_organs_are_one_encoder_and_hold_no_twins(real_data):
    kidney, lung = (
        [torch.load(file).float().numpy() for file in sorted(real_data.glob(pattern))[:200]]
        for pattern in ("tcga/rcc_features/*.pt", "tcga/nsclc_features/*.pt")
    )
    both = [*map(Sketch.of, kidney + lung)]
    assert not of_another_encoder(both) and not [*near_twins(both, (kidney + lung).__getitem__)]
    mixed = [*both[:200], *(Sketch.of(bag[:, ::-1]) for bag in kidney[:80])]
    assert len(found := of_another_encoder(mixed)) > 70 and min(found) >= 200


@pytest.mark.slow
def test_a_real_image_that_was_saved_again_is_a_twin(real_data):
    encode = load_image_encoder(locate("timm/resnet18.a1_in1k"))
    images = [*map(Image.open, sorted(real_data.glob("brca_regions/images/*.jpg"))[:30])]
    for image in images[:3]:
        image.save(again := io.BytesIO(), "JPEG", quality=90)
        images.append(Image.open(again))
    corners = [(x, y, x + 224, y + 224) for x in (0, 224) for y in (0, 224)]
    bags = [encode(np.stack([image.crop(box) for box in corners])) for image in images]
    pairs = {tuple(sorted(pair)) for pair in near_twins([*map(Sketch.of, bags)], bags.__getitem__)}
    assert pairs == {(0, 30), (1, 31), (2, 32)}
