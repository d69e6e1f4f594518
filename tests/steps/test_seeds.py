"""`train.seeds`, `train.seed` and `folds.seed`."""

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import stored, write_bags

import recap_lib as rl
from recap_lib import plots
from recap_lib.stats import fold_scores
from recap_lib.study.prediction import predicted_by

TRAIN = {"steps": 4, "batch_size": 8, "width": 4, "learning_rate": 0.05, "models": "linear,abmil"}


@pytest.fixture
def opened(here):
    """Opens a study of classes that overlap, so that seeds disagree."""
    ill = np.arange(41) % 2
    bags = np.random.default_rng(0).normal(0.4 * ill[:, None, None], 1, (41, 3, 4))
    table = pd.DataFrame({"label": np.where(ill, "ill", "well"), "hospital": np.arange(41) % 3})
    cohort = write_bags(here, table, bags)

    def open_with(settings=(), **train):
        return rl.open_study(cohort, {"folds": {"k": 2}, "train": TRAIN | train} | dict(settings))

    return open_with


def by_name(table):
    return table.set_index([name for name in ("check", "model", "metric") if name in table])


def test_more_seeds_train_only_the_new_networks(opened, here):
    once = pipeline.training(opened()).predictions
    before = stored(here, "fits")
    study = opened(seeds=3)
    thrice = pipeline.training(study).predictions
    assert before.items() <= stored(here, "fits").items() and len(stored(here, "fits")) == 4 + 4
    first = thrice[thrice["seed"] == 0].drop(columns="seed").reset_index(drop=True)
    pd.testing.assert_frame_equal(first, once)
    assert thrice.groupby(["model", "seed"]).size().tolist() == [41] * 6
    files = [f"abmil_seed{seed}_fold{fold}" for seed in range(3) for fold in range(2)]
    files += ["familiarity", "linear_fold0", "linear_fold1"]
    assert sorted(file.stem for file in (study.folder / "models").iterdir()) == files
    assert [*rl.cross_validate(study, "abmil").by_seed] == [0, 1, 2]
    assert {*pipeline.training(study).learning_curves["seed"]} == {0, 1, 2}


def test_folds_and_training_have_seeds_of_their_own(opened):
    both = opened({"seed": 7})
    apart = opened({"folds": {"k": 2, "seed": 7}}, seed=7)
    pd.testing.assert_frame_equal(
        pipeline.training(apart).predictions, pipeline.training(both).predictions
    )
    assert opened(seed=7).folds.equals(opened().folds) and not both.folds.equals(opened().folds)
    assert not pipeline.training(opened(seed=7)).predictions.equals(
        pipeline.training(opened()).predictions
    )


def test_scores_are_means_with_a_spread_and_the_rest_is_unchanged(opened):
    alone = [by_name(pipeline.training(opened(seed=seed)).scores) for seed in range(3)]
    scores = by_name(pipeline.training(study := opened(seeds=3)).scores)
    values = np.array([table.loc["abmil", "value"] for table in alone])
    np.testing.assert_allclose(scores.loc["abmil", "value"], values.mean(0))
    np.testing.assert_allclose(scores.loc["abmil", "seed_sd"], values.std(0, ddof=1))
    assert "seed_sd" not in alone[0] and scores.at[("abmil", "auc"), "seed_sd"] > 0
    for model in ("linear", "majority"):
        assert scores.loc[model].drop(columns="seed_sd").equals(alone[0].loc[model])
        assert scores.loc[model, "seed_sd"].isna().all()
    cells = rl.with_intervals(pipeline.training(study).scores, "model", "metric")["auc"]
    assert cells.str.contains("±").tolist() == [False, True, False]
    assert "counts 210 pairs" in pipeline.training(study).pairs_counted()
    assert not any("more than once" in sentence for sentence in pipeline.training(study).warnings())
    for axes in plots.confusion(pipeline.training(study).predictions).axes:
        assert sum(float(cell.get_text()) for cell in axes.texts) == pytest.approx(41, abs=0.2)


def test_the_audit_resamples_the_same_seeds(opened):
    study = opened(seeds=3)
    audit, scores = (
        by_name(rl.audit(*(rl.cross_validate(study, name) for name in ("linear", "abmil")))),
        by_name(pipeline.training(study).scores),
    )
    interval = ["value", "low", "high"]
    for model in ("abmil", "linear"):
        audited = audit.loc[("intact", model, "auc"), interval]
        assert audited.tolist() == scores.loc[(model, "auc"), interval].tolist()
    paired = (
        rl.compare(*(rl.cross_validate(study, name) for name in ("linear", "abmil")))
        .set_index("metric")
        .loc["auc"]
    )
    assert audit.loc[("vs_abmil", "linear", "auc_difference")].tolist() == paired.tolist()


def test_swaps_and_ablations_are_means_over_the_seeds(opened, tiny_clip):
    settings = {"encoder": {"text": str(tiny_clip)}}
    settings["ablations"] = {"tables": [], "extra": {"wide": {"train": {"width": 6}}}}
    *alone, both = (
        opened(settings, models="recap", **train) for train in ({}, {"seed": 1}, {"seeds": 2})
    )
    for step in (
        lambda study: rl.audit(rl.cross_validate(study, "recap")),
        pipeline.ablation_table,
    ):
        values, table = np.array([step(study)["value"] for study in alone]), step(both)
        np.testing.assert_allclose(table["value"], values.mean(0), atol=1e-12)
    np.testing.assert_allclose(table["seed_sd"][:3], values.std(0, ddof=1)[:3])


def test_ablations_can_take_fewer_seeds_than_the_training(opened, here, tiny_clip):
    settings = {"encoder": {"text": str(tiny_clip)}}
    ablations = {"tables": [], "extra": {"wide": {"train": {"width": 6}}}}
    alone = pipeline.ablation_table(opened(settings | {"ablations": ablations}, models="recap"))
    study = opened(settings | {"ablations": ablations | {"seeds": 1}}, models="recap", seeds=2)
    fits = stored(here, "fits")
    pd.testing.assert_frame_equal(pipeline.ablation_table(study), alone)
    assert stored(here, "fits") == fits


def test_new_patients_get_the_mean_of_every_seeds_folds(opened):
    alone = []
    for seed in range(2):
        pipeline.training(study := opened(seed=seed))
        alone.append(rl.load_run(study.folder).predict("features/p003.h5")["p_ill"])
    pipeline.training(study := opened(seeds=2))
    both = rl.load_run(study.folder).predict("features/p003.h5")["p_ill"]
    np.testing.assert_allclose(both, np.mean(alone, 0))
    sentence = predicted_by(study.folder, study.params, ())[pipeline.ensemble].what_is_applied()
    assert sentence.endswith("features (2 folds), ABMIL (2 folds, 2 seeds each).")


@pytest.mark.parametrize("count", [2, 3, 5])
def test_drawn_seeds_give_the_standard_error_of_their_mean(count):
    values = np.random.default_rng(0).normal(size=count)
    drawn = fold_scores.over_seeds([{"auc": np.full(20_001, value)} for value in values], 0)["auc"]
    assert drawn[0] == pytest.approx(values.mean())
    assert drawn[1:].std() == pytest.approx(values.std(ddof=1) / np.sqrt(count), rel=0.02)
