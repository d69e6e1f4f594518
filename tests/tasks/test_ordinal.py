import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from conftest import ROOT
from graded import AMOUNTS, graded_study, new_patients, page_text
from sklearn.metrics import (
    balanced_accuracy_score,
    brier_score_loss,
    cohen_kappa_score,
    roc_auc_score,
)

import recap_lib as rl
from recap_lib import plots
from recap_lib.core import limits
from recap_lib.core.errors import RecapError
from recap_lib.stats import resampling
from recap_lib.tasks import task_scored_by
from recap_lib.tasks.ordinal import Ordinal, kappa, likely_order

LEVELS = ["low", "intermediate", "high"]
LABELS = np.take(LEVELS, np.digitize(AMOUNTS, [-1 / 3, 1 / 3]))


def test_scores_are_scikit_learns_on_each_resample():
    random, task = np.random.default_rng(0), Ordinal("abcde")
    truth = random.choice([0, 1, 3, 4], 80)  # the empty level is still a step
    predicted = task.predict(truth[:, None] - np.arange(4) + random.normal(0, 1.5, (80, 1)))
    decided = (predicted @ abs(np.arange(5)[:, None] - np.arange(5))).argmin(1)
    counts = resampling.resample(80, 0)[:5]
    scores = task.scores(truth, predicted, counts, np.zeros(80))
    for row, drawn in enumerate(counts):
        given = {"sample_weight": drawn}
        aucs = [roc_auc_score(truth > k, predicted[:, k + 1 :].sum(1), **given) for k in range(4)]
        with pytest.warns(UserWarning, match="not in y_true"):
            balanced = balanced_accuracy_score(truth, decided, **given)
        assert {name: values[row] for name, values in scores.items()} == pytest.approx(
            {
                "kappa": cohen_kappa_score(
                    truth, decided, labels=range(5), weights="quadratic", **given
                ),
                "accuracy": np.average(truth == decided, weights=drawn),
                "balanced_accuracy": balanced,
                "auc": np.mean(aucs),
                "brier": brier_score_loss(
                    truth, predicted, labels=range(5), scale_by_half=True, **given
                ),
            }
        )


def test_one_answer_for_each_fold_has_a_kappa_of_zero():
    truth, folds = np.array([0, 0, 0, 1, 1, 2, 2, 2] * 3), np.array(([0] * 4 + [1] * 4) * 3)
    decided = 2 - 2 * folds  # the other fold's commonest level
    assert cohen_kappa_score(truth, decided, weights="quadratic") < -0.7
    assert not kappa(truth, decided, resampling.resample(24, 0), folds).any()


def test_any_logits_are_a_distribution_and_a_far_miss_costs_more():
    task, logits = Ordinal("abcd"), np.random.default_rng(0).normal(0, 3, (50, 3))
    predicted = task.predict(logits)
    assert predicted.min() >= 0 and predicted.sum(1) == pytest.approx(1)
    np.testing.assert_allclose(task.logits_of(predicted), -np.sort(-logits, 1), atol=1e-6)
    target = np.arange(50) % 4
    mean = task.loss(torch.tensor(logits), torch.tensor(target)).item()
    assert task.summed_loss(logits, target) == pytest.approx(50 * mean)
    lowest = np.array([[-2.0, -3, -4]])
    assert np.diff([task.summed_loss(lowest, np.array([k])) for k in range(4)]).tolist() == (
        pytest.approx([2, 3, 4])
    )


def test_the_linear_fit_finds_proportional_odds():
    random, task = np.random.default_rng(0), Ordinal("abcd")
    x = random.normal(size=(5000, 2))
    target = np.digitize(x @ [1.5, -0.5] + random.logistic(size=5000), [-1, 0, 2])
    weights, biases = task.fit_linear(x, target)
    np.testing.assert_allclose(weights, [[1.5, -0.5]] * 3, atol=0.1)
    np.testing.assert_allclose(biases, [1, 0, -2], atol=0.1)
    shares = task.predict(task.prior(target)[None])[0]
    np.testing.assert_allclose(shares, np.bincount(target) / 5000, atol=1e-3)


@pytest.mark.parametrize(
    "order",
    [
        ["G1", "G2", "G10"],
        ["I", "II", "IV", "V", "IX"],
        ["Stage I", "Stage IB", "Stage IIA", "Stage III", "Stage IV"],
        ["none", "Low", "intermediate", "high", "very high"],
        ["well differentiated", "moderately differentiated", "poorly differentiated"],
        ["0", "1+", "2+"],
    ],
)
def test_the_order_that_is_proposed(order):
    assert likely_order(order[::-1]) == order


@pytest.mark.parametrize(
    ("labels", "order", "levels", "targets"),
    [
        (["10", "2", "1.0", "-1"], [], ("-1", "1", "2", "10"), [3, 2, 1, 0]),
        (["g2", "G1", "GX", "[Not Available]"], ["G1", "G2"], ("G1", "G2"), [1, 0, -1, -1]),
        (["1", "3"], [3.0, 2, 1], ("3.0", "2", "1"), [2, 0]),
    ],
)
def test_levels_and_their_order(here, labels, order, levels, targets):
    study = graded_study(here, "ordinal", labels, order=order)
    assert study.task.classes == levels and study.task.targets(study.patients).tolist() == targets


@pytest.mark.parametrize(
    ("labels", "order", "message"),
    [
        (LABELS[:9], [], r"order: \[low, intermediate, high\]"),
        (["G1", "G2", "G2-3"], ["G1", "G2"], "line 4.*'G2-3'.*cohort.order"),
        (["G1", "G2"], ["G1", "g1", "G2"], "cohort.order.*G1, g1"),
        (["G1", "G2"], ["G1 < G2"], "cohort.order.*G1 < G2"),
        (["G1"] * 9, ["G1", "G2"], "two levels"),
        (["0", "1"], [*range(limits.CLASSES + 1)], f"cohort.order.*{limits.CLASSES}"),
        (AMOUNTS[:30], [], "`task: regression`"),
    ],
)
def test_what_an_ordinal_task_cannot_use(here, labels, order, message):
    with pytest.raises(RecapError, match=message):
        pipeline.drawn_folds(graded_study(here, "ordinal", labels, order=order))


@pytest.mark.parametrize("order", [["a", "b"], ["below", "a", "between", "b", "above"]])
def test_two_levels_and_levels_without_a_patient(here, order):
    study = graded_study(here, "ordinal", np.where(AMOUNTS > 0, "b", "a"), order=order)
    rows = pipeline.training(study).predictions
    assert [*rows][3:] == ["label", "predicted", *(f"p_{level}" for level in order)]
    assert (rows["label"] == rows["predicted"]).mean() > 0.85
    assert (rows["p_a"] + rows["p_b"]).mean() > 0.95
    assert (
        sum("cohort.order" in note for note in pipeline.drawn_folds(study).warnings())
        == len(order) - 2
    )


def test_another_order_is_trained_again(here):
    for name, order in {"up": LEVELS, "down": LEVELS[::-1]}.items():
        study = graded_study(here / name, "ordinal", LABELS, order=order)
        evidence = rl.cross_validate(study, "linear").evidence(f"p{AMOUNTS.argmax():03d}")
        assert evidence["level"].mean() == pytest.approx(order.index("high"), abs=0.2)


def test_from_a_table_to_the_report_and_new_patients(here):
    study = graded_study(here, "ordinal", LABELS, order=LEVELS, redact=["grade"])
    for step in ("01_cohort", "05_train", "06_audit", "10_heatmaps"):
        rl.publish(study, step)
    assert task_scored_by(pipeline.training(study).scores["metric"]) is Ordinal
    assert "quadratic kappa 0." in page_text(study)
    assert "leak the label" in page_text(study)
    assert not pipeline.prompts(study).table["prompt"].str.contains("Grade").any()
    bars = plots.classes(study.patients, study.task.classes).axes[0]
    assert [tick.get_text() for tick in bars.get_yticklabels()] == LEVELS

    rows = pipeline.training(study).predictions.query("model == 'linear'")
    twice = pd.concat([rows.assign(seed=0), rows.assign(seed=1)])
    shown = [int(text.get_text()) for text in plots.level_confusion(twice).axes[0].texts]
    counts = pd.crosstab(rows["label"], rows["predicted"]).loc[LEVELS, LEVELS]
    assert shown == counts.to_numpy().ravel().tolist()

    alone = rl.load_run(study.folder).predict(f"features/p{AMOUNTS.argmax():03d}.h5")
    assert alone["predicted"].tolist() == ["high", "high"]
    labels = ["extreme", "", *np.char.upper(LABELS[2:20])]
    settings = {"predict": {"run": str(study.folder)}}
    new = rl.open_prediction(
        new_patients(here / "new", labels, settings).cohort.model_dump(), settings
    )
    assert pipeline.ensemble(new).predictions["predicted"].isin(LEVELS).sum() == 40
    assert "extreme" in " ".join(pipeline.ensemble(new).warnings())
    assert pipeline.ensemble(new).scores.query("metric == 'kappa'")["value"].iloc[0] > 0.8
    dots = plots.of_task(new.task, pipeline.ensemble(new).predictions)["levels"].axes[0].lines[0]
    assert len(dots.get_xdata()) == 18


@pytest.mark.slow
def test_kidney_grades_come_from_the_clinical_table_and_leave_the_prompts(here, real_data):
    (here / "data").symlink_to(real_data)
    study = rl.open_study(ROOT / "params/tcga_ccrcc_grade_hipt.yaml")
    assert {*study.patients["label"]} == {"", "G1", "G2", "G3", "G4"} and len(study.patients) == 492
    prompts = pipeline.prompts(study).table
    stated = r"(?i)\bgrade\b|\bG[1-4]\b|fuhrman"
    assert prompts["selected"].str.contains(stated).any()
    assert not prompts["prompt"].str.contains(stated).any()
