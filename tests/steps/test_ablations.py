"""Ablations: the fits that they share, and those that cannot run."""

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import QUICK, stored, write_bags, write_feature_cohort

import recap_lib as rl
from recap_lib.steps.analysis.ablations import ablation_tables


@pytest.mark.parametrize("model", ["recap", "recap_plus"])
@pytest.mark.slow
def test_ablations_share_their_fits_and_pair_their_differences(here, tiny_clip, model):
    extra = {"narrow": {"train": {"width": 4}}, "reseeded": {"seed": 1}}
    settings = {
        "encoder": {"text": str(tiny_clip)},
        "folds": {"k": 2},
        "train": QUICK | {"steps": 2, "models": model},
        "ablations": {"model": model, "encoders": "other/encoder", "extra": extra},
    }
    study = rl.open_study(write_feature_cohort(here), settings)
    ablations = pipeline.ablation_table(study)
    # Table 7's 16 hold Table 2's but for all tiles; then 2 + 6 + 4 for Tables 3 to 5, and 2 extra.
    assert len(stored(here, "fits")) == 2 * (16 + 1 + 2 + 6 + 4 + 2)
    values = ablations.pivot_table("value", ["table", "row"], "metric")
    full_auc = (
        pipeline.training(study).scores.set_index(["model", "metric"]).at[(model, "auc"), "value"]
    )
    for same in (("2", "Top-k"), ("3", "ReCAP"), ("5", "lambda = 0.4"), ("7", "Top-k, k = 0.7")):
        assert values.at[same, "auc"] == full_auc
    np.testing.assert_allclose(values["auc_difference"], values["auc"] - full_auc, atol=1e-12)
    assert values["auc"].nunique() > 8
    assert "no slides to encode" in ablation_tables(ablations)["3"]["accuracy"].iloc[-1]


def test_an_ablation_that_cannot_run_or_changes_nothing_says_so(here, tiny_clip):
    extra = {"same": {"encoder": {"image": "unused"}}, "absent": {"encoder": {"text": "./absent"}}}
    settings = {"encoder": {"text": str(tiny_clip)}, "folds": {"k": 2}, "train": {"steps": 1}}
    settings["ablations"] = {"tables": [], "extra": extra}
    same, absent = pipeline.ablation_table(rl.open_study(write_feature_cohort(here), settings))[
        "reason"
    ]
    assert "change nothing" in same and "does not exist" in absent


def test_an_ablation_may_balance_the_classes(here, tiny_clip):
    random, rare = np.random.default_rng(0), np.arange(80) % 8 == 0
    bags = random.normal(size=(80, 2, 3)) + 0.5 * rare[:, None, None]
    cohort = write_bags(here, pd.DataFrame({"label": np.where(rare, "a", "b")}), bags)
    settings = {"encoder": {"text": str(tiny_clip)}, "folds": {"k": 2}, "train": QUICK}
    settings["ablations"] = {"tables": [], "extra": {"balanced": {"train": {"balance": True}}}}
    pipeline.training(
        study := rl.open_study(cohort, settings | {"train": QUICK | {"models": ["recap"]}})
    )
    values = pipeline.ablation_table(study).set_index("metric")["value"]
    balanced = rl.cross_validate(study.variant({"train": {"balance": True}}), "recap").scores
    assert values["accuracy"] == balanced.set_index("metric").at["accuracy", "value"]
    assert values["accuracy_difference"] < 0 == values["auc_difference"]
