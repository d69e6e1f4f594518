"""Training on a sample of each bag."""

import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from making import QUICK, write_bags

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.mil.sampling import Sampler


def test_the_highest_scores_stay_and_the_rest_is_drawn_anew():
    bag, sampler = rl.Bag.of(np.arange(400.0)[:, None]), Sampler(40, 0, 0.25)
    for _ in range(80):
        rows = sampler.draw(bag).read_features()[:, 0]
        assert len(rows) == 40 and (np.diff(rows) > 0).all()
        sampler.note([bag], [np.pad(rows, (0, 9), constant_values=999)])  # as a batch pads it
    assert rows[-10:].tolist() == [*range(390, 400)] and rows[0] < 100
    assert sampler.draw(small := rl.Bag.of(np.zeros((40, 1)))) is small


class Counting(rl.Model):
    """It fails if it is shown a wrong number of patches."""

    def __init__(self, features, outputs):
        super().__init__()
        self.score = torch.nn.Linear(features, outputs)

    def forward(self, batch):
        assert {*batch.mask.sum(1).tolist()} <= ({20} if self.training else {20, 200})
        scores = self.score(batch.features)
        return rl.Output(scores.amax(1), attention=scores.amax(2))


@pytest.fixture
def cohort(here):
    """Four patches of an ill patient's 200 stand out."""
    bags = np.random.default_rng(0).normal(size=(60, 200, 4))
    bags[1::2, 50:54, 0] += 9
    table = {"label": ["well", "ill"] * 30, "text": "Microscopic description: Nests."}
    written = write_bags(here, pd.DataFrame(table), bags)
    return written | {"reports": written["table"]}


@pytest.mark.parametrize("model", [Counting, "abmil"])
def test_a_model_learns_on_samples_and_predicts_on_whole_bags(cohort, model):
    train = QUICK | {"patches": 20, "steps": 100}
    result = rl.cross_validate(rl.open_study(cohort, {"folds": {"k": 2}, "train": train}), model)
    assert result.resampled.scores["auc"][0] > 0.95
    assert len(result.attention("p001")) == 200


@pytest.mark.parametrize(("model", "scale"), [("recap", "printed"), ("recap_printed", "unit_mean")])
def test_the_printed_scale_is_refused_with_the_reason(cohort, model, scale):
    train = QUICK | {"patches": 20, "models": ["linear", model]}
    study = rl.open_study(cohort, {"train": train, "recap": {"scale": scale}})
    with pytest.raises(RecapError, match=r"train\.patches"):
        rl.cross_validate(study, model)
    assert [*study[pipeline.lineup].not_run] == [model]
