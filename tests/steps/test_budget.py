"""Embedding only some patches of a slide."""

import json
import shutil

import numpy as np
import pandas as pd
import pipeline
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import QUICK, drawn_at, stored, tissue_image, write_slide

import recap_lib as rl
from recap_lib.slides.budget import along_curve, around_highest, evenly_spaced, not_among
from recap_lib.steps.analysis.heatmaps.maps import ensemble_heatmaps
from recap_lib.steps.data import encoding

SQUARE = np.argwhere(np.ones((32, 32)))[:, ::-1] * 256


def test_the_curve_goes_from_neighbour_to_neighbour():
    assert (abs(np.diff(SQUARE[along_curve(SQUARE, 256)], axis=0)).sum(1) == 256).all()


def test_a_sixteenth_is_one_patch_of_every_block():
    assert len(np.unique(evenly_spaced(SQUARE, 256, 64) // 1024, axis=0)) == 64


@given(st.integers(1, 1024), st.integers(1, 1100), st.integers(0, 50))
def test_a_larger_budget_keeps_the_smaller_ones_patches(count, budget, more):
    grid = SQUARE[np.sort(np.random.default_rng(count).permutation(1024)[:count])]
    first, second = (evenly_spaced(grid, 256, size) for size in (budget, budget + more))
    assert len(np.unique(first, axis=0)) == min(budget, count)
    assert not not_among(first, second).any()


def test_a_second_budget_surrounds_the_highest_score():
    seen = evenly_spaced(SQUARE, 256, 16)
    more = around_highest(SQUARE[not_among(SQUARE, seen)], seen, np.eye(16)[6], 8)
    assert len(more) == 8 and abs(more - seen[6]).max() == 256


@pytest.fixture
def opened(here, tiny_clip, monkeypatch):
    """Opens eight slides of 24 patches at a budget. `opened.read` counts the patches read."""
    monkeypatch.setattr("torch.onnx.export", None)  # eager torch is quicker for so few patches
    for i in range(8):
        write_slide(here / f"s/{i}.svs", tissue_image(box=(0, 0, 1536, 1024)) // (1 + i % 2) + i)
    table = {"slide_id": range(8), "case_id": range(8), "label": ["pale", "dark"] * 4}
    pd.DataFrame(table).to_csv("t.csv", index=False)
    read_patches = encoding.read_patches

    def counting(slide, coords, **sizes):
        open_study.read += len(coords)
        return read_patches(slide, coords, **sizes)

    def open_study(budget, **more):
        open_study.read = 0
        settings = {"encoder": {"image": str(tiny_clip)}, "patches": {"budget": budget}}
        settings |= {"folds": {"k": 2}, "train": QUICK | {"models": ["abmil"]}}
        return rl.open_study({"name": "b", "table": "t.csv", "slides": "s"}, settings | more)

    monkeypatch.setattr(encoding, "read_patches", counting)
    return open_study


def test_no_patch_is_embedded_twice_and_the_last_budget_gives_the_whole(opened, here):
    for budget, new, size in ((5, 5, 5), (12, 7, 12), (7, 0, 7), (24, 12, 24), (None, 0, 24)):
        assert {*pipeline.features(opened(budget)).table["patches"]} == {size}
        assert opened.read == 8 * new
    assert len(stored(here, "tissue")) == 8 * 3
    grown, afresh = opened(99).bag("3"), opened(None, output="other").bag("3")
    np.testing.assert_array_equal(grown.coords, afresh.coords)
    np.testing.assert_allclose(grown.features, afresh.features, atol=1e-5)


def test_another_grid_embeds_only_the_patches_that_are_new(opened, here):
    (here / "m").mkdir()
    half = {"type": "Polygon", "coordinates": [[[0, 0], [768, 0], [768, 1024], [0, 1024]]]}
    (here / "m/3.geojson").write_text(json.dumps(half))
    assert len(opened(None, cohort={"masks": "m"}).bag("3").coords) == 12
    grown = opened(None, tissue={"saturation": 9}).bag("3")
    assert opened.read == 12
    afresh = opened(None, output="other").bag("3")
    np.testing.assert_array_equal(grown.coords, afresh.coords)
    np.testing.assert_allclose(grown.features, afresh.features, atol=1e-5)
    opened(None, patches={"size": 128, "mpp": 1}).bag("3")  # the same corners, and other pixels
    assert opened.read == 8 * 24


def test_an_encoder_gets_its_makers_size_unless_that_is_given_or_embedded(opened, here, tiny_clip):
    def size(name, **more):
        return opened(None, encoder={"image": name}, **more).settings.patches.size

    names = "paige-ai/Virchow2", "MahmoodLab/CONCH", "MahmoodLab/UNI", "vinid/plip"
    assert [*map(size, names)] == [224, 512, 256, 256]
    assert size(names[0], patches={"size": 256}) == 256
    shutil.copytree(tiny_clip, here / "phikon")
    assert rl.embed_slide("s/0.svs", "phikon").coords[1].tolist() == [224, 0]
    assert size("phikon") == 224
    pipeline.features(opened(5))  # the same weights, at 256
    assert size("phikon") == 256 and size("phikon", output="other") == 224
    pipeline.features(opened(5, patches={"size": 224}))
    assert size("phikon") == 224


def test_a_heatmap_looks_closer_and_veils_the_rest(opened):
    plain = pipeline.chosen_maps(opened(6)).of("3")
    drawn = pipeline.chosen_maps(study := opened(6, heatmaps={"budget": 4})).of("3")
    assert opened.read == 4 and len(drawn.coords) == len(drawn.evidence) == 10
    assert drawn.caption == plain.caption.replace("6 of its 24", "10 of its 24")  # one prediction
    np.testing.assert_allclose(drawn.scores[:6], plain.scores, atol=1e-5)
    assert len(np.unique(np.concatenate([drawn.coords, drawn.unseen]), axis=0)) == 24
    figure = drawn.plot()
    red, _, blue = drawn_at(figure, figure.axes[1], *(drawn.unseen[0] + 128))
    assert red - blue > 20

    pipeline.training(study)
    settings = {"predict": {"run": "runs/b"}, "heatmaps": {"budget": 3}}
    cohort = {"name": "new", "table": "t.csv", "slides": "s"}
    for patches, looked_at in (({}, 9), ({"budget": 12}, 15)):
        new = rl.open_prediction(cohort, settings | {"patches": patches})
        assert (
            len(next(ensemble_heatmaps(pipeline.canvas(new), pipeline.ensemble(new))).scores)
            == looked_at
        )
