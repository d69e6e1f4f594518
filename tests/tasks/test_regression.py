import numpy as np
import pandas as pd
import pipeline
import pytest
from graded import AMOUNTS, TRAIN, graded_study, new_patients, page_text
from scipy.stats import spearmanr
from sklearn.metrics import mean_absolute_error

import recap_lib as rl
from recap_lib import plots
from recap_lib.core.errors import RecapError
from recap_lib.names import MODELS
from recap_lib.paper.collection import collections_in
from recap_lib.stats import resampling
from recap_lib.tasks import task_scored_by
from recap_lib.tasks.regression import Regression


def test_scores_are_scipys_on_each_resample_and_fold():
    random = np.random.default_rng(0)
    truth = random.integers(0, 9, 50).astype(float)
    predicted, folds = (truth + random.normal(0, 3, 50)).round(), np.arange(50) // 30
    counts = resampling.resample(50, 0)[:5]
    scores = Regression().scores(truth[:, None], predicted[:, None], counts, folds)
    for row, drawn in enumerate(counts.astype(int)):
        a, b, fold = (np.repeat(values, drawn) for values in (truth, predicted, folds))
        by_fold = [spearmanr(a[fold == k], b[fold == k]).statistic for k in (0, 1)]
        expected = np.average(by_fold, weights=np.bincount(fold))
        assert scores["spearman"][row] == pytest.approx(expected)
        assert scores["mae"][row] == pytest.approx(mean_absolute_error(a, b))


def test_guessing_each_training_folds_mean_has_no_correlation():
    truth, folds = np.arange(30.0)[:, None], np.arange(30) // 10
    guesses = np.array([truth[folds != fold].mean(0) for fold in folds])
    assert spearmanr(truth, guesses).statistic < -0.9
    assert (
        not Regression().scores(truth, guesses, resampling.resample(30, 0), folds)["spearman"].any()
    )


@pytest.mark.parametrize(("scale", "offset"), [(0.005, 0.01), (20_000, -50_000)])
def test_any_scale_and_offset_trains_alike(here, scale, offset):
    plain = graded_study(here / "plain", "regression", AMOUNTS)
    scaled = graded_study(here / "scaled", "regression", offset + scale * AMOUNTS)
    for model in ("linear", "abmil", "text_only"):
        expected, rows = (rl.cross_validate(study, model).predictions for study in (plain, scaled))
        assert (expected["predicted"] - expected["label"]).abs().mean() < 0.25
        np.testing.assert_allclose(rows["label"], offset + scale * AMOUNTS)
        restored = (rows["predicted"] - offset) / scale
        np.testing.assert_allclose(restored, expected["predicted"], atol=1e-3)


def test_a_test_patients_label_does_not_reach_their_model(here):
    highest = AMOUNTS.argmax()  # who stays in their quartile, and so in their fold
    predicted = [
        rl.cross_validate(graded_study(here / name, "regression", labels), "abmil").predictions
        for name, labels in {"a": AMOUNTS, "b": np.where(AMOUNTS == 1, 1000, AMOUNTS)}.items()
    ]
    assert predicted[0].at[highest, "predicted"] == predicted[1].at[highest, "predicted"]


def test_the_numbers_make_quartiles_and_no_redaction_terms(here):
    study = graded_study(here, "regression", ["0", "[Not Available]", "10", *range(11, 49)])
    assert study.patients["label_value"].iloc[:3].fillna(-1).tolist() == [0, -1, 10]
    assert study.patients["label"].iloc[[0, 1, -1]].tolist() == ["quartile 1", "", "quartile 4"]
    tested = study.folds.query("role == 'test'")
    assert pd.crosstab(tested["fold"], tested["label"]).to_numpy().tolist() == [[5] * 4] * 2
    assert study[pipeline.prompts].terms == study[pipeline.prompts].redaction.tests == []
    assert "in 10 fields" in pipeline.prompts(study).table["prompt"].iloc[0]


@pytest.mark.parametrize(
    ("labels", "cohort", "message"),
    [
        (["3", "4", "<1", "5"], {}, "slides.csv, line 4.*'<1'"),
        (["3"] * 9, {}, "different numbers"),
        (["3", "4"], {"classes": {"low": ["few"]}}, "cohort.classes"),
        (["3", "4"], {"order": [3, 4]}, "cohort.order.*ordinal"),
    ],
)
def test_what_regression_cannot_use(here, labels, cohort, message):
    with pytest.raises(RecapError, match=message):
        pipeline.drawn_folds(graded_study(here, "regression", labels, **cohort))


def test_a_patients_slides_need_one_value_however_it_is_written(here):
    def patients(first, second):
        (here / "t.csv").write_text(f"slide_id;case_id;label\na;p;{first}\nb;p;{second}\nc;p;\n")
        cohort = {"name": "t", "task": "regression", "table": "t.csv", "features": "."}
        return rl.open_study(cohort).patients

    assert patients("0,50", "0.5").at["p", "label_value"] == 0.5
    with pytest.raises(RecapError, match=r"'p'.*0\.5, 0\.7"):
        patients("0,5", "0,7")


def test_the_audit_swaps_reports_between_neighbours():
    assert Regression().swap_groups([""] * 5, [(9,), (1,), (8,), (2,), (7,)]) == [1, 0, 1, 0, 1]


def test_from_a_table_to_the_report_and_new_patients(here):
    labels = 500 + 100 * AMOUNTS
    study = graded_study(here, "regression", labels)
    for step in ("01_cohort", "05_train", "06_audit", "10_heatmaps"):
        rl.publish(study, step)
    scores, page = pipeline.training(study).scores, page_text(study)
    assert task_scored_by(scores["metric"]) is Regression
    values = scores.set_index(["model", "metric"])["value"]
    assert values["majority"].to_dict() == pytest.approx({"spearman": 0, "mae": 50.85}, abs=0.01)
    assert "Spearman correlation 0.9" in page and "Mean absolute error" in page
    assert "leak the label" in page and "AUC" not in page

    drawn = pipeline.chosen_maps(study).of("p007")
    assert f"labelled {labels[7]:.4g}." in drawn.caption
    assert drawn.colour_bar.low < drawn.neutral == pytest.approx(labels[7], abs=30)
    (collection,) = collections_in(study.settings.output)
    table = collection.tables()[0].cells.set_index(["Metric", "Method"])["study"]
    assert table["Mean absolute error", "Majority guess"].startswith("50.847 (")
    assert not table.str.contains("not run").any()

    alone = rl.load_run(study.folder).predict("features/p007.h5")
    np.testing.assert_allclose(alone["predicted"], labels[7], atol=30)
    for name, given in {"none": "", "text": "rich", "numbers": -labels[:9]}.items():
        settings = {"predict": {"run": str(study.folder)}}
        given = np.broadcast_to(given, 9)
        new = new_patients(here / name, given, settings)
        rows = pipeline.ensemble(
            new := rl.open_prediction(new.cohort.model_dump(), settings)
        ).predictions
        np.testing.assert_allclose(
            rows.query("case_id == 'new7'")["predicted"], alone["predicted"], atol=15
        )
        assert len(pipeline.ensemble(new).scores) == (6 if name == "numbers" else 0)
        panels = [len(figure.axes) for figure in plots.of_task(new.task, rows).values()]
        assert panels == ([2, 2] if name == "numbers" else [0, 0])


@pytest.mark.parametrize("task", ["regression", "ordinal"])
def test_every_built_in_model_learns_or_says_why_not(here, tiny_clip, task):
    labels = AMOUNTS if task == "regression" else np.digitize(AMOUNTS, [-1 / 3, 1 / 3])
    settings = {
        "train": TRAIN | {"models": [*MODELS], "steps": 20},
        "encoder": {"text": str(tiny_clip)},
    }
    study = graded_study(here, task, labels, settings | {"text": {"max_tokens": 16}})
    scores = (
        pipeline.training(study)
        .scores.query("metric == @study.task.metric")
        .set_index("model")["value"]
    )
    assert scores.pop("majority") == 0 and scores.min() > 0.6 and len(scores) >= 13
    assert any("mi_zero" in warning for warning in pipeline.training(study).warnings())
