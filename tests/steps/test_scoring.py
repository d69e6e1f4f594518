"""Scores count pairs inside a fold, wherever they are given."""

import json

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import auc_within_folds, write_bags, write_feature_cohort
from planted import MINILM
from sklearn.metrics import roc_auc_score

import recap_lib as rl
from recap_lib import plots
from recap_lib.stats.survival import FollowUp, c_index, log_rank
from recap_lib.steps.training.scoring import metrics_table, resampled_scores, score_models
from recap_lib.tasks.subtype import Subtype
from recap_lib.tasks.survival import Survival

QUICK = {"steps": 10, "batch_size": 16, "width": 4, "learning_rate": 0.03}
FOLDS = {
    "by patient": {"k": 5},
    "by hospital": {"k": 5, "group_by": "hospital"},
    "published": {"file": "apart.csv"},
    "published, overlapping": {"file": "overlapping.csv"},
}


def summary(study):
    pipeline.training_summary(study)
    return (study.folder / "summary.json").read_text()


@pytest.fixture(scope="module")
def same_bags(tmp_path_factory):
    """300 patients with one bag, in ten hospitals that differ in class mix and in death rate."""
    folder, random = tmp_path_factory.mktemp("same"), np.random.default_rng(0)
    site = np.arange(300) // 30
    share = 0.1 + 0.08 * site
    table = pd.DataFrame({"two": random.binomial(1, share), "three": random.binomial(2, share)})
    table = "c" + table.astype(str)
    table = table.assign(hospital=site, event=1 * (table["two"] == "c1"))
    table["time_days"] = random.integers(30, 2500, 300)
    cohort = write_bags(folder, table, [random.normal(size=(3, 6))] * 300)
    ids = pd.read_csv(cohort["table"])[["case_id"]]
    ids.assign(fold=site // 2).to_csv(folder / "apart.csv", index=False)
    draws = {f"fold{i}": np.where(random.random(300) < share, "test", "train") for i in range(3)}
    ids.assign(**draws).to_csv(folder / "overlapping.csv", index=False)

    def study(task, folds, models):
        split = {k: str(folder / v) if k == "file" else v for k, v in FOLDS[folds].items()}
        settings = {"output": str(folder / "runs"), "folds": split}
        chosen = {"task": task} if task == "survival" else {"columns": {"label": task}}
        return rl.open_study(cohort | chosen, settings | {"train": QUICK | {"models": models}})

    return study


@pytest.mark.slow
@pytest.mark.parametrize("folds", FOLDS)
@pytest.mark.parametrize("task", ["two", "three", "survival"])
def test_a_model_that_knows_nothing_scores_one_half(same_bags, task, folds):
    study = same_bags(task, folds, ["linear", "abmil"])
    ranking = pipeline.training(study).scores.query("metric.str.match('auc|c_index')")
    assert {*ranking["model"]} == {"linear", "abmil", "majority"}
    np.testing.assert_allclose(ranking[["value", "low", "high"]], 0.5)
    np.testing.assert_allclose(
        pipeline.training(study).comparisons[["value", "low", "high"]], 0, atol=1e-12
    )
    assert json.loads(summary(study))["answer"][0] == "No model is clearly better than chance."


def test_the_audit_and_the_curves_of_a_model_that_knows_nothing(same_bags):
    study = same_bags("two", "by hospital", "abmil")
    rows = pipeline.training(study).predictions
    assert roc_auc_score(rows["label"], rows["p_c1"]) < 0.45  # pooled
    said = pipeline.training(study).pairs_counted()
    assert "resampling the 10 hospitals, widened for the luck of training." in said
    audit = pipeline.audit_table(study).query("metric == 'auc'").set_index(["check", "model"])
    for check in ("intact", "folds_by_hospital", "folds_by_patient"):
        assert audit.at[(check, "abmil"), "value"] == pytest.approx(0.5)
    assert audit.at[("hospital", "logistic"), "value"] > 0.65
    curve = plots.roc(rows).axes[0].lines[0]
    np.testing.assert_allclose(curve.get_xdata(), curve.get_ydata(), atol=1e-6)


def score(rows, seed=0, groups=None):
    task = Subtype.of_table(rows)
    first = rows[rows["model"] == rows["model"].iloc[0]]
    guess = resampled_scores(task, first, seed, groups, majority=True)
    return metrics_table(score_models(task, rows, seed, groups) | {"majority": guess})


def uneven_predictions(classes=2):
    random = np.random.default_rng(0)
    fold = random.choice(4, 120, p=[0.1, 0.2, 0.3, 0.4])
    labels = np.where(fold == 0, 0, random.integers(classes, size=120))  # fold 0 has one class
    p = random.integers(1, 6, (120, classes)) + np.eye(classes)[labels] * fold[:, None]
    p = pd.DataFrame(p / p.sum(1, keepdims=True)).add_prefix("p_c")
    cases, names = [f"{i:03d}" for i in range(120)], [f"c{label}" for label in labels]
    return p.assign(model="abmil", fold=fold, case_id=cases, label=names)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_auc_adds_up_the_folds_pairs_and_is_the_area_under_the_drawn_curve(classes):
    rows = uneven_predictions(classes)
    expected = [auc_within_folds(rows, f"c{c}") for c in range(classes == 2, classes)]
    table = score(rows).set_index(["model", "metric"])
    assert table.at[("abmil", "auc"), "value"] == pytest.approx(np.mean(expected))
    for axes, auc in zip(plots.roc(rows).axes, expected, strict=True):
        x, y = axes.lines[0].get_data()
        assert np.trapezoid(y, x) == pytest.approx(auc, abs=1e-6)
        assert axes.get_legend().get_texts()[0].get_text().startswith(f"ABMIL: {auc:.3f} (0.")
        assert axes.get_title().endswith("of 120)")


def test_the_c_index_adds_up_the_folds_pairs():
    random = np.random.default_rng(0)
    days, died, risks, folds = (random.integers(n, size=60) for n in (999, 2, 5, 3))
    right = [
        (risks[a] > risks[b]) + (risks[a] == risks[b]) / 2
        for a, b in np.ndindex(60, 60)
        if folds[a] == folds[b] and died[a] and (days[a], 0) < (days[b], 1 - died[b])
    ]
    target = np.stack([days, died], 1)
    assert sum(Survival().pairs(target[folds == fold]) for fold in range(3)) == len(right)
    (value,) = c_index(FollowUp(died, days), risks, np.ones((1, 60)), folds)
    assert value == pytest.approx(np.mean(right))


def test_an_interval_that_resamples_hospitals_covers_how_they_differ():
    """The model is right in six hospitals and wrong in four."""
    site, positive = np.arange(400) // 40, np.arange(400) % 2 == 1
    p = np.where(positive == (site < 6), 0.9, 0.1)
    cases, labels = [f"{i:03d}" for i in range(400)], np.where(positive, "b", "a")
    rows = pd.DataFrame({"case_id": cases, "label": labels, "p_a": 1 - p, "p_b": p})
    rows = rows.assign(model="m", fold=site)
    by_patient, by_hospital = (
        score(rows, 0, groups).set_index(["model", "metric"]).loc["m", "auc"]
        for groups in (None, pd.Series(site.astype(str), cases))
    )
    assert by_patient["value"] == by_hospital["value"] == pytest.approx(0.6)
    assert by_hospital["low"] < 0.35 and by_patient["low"] > 0.45


def test_risk_groups_are_compared_inside_their_folds():
    """The groups do not differ in either fold, but one fold dies sooner and is mostly one group."""
    early, late = (FollowUp(np.ones(20, int), start + np.arange(20)) for start in (1, 101))
    triple = [np.tile(np.arange(20), 3)] * 2
    strata = [(early[triple[0]], early), (late, late[triple[1]])]
    assert log_rank(strata) == pytest.approx((0, 1))


@pytest.mark.parametrize("telling", ["age", "sex", "having a report"])
@pytest.mark.slow
def test_images_of_noise_give_nothing_whatever_else_predicts_the_label(here, telling):
    random = np.random.default_rng(0)
    label = np.arange(150) % 2
    cue = {name: random.integers(2, size=150) for name in ("age", "sex", "having a report")}
    cue[telling] = label
    table = pd.DataFrame({"label": np.where(label, "b2", "a1"), "age": 35 + 40 * cue["age"]})
    table["sex"] = np.where(cue["sex"], "male", "female")
    cohort = write_bags(here, table, random.normal(size=(150, 5, 6))) | {"reports": "r.csv"}
    reports = pd.read_csv(cohort["table"]).assign(text="Microscopic description: Nests of cells.")
    reports[cue["having a report"] == 1][["case_id", "text"]].to_csv("r.csv", index=False)
    models = ["vision_language", "recap_fused"]
    train = QUICK | {"models": models, "steps": 40, "width": 8}
    settings = {"encoder": {"text": MINILM}, "folds": {"k": 3}, "train": train}
    audit = pipeline.audit_table(rl.open_study(cohort, settings))
    audit = audit.query("metric.str.startswith('auc')").set_index(["check", "model"])
    for model in models:
        assert audit.at[("intact", model), "value"] > 0.85
        assert audit.at[("from_content", model), "value"] > 0.3
        assert audit.at[("from_image", model), "low"] <= 1e-9
        assert audit.at[("from_image", model), "value"] == pytest.approx(0, abs=0.06)


def relabelled(folder, labels):
    cohort = write_feature_cohort(folder, len(labels))
    table = pd.read_csv(cohort["table"], dtype=str)
    table.assign(label=labels).to_csv(cohort["table"], index=False)
    return rl.open_study(cohort, {"train": QUICK | {"models": ["linear", "abmil"]}})


def sentences(study):
    audit = pipeline.audit_table(study)
    text = " ".join(finding.sentence for finding in rl.verdict(audit))
    text += summary(study)
    assert "nan" not in text.lower() and not audit.isna().any(axis=None)
    return text


def test_a_rare_class_gets_a_sentence_and_is_left_out_of_the_auc(here):
    study = relabelled(here, ["a1", "b2"] * 14 + ["rare"] * 2)
    rows = pipeline.training(study).predictions.query("model == 'linear'")
    auc = (
        pipeline.training(study)
        .scores.set_index(["model", "metric"])
        .at[("linear", "auc"), "value"]
    )
    assert auc == pytest.approx(np.mean([auc_within_folds(rows, name) for name in ("a1", "b2")]))
    assert "The class rare has 2 of the patients, fewer than the 5 folds" in sentences(study)
    assert len(plots.roc(rows).axes) == 2


def test_with_one_class_beside_a_rare_one_there_is_no_auc_and_no_verdict(here):
    study = relabelled(here, ["a1"] * 27 + ["rare"] * 3)
    assert "auc" not in {*pipeline.training(study).scores["metric"]}
    assert "There is no verdict" in sentences(study)
    assert "No model can be ranked" in sentences(study)


def test_a_class_whose_slides_all_failed_is_named(here):
    study = relabelled(here, ["a1", "b2"] * 12 + ["gone"] * 6)
    for number in range(24, 30):
        (here / f"features/{number:03d}.1.h5").write_bytes(b"broken")
    assert "The class gone was lost: none of its patients (6) has a usable" in sentences(study)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_split_of_one_class_costs_only_its_own_auc():
    rows = {"model": "m", "fold": [0, 0, 1], "case_id": [*"aba"], "label": [*"xyx"]}
    table = pd.DataFrame(rows | {"p_x": [0.9, 0.2, 0.1], "p_y": [0.1, 0.8, 0.9]})
    scores = resampled_scores(Subtype("xy"), table, seed=0)
    assert [values[0] for values in scores.scores.values()] == pytest.approx([0.5, 0.5, 1, 0.4175])


def test_perfect_splits_that_overlap_are_as_certain_as_all_their_patients():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    tested = np.concatenate([random.permutation(400)[:40] for _ in range(10)])
    rows = pd.DataFrame({"case_id": tested, "fold": np.arange(400) // 40, "p_1": labels[tested]})
    rows = rows.assign(label=labels[tested].astype(str), p_0=1 - rows["p_1"])
    assert 0.97 < resampled_scores(Subtype(["0", "1"]), rows, 0).estimates["auc"].low < 1
