"""Decoders on frozen features."""

import numpy as np
import pandas as pd
import pytest

from recap_lib.arch.models.probes import probe
from recap_lib.arch.steps.probing import IMAGENET, Probes
from recap_lib.arch.steps.transfer import TransferScores
from recap_lib.params.captioning import Probe


@pytest.mark.slow
def test_only_a_hidden_layer_separates_xor():
    x = np.random.default_rng(0).normal(size=(600, 2)).astype(np.float32)
    truth = np.eye(2, dtype=np.float32)[(x.prod(1) > 0).astype(int)]
    roles = np.resize(["train", "validation", "test"], 600)
    linear, deep = (
        probe(x, truth, roles, n, Probe(steps=200, width=32, dropouts=[0, 0.9]), 0) for n in (0, 1)
    )
    assert linear.test.mean() < 0.72 and deep.test.mean() > 0.9 and deep.dropout == 0


def test_a_perfect_accuracy_on_few_images_has_an_interval():
    probe = {"dataset": "d", "features": IMAGENET, "depth": 5, "hidden": 0, "seed": 0}
    probe |= {"validation": 1.0, "loss": 0.0, "correct": np.ones(30)}
    scores = TransferScores(Probes(pd.DataFrame([probe]), [], {}, {}), 0, 1).scores
    row = scores.query("metric == 'accuracy'").iloc[0]
    assert 0.85 < row["low"] < 0.95 and row["value"] == row["high"] == 1
