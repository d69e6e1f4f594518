"""A study with its own validation cohort, and what it prints."""

import json
import re

import numpy as np
import pandas as pd
import pipeline
import pypdfium2
import pytest
from making import write_bags

import recap_lib as rl
from recap_lib.core.errors import RecapError

HELD = {"hospital": ["H3", "H4"]}
SETTINGS = {"folds": {"k": 3, "holdout": HELD}, "train": {"models": ["linear"]}}


def mutation(folder, *, flipped=False, count=300):
    """With `flipped`, the held-out patients have other labels, ages and features."""
    random = np.random.default_rng(0)
    ill, site, age = random.random(count) < 0.2, np.arange(count) % 5, random.normal(60, 9, count)
    bags = random.normal(size=(count, 3, 4)) + 0.8 * ill[:, None, None]
    changed = (site > 2) * flipped
    table = {"msi_status": np.where(ill ^ changed, "msi_h", "mss"), "age": age + 9 * changed}
    table |= {"hospital": [f"H{n}" for n in site], "tumour_side": random.choice(["L", "R"], count)}
    cohort = write_bags(folder, pd.DataFrame(table).round(), bags + changed[:, None, None])
    return cohort | {"columns": {"label": "msi_status"}, "covariates": ["age", "tumour_side"]}


def test_nothing_is_fitted_or_chosen_on_the_held_out_patients(here):
    reviews = [
        pipeline.review(rl.open_study(mutation(here / name, flipped=name == "b"), SETTINGS))
        for name in "ab"
    ]
    first, second = (review.evaluation for review in reviews)
    pd.testing.assert_frame_equal(first.rows, second.rows)
    locked = [review.validation.evaluation.thresholds for review in reviews]
    assert locked[0] == locked[1] and locked[0]["linear"] == first.thresholds["linear"]
    assert first.rows["case_id"].nunique() == 180


def test_they_get_what_a_second_params_file_would_give(here):
    cohort = mutation(here)
    held = pipeline.review(study := rl.open_study(cohort, SETTINGS)).validation.evaluation.rows
    new = cohort | {"name": "new", "select": HELD}
    apart = pipeline.ensemble(rl.open_prediction(new, {"predict": {"run": str(study.folder)}}))
    columns = ["case_id", "label", "p_msi_h"]
    pd.testing.assert_frame_equal(held[columns], apart.evaluation.rows[columns])
    assert (study.folder / "validation/metrics.csv").exists()


@pytest.mark.slow
def test_both_cohorts_share_what_is_printed_under_the_chosen_names(here):
    names = {"linear": "Image model", "msi_h": "MSI-high", "tumour_side": "sidedness", "ag": "Age"}
    train = {"models": ["linear", "clinical"]}
    display = {"display": names | {"show": ["linear"]}}
    study = rl.open_study(mutation(here), SETTINGS | {"train": train} | display)
    rl.steps.train(study)
    review, figures = rl.steps.review(study), study.folder / "figures"
    assert "display names &#x27;ag&#x27;" in (study.folder / "report.html").read_text()
    assert {*pd.read_csv(figures / "05_train_scores.csv")["Cohort"]} == {
        "Development",
        "Validation",
    }
    assert review.flow.groupby("cohort")["patients"].last().tolist() == [300, 180, 120]
    assert review.baseline.iloc[0].tolist() == ["Patients", "", "180", "120"]
    assert re.search("120 patients from 2 hospitals .* held out for external", review.methods)
    assert "(Image model; Hoerl" in review.methods and "age and sidedness" in review.methods

    texts = {file.name: file.read_text() for file in figures.glob("*.tex")}
    for file in figures.glob("*.pdf"):
        with pypdfium2.PdfDocument(file) as document:
            assert round(document[0].get_width() / 72 * 25.4) in (89, 136, 183)
            texts[file.name] = document[0].get_textpage().get_text_range()
    for name, text in (texts | {"methods": review.methods}).items():
        assert text and not re.search(r"_|\blinear\b|\bclinical\b(?! use)", text), name
    roc = texts["05_train_roc.pdf"]
    assert "Development: MSI-high" in roc and "Validation: MSI-high" in roc
    assert roc.count("Image model") == 2 and "Covariates" not in roc

    summary = json.loads((study.folder / "summary.json").read_text())
    assert summary["question"] == "The outcome is msi status (MSI-high against mss)."
    assert summary["answer"][0].startswith("Adding the slide to age and sidedness")
    assert summary["answer"][1].startswith("On the 120 held-out patients, the difference")
    assert summary["second_metric"] == "Average precision"


def test_without_a_holdout_the_headline_has_its_score_at_unseen_hospitals(here):
    study = rl.open_study(mutation(here) | {"covariates": []}, SETTINGS | {"folds": {"k": 3}})
    refolded = study.variant({"folds": {"group_by": "hospital"}})
    scores = rl.cross_validate(refolded, "linear").scores.set_index("metric")
    said = study[pipeline.training_summary]["answer"][-1]
    assert said.startswith("At unseen hospitals") and f"{scores.at['auc', 'value']:.3f} (" in said


def test_a_patient_is_held_out_whole_and_a_wrong_name_stops(here):
    cohort = mutation(here)
    table = pd.read_csv(cohort["table"]).assign(scanner="old")
    pd.concat([table, table[:1].assign(slide_id="again", scanner="new")]).to_csv(cohort["table"])
    study = rl.open_study(cohort, {"folds": {"holdout": {"scanner": "new"}}})
    assert len(study.slides) == 299 and "p000" not in study.patients.index
    for holdout, cause in [
        ({"hospital": "H9"}, "no row.*'H9'"),
        ({"scanner": "old"}, "no patient"),
    ]:
        with pytest.raises(RecapError, match=f"folds.holdout.*{cause}"):
            pipeline.patients(rl.open_study(cohort, {"folds": {"holdout": holdout}}))


def test_several_clinical_tables_are_joined(here):
    cohort = mutation(here)
    table = pd.read_csv(cohort["table"])
    parts = {"t.csv": "slide_id", "genes.csv": "msi_status", "ages.csv": "age"}
    for name, column in parts.items():
        table[["case_id", column]].to_csv(name, index=False)
    joined = cohort | {"table": "t.csv", "clinical": ["genes.csv", "ages.csv"], "covariates": []}
    people = (rl.open_study(given).patients[["label", "age"]] for given in (cohort, joined))
    pd.testing.assert_frame_equal(*people)


def changed(cohort, **cells):
    """In the first ten patients of a held-out hospital."""
    table = pd.read_csv(cohort["table"])
    table.loc[table.index[table["hospital"] == "H3"][:10], [*cells]] = [*cells.values()]
    table.assign(text="Microscopic: Nests with mucin.").to_csv(cohort["table"], index=False)
    return cohort | {"reports": cohort["table"]}


def test_a_class_that_only_they_have_redacts_nothing_and_is_counted(here):
    study = rl.open_study(changed(mutation(here), msi_status="mucin"), SETTINGS)
    assert pipeline.prompts(study).table["prompt"].str.contains("mucin").all()
    assert "10 had a class that no training patient had" in pipeline.review(study).methods


def test_a_level_that_only_they_have_is_unknown(here):
    study = rl.open_study(changed(mutation(here), tumour_side="rectum"), SETTINGS)
    assert "'rectum'" in study[pipeline.training_summary]["warnings"][-1]


def test_a_blank_hospital_is_not_another_one(here):
    holdout = {"folds.holdout": {"hospital": {"not": ["H0", "H1"]}}}
    assert len(rl.open_study(changed(mutation(here), hospital=""), holdout).patients) == 130


def test_both_cohorts_hazard_ratios_have_one_reference_and_unit(here):
    random, held = np.random.default_rng(0), np.arange(200) % 5 > 2
    table = {"hospital": np.where(held, "H3", "H0"), "size": random.normal(9, 1 + held), "event": 1}
    table |= {"side": np.where(random.random(200) < np.where(held, 0.2, 0.8), "left", "right")}
    table = pd.DataFrame(table | {"time_days": random.integers(9, 2000, 200)}).round(2)
    cohort = write_bags(here, table, random.normal(size=(200, 1, 3)))
    cohort |= {"task": "survival", "covariates": ["size", "side"]}
    review = pipeline.review(rl.open_study(cohort, SETTINGS | {"folds.holdout.hospital": "H3"}))
    assert [*review.hazard_ratios["term"]] == [*review.validation.hazard_ratios["term"]]


def test_two_classes_cannot_share_a_name(here):
    study = rl.open_study(mutation(here), SETTINGS | {"display": {"msi_h": "mss"}})
    with pytest.raises(RecapError, match=r"display.*'mss'"):
        rl.steps.review(study)
