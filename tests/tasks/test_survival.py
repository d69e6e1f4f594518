import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from making import read_csv

import recap_lib as rl
from recap_lib.cohort.joining import read_cohort
from recap_lib.core.errors import RecapError
from recap_lib.mil.bags import Bag
from recap_lib.mil.baselines import Abmil
from recap_lib.mil.training import train as train_network
from recap_lib.params import Fit, Recap
from recap_lib.stats import fold_scores
from recap_lib.stats.survival import risk_curves
from recap_lib.tasks.survival import Survival, deaths, exposure, horizons, status

TASK = Survival()
YEAR = 365.25
FIVE = np.stack([YEAR * np.array([0.5, 1.5, 3, 6, 7]), [1, 0, 1, 0, 1]], 1)
TRAIN = {"steps": 200, "batch_size": 128, "width": 16, "learning_rate": 0.003}


def test_a_patient_counts_for_exactly_the_time_observed():
    assert exposure(FIVE).tolist() == [[0.5, 0, 0], [1, 0.5, 0], [1, 1, 1], [1, 1, 3], [1, 1, 3]]
    assert deaths(FIVE).sum(1).tolist() == [1, 0, 1, 0, 0]
    assert status(FIVE).tolist() == [[1, 1, 1], [0, -1, -1], [0, 0, 1], [0, 0, 0], [0, 0, 0]]
    logits = np.log(np.tile([0.1, 0.2, 0.3], (5, 1)))
    expected = 0.05 - np.log(0.1) + 0.2 + 0.6 - np.log(0.3) + 2 * 1.2
    assert TASK.summed_loss(logits, FIVE) == pytest.approx(expected)
    assert TASK.loss(torch.tensor(logits), torch.tensor(FIVE)).item() == pytest.approx(expected / 5)


@given(st.lists(st.floats(-8, 1), min_size=3, max_size=3))
def test_the_three_probabilities_are_ordered(logits):
    alive = TASK.predict(np.array([logits]))
    assert (np.diff(alive, prepend=1) < 0).all() and (alive > 0).all()
    np.testing.assert_allclose(TASK.logits_of(alive)[0], logits, atol=1e-6)


def scored_once(target, alive):
    counts, patients = np.ones((1, len(target))), np.arange(len(target))
    return fold_scores.score_splits(TASK.scores, target, alive, counts, 0 * patients, patients)


def test_a_horizon_is_weighted_for_censoring_and_needs_five_deaths():
    rows = np.tile(np.arange(5), 3)
    alive = np.array([[0.4, 0.3, 0.2], [0.9] * 3, [0.9, 0.8, 0.6], [0.9] * 3, [0.9] * 3])[rows]
    scores = {k: v[0] for k, v in scored_once(FIVE[rows], alive).items()}
    assert scores == {
        **{"c_index": 1, "accuracy": pytest.approx(41 / 45), "auc": 1, "auc_5y": 1},
        **{"accuracy_1y": 1, "accuracy_2y": 1, "accuracy_5y": pytest.approx(11 / 15)},
        **{"brier_1y": pytest.approx(0.04), "brier_2y": pytest.approx(0.034)},
        **{"brier_5y": pytest.approx(0.328 / 3), "brier": pytest.approx(0.55 / 9)},
    }
    np.testing.assert_allclose(TASK.majority_guess(FIVE)[0], [0.8, 0.8, 0.8 * 2 / 3])


def write_survival(folder, signal, rates, follow_up, reports=None):
    """Exponential deaths at `rates` a year. Each bag's first feature is the patient's `signal`."""
    random = np.random.default_rng(1)
    death = random.exponential(1 / rates)
    ids = [f"{i:04d}" for i in range(len(signal))]
    (folder / "f").mkdir()
    for name, level in zip(ids, signal, strict=True):
        with h5py.File(folder / f"f/{name}.h5", "w") as file:
            file["features"] = (random.normal(0, 0.05, (2, 3)) + np.array([level, 0, 0])).astype(
                "f4"
            )
    times = {"time_days": np.minimum(death, follow_up) * YEAR, "event": 1 * (death < follow_up)}
    pd.DataFrame({"slide_id": ids, "case_id": ids, **times}).to_csv(folder / "t.csv", index=False)
    cohort = {"name": "s", "task": "survival", "table": "t.csv", "features": "f"}
    if reports is None:
        return cohort
    pd.DataFrame({"case_id": ids, "text": reports}).to_csv(folder / "r.csv", index=False)
    return cohort | {"reports": "r.csv"}


def test_features_that_tell_only_the_length_of_follow_up_predict_the_true_rate():
    follow_up, death = np.tile([1.5, 3.5, 8.0], 500), np.random.default_rng(1).exponential(5, 1500)
    target = np.stack([np.minimum(death, follow_up) * YEAR, death < follow_up], 1)
    bags = [Bag.of(np.float32([[x, 0]]), row) for x, row in zip(follow_up, target, strict=True)]
    fit = Fit(**TRAIN | {"steps": 60, "validate_every": 20})
    fitted = train_network(Abmil, TASK, bags[:1200], bags[1200:], fit, Recap(), seed=0)
    np.testing.assert_allclose(fitted.predict(bags[:3]), [np.exp([-0.2, -0.4, -1])] * 3, atol=0.06)
    patients = pd.DataFrame({"label": np.take(TASK.classes, target[:, 1].astype(int))})
    columns = TASK.table(patients.assign(time_days=target[:, 0]), fitted.predict(bags))
    assert list(columns) == ["time_days", "event", "risk", "p_1y", "p_2y", "p_5y"]
    rows = pd.DataFrame({"model": "abmil", "case_id": range(1500)} | columns)
    assert horizons(rows)["alive: observed"][2] == pytest.approx(np.exp(-1), abs=0.04)


@pytest.mark.slow
def test_real_risk_is_found_in_the_image_and_in_the_text_and_audited(here, tiny_clip):
    image, text = np.arange(200) % 2, np.arange(200) // 2 % 2
    reports = [
        f"Microscopic description: The cells show {w} nuclei and stroma."
        for w in ("bland", "bizarre")
    ]
    rates = 0.04 * 5.0 ** (image + text)
    cohort = write_survival(here, image, rates, np.full(200, 6.0), np.array(reports)[text])
    train = TRAIN | {
        "models": ["abmil", "text_only", "recap_fused"],
        "batch_size": 16,
        "steps": 40,
        "learning_rate": 0.01,
    }
    settings = {"folds": {"k": 2}, "encoder": {"text": str(tiny_clip)}, "train": train}
    study = rl.open_study(cohort, settings)
    c = pipeline.training(study).scores.query("metric == 'c_index'").set_index("model")["value"]
    assert min(c["abmil"], c["text_only"]) > 0.6 and c["majority"] == 0.5
    assert c["recap_fused"] > max(c["abmil"], c["text_only"]) + 0.04

    curves = risk_curves(pipeline.training(study).predictions).query("model == 'recap_fused'")
    last = curves.groupby("group")["alive"].last()
    assert last["low risk"] > last["high risk"] + 0.2 and curves["p"].max() < 1e-4
    assert not curves["reversed"].any()
    findings = rl.verdict(pipeline.audit_table(study))
    assert "outcome" in findings[0].sentence and "text" in findings[0].sentence
    assert not findings[0].warning
    assert not any("AUC" in finding.sentence for finding in findings)
    assert {*read_csv(here / "runs/s/audit.csv")["metric"]} >= {"c_index", "c_index_difference"}


def test_follow_up_as_people_write_it(tmp_path):
    rows = ['a;1;"1,234";Dead', "b;2;10.5;0.0", "c;3;NA;1", "d;4;0;", "e;5;0;TRUE"]
    (path := tmp_path / "t.csv").write_text("\n".join(["slide_id;case_id;Time Days;Event", *rows]))
    table = read_cohort(path, survival=True).slides
    assert table["status"].tolist() == ["died", "censored", "", "", "died"]
    np.testing.assert_array_equal(table["time_days"], [1234, 10.5, np.nan, np.nan, 0])
    path.write_text("slide_id,case_id,time_days,event\na,1,4.005,1\nb,2,37,0\nc,3,1\xa0200,0\n")
    assert read_cohort(path, survival=True).slides["time_days"].tolist() == [4005, 37, 1200]
    for row, cause in (("a,1,-3,1", "time_days is '-3'"), ("a,1,3,2", "event is '2'")):
        path.write_text(f"slide_id,case_id,time_days,event\n{row}\n")
        with pytest.raises(RecapError, match=f"line 2: {cause}"):
            read_cohort(path, survival=True)


def test_follow_up_that_ends_at_or_before_a_horizon():
    events = np.arange(12) % 2
    for last, scored in ((1825, True), (1000, False)):
        truth = np.stack([np.where(events, 900.0, last), events], 1)
        scores = scored_once(truth, np.full((12, 3), 0.9))
        assert ("accuracy_5y" in scores, "auc_5y" in scores) == (scored, scored)
        assert scores["accuracy"][0] == pytest.approx(2.5 / 3 if scored else 1)


def test_a_cohort_in_which_everyone_died_is_valid(here):
    signal = np.arange(60) % 2
    cohort = write_survival(here, signal, 0.3 * 8.0**signal, np.full(60, np.inf))
    train = TRAIN | {"models": ["clam_sb", "text_only"], "batch_size": 16, "steps": 40}
    scores = pipeline.training(rl.open_study(cohort, {"folds": {"k": 2}, "train": train})).scores
    assert scores.set_index(["model", "metric"]).at[("clam_sb", "c_index"), "value"] > 0.62
