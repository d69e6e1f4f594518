"""The covariates in a study, and the models that read them."""

import numpy as np
import pandas as pd
import pytest
import torch
from making import QUICK, write_bags

import recap_lib as rl
from recap_lib import steps
from recap_lib.errors import RecapError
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
    result = steps.results(study)["combined"]
    assert [*result.model(0).details["shares"]] == ["covariates", "slide"]
    assert not any("report" in sentence for sentence in steps.training_warnings(study))
    assert len(rl.load_run(study.folder).predict("features/p001.h5")) == 2


def test_a_new_patient(here, capsys):
    steps.results(study := rl.open_study(write(here), SETTINGS))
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
    cohort = write(here, label=["a", "b"] * 80, tumor_status="free")
    study = rl.open_study(cohort | {"covariates": ["label", "tumor_status"]})
    assert {*steps.covariates(study)["label"]} == {"a", "b"}
    assert "known only after" in steps.covariate_warnings(study)[0]
    with pytest.raises(RecapError, match="label is what is predicted"):
        steps.covariates(rl.open_study(cohort | {"covariates": ["label"], "task": "subtype"}))


def test_the_design_fills_in_from_the_training_patients():
    rows = [{"age": 50.0 + i % 10 * 2, "site": "ab"[i % 2]} for i in range(20)]
    rows += [{"age": None, "site": "rare"}] * 4 + [{"age": None, "site": None}]
    x = apply_design(fit_design(rows), [{"age": None, "site": "new"}, {"age": 1e6, "site": None}])
    np.testing.assert_allclose(x, [[0, 1, -10 / 24, -10 / 24], [5, 0, 0, 0]])


def test_events_after_the_last_horizon_teach_too(here):
    study = rl.open_study(write(here) | {"horizons_years": [0.02]}, SETTINGS)
    early = (study.patients["time_days"] < 8).sum()
    assert 0 < early < 15 and c_index(rl.cross_validate(study, "combined")) > 0.75
