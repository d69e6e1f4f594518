"""Which fits a study needs: a grid of them, or none for a zero-shot model."""

import h5py
import pipeline
import pytest
from making import IDS, QUICK, read_csv, stored, write_feature_cohort

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.steps.data.tokens import read_tokens
from recap_lib.steps.training.fits import load_fit


def test_a_grid_is_searched_on_validation_alike_for_every_network(here):
    train = QUICK | {
        "models": ["mean", "abmil"],
        "grid": {"learning_rate": ["1e-7", 0.02], "width": 6},
    }
    study = rl.open_study(write_feature_cohort(here), {"train": train, "folds": {"k": 2}})
    pipeline.training(study)
    assert len(stored(here, "fits")) == 2 * 2 * 2
    for model in train["models"]:
        slow = study.variant({"train": {"grid": {"learning_rate": 1e-7}}})
        for job, other in zip(
            study[pipeline.experiment].plan(model),
            slow[pipeline.experiment].plan(model),
            strict=True,
        ):
            best, worse = (load_fit(study.store, j.key)[1]["history"][0] for j in (job, other))
            assert (job.fit.learning_rate, job.fit.width) == (0.02, 6)
            assert best["validation_loss"] < worse["validation_loss"]


def test_mi_zero_follows_its_prompts_or_says_what_it_needs(here, tiny_clip):
    cohort, names = write_feature_cohort(here), {"a1": "pale cells", "b2": "dark nuclei"}
    settings = {"train": QUICK | {"models": ["mi_zero", "mean"]}, "mi_zero": {"names": names}}
    settings["encoder"] = {"image": str(tiny_clip), "text": str(tiny_clip)}
    study = rl.open_study(cohort, settings)
    assert {*pipeline.training(study).predictions["model"]} == {
        "mean"
    }  # 8 wide, so not this encoder's
    assert "joint image-text encoder" in read_csv(here / "runs/study/not_run.csv")["reason"][0]

    keys = study[pipeline.tokens].keys([f"an H&E image of {name}." for name in names.values()])
    a, b = (read_tokens(study.store, key, pooled=True) for key in keys.values())
    for i, name in enumerate(IDS):
        with h5py.File(here / f"features/{name}.1.h5", "w") as file:
            file["features"] = (b - a) * (1 + i) * (1 if i % 2 else -1) / 30
    scores = pipeline.training(rl.open_study(cohort, settings)).scores.set_index(
        ["model", "metric"]
    )
    assert scores.at[("mi_zero", "auc"), "value"] == 1
    with pytest.raises(RecapError, match="called 'A2'"):
        pipeline.training(rl.open_study(cohort, settings | {"mi_zero": {"names": {"A2": "x"}}}))
