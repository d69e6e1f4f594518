"""Calibration in numbers, net benefit, follow-up and proportional hazards."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from recap_lib.cohort.endpoints import Endpoint
from recap_lib.stats.cox import FollowUp, hazard_ratios, proportionality
from recap_lib.stats.intervals import Sampling
from recap_lib.stats.survival import median_follow_up
from recap_lib.stats.usefulness import Risk
from recap_lib.tasks.survival import Survival


def test_a_model_that_is_twice_too_sure_has_a_slope_of_a_half():
    random = np.random.default_rng(0)
    odds = random.normal(size=4000)
    observed = 1.0 * (random.random(4000) < expit(odds))
    slope = Risk("", expit(2 * odds), observed).calibration(Sampling())["slope"]
    intercept = Risk("", expit(odds + 1), observed).calibration(Sampling())["intercept"]
    assert slope.low < 0.5 < slope.high < 0.6 and intercept.low < -1 < intercept.high < -0.8


def test_hazards_that_are_twice_too_high_show_in_the_intercept_despite_censoring():
    random, task = np.random.default_rng(0), Survival()
    rate = 0.2 * np.exp(random.normal(size=3000))
    days, left = 365.25 * random.exponential(1 / rate), random.uniform(1, 2500, 3000)
    target = np.c_[np.minimum(days, left), days < left]
    risk = task.risks(target, np.exp(-2 * rate[:, None] * task.years))[-1]
    intercept, slope = risk.calibration(Sampling()).values()
    assert intercept.low < -np.log(2) < intercept.high and slope.low < 1 < slope.high
    everybody = risk.net_benefit().iloc[0]["all"]
    assert everybody == pytest.approx(((days < 5 * 365.25).mean() - 0.01) / 0.99, abs=0.03)


def test_net_benefit_by_hand():
    risk = Risk("", np.array([0.9, 0.6, 0.3, 0.1, 0.1]), np.array([1.0, 0, 1, 0, 0]))
    row = risk.net_benefit().set_index("threshold").loc[0.2]
    assert row.tolist() == pytest.approx([2 / 5 - 1 / 5 / 4, 2 / 5 - 3 / 5 / 4])


def test_early_deaths_do_not_shorten_the_median_follow_up():
    days = 365.25 * np.array([0.1, 0.2, 0.3, 0.4, 3, 4, 5])
    assert median_follow_up(FollowUp(np.array([1, 1, 1, 1, 0, 0, 0]), days)) == pytest.approx(4)
    assert np.isnan(median_follow_up(FollowUp(np.ones(7), days)))


def test_an_effect_that_fades_is_told_from_one_that_stays():
    random, p = np.random.default_rng(0), []
    for _ in range(40):
        design = pd.DataFrame({"stays": random.normal(size=200), "fades": np.arange(200) % 2})
        rate, needed = np.exp(0.5 * design["stays"].to_numpy()), random.exponential(size=200)
        early = rate * np.where(design["fades"], 6, 1)  # for the first fifth of a year
        days = np.where(needed < 0.2 * early, needed / early, 0.2 + (needed - 0.2 * early) / rate)
        truth = FollowUp(1 * (days < 2), days.clip(max=2))
        ratios = hazard_ratios(truth, design, strata := np.arange(200) // 100)["value"]
        p.append(proportionality(truth, design, ratios, strata))
    stays, fades = (np.array(p) < 0.05).mean(0)
    assert stays <= 0.15 and fades > 0.9


@pytest.mark.parametrize("name", ["OS", "PFS", "DFS", "DSS", "PFI", "recurrence"])
def test_death_competes_unless_it_is_an_event(name):
    assert bool(Endpoint.named(name).competing_risks) == (name not in ("OS", "PFS", "DFS"))
