"""Endpoints other than death, horizons of one's own, and the Brier score under censoring."""

import re

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import write_bags
from matplotlib.text import Text
from sklearn.metrics import roc_auc_score

import recap_lib as rl
from recap_lib import plots
from recap_lib.cohort.endpoints import Endpoint
from recap_lib.core.errors import RecapError
from recap_lib.stats.survival import risk_curves
from recap_lib.tasks.survival import Survival

LINEAR = {"folds": {"k": 3}, "train": {"models": ["linear"]}}


def progression(folder, **keys):
    random = np.random.default_rng(0)
    bags = random.normal(size=(120, 2, 4))
    days = random.exponential(500 / np.exp(2 * bags[:, :, 0].mean(1)))
    table = pd.DataFrame({"PFI": (days < 900).astype(int), "PFI.time": days.clip(1, 900).round()})
    columns = {"event": "PFI", "time_days": "PFI.time"}
    return write_bags(folder, table, bags) | {"task": "survival", "columns": columns} | keys


@pytest.mark.parametrize(
    ("cohort", "name"),
    [
        ({}, "overall survival"),
        ({"columns": {"event": "OS"}}, "overall survival"),
        ({"columns": {"event": "DSS", "time_days": "DSS.time"}}, "disease-specific survival"),
        ({"columns": {"event": "diagnosis_closed"}}, "overall survival"),
        ({"endpoint": "PFS"}, "progression-free survival"),
        ({"endpoint": "graft loss", "columns": {"event": "OS"}}, "graft loss"),
    ],
)
def test_an_endpoint_is_named_by_its_key_or_its_columns(cohort, name):
    assert Endpoint.of_cohort(cohort).name == name


def test_a_progression_run_speaks_of_no_death_and_uses_its_own_horizons(here):
    study = rl.open_study(progression(here, horizons_years=[0.5, 2]), LINEAR)
    for step in ("01_cohort", "05_train", "14_review"):
        rl.publish(study, step)
    rows = pipeline.training(study).predictions
    assert [name for name in rows if name.startswith("p_")] == ["p_0.5y", "p_2y"]
    figures = plots.of_task(study.task, rows).values()
    drawn = " ".join(text.get_text() for figure in figures for text in figure.findobj(Text))
    page = re.sub(r'src="[^"]*"', "", (study.folder / "report.html").read_text())
    for text in (drawn, page):
        assert "progression-free" in text
        assert not re.findall(r"(?i)\b(?:deaths?|died|alive)\b", text)
    curves = risk_curves(rows)
    assert curves.groupby("group")["at_risk"].max().sum() == 120
    assert 1 < curves["ratio_low"][0] < curves["hazard_ratio"][0] and "At risk" in drawn


def test_horizons_that_the_follow_up_cannot_support_are_named(here):
    warnings = pipeline.drawn_folds(rl.open_study(progression(here), LINEAR)).warnings()
    assert any("at 5 years: the longest follow-up is 2.46 years" in line for line in warnings)
    with pytest.raises(RecapError, match="horizons_years"):
        rl.open_study(progression(here / "days", horizons_years=[365]))


def test_censoring_does_not_bias_the_scores_at_a_horizon():
    random, task = np.random.default_rng(0), Survival(years=[2])
    rates = np.exp(random.normal(-1, 1, 8000))
    years, lost = random.exponential(1 / rates), random.exponential(2, 8000)
    free = np.exp(-2 * rates)
    target = np.stack([365.25 * np.minimum(years, lost), years <= lost], 1)
    given = np.ones((1, 8000)), np.zeros(8000)
    ours = task.scores(target, free[:, None], *given)
    assert ours["brier_2y"][0] == pytest.approx(((free - (years > 2)) ** 2).mean(), abs=0.008)
    assert ours["accuracy_2y"][0] == pytest.approx(((free > 0.5) == (years > 2)).mean(), abs=0.01)
    assert ours["auc_2y"][0] == pytest.approx(roc_auc_score(years > 2, free), abs=0.01)
    guess = task.scores(target, task.majority_guess(target), *given)["accuracy_2y"][0]
    assert guess == pytest.approx(max((years > 2).mean(), (years <= 2).mean()), abs=0.015)
