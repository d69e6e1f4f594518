"""The statistics of follow-up, against other implementations and a textbook."""

import numpy as np
import pytest
import torch
from scipy import stats

from recap_lib.stats import resampling
from recap_lib.stats.survival import FollowUp, c_index, kaplan_meier, log_rank


def drawn(seed, n=60):
    random = np.random.default_rng(seed)
    return FollowUp(random.integers(2, size=n), random.integers(1, 25, n) * 90.0), random


@pytest.mark.parametrize("seed", range(4))
def test_the_c_index_is_torchsurvs_with_ties_and_under_resampling(seed):
    from torchsurv.metrics.cindex import ConcordanceIndex

    truth, random = drawn(seed)
    risk, counts = random.integers(9, size=60) / 8, resampling.resample(60, seed)[:3]
    for ours, row in zip(c_index(truth, risk, counts), counts.astype(int), strict=True):
        arrays = risk, truth.died == 1, truth.days
        theirs = ConcordanceIndex()(*(torch.tensor(np.repeat(array, row)) for array in arrays))
        assert ours == pytest.approx(theirs.item(), abs=1e-6)


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_kaplan_meier_is_scipys_and_the_log_rank_is_a_textbooks():
    truth, _ = drawn(0)
    theirs = stats.ecdf(stats.CensoredData.right_censored(truth.days, truth.died == 0)).sf
    days, alive, low, high = kaplan_meier(truth)[2:-1].T
    np.testing.assert_allclose(alive, theirs.evaluate(days))
    band = theirs.confidence_interval(method="log-log")
    np.testing.assert_allclose([low, high], [bound.evaluate(days) for bound in band], atol=1e-6)
    # Observed 2, expected 1/2 + 1/3, variance 1/4 + 2/9.
    early, late = (FollowUp(np.ones(2), np.array(times)) for times in ([1.0, 2], [3.0, 4]))
    assert log_rank([(early, late)]) == pytest.approx((z := 7 / 17**0.5, 2 * stats.norm.sf(z)))
    assert np.isnan(log_rank([(early, late[np.array([], int)])])).all()


def test_a_large_cohorts_pairs_are_those_of_comparing_all(monkeypatch):
    random = np.random.default_rng(0)
    truth = FollowUp(random.integers(0, 2, 300), random.integers(0, 40, 300))
    given = truth, random.integers(0, 9, 300), random.integers(0, 3, (4, 300)).astype(float)
    expected = c_index(*given)
    monkeypatch.setattr("recap_lib.stats.survival.MAX_PAIRWISE_PATIENTS", 5)
    np.testing.assert_allclose(c_index(*given), expected)
