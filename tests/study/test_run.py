"""A slide to a bag, and to a prediction, without a table."""

import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from making import stored, tissue_image, write_slide
from PIL import Image

import recap_lib as rl


@pytest.fixture(autouse=True)
def eager_torch(monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", None)  # quicker for so few patches


def test_one_slide_gets_the_features_and_the_prediction_that_a_cohort_gives_it(here, tiny_clip):
    for i in range(8):
        write_slide(
            here / f"s/{i}.svs", tissue_image(512, 256, (0, 0, 512, 256)) // (1 + i % 2) + i
        )
    table = pd.DataFrame({"slide_id": range(8), "case_id": range(8), "label": ["a1", "b2"] * 4})
    table.assign(age=61, sex="F").to_csv("t.csv", index=False)
    (here / "r").mkdir()
    (here / "r/3.txt").write_text(report := "Microscopic description: Nests of a1 cells.")
    cohort = {"name": "x", "table": "t.csv", "slides": "s", "reports": "r"}
    settings = {"encoder": {"image": str(tiny_clip), "text": str(tiny_clip)}, "folds": {"k": 2}}
    settings["train"] = {"models": ["abmil", "recap"], "steps": 3, "width": 16}
    pipeline.training(study := rl.open_study(cohort, settings))

    before, bag = stored(here, "features"), rl.embed_slide("s/3.svs", encoder=tiny_clip)
    assert torch.equal(bag.features, study.bag("3").features)
    by_settings = rl.embed_slide("s/3.svs", settings={"encoder": settings["encoder"]})
    assert torch.equal(by_settings.features, bag.features)
    assert bag.coords.tolist() == [[0, 0], [256, 0]] and stored(here, "features") == before

    new = rl.open_prediction(cohort | {"name": "y"}, {"predict": {"run": "runs/x"}})
    expected = pipeline.ensemble(new).predictions.query("case_id == '3'").drop(columns="label")
    run = rl.load_run("runs/x")
    for given in (report, "r/3.txt"):
        predicted = run.predict("s/3.svs", given, age=61, sex="female")
        pd.testing.assert_frame_equal(predicted, expected.reset_index(drop=True), atol=1e-6)
    bare, both = run.predict("s/3.svs"), run.predict(["s/3.svs", "s/4.svs"])
    assert np.isclose(bare["p_a1"], expected["p_a1"], rtol=0, atol=1e-7).tolist() == [True, False]
    assert both["p_a1"][0] != bare["p_a1"][0]
    assert {folder.name for folder in (here / "runs").iterdir()} == {"_store", "x", "y"}


def test_a_slide_that_cannot_be_embedded_says_why(here, tiny_clip):
    Image.fromarray(tissue_image()).save("core.png")
    with pytest.raises(rl.RecapError, match="pass mpp="):
        rl.embed_slide("core.png", tiny_clip)
    assert len(rl.embed_slide("core.png", tiny_clip, mpp=0.5).features) == 8
    with pytest.raises(rl.RecapError, match=r"Did you mean 'core\.png'"):
        rl.embed_slide("cor.png", tiny_clip)
