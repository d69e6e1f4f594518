"""A finished run on new patients."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
from making import read_csv, save_tiny_clip, tissue_image, write_slide

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.steps.analysis.heatmaps.maps import ensemble_heatmaps

PROFILE = np.random.default_rng(0).normal(0, 3, 32)


def write_cohort(folder, count, seed, profile=PROFILE):
    random, rows = np.random.default_rng(seed), []
    (folder / "f").mkdir(parents=True, exist_ok=True)
    for i in range(count):
        case, label = f"{folder.name}{i:02d}", ("Foamy", "Glassy")[i % 2]
        with h5py.File(folder / f"f/{case}.h5", "w") as file:
            file["features"] = profile + random.normal(size=(6, len(profile))) + 2 * (i % 2)
            file["coords"] = [[256 * x, 0] for x in range(6)]
        text = (
            f"MICROSCOPIC DESCRIPTION: Nests of {label.lower()} cells with "
            f"{'fine' if i % 2 else 'coarse'} chromatin."
        )
        rows.append((case, case, label, 3000 - 2800 * (i % 2) + i, 1, text))
    table = pd.DataFrame(
        rows, columns=["slide_id", "case_id", "label", "time_days", "event", "text"]
    )
    table.iloc[:, :5].to_csv(folder / "t.csv", index=False)
    table.iloc[:, :2].to_csv(folder / "bare.csv", index=False)
    table[["case_id", "text"]].to_csv(folder / "r.csv", index=False)
    return {
        "name": folder.name,
        "table": f"{folder}/t.csv",
        "features": f"{folder}/f",
        "reports": f"{folder}/r.csv",
    }


def settings(root, encoder, models):
    train = {"models": models, "steps": 60, "width": 8, "learning_rate": 0.01}
    return {
        "output": str(root / "runs"),
        "encoder": {"text": str(encoder), "image": str(encoder)},
        "folds": {"k": 2},
        "train": train,
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny_clip):
    root = tmp_path_factory.mktemp("trained")
    study = rl.open_study(
        write_cohort(root / "old", 24, 0), settings(root, tiny_clip, ["abmil", "recap_fused"])
    )
    pipeline.training(study)
    return study


def predicting(run, cohort, **more):
    return rl.open_prediction(cohort, {"predict": {"run": str(run)}, **more})


def test_a_prediction_is_the_mean_of_the_folds_and_is_scored(trained, here):
    study = predicting(
        trained.folder, write_cohort(here / "new", 10, 1), output=trained.settings.output
    )
    table = pipeline.ensemble(study).predictions.set_index("model")
    for model, result in pipeline.training(trained).results.items():
        bags = [study.bag(case, model) for case in study.patients.index]
        by_fold = [result.fitted(job).predict(bags)[:, 1] for job in result.jobs]
        np.testing.assert_allclose(table.loc[model, "p_Glassy"], np.mean(by_fold, 0), atol=1e-6)
        np.testing.assert_allclose(table.loc[model, "spread"], np.std(by_fold, 0), atol=1e-6)
    assert (
        pipeline.ensemble(study).scores.set_index(["model", "metric"]).at[("abmil", "auc"), "value"]
        == 1
    )
    assert [
        heatmap.slide_id
        for heatmap in ensemble_heatmaps(pipeline.canvas(study), pipeline.ensemble(study))
    ] == [f"new{i:02d}" for i in range(10)]


def test_labels_change_nothing_and_the_runs_redaction_applies(trained, here):
    cohort = write_cohort(here / "new", 4, 1)
    shutil.copytree(trained.folder, here / "copied")  # it follows the links, and leaves the store
    labelled, bare = (
        predicting("copied", cohort | {"table": f"new/{stem}.csv"}) for stem in ("t", "bare")
    )
    pd.testing.assert_frame_equal(
        *(
            pipeline.ensemble(new_study).predictions.drop(columns="label")
            for new_study in (labelled, bare)
        )
    )
    prompts = pipeline.prompts(bare).table["prompt"]
    assert (
        prompts.str.contains("chromatin").all() and not prompts.str.contains("foamy|glassy").any()
    )
    assert pipeline.ensemble(bare).scores.empty


def test_without_reports_and_with_labels_that_the_run_does_not_know(trained, here):
    cohort = write_cohort(here / "new", 3, 1) | {"reports": None}
    (here / "new/t.csv").write_text(
        "slide_id,case_id,label\nnew00,a,FOAMY\nnew01,b,Other\ngone,c,\n"
    )
    study = predicting(trained.folder, cohort)
    assert pipeline.ensemble(study).predictions.query("model == 'abmil'")["predicted"].tolist() == [
        "Foamy",
        "Glassy",
    ]
    assert (
        pipeline.ensemble(study)
        .scores.set_index(["model", "metric"])
        .at[("abmil", "accuracy"), "value"]
        == 1
    )
    warnings = " ".join(pipeline.ensemble(study).warnings())
    assert (
        "no prediction: c" in warnings
        and "labels Other" in warnings
        and "2 patients have no report" in warnings
    )


def test_warnings_know_what_the_run_was_and_was_not_given(here, tiny_clip):
    cohort = write_cohort(here / "old", 12, 0)
    table = read_csv(here / "old/t.csv").assign(age=60)
    table.assign(label=table["label"].mask(table.index < 2)).to_csv(cohort["table"], index=False)
    pipeline.training(run := rl.open_study(cohort, settings(here, tiny_clip, ["text_only"])))
    bare = cohort | {"name": "bare", "table": f"{here}/old/bare.csv"}
    warnings = " ".join(pipeline.ensemble(predicting(run.folder, bare)).warnings())
    assert "10 patients have a slide that the run trained on" in warnings
    assert "The run's prompts gave age, which" in warnings


def test_the_runs_own_cohort_is_flagged_and_its_results_are_kept(trained):
    before = (trained.folder / "predictions.csv").read_bytes()
    study = predicting(trained.folder, trained.cohort.model_dump(), output=trained.settings.output)
    assert (
        "24 patients have a slide that the run trained on" in pipeline.ensemble(study).warnings()[0]
    )
    assert (
        study.folder.name == "old_by_old"
        and (trained.folder / "predictions.csv").read_bytes() == before
    )


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        (PROFILE[:16], "are 16 wide, and the run's 32"),
        (PROFILE[::-1], "another encoder made them"),
        (PROFILE * 9, "on another scale"),
    ],
)
def test_features_from_another_encoder_are_refused(trained, here, profile, message):
    with pytest.raises(RecapError, match=f"The features of new00, new01 .*{message}"):
        pipeline.ensemble(predicting(trained.folder, write_cohort(here / "new", 2, 1, profile)))


def test_a_run_on_features_cannot_take_slides(trained, here):
    with pytest.raises(RecapError, match="cannot embed slides"):
        predicting(trained.folder, {"name": "n", "table": "t.csv", "slides": "s"})


@pytest.mark.slow
def test_a_run_on_slides_insists_on_its_own_encoder(here):
    for i in range(8):
        write_slide(here / f"s/{i}.svs", tissue_image(512, 512, (0, 0, 256 + 32 * i, 256)))
    (here / "t.csv").write_text(
        "slide_id,case_id,label\n" + "".join(f"{i},{i},{i % 2}\n" for i in range(8))
    )
    cohort, encoder = (
        {"name": "old", "table": "t.csv", "slides": "s"},
        save_tiny_clip(here / "clip"),
    )
    pipeline.training(rl.open_study(cohort, settings(here, encoder, ["mean"])))
    from_slides = pipeline.ensemble(predicting("runs/old", cohort | {"name": "a"})).predictions
    ours = {"name": "b", "table": "t.csv", "features": "runs/old/features"}
    pd.testing.assert_frame_equal(
        pipeline.ensemble(predicting("runs/old", ours)).predictions, from_slides
    )

    other = rl.open_study(
        cohort | {"name": "other"}, settings(here, save_tiny_clip(here / "clip2", 1), ["mean"])
    )
    pipeline.features(other)
    with pytest.raises(RecapError, match=r"are from 'ReCAP encoder.*Give the slides"):
        pipeline.ensemble(predicting("runs/old", ours | {"features": "runs/other/features"}))
    encoder.rename("moved")
    with pytest.raises(RecapError, match="cannot be loaded"):
        predicting("runs/old", cohort, encoder={"image": "clip2"})
    assert (
        predicting("runs/old", cohort, encoder={"image": "moved"}).settings.encoder.image == "moved"
    )


def test_survival_with_and_without_follow_up(here, tiny_clip):
    old = write_cohort(here / "old", 24, 0) | {"task": "survival"}
    pipeline.training(rl.open_study(old, settings(here, tiny_clip, ["abmil"])))
    new = write_cohort(here / "new", 10, 1)
    scores = pipeline.ensemble(predicting("runs/old", new)).scores.set_index(["model", "metric"])
    assert scores.at[("abmil", "c_index"), "value"] > 0.6
    bare = predicting("runs/old", new | {"table": "new/bare.csv"})
    assert pipeline.ensemble(bare).scores.empty
    table = read_csv(bare.folder / "predictions.csv")
    assert table["p_5y"][::2].min() > table["p_5y"][1::2].max()
