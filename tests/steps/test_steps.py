"""The steps through the store: what fails alone, and what is computed again."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from making import (
    corrupt_tile,
    read_csv,
    save_tiny_clip,
    stored,
    tissue_image,
    write_feature_cohort,
    write_slide,
)

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.steps.data import bag_reader

SLIDES = {"name": "study", "table": "slides.csv", "slides": "slides"}
QUICK = {"steps": 40, "batch_size": 8, "width": 8, "learning_rate": 0.02}


def list_slides(folder, *names):
    (folder / "slides.csv").write_text("slide_id,case_id\n" + "".join(f"{n},{n}\n" for n in names))


@pytest.mark.slow
def test_bad_slides_fail_alone_with_cause_and_remedy(here, tiny_clip):
    folder = here / "slides"
    for name, mpp in (
        ("good", 0.5),
        ("hurt", 0.5),
        ("cut", 0.5),
        ("no_mpp", None),
        ("told", None),
        ("dpi", 352.8),
    ):
        write_slide(folder / f"{name}.svs", tissue_image(), mpp)
    corrupt_tile(folder / "hurt.svs", 8)
    (folder / "cut.svs").write_bytes((folder / "cut.svs").read_bytes()[:9000])
    (folder / "text.svs").write_text("not a slide")
    (folder / "link.svs").symlink_to("nowhere")
    write_slide(folder / "blank.svs", tissue_image(box=(0, 0, 0, 0)))
    write_slide(folder / "tiny.svs", tissue_image(100, 100, (0, 0, 99, 99)))
    causes = {
        **{"cut": "truncated", "no_mpp": "mpp column", "dpi": "mpp column", "text": "cannot read"},
        **{
            "blank": "No tissue",
            "tiny": "too small",
            "absent": "No file",
            "link": "cannot be opened",
        },
    }
    rows = [
        f"{name},{name},{'0.5' * (name == 'told')}\n" for name in ("good", "hurt", "told", *causes)
    ]
    (here / "slides.csv").write_text("slide_id,case_id,mpp\n" + "".join(rows))

    pipeline.features(rl.open_study(SLIDES, {"encoder": {"image": str(tiny_clip)}}))
    pipeline.grids(rl.open_study(SLIDES))  # must not undo the count of lost patches
    table = read_csv(here / "runs/study/slides.csv").set_index("slide_id")
    good = table[table["status"] == "ok"]
    assert good["patches"].to_dict() == {"good": 8, "hurt": 7, "told": 8}
    assert good["unreadable_patches"].to_dict() == {"good": 0, "hurt": 1, "told": 0}
    for name, cause in causes.items():
        assert (table.at[name, "status"], cause in table.at[name, "reason"]) == ("failed", True), (
            name
        )
    assert {file.stem for file in (here / "runs/study/features").iterdir()} == {*good.index}
    assert (here / "runs/study/masks/blank.jpg").exists()
    with (
        h5py.File(here / "runs/study/features/hurt.h5") as hurt,
        h5py.File(here / "runs/study/features/good.h5") as whole,
    ):
        np.testing.assert_array_equal(hurt["coords"], np.delete(whole["coords"], 1, 0))
        np.testing.assert_allclose(hurt["features"], np.delete(whole["features"], 1, 0), atol=1e-5)
        assert whole["coords"].attrs["patch_mpp"] == 0.5


@pytest.mark.slow
def test_a_slide_is_embedded_again_only_when_what_it_depends_on_changes(here, tiny_clip):
    clip = shutil.copytree(tiny_clip, here / "clip")

    def newly_embedded(cohort=SLIDES, **settings):
        before = stored(here, "features")
        encoder = {"image": "clip"} | settings.pop("encoder", {})
        pipeline.features(rl.open_study(cohort, {"encoder": encoder, **settings}))
        return len(stored(here, "features").items() - before.items())

    write_slide(here / "slides/a.svs", tissue_image())
    list_slides(here, "a")
    assert newly_embedded() == 1
    assert newly_embedded(seed=3, encoder={"text": "other"}, compute={"workers": 2}) == 0
    assert newly_embedded(encoder={"image": str(tiny_clip)}) == 0
    shutil.copytree(here / "slides", here / "moved")
    assert newly_embedded(SLIDES | {"name": "other", "slides": "moved"}) == 0
    write_slide(here / "slides/b.svs", tissue_image()[::-1])
    list_slides(here, "a", "b")
    assert newly_embedded() == 1
    write_slide(here / "slides/b.svs", tissue_image()[:, ::-1])
    assert newly_embedded() == 1
    grids = stored(here, "tissue")
    save_tiny_clip(clip, seed=1)
    assert (newly_embedded(), stored(here, "tissue")) == (2, grids)
    assert newly_embedded(patches={"mpp": 1}) == 2
    list_slides(here, "a")
    assert newly_embedded() == 0
    assert [file.name for file in (here / "runs/study/features").iterdir()] == ["a.h5"]


@pytest.mark.slow
def test_a_model_is_trained_again_only_when_what_it_depends_on_changes(here, tiny_clip):
    cohort = write_feature_cohort(here)

    def newly_trained(models, train=None, **settings):
        before = stored(here, "fits")
        settings |= {"encoder": {"text": str(tiny_clip)}, "folds": {"k": 2}}
        settings["train"] = QUICK | {"models": models, "steps": 2} | (train or {})
        pipeline.training(rl.open_study(cohort, settings))
        return len(stored(here, "fits").items() - before.items()) / 2

    assert newly_trained(["abmil"]) == 1
    assert newly_trained(["recap", "abmil"]) == 1
    assert newly_trained(["recap", "abmil"], recap={"top_k": 0.5}) == 1
    assert newly_trained(["recap", "abmil"], text={"max_tokens": 9}) == 1
    assert newly_trained(["recap_plus", "text_only"]) == 2
    assert newly_trained(["recap_fused"]) == 1
    assert newly_trained(["recap", "recap_printed", "linear"]) == 2
    assert newly_trained(["recap_printed", "recap_plus", "abmil"], recap={"scale": "printed"}) == 0
    assert newly_trained(["abmil", "text_only"], {"width": 4}) == 1
    assert newly_trained(["abmil"], seed=1) == 1


def test_test_patients_have_no_influence_on_their_folds_model(here):
    cohort, settings = write_feature_cohort(here), {"train": QUICK | {"models": ["abmil"]}}
    before = pipeline.training(rl.open_study(cohort, settings)).predictions.query("fold == 0")
    with h5py.File(here / "features" / f"{before['case_id'].iloc[0]}.1.h5", "w") as file:
        file["features"] = np.full((3, 8), 15, "f4")  # large, but no outlier
    after = pipeline.training(rl.open_study(cohort, settings)).predictions.query("fold == 0")
    assert after["p_a1"].iloc[0] != before["p_a1"].iloc[0]
    np.testing.assert_allclose(after["p_a1"][1:], before["p_a1"][1:], atol=1e-6)


@pytest.mark.slow
def test_workers_streaming_and_stored_models_give_the_same_predictions(
    here, tiny_clip, monkeypatch
):
    cohort = write_feature_cohort(here, classes=("0", "1", "2"))
    settings = {
        "encoder": {"text": str(tiny_clip)},
        "train": QUICK | {"models": ["recap", "recap_fused"]},
    }
    parallel = pipeline.training(
        rl.open_study(cohort, settings | {"output": "other", "compute": {"workers": 2}})
    ).predictions
    monkeypatch.setattr(bag_reader, "CACHE_BYTES", 0)
    study = rl.open_study(cohort, settings)
    pd.testing.assert_frame_equal(pipeline.training(study).predictions, parallel, atol=1e-6)
    for model, result in pipeline.training(study).results.items():
        first_fold = parallel[(parallel["model"] == model) & (parallel["fold"] == 0)]
        bags = [study.bag(case, model) for case in first_fold["case_id"]]
        stored_fit = result.fitted(result.jobs[0])
        np.testing.assert_allclose(stored_fit.predict(bags), first_fold.iloc[:, 4:], atol=1e-6)


def test_bad_features_are_refused_by_slide_and_their_patients_counted(here):
    cohort = write_feature_cohort(here)
    bad = {
        "000": torch.full((2, 8), torch.nan),
        "001": torch.ones(2, 5),
        "002": torch.ones(0, 8),
        "003": {"a": print},
    }
    for case, content in (bad | {"004": torch.ones(3, 8).half()}).items():
        (here / "features" / f"{case}.1.h5").unlink()
        torch.save(content, here / "features" / f"{case}.1.pt")
    with (here / "slides.csv").open("a") as file:
        file.write("005.2,005,b2,45\n006.2,x,,45\n")
    shutil.copy(here / "features/005.1.h5", here / "features/005.2.h5")
    study = rl.open_study(cohort, {"train": QUICK | {"models": ["mean"]}})
    slides = pipeline.features(study).table.set_index("slide_id")
    for case, cause in zip(bad, ("NaN", "5 wide", "shape (0, 8)", "more than arrays"), strict=True):
        assert cause in slides.at[f"{case}.1", "reason"]
    assert list(pipeline.training(study).predictions["case_id"]) == [
        f"{i:03d}" for i in range(4, 30)
    ]
    assert study[pipeline.bags].labelled["005"].size == 2 * slides.at["005.1", "patches"]
    assert pipeline.training(study).who_was_scored() == (
        "26 of 31 patients were scored; 5 left out: "
        "4 without a usable slide (see slides.csv) and 1 without a label."
    )


def test_shared_files_and_empty_prompts_are_warned_of(here):
    cohort = write_feature_cohort(here)
    shutil.copy(here / "features/000.1.h5", here / "features/002.1.h5")
    warnings = " ".join(
        pipeline.training(rl.open_study(cohort, {"train": {"models": ["text_only"]}})).warnings()
    )
    assert (
        "one fold: 000 = 002" in warnings and "Only 0 of 30 patients have report text" in warnings
    )


def test_reports_of_other_patients_are_an_error(here):
    (here / "reports.csv").write_text("case_id,text\n1,words\n")
    with pytest.raises(RecapError, match=r"No report in reports\.csv belongs to a patient"):
        pipeline.prompts(rl.open_study(write_feature_cohort(here) | {"reports": "reports.csv"}))


def test_the_demo_never_overwrites_a_users_table(here):
    list_slides(here, "mine")
    with pytest.raises(RecapError, match="the demo did not write it"):
        pipeline.patients(rl.open_study(SLIDES | {"reports": "r.csv", "synthetic": {}}))
    assert "mine" in (here / "slides.csv").read_text()
