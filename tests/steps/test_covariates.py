"""The covariates in a study, and the models that read them."""

import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from making import QUICK, write_bags

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.mil.design import apply_design, fit_design

COUNT = 160
SETTINGS = {"folds": {"k": 3}, "train": QUICK | {"models": ["clinical", "combined"]}}


def write(folder, *, slide=1.0, report=1.0, stages=("I", "II", "III", "IV"), **more):
    """The stage, the slide and the report each multiply the hazard, independently."""
    random = np.random.default_rng(0)
    stage, seen, told = random.integers(0, 4, COUNT), *random.normal(size=(2, COUNT))
    bags = random.normal(size=(COUNT, 3, 6))
    bags[:, :, 0] += 3 * seen[:, None]
    days = random.exponential(2500 / np.exp(0.7 * stage + slide * seen + report * np.sign(told)))
    words = np.where(told > 0, "Necrosis is extensive.", "Nests of bland cells.")
    table = {
        "time_days": days.clip(1, 1800).round(),
        "event": (days < 1800).astype(int),
        "age": random.integers(40, 80, COUNT),
        "Stage": np.where(np.arange(COUNT) % 16, np.take(stages, stage), "[Not Available]"),
        "text": np.char.add("Microscopic description: ", words),
    }
    cohort = write_bags(folder, pd.DataFrame(table | more), bags)
    return cohort | {"task": "survival", "covariates": ["age", "Stage"], "reports": cohort["table"]}


def c_index(result):
    return result.scores.set_index("metric").at["c_index", "value"]


def test_each_source_adds_what_it_alone_knows(here):
    study = rl.open_study(write(here), SETTINGS)
    names = "clinical", "clinical_slide", "clinical_report", "combined"
    alone, slide, report, combined = (rl.cross_validate(study, name) for name in names)
    assert 0.55 < c_index(alone) < min(c_index(slide), c_index(report)) - 0.03
    assert c_index(combined) > max(c_index(slide), c_index(report)) + 0.03
    assert rl.compare(combined, alone).set_index("metric").at["c_index", "low"] > 0


def test_sources_that_know_nothing_add_nothing(here):
    study = rl.open_study(write(here, slide=0, report=0), SETTINGS)
    alone, combined = (rl.cross_validate(study, name) for name in ("clinical", "combined"))
    gain = rl.compare(combined, alone).set_index("metric").loc["c_index"]
    assert -0.04 < gain["value"] < 0.01 and gain["low"] < 0


def test_the_spelling_of_stages_changes_nothing(here):
    spellings = ("I", "II", "III", "IV"), ("Stage IA", "2b", "stage iiic", "4"), (1, 2, 3, 4)
    tables = [
        rl.cross_validate(rl.open_study(write(here / str(i), stages=stages), SETTINGS), "clinical")
        for i, stages in enumerate(spellings)
    ]
    for other in tables[1:]:
        pd.testing.assert_frame_equal(other.predictions, tables[0].predictions)


def test_no_test_patient_shapes_a_fit(here):
    cohort = write(here)
    before = rl.cross_validate(study := rl.open_study(cohort, SETTINGS), "combined")
    tested = study.folds.query("fold == 0 and role == 'test'")["case_id"]
    table = pd.read_csv(cohort["table"])
    table.loc[table["case_id"].isin(tested), ["age", "Stage", "time_days"]] = 99, "IV", 7
    table.loc[table["case_id"].isin(tested), "text"] = "Microscopic description: Spindle cells."
    table.to_csv(cohort["table"], index=False)
    after = rl.cross_validate(rl.open_study(cohort, SETTINGS), "combined")
    for name, weights in before.model(0).weights.items():
        np.testing.assert_array_equal(weights, after.model(0).weights[name])
    assert (
        (before.model(1).weights["covariates"][0, 0]) != after.model(1).weights["covariates"][0, 0]
    )


def test_without_reports_combined_is_the_covariates_and_the_slide(here):
    study = rl.open_study(write(here) | {"reports": None}, SETTINGS)
    result = pipeline.training(study).results["combined"]
    assert [*result.model(0).details["shares"]] == ["covariates", "slide"]
    assert not any("report" in sentence for sentence in pipeline.training(study).warnings())
    assert len(rl.load_run(study.folder).predict("features/p001.h5")) == 2


def test_a_new_patient(here, capsys):
    pipeline.training(study := rl.open_study(write(here), SETTINGS))
    run = rl.load_run(study.folder)

    def risk(**given):
        return run.predict("features/p001.h5", age=60, **given).set_index("model")["risk"]

    early, late = (risk(covariates={"stage": stage}) for stage in ("1a", "Stage IV"))
    assert (late > early + 0.1).all() and "stage is unknown" not in capsys.readouterr().out
    assert (early < risk()).all() and "stage is unknown for 1 of 1" in capsys.readouterr().out
    with pytest.raises(RecapError, match="stage"):
        risk(covariates={"stge": 1})


def test_a_users_network_asks_for_them(here):
    class Staged(rl.Model):
        def __init__(self, features, outputs, covariates):
            super().__init__()
            self.read = torch.nn.Linear(covariates, outputs)

        def forward(self, batch):
            return self.read(batch.covariates)

    study = rl.open_study(write(here, slide=0, report=0), SETTINGS)
    result = rl.cross_validate(study, Staged)
    assert c_index(result) > 0.63
    assert study.bag("p000").covariates["stage"] is None
    assert result.model(0)(study.bag("p001")).logits.shape == (1, 3)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ([], r"needs cohort\.covariates"),
        (["stge"], "no column 'stge'.*stage"),
        (["time_days"], "is what is predicted"),
        (["event"], "is what is predicted"),
        (["sex"], "no patient has a value for sex"),
    ],
)
def test_mistakes(here, covariates, message):
    study = rl.open_study(write(here) | {"covariates": covariates}, SETTINGS)
    with pytest.raises(RecapError, match=message):
        rl.cross_validate(study, "clinical")


def test_the_subtype_is_a_covariate_of_survival_only(here):
    cohort = write(here, label=["a", "b"] * 80)
    study = rl.open_study(cohort | {"covariates": ["label"]})
    assert {*pipeline.covariates(study).table["label"]} == {"a", "b"}
    with pytest.raises(RecapError, match="label is what is predicted"):
        pipeline.covariates(rl.open_study(cohort | {"covariates": ["label"], "task": "subtype"}))


def test_the_design_fills_in_from_the_training_patients():
    rows = [{"age": 50.0 + i % 10 * 2, "site": "ab"[i % 2]} for i in range(20)]
    rows += [{"age": None, "site": "rare"}] * 4 + [{"age": None, "site": None}]
    x = apply_design(fit_design(rows), [{"age": None, "site": "new"}, {"age": 1e6, "site": None}])
    np.testing.assert_allclose(x, [[0, 1, -10 / 24, -10 / 24], [5, 0, 0, 0]])


def test_events_after_the_last_horizon_teach_too(here):
    study = rl.open_study(write(here) | {"horizons_years": [0.02]}, SETTINGS)
    early = (study.patients["time_days"] < 8).sum()
    assert 0 < early < 15 and c_index(rl.cross_validate(study, "combined")) > 0.75


@pytest.mark.parametrize(
    "copy",
    [
        lambda table: (table["time_days"] / 30.4).round(),
        lambda table: table["age"] + table["time_days"] / 365.25,
        lambda table: pd.cut(table["time_days"], [0, 365, 730, 9999], labels=[*"zam"]),
        lambda table: -np.log(table["time_days"]),
        lambda table: table["time_days"].where(table["event"] == 1),
        lambda table: table["event"].map({0: "home", 1: "morgue"}),
        lambda table: table["event"] + np.linspace(0, 0.5, COUNT),
        lambda table: table["event"].where(table.index > 1, 1 - table["event"]),
    ],
)
def test_a_covariate_that_copies_the_outcome_stops(here, copy):
    cohort = write(here) | {"covariates": ["age", "x"], "known_at_baseline": ["x"]}
    table = pd.read_csv(cohort["table"])
    table.assign(x=copy(table)).to_csv(cohort["table"], index=False)
    with pytest.raises(RecapError, match="the values of x tell"):
        rl.cross_validate(rl.open_study(cohort, SETTINGS), "clinical")


@pytest.mark.parametrize("task", ["subtype", "ordinal", "regression"])
def test_a_covariate_that_copies_a_label_stops_and_a_strong_one_does_not(here, task):
    level, noise = np.arange(COUNT) % 4, np.random.default_rng(0).normal(0, 0.7, COUNT)
    cohort = write(here, label=level, code=10 - 2 * level, marker=level + noise) | {"task": task}
    assert (
        len(pipeline.covariates(rl.open_study(cohort | {"covariates": ["marker"]})).table) == COUNT
    )
    with pytest.raises(RecapError, match="the values of code tell"):
        pipeline.covariates(rl.open_study(cohort | {"covariates": ["code"]}))


def test_a_name_of_the_later_course_stops_unless_it_was_known_at_baseline(here):
    cohort = write(here, Recurrence=["Y", "N"] * 80) | {"covariates": ["Recurrence"]}
    with pytest.raises(RecapError, match=r"cohort\.known_at_baseline"):
        pipeline.covariates(rl.open_study(cohort))
    study = rl.open_study(cohort | {"known_at_baseline": ["Recurrence"]})
    assert {*pipeline.covariates(study).table["recurrence"]} == {"yes", "no"}


def test_the_reports_gain_holds_no_demographics(here):
    cohort = write(here, slide=0, report=0) | {"covariates": ["stage"]}
    table = pd.read_csv(cohort["table"])
    table.assign(sex=np.where(table["time_days"] < 400, "M", "F")).to_csv(cohort["table"])
    study = rl.open_study(cohort, SETTINGS)
    alone, report = (rl.cross_validate(study, name) for name in ("clinical", "clinical_report"))
    assert c_index(report) < c_index(alone) + 0.01 < c_index(rl.cross_validate(study, "text_only"))


def test_a_prediction_is_the_same_in_any_company(here):
    cohort = write(here, lvi=["Y", "N", "Suspected", "N"] * 40) | {"covariates": ["lvi"]}
    pipeline.training(rl.open_study(cohort, SETTINGS))

    def risks(**changes):
        study = rl.open_prediction(cohort | changes, {"predict": {"run": "runs/study"}})
        return pipeline.ensemble(study).predictions.set_index(["model", "case_id"])["risk"]

    some = risks(select={"lvi": ["Y", "N"]})
    assert some["clinical"].nunique() == 2
    np.testing.assert_allclose(some, risks()[some.index])


def test_warnings_count_only_the_patients_who_are_analysed(here):
    cohort = write(here)
    table = pd.read_csv(cohort["table"])
    table.loc[:79, ["age", "event"]] = np.nan
    table.loc[1, "Stage"] = "I/II"
    table.to_csv(cohort["table"], index=False)
    assert pipeline.covariates(study := rl.open_study(cohort)).warnings() == []
    assert pipeline.covariates(study).readings["patients without"].tolist() == [0, 5]


def test_a_copy_of_a_rare_label_stops_and_the_year_of_diagnosis_does_not(here):
    rare = np.where(np.arange(COUNT) < 4, "a", "b")
    cohort = write(here, label=rare, group=rare)
    with pytest.raises(RecapError, match="the values of group tell"):
        pipeline.covariates(rl.open_study(cohort | {"task": "subtype", "covariates": ["group"]}))
    table, year = pd.read_csv(cohort["table"]), 2000 + np.arange(COUNT) % 10
    table.loc[table["event"] == 0, "time_days"] = 365 * (2010 - year[table["event"] == 0])
    table.assign(year=year).to_csv(cohort["table"], index=False)
    assert len(pipeline.covariates(rl.open_study(cohort | {"covariates": ["year"]})).table) == COUNT


def test_the_tables_warnings_count_only_the_selected_patients(here):
    cohort = write(here, label=["a", "b", "Unknown", "a"] * 40, part=[*"xy"] * 78 + [*"zzzz"])
    study = rl.open_study(cohort | {"task": "subtype", "select": {"part": "z"}})
    assert "'Unknown' (1)" in study[pipeline.patients].cell_warnings("label")[0]
