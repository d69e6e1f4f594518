"""Screening many labels."""

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import write_bags
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import recap_lib as rl
from recap_lib import plots
from recap_lib.core.errors import RecapError
from recap_lib.stats.screening import OutOfFold, folds_of


def archive(folder, count=240, **columns):
    """The slides show their hospital, and a factor that some labels follow in one organ."""
    random = np.random.default_rng(0)
    site, factor, organ = np.arange(count) % 8, random.normal(size=count), np.arange(count) // 120
    bags = random.normal(size=(count, 2, 12)) + 2 * random.normal(size=(8, 1, 12))[site]
    bags[:, :, 0] = (3 * factor * (organ == 0))[:, None] + random.normal(size=(count, 2))
    table = {
        "hospital": [f"H{number}" for number in site],
        "organ": np.take(["colon", "lung"], organ),
        "BRAF": np.where(factor > 0.5, "mutated", "wild type"),
        "local": np.where(random.random(count) < np.where(site % 2, 0.85, 0.15), "yes", "no"),
        "rare": np.where(np.arange(count) % 40, "no", "yes"),
        "stage": np.take(["I", "II", "III"], np.digitize(factor, [-0.5, 0.5])),
        "size": (30 + 5 * factor).round(1),
        "time_days": random.exponential(900 / np.exp(1.5 * factor)).round().clip(1, 9000),
        "event": (random.random(count) < 0.8) * 1,
    }
    return write_bags(folder, pd.DataFrame(table | columns), bags)


def test_it_finds_what_the_slides_show_and_not_what_follows_the_hospital(here):
    study = rl.open_study(archive(here))
    table = rl.screen(study, ["BRAF", "local", "rare", "stage", "size"], by="organ")
    assert " ".join(table).startswith("group label patients metric value low high p q reason")
    rows = table.set_index(["group", "label"])
    assert {*rows.index[rows["q"] < 0.05]} == {("colon", n) for n in ("BRAF", "stage", "size")}
    assert rows.at[("colon", "local"), "hospital_alone"] > 0.75
    assert rows.loc["colon", "metric"].tolist() == ["auc"] * 3 + ["spearman"] * 2
    rare = rows.loc["lung", "rare"]
    assert "fewer than 10" in rare["reason"] and np.isnan(rare["p"])
    assert len(plots.screen(table).axes[0].get_yticks()) == 8
    many = pd.concat(table.assign(group=table["group"] + str(i)) for i in range(4))
    assert len(plots.screen(many.reset_index()).axes[0].texts) == 12


def test_survival_is_screened(here):
    study = rl.open_study(archive(here) | {"task": "survival"})
    colon, lung = rl.screen(study, "survival", by="organ").itertuples()
    assert colon.metric == "c_index" and colon.value > 0.7 and colon.q < 0.01 < lung.q


def test_the_predictions_are_those_of_a_ridge_regression():
    random = np.random.default_rng(0)
    x, y, folds = random.normal(size=(60, 7)), random.normal(size=(60, 1)), np.arange(60) % 3
    predicted = OutOfFold.of(x, folds).predict(y)
    z = StandardScaler().fit(x[folds > 0]).transform(x)
    ridge = Ridge(7, fit_intercept=False).fit(z[folds > 0], y[folds > 0, 0])
    np.testing.assert_allclose(predicted[folds == 0, 0], ridge.predict(z[folds == 0]), atol=1e-5)


def test_labels_that_only_follow_the_hospital_are_found_by_chance_alone():
    """The hospitals' stains and rates go together, so that holding them out is not enough."""
    random, sites = np.random.default_rng(0), np.arange(160) % 10
    stain, folds = random.normal(size=10), folds_of(sites, 0)
    model = OutOfFold.of(random.normal(size=(160, 8)) + 2 * stain[sites, None], folds)
    labels = 1.0 * (random.random((2000, 160, 1)) < 1 / (1 + np.exp(-2 * stain[sites, None])))
    p = np.array([model.p_value(label, sites, seed) for seed, label in enumerate(labels)])
    assert (p < 0.05).mean() <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / len(p))
    assert 0.4 < p.mean() < 0.6
    exchanged = [model.p_value(label, folds, 0) for label in labels[:10]]  # across hospitals too
    assert np.mean(np.array(exchanged) < 0.05) > 0.3


def test_held_out_patients_take_no_part(here):
    study = rl.open_study(archive(here), {"folds": {"holdout": {"hospital": ["H0", "H1"]}}})
    assert rl.screen(study, ["BRAF"])["patients"].item() == 180


@pytest.mark.parametrize(
    ("label", "task"), [("BRAF", "subtype"), ("stage", "ordinal"), ("size", "regression")]
)
def test_a_row_becomes_a_study_that_says_where_it_came_from(here, label, task):
    study = rl.open_study(archive(here), {"train": {"models": ["linear"]}, "folds": {"k": 2}})
    chosen = rl.study_from_screen(study, rl.screen(study, [label, "local"], by="organ").iloc[0])
    assert (chosen.cohort.task, len(chosen.patients)) == (task, 120)
    assert chosen.folder.name == f"study_colon_{label}"
    assert "chosen from a screen of 2 labels in each organ" in pipeline.review(chosen).methods


def test_the_step_writes_its_table_and_names_a_wrong_column(here):
    cohort = archive(here)
    study = rl.open_study(cohort, {"screen": {"labels": ["BRAF", "rare"], "by": "organ"}})
    assert rl.steps.screen(study).names == ["scores", "table", "not_screened"]
    assert len(pd.read_csv(study.folder / "screen.csv")) == 4
    with pytest.raises(RecapError, match=r"(?is)screen\.labels.*BRAAF.*braf"):
        rl.screen(study, ["BRAAF"])


@pytest.mark.parametrize("stray", [[""], ["B", "B"], [""] * 100])
def test_a_few_stray_or_blank_hospitals_do_not_become_the_training_set(here, stray):
    study = rl.open_study(archive(here, hospital=[*stray, *["A"] * (240 - len(stray))]))
    colon = rl.screen(study, "BRAF", by="organ").iloc[0]
    assert colon["held_out"] == "patients" and colon["value"] > 0.85 and colon["p"] < 0.001


def test_a_rows_study_has_the_patients_and_classes_that_were_screened(here):
    marker = np.resize(["Y", "yes", "N", "no", "no"], 240).astype(object)
    marker[[5, 6, 130]] = "equivocal"
    organ = ["ER+", "er+"] * 60 + ["ER-"] * 110 + ["[Not Available]"] * 10
    hospital = ["far"] * 20 + [f"H{number % 4}" for number in range(220)]
    cohort = archive(here, marker=marker, organ=organ, hospital=hospital)
    study = rl.open_study(cohort, {"folds.holdout": {"hospital": "far"}})
    table = rl.screen(study, "marker", by="organ")
    chosen = [rl.study_from_screen(study, row) for _, row in table.iterrows()]
    assert [one.folder.name for one in chosen] == ["study_ER+_marker", "study_ER-_marker"]
    assert (
        [one.patients["label"].ne("").sum() for one in chosen] == [*table["patients"]] == [100, 109]
    )
    assert {one.task.classes for one in chosen} == {("no", "yes")}
    assert [bool(one.settings.folds.holdout) for one in chosen] == [True, False]
