import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from making import PINK, drawn_at, write_feature_cohort, write_slide
from networks import bag, network

import recap_lib as rl
from recap_lib import plots
from recap_lib.core.errors import RecapError
from recap_lib.mil.bags import Batch
from recap_lib.reports.words import join_pieces

QUICK = {"steps": 60, "batch_size": 8, "width": 16, "learning_rate": 0.01}
DARK = (60, 20, 110)


@pytest.mark.slow
def test_one_hot_patch_lands_on_its_tissue_in_a_non_square_40x_slide(here, tiny_clip, monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", None)  # eager torch is quicker for so few patches
    rows = []
    for i in range(13):  # even patients have one dark patch; the last has no label
        image = np.full((1536, 3072, 3), PINK, np.uint8) + np.uint8(i)
        x, y = 512 * (4 if i == 12 else i % 6), 512 * (2 if i == 12 else i % 3)
        if i % 2 == 0:
            image[y : y + 512, x : x + 512] = DARK
        write_slide(here / f"s/{i}.svs", image, mpp=0.25)
        rows.append(f"{i},{i},{'' if i == 12 else f'c{i % 2}'}\n")
    (here / "t.csv").write_text("slide_id,case_id,label\n" + "".join(rows))
    settings = {"encoder": {"image": str(tiny_clip)}, "folds": {"k": 2}}
    settings["train"] = QUICK | {"models": "image_top_k"}
    study = rl.open_study({"name": "x", "table": "t.csv", "slides": "s"}, settings)

    heatmap = pipeline.chosen_maps(study).of("12")
    odd = np.abs(heatmap.scores - np.median(heatmap.scores)).argmax()
    assert (heatmap.coords[odd].tolist(), heatmap.side, heatmap.kept.sum()) == (
        [2048, 1024],
        512,
        13,
    )
    assert (
        np.abs((heatmap.most if heatmap.kept[odd] else heatmap.least)[0].mean((0, 1)) - DARK).max()
        < 4
    )
    hot = 1.0 * (np.arange(18) == odd)
    figure = plots.heatmap(heatmap.overview, heatmap.coords, heatmap.side, hot, hot > 0)
    slide, scores, *_ = figure.axes
    for dx, dy in np.ndindex(2, 2):  # just inside and just outside each corner
        for margin, inside in ((40, True), (-40, False)):
            x, y = 2048 + abs(512 * dx - margin) * (1 if dx or inside else -1), 1024 + margin
            y = 1536 - 40 if dy else y
            assert (drawn_at(figure, slide, x, y).sum() < 300) == inside
            assert (drawn_at(figure, scores, x, y)[2] < 80) == inside  # viridis ends in yellow

    for case in pipeline.chosen_maps(study).cases:
        (fold,) = [split.fold for split in study[pipeline.drawn_folds].splits if case in split.test]
        assert f"of fold {fold}," in pipeline.chosen_maps(study).of(case).caption


def test_features_need_coordinates_and_a_word_needs_to_be_in_the_prompt(here, tiny_clip):
    cohort = write_feature_cohort(here) | {"reports": "r.csv"}
    text = "Microscopic description: Nests of cells with necrosis."
    pd.DataFrame({"case_id": [f"{i:03d}" for i in range(30)], "text": text}).to_csv("r.csv")
    settings = {
        "encoder": {"text": str(tiny_clip)},
        "train": QUICK | {"steps": 2, "models": "recap_plus"},
    }
    assert pipeline.chosen_maps(rl.open_study(cohort, settings)).cases == []

    with h5py.File(here / "features/003.1.h5", "w") as file:
        file["features"], file["coords"] = np.eye(4, 8), [[0, 0], [300, 0], [900, 0], [0, 300]]
    study = rl.open_study(cohort, settings | {"heatmaps": {"word": "Necrosis"}})
    assert pipeline.chosen_maps(study).cases == ["003"]
    heatmap = pipeline.chosen_maps(study).of("003")
    assert (heatmap.overview, heatmap.side, len(heatmap.most), heatmap.word_map.shape) == (
        None,
        300,
        0,
        (4,),
    )
    assert "necrosis" in heatmap.words.index and 0.9 < heatmap.words.sum() < 1
    assert plots.heatmap(None, heatmap.coords, 300, heatmap.scores, heatmap.kept).axes[
        0
    ].get_xlim() == (
        0,
        1200,
    )
    absent = pipeline.chosen_maps(
        rl.open_study(cohort, settings | {"heatmaps": {"word": "fat"}})
    ).of("003")
    assert absent.word == "" and "no word 'fat'" in absent.note
    with pytest.raises(RecapError, match="such as 003"):
        pipeline.chosen_maps(rl.open_study(cohort, settings | {"heatmaps": {"cases": "004"}}))


def test_the_tokens_maps_make_up_the_models_scores():
    batch = Batch.of([bag(9, 4)])
    printed = network("recap")
    _, maps = printed.explain_tokens(batch, output := printed(batch))
    np.testing.assert_allclose(maps.mean(0).detach(), output.attention[0].detach(), atol=1e-6)
    plus, single = network("recap_plus"), Batch.of([bag(9, 1)])
    weights, maps = plus.explain_tokens(single, output := plus(single))
    np.testing.assert_allclose((weights @ maps).detach(), output.steering[0].detach(), atol=1e-5)


@pytest.mark.parametrize(
    "pieces",
    [
        ["[CLS]", "no", "nec", "##rosis", ".", "[SEP]"],
        ["<|startoftext|>", "no</w>", "nec", "rosis</w>", ".</w>", "<|endoftext|>"],
        ["<s>", "no", "Ġnec", "rosis", ".", "</s>"],
    ],
)
def test_pieces_join_into_words(pieces):
    assert join_pieces(pieces) == [("no", [1]), ("necrosis", [2, 3]), (".", [4])]


def test_features_without_coordinates_get_the_remedy_that_works(here):
    cohort = write_feature_cohort(here, 12)
    write_slide(here / "s/000.1.svs", np.full((512, 512, 3), PINK, np.uint8))
    study = rl.open_study(cohort | {"slides": "s"})
    (sentence,) = pipeline.chosen_maps(study).warnings()
    assert "no heatmaps" in sentence and "remove cohort.features" in sentence
    with pytest.raises(
        RecapError, match=r"features of 000\.1 do not say .* remove cohort.features"
    ):
        pipeline.chosen_maps(study).of("000")
    assert not (here / "runs/_store/fits").exists()


def test_coordinates_are_not_blamed_where_no_such_patient_is_held_out(here):
    cohort = write_feature_cohort(here, 12)
    with (here / "slides.csv").open("a") as file:
        file.write("new.1,new,,40\n")
    with h5py.File(here / "features/new.1.h5", "w") as file:
        file.update(features=np.ones((1, 8)), coords=[[0, 0]])
    settings = {"folds": {"k": 2}}
    unplaced, cause = pipeline.chosen_maps(rl.open_study(cohort, settings)).warnings()
    assert "name an unlabelled one in heatmaps.cases" in cause
    assert unplaced.startswith("The features of 000.1, 001.1")
    named = rl.open_study(cohort, settings | {"heatmaps": {"cases": ["new"]}})
    assert pipeline.chosen_maps(named).warnings() == [unplaced]
