"""The gain, hazard ratios, rare classes, the flow diagram and the methods paragraph."""

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import QUICK, write_bags
from sklearn import metrics as sk

import recap_lib as rl
from recap_lib import plots
from recap_lib.core.errors import RecapError
from recap_lib.paper.collection import collections_in
from recap_lib.plots.probabilities import reliability
from recap_lib.stats import cox, metrics, resampling
from recap_lib.stats.survival import FollowUp

LINEAR = {"folds": {"k": 3}, "train": {"models": ["linear"]}}


def prognosis(folder, *, sees_stage=False, count=300):
    """Stage raises the hazard. The slide shows a second factor, or else only the stage again."""
    random = np.random.default_rng(0)
    stage, hidden = random.integers(1, 5, count), random.normal(size=count)
    bags = random.normal(size=(count, 3, 5))
    bags[:, :, 0] += (stage if sees_stage else 3 * hidden)[:, None]
    days = random.exponential(6000 / np.exp(0.6 * stage + np.log(2) * hidden))
    table = {
        "time_days": days.clip(1, 1800).round(),
        "event": (days < 1800).astype(int),
        "age": random.integers(40, 80, count),
        "stage": np.where(np.arange(count) % 20, np.take(["", "I", "IIA", "3b", "IV"], stage), ""),
    }
    cohort = write_bags(folder, pd.DataFrame(table), bags)
    return cohort | {"task": "survival", "covariates": ["age", "stage"]}


def rare(folder, count=600):
    random = np.random.default_rng(0)
    label = random.choice(3, count, p=[0.8, 0.13, 0.07])
    bags = random.normal(size=(count, 1, 3)) + np.eye(3)[label][:, None]
    return write_bags(folder, pd.DataFrame({"label": np.take(["a", "b", "c"], label)}), bags)


def test_a_slide_that_adds_to_the_stage_gains_and_keeps_its_hazard_ratio(here):
    study = rl.open_study(prognosis(here), LINEAR)
    gain = pipeline.review(study).gain.set_index(["model", "other", "metric"])
    paired = rl.compare(*(rl.cross_validate(study, name) for name in ("combined", "clinical")))
    expected = paired.set_index("metric").loc["c_index"]
    assert gain.loc["combined", "clinical", "c_index"].tolist() == expected.tolist()
    assert expected["low"] > 0 > gain.at[("combined", "clinical", "brier"), "value"]
    assert pipeline.review(study).gain_in_words.endswith(": a gain.")
    ratios = pipeline.review(study).hazard_ratios.set_index(["model", "term"])
    slide = ratios.loc["Adjusted", "Risk from Linear on mean features, per SD"]
    assert 1.4 < slide["low"] < 2 < slide["high"] and slide["patients"] == 285
    stage = ratios.loc["Adjusted", "Stage: 4 against 1"]
    assert stage["low"] < np.exp(1.8) < stage["high"]


def test_a_slide_that_only_shows_the_stage_loses_its_hazard_ratio(here):
    study = rl.open_study(prognosis(here, sees_stage=True), LINEAR)
    ratios = rl.hazard_ratios(rl.cross_validate(study, "linear"))
    alone, adjusted = ratios[ratios["term"].str.startswith("Risk")].itertuples()
    assert alone.low > 1.2 and adjusted.low < 1 < adjusted.high
    assert "no clear gain" in pipeline.review(study).gain_in_words


def test_the_ratio_is_per_standard_deviation_within_folds(here):
    study = rl.open_study(prognosis(here, count=150) | {"covariates": []}, LINEAR)
    result = rl.cross_validate(study, "linear")
    rows = result.predictions
    log = np.log(-np.log(rows["p_5y"])).groupby(rows["fold"])
    z = log.transform(lambda risk: (risk - risk.mean()) / risk.std())
    expected = cox.hazard_ratios(FollowUp.of(rows), (z / z.std()).to_frame(), rows["fold"])
    assert rl.hazard_ratios(result)["value"][0] == pytest.approx(expected["value"][0], rel=0.01)
    assert (
        pipeline.review(study).gain.empty
        and "cohort.covariates" in pipeline.review(study).gain_in_words
    )


def test_repeated_seeds_count_a_patient_once(here):
    settings = {"folds": {"k": 2}, "train": QUICK | {"models": ["mean"], "seeds": 2}}
    study = rl.open_study(prognosis(here, count=60), settings)
    assert {*pipeline.review(study).hazard_ratios["patients"]} == {57}
    assert pipeline.review(study).evaluation.at_thresholds["patients"].sum() == 60
    assert "repeated with 2 seeds" in pipeline.review(study).methods


def test_balancing_finds_rare_classes_and_leaves_the_probabilities_calibrated(here):
    cohort = rare(here)
    plain = rl.cross_validate(rl.open_study(cohort, LINEAR), "linear")
    study = rl.open_study(cohort, LINEAR | {"train": {"models": ["linear"], "balance": True}})
    rows, scores = (
        pipeline.training(study).predictions,
        pipeline.training(study).scores.set_index(["model", "metric"]),
    )
    pd.testing.assert_frame_equal(rows.drop(columns="predicted"), plain.predictions)
    balanced = scores.at[("linear", "balanced_accuracy"), "value"]
    assert balanced == pytest.approx(sk.balanced_accuracy_score(rows["label"], rows["predicted"]))
    assert balanced > plain.resampled.scores["balanced_accuracy"][0] + 0.1
    assert scores.at[("majority", "accuracy"), "value"] == (rows["label"] == "a").mean()
    bands = reliability(rows)
    assert bands["predicted"].between(bands["low"], bands["high"]).mean() > 0.8

    by_class = pipeline.review(study).class_scores.pivot_table("value", "class", "metric")
    expected = sk.precision_recall_fscore_support(rows["label"], rows["predicted"])[:3]
    np.testing.assert_allclose(by_class[["precision", "sensitivity", "f1"]].T, expected)

    new = rare(here / "new", 40) | {"name": "new"}
    predicted = pipeline.ensemble(
        rl.open_prediction(new, {"predict": {"run": "runs/study"}})
    ).predictions
    ratios = predicted.filter(like="p_") / rows["label"].value_counts().add_prefix("p_")
    assert ("p_" + predicted["predicted"]).tolist() == ratios.idxmax(axis=1).tolist()


def test_what_fits_another_task_is_refused(here):
    with pytest.raises(RecapError, match="balance weighs the classes"):
        rl.cross_validate(
            rl.open_study(prognosis(here, count=40), {"train": {"balance": True}}), "linear"
        )
    result = rl.cross_validate(rl.open_study(rare(here / "rare", 90), LINEAR), "linear")
    with pytest.raises(RecapError, match="need a time and an event"):
        rl.hazard_ratios(result)


def test_average_precision_and_brier_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth, counts = random.random(80) < 0.5, resampling.resample(80, 0)[:5]
    p, folds = ((truth + 2 * random.random(80)) / 3).round(1), np.arange(80) % 2  # with ties
    ours = metrics.average_precision(truth, p, counts, folds)
    briers = metrics.brier(truth.astype(int), np.stack([1 - p, p], 1), counts)
    for weights, precision, brier in zip(counts, ours, briers, strict=True):
        members = [(folds == fold) & (weights > 0) for fold in (0, 1)]
        by_fold = [
            sk.average_precision_score(truth[m], p[m], sample_weight=weights[m]) for m in members
        ]
        shares = [weights[m] @ truth[m] for m in members]
        assert precision == pytest.approx(np.average(by_fold, weights=shares))
        assert brier == pytest.approx(sk.brier_score_loss(truth, p, sample_weight=weights))


def test_the_flow_and_the_methods_count_who_was_left_out(here):
    cohort = prognosis(here, count=100)
    table = pd.read_csv(cohort["table"]).assign(hospital=["Far <b>$x$"] * 10 + ["Near"] * 90)
    table.loc[10:13, "time_days"] = np.nan
    table.to_csv(cohort["table"], index=False)
    for lost in ("p005", "p011", "p050", "p051"):
        (here / "features" / f"{lost}.h5").unlink()
    study = rl.open_study(cohort | {"select": {"hospital": {"not": "Far <b>$x$"}}}, LINEAR)
    flow = pipeline.review(study).flow
    assert flow["patients"].tolist() == [100, 90, 86, 84, 84]
    assert flow["left_out"].tolist() == [0, 10, 4, 2, 0]
    assert any("<b>$x$" in text.get_text() for text in plots.flow(flow).texts)
    rl.publish(study, "14_review")
    paragraph = (study.folder / "methods.txt").read_text()
    died = pipeline.training(study).predictions["event"].sum()
    for fact in (
        "Of 100 patients",
        "84 patients",
        f"{died} died",
        "3-fold",
        "stage (unknown for 4)",
    ):
        assert fact in paragraph
    assert "Adam" not in paragraph and "Of each report" not in paragraph
    assert "Far &lt;b&gt;" in (study.folder / "report.html").read_text()


def test_figures_takes_the_reviews_figures_with_their_captions(here):
    study = rl.open_study(prognosis(here, count=100), LINEAR)
    for step in ("05_train", "14_review"):
        rl.publish(study, step)
    (collection,) = collections_in(study.settings.output)
    collection.copy_figures()
    collection.finish()
    made = (study.folder / "figures/14_review_forest.png").read_bytes()
    assert (collection.folder / "forest.png").read_bytes() == made
    assert "Cox models of the slide's risk" in (collection.folder / "README.md").read_text()


def test_repeated_clinical_rows_must_agree_on_a_covariate(here):
    cohort = prognosis(here, count=30) | {"clinical": "more.csv", "covariates": ["Smoker"]}
    rows = pd.DataFrame({"case_id": ["p000", "p000", "p001"], "Smoker": ["[Unknown]", "yes", "no"]})
    rows.to_csv("more.csv", index=False)
    assert pipeline.covariates(rl.open_study(cohort)).table["smoker"][:2].tolist() == ["yes", "no"]
    rows.replace("[Unknown]", "no").to_csv("more.csv", index=False)
    with pytest.raises(RecapError, match="'p000' has more than one smoker"):
        pipeline.covariates(rl.open_study(cohort))


def test_a_patient_with_slides_of_two_hospitals_adds_no_third(here):
    cohort = rare(here, 120)
    table = pd.read_csv(cohort["table"]).assign(hospital=["A", "B"] * 60)
    table.loc[1, ["case_id", "label"]] = table.loc[0, ["case_id", "label"]]
    table.to_csv(cohort["table"], index=False)
    review = pipeline.review(rl.open_study(cohort, LINEAR))
    assert review.baseline.set_index("characteristic").at["Hospitals", "All"] == "2"
    assert "119 patients from 2 hospitals" in review.methods
