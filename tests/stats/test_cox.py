"""The Cox model, against R's survival package and on designs that have no answer."""

import numpy as np
import pandas as pd
import pytest

from recap_lib.stats.cox import hazard_ratios
from recap_lib.stats.survival import FollowUp

NUMBERS = ["value", "low", "high", "p"]


def cohort(n=80):
    """Times are in half years, so that many are tied."""
    random = np.random.default_rng(0)
    age, male = random.normal(6, 1, n).round(1), random.integers(2, size=n)
    days = np.ceil(random.exponential(6 * np.exp(-0.5 * (age - 6) - 0.4 * male))) * 180
    event, hospital = (random.random(n) < 0.7).astype(int), random.choice(list("ABCDEFGH"), n)
    columns = {"time_days": days, "event": event, "age": age, "male": male, "hospital": hospital}
    return pd.DataFrame(columns).assign(fold=np.arange(n) % 3)


def fitted(rows, terms, **options):
    table = hazard_ratios(FollowUp.of(rows), rows[terms], **options)
    return table.set_index("term").drop(columns="inflation")


# R's survival 3.8.12 on `cohort()`: summary(coxph(Surv(time_days, event) ~ age + male)), plus
# strata(fold) and cluster(hospital). Each row is the ratio, its interval and p.
FROM_R = {
    (): [[1.547191, 1.1139612, 2.148908, 0.009218695], [1.829606, 0.9597783, 3.487742, 0.06646926]],
    ("strata",): [
        [1.611671, 1.134118, 2.290312, 0.007770066],
        [1.713855, 0.864611, 3.397248, 0.122771061],
    ],
    ("groups",): [
        [1.547191, 1.2324118, 1.942370, 0.0001695286],
        [1.829606, 0.8790888, 3.807874, 0.1062312575],
    ],
    ("strata", "groups"): [
        [1.611671, 1.2497305, 2.078436, 0.0002352185],
        [1.713855, 0.7716518, 3.806506, 0.1857475957],
    ],
}


@pytest.mark.parametrize("given", FROM_R)
def test_the_ratios_are_rs(given):
    rows = cohort()
    options = {"strata": rows["fold"].to_numpy(), "groups": rows["hospital"].to_numpy()}
    table = fitted(rows, ["age", "male"], **{name: options[name] for name in given})
    np.testing.assert_allclose(table[NUMBERS], FROM_R[given], rtol=1e-5)


@pytest.mark.parametrize("column", ["0.1", "2 * age + 1", "fold", "missing"])
def test_a_term_that_adds_nothing_is_nan_and_changes_no_other(column):
    rows = cohort().assign(missing=np.nan).eval(f"extra = {column}")
    table = fitted(rows, ["age", "extra", "male"], strata=rows["fold"].to_numpy())
    assert table.loc["extra"].isna().all()
    np.testing.assert_allclose(table.drop("extra"), FROM_R["strata",], rtol=1e-5)


def test_a_level_without_events_is_nan_and_the_rest_is_as_without_its_patients():
    rows = cohort().eval("spared = event == 0 and fold == 0")
    table = fitted(rows, ["spared", "age"])
    assert table.loc["spared"].isna().all()
    np.testing.assert_allclose(table[1:], fitted(rows[~rows["spared"]], ["age"]), rtol=1e-6)


def test_a_rare_term_with_a_large_effect_is_found():
    rows = cohort(400).assign(time_days=np.arange(400.0), event=1)
    rows["rare"] = rows.index.isin([0, 1, 3, 6])
    table = fitted(rows, ["rare"])
    assert 100 < table.at["rare", "value"] < 1000 and table.at["rare", "low"] > 10


def test_a_patient_censored_before_the_first_event_changes_no_clustered_interval():
    rows = cohort()
    more = pd.concat([rows, rows[:1].assign(time_days=1, event=0)])
    table = fitted(more, ["age", "male"], groups=more["hospital"].to_numpy())
    np.testing.assert_allclose(table[NUMBERS], FROM_R["groups",], rtol=1e-5)


def test_no_events_no_patients_and_a_perfect_order_give_nan():
    rows = cohort()
    assert fitted(rows.assign(event=0), ["age"]).isna().all(axis=None)
    assert fitted(rows[:0], ["age"]).isna().all(axis=None)
    untied = rows.assign(time_days=np.arange(80.0), risk=-np.arange(80.0))
    assert fitted(untied, ["risk"]).isna().all(axis=None)


def test_a_patient_with_a_missing_value_is_left_out():
    rows = cohort()
    gaps = rows.assign(male=rows["male"].astype("Int64").mask(rows.index < 5))
    pd.testing.assert_frame_equal(fitted(gaps, ["age", "male"]), fitted(rows[5:], ["age", "male"]))


def test_one_hospital_gives_a_ratio_without_an_interval():
    table = fitted(cohort(), ["age", "male"], groups=np.zeros(80))
    assert table.loc["age", "value"] == pytest.approx(1.547191)
    assert table[["low", "high", "p"]].isna().all(axis=None)


def test_a_handful_of_patients_never_give_an_absurd_number():
    random = np.random.default_rng(0)
    for _ in range(60):
        truth = FollowUp(random.integers(2, size=9), random.integers(1, 12, 9))
        design = pd.DataFrame(random.integers(2, size=(9, 3))).assign(z=random.normal(size=9))
        ratios = hazard_ratios(truth, design)[["value", "low", "high"]]
        assert not (abs(np.log10(ratios)) > 7).any(axis=None)
