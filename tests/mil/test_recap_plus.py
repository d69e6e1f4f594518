"""ReCAP+ against a slow reading of its equations."""

import math
from dataclasses import replace

import pytest
import torch
from networks import THREE, bag, cos, network

from recap_lib.mil import bags, recap_plus
from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.losses import pair_alignment
from recap_lib.mil.training import accumulate, build
from recap_lib.params import Fit, Recap


def test_recap_plus_follows_its_equations():
    model, patient = network("recap_plus"), bag(10)
    x, t = (
        torch.tensor(patient.read_features()).float(),
        model.to_width(torch.tensor(patient.read_tokens()).float()),
    )
    w = model.token_weight(t)[:, 0].softmax(0)
    a = (model.w_k(x) @ model.w_q(t).T / math.sqrt(8)).softmax(0)
    cosines = torch.stack([sum(w[j] * cos(v, t[j]) for j in range(4)) for v in model.w_v(x)])
    report = cosines + torch.log(1e-3 + 10 * a @ w)
    scores = model.attention(model.g(x)) + report
    top = scores.topk(7).indices
    output = model(Batch.of([bag(15, 9, 1), patient]))
    torch.testing.assert_close(output.steering[1, :10], report)
    torch.testing.assert_close(output.embedding[1], scores[top].softmax(0) @ model.g(x)[top])


def test_recap_plus_ignores_the_text_at_first_and_without_a_report():
    one, two = bag(9), Bag.of(bag(9).read_features(), 0, bag(9, seed=1).read_tokens())
    assert not torch.allclose(*network("recap_plus")(Batch.of([one, two])).logits)
    fresh = build(recap_plus.RecapPlus, 6, 5, THREE, Fit(), Recap()).eval()
    torch.testing.assert_close(*fresh(Batch.of([one, two])).logits)
    unreported = Batch.of([replace(patient, has_report=False) for patient in (one, two)])
    output = network("recap_plus").train()(unreported)
    torch.testing.assert_close(*output.logits)
    assert output.extra_loss == 0


def test_recap_plus_aligns_through_its_cross_attention():
    model = network("recap_plus").train()
    model(Batch.of([bag(9, seed=seed) for seed in range(4)])).extra_loss.backward()
    assert min(layer.weight.grad.norm() for layer in (model.w_q, model.w_k, model.w_v)) > 1e-3
    assert model.g[0].weight.grad is None
    assert pair_alignment(torch.eye(4), 0.1) == pytest.approx(
        math.log(1 + 3 * math.exp(-10)), abs=1e-6
    )


def test_a_bag_alone_in_its_chunk_still_meets_every_report_of_the_batch(monkeypatch):
    people = [bag(9, 2 + seed, seed) for seed in range(4)]
    people.insert(1, replace(people[0], has_report=False))
    seen = []
    monkeypatch.setattr(
        recap_plus, "pair_alignment", lambda s, tau: seen.append(s) or pair_alignment(s, tau)
    )
    accumulate(network("recap_plus").train(), THREE.loss, people)
    monkeypatch.setattr(bags, "CHUNK_PATCHES", 9)
    accumulate(model := network("recap_plus", report_alone=0).train(), THREE.loss, people)
    whole, *rows = seen
    for i, row in enumerate(rows):
        torch.testing.assert_close(row[0], whole[i, [i, *(j for j in range(4) if j != i)]])
    assert len(rows) == 4 and model.w_k.weight.grad.norm() > 1e-3
