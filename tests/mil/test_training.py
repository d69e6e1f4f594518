"""Training a network: its loss, its seed, its checkpoint and its chunks."""

import numpy as np
import pytest
import torch
from networks import ORDERLESS, THREE, bag

from recap_lib.mil import bags
from recap_lib.mil.bags import Bag
from recap_lib.mil.training import train
from recap_lib.params import Fit, Recap
from recap_lib.steps.data.models import model_named

NETWORKS = [*ORDERLESS, "transmil"]


def test_the_loss_is_finite_for_a_confident_mistake():
    assert THREE.loss(torch.tensor([[200.0, -200.0]]), torch.tensor([1])) == 800


def learnable(count, seed):
    noise = [bag(1 + i % 9, seed=1000 * seed + i) for i in range(count)]
    return [
        Bag.of(one.read_features() + 3 * np.eye(6)[one.label], one.label, one.read_tokens())
        for one in noise
    ]


def trained(name, seed=0, validation=None, **fit):
    settings = Fit(**{"steps": 100, "batch_size": 16, "width": 16, "learning_rate": 0.01} | fit)
    people = learnable(60, 0), validation or learnable(15, 1)
    return train(model_named(name), THREE, *people, settings, Recap(), seed)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_learns_and_its_seed_decides_its_predictions(name):
    test = learnable(40, 2)
    predicted = trained(name, steps=60).predict(test)
    assert (predicted.argmax(1) == [patient.label for patient in test]).mean() > 0.85
    first, again, other = (trained(name, seed, steps=5).predict(test) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_checkpoint_is_the_best_on_validation_and_training_stops_after_it():
    contrary = [
        Bag.of(patient.read_features(), (patient.label + 1) % 3) for patient in learnable(15, 1)
    ]
    result = trained("abmil", validation=contrary, validate_every=5, patience=3)
    assert (result.details["best_step"], result.details["history"][-1]["step"]) == (5, 20)
    log_p = torch.tensor(result.predict(contrary)).log()
    loss = THREE.loss(log_p, torch.tensor([patient.label for patient in contrary]))
    assert loss == pytest.approx(result.details["history"][0]["validation_loss"], rel=1e-4)


def test_gains_within_the_tolerance_are_kept_but_do_not_prolong_training():
    result = trained("abmil", validate_every=2, patience=3, tolerance=100)
    assert (result.details["best_step"], result.details["history"][-1]["step"]) == (8, 8)
    assert trained("abmil", validate_every=2, patience=3).details["best_step"] > 8


def test_a_batch_taken_in_chunks_trains_the_same_model(monkeypatch):
    whole = trained("recap", steps=5).predict(learnable(9, 2))
    monkeypatch.setattr(bags, "CHUNK_PATCHES", 20)
    np.testing.assert_allclose(trained("recap", steps=5).predict(learnable(9, 2)), whole, atol=1e-4)
