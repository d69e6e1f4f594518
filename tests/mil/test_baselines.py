"""The baselines and ablations, each against a slow reading of its definition."""

import math

import numpy as np
import pytest
import torch
from networks import bag, network
from torch.nn.functional import conv2d, softplus

from recap_lib.mil import profiling, transmil
from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.zero_shot import MiZero
from recap_lib.params import Efficiency

BAGS = [bag(20, seed=1), bag(1, seed=2), bag(7, seed=3)]


def hidden(model, patient):
    return model.g(torch.tensor(patient.read_features()).float())


def test_clams_patch_loss():
    model, losses = network("clam_sb").train(), []
    for patient in BAGS:
        h, k = hidden(model, patient), max(1, min(8, patient.size // 2))
        order = model.attention(h).argsort(descending=True)
        top, bottom = order[:k], order[k:][-k:]
        for c, margin in enumerate(model.patch_classifiers(h).T):
            right = (
                torch.cat([margin[top], -margin[bottom]]) if c == patient.label else -margin[top]
            )
            losses.append(softplus(1 - right).mean())
    torch.testing.assert_close(model(Batch.of(BAGS)).extra_loss, torch.stack(losses).mean())
    assert model.eval()(Batch.of(BAGS)).extra_loss is None


def test_dsmils_two_streams():
    model = network("dsmil")
    for patient, logits in zip(BAGS, model(Batch.of(BAGS)).logits, strict=True):
        h = hidden(model, patient)
        highest, critical = model.classify(h).max(0)
        q = model.query(h)
        pooled = torch.cat([(q @ q[i] / math.sqrt(8)).softmax(0) @ h for i in critical])
        second = model.bag_classifier(pooled) + model.classify.bias
        torch.testing.assert_close(logits, (highest + second) / 2)


def test_transmil_in_a_batch_is_the_papers_model_on_each_bag():
    model = network("transmil")
    head, bags = model.head, BAGS + [bag(400, seed=i) for i in range(4)]

    def attention(layer, x):
        q, k, v = layer.project(x).permute(1, 2, 0, 3)
        mixed = (q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1) @ v
        return x + layer.out(mixed.transpose(0, 1).flatten(1))

    output = model(Batch.of(bags))
    for patient, embedding, weights in zip(bags, output.embedding, output.weights, strict=True):
        h, side = hidden(model, patient), math.ceil(math.sqrt(patient.size))
        x = attention(head.first, torch.cat([head.token, h, h[: side**2 - patient.size]]))
        square = x[1:].T.reshape(1, 8, side, side)
        square = square + sum(conv2d(square, c.weight, c.bias, 1, "same", 1, 8) for c in head.convs)
        x = attention(head.last, torch.cat([x[:1], square[0].flatten(1).T]))
        torch.testing.assert_close(embedding, head.norm(x[0]), atol=1e-5, rtol=1e-4)
        assert weights[: patient.size].sum().item() == pytest.approx(1)


def test_nystrom_is_near_exact_attention_on_a_large_bag():
    random = torch.Generator().manual_seed(0)
    regions = torch.randn(3, 2, 16, 8, generator=random).repeat_interleave(64, 2)
    q, k, v = regions + 0.05 * torch.randn(regions.shape, generator=random)
    exact = (q @ k.mT / math.sqrt(8)).softmax(-1) @ v
    assert 0 < (transmil.attend(q, k, v) - exact).norm() / exact.norm() < 0.15


def test_image_top_k_ranks_by_the_self_attention_received():
    model, x = network("image_top_k"), torch.tensor(BAGS[0].read_features()).float()
    expected = (model.w_q(x) @ model.w_k(x).T / math.sqrt(8)).mean(0)
    output = model(Batch.of(BAGS))
    torch.testing.assert_close(output.attention[0], expected)
    assert {*output.kept[0].nonzero()[:, 0].tolist()} == {*expected.topk(14).indices.tolist()}


def test_the_vision_language_model_reads_both():
    same_image = Bag.of(BAGS[0].read_features(), 0, BAGS[1].read_tokens())
    same_text = Bag.of(BAGS[1].read_features(), 0, BAGS[0].read_tokens())
    first, *others = network("vision_language")(Batch.of([BAGS[0], same_image, same_text])).logits
    assert not any(torch.allclose(first, other) for other in others)


@pytest.mark.parametrize("name", ["recap", "recap_plus"])
@pytest.mark.parametrize("head", ["similarity", "transmil"])
def test_each_rule_keeps_its_patches_and_no_others_count(name, head):
    patient = bag(10)

    def kept(rule, others=()):
        output = network(name, selection=rule, head=head)(Batch.of([*others, patient]))
        assert not output.weights[~output.kept].any()
        return output.kept[-1].nonzero()[:, 0].tolist()

    assert kept("first", BAGS) == list(range(7)) and kept("last", BAGS) == list(range(3, 10))
    assert kept("random") == kept("random", BAGS) not in (kept("first"), kept("last"), kept("top"))
    assert len(kept("random")) == 7


def test_a_head_behind_recap_plus_still_trains_its_scores():
    model = network("recap_plus", head="abmil")
    model(Batch.of(BAGS)).logits.square().sum().backward()
    assert model.attention.score.weight.grad.norm() > 0 and model.gate.grad != 0


def test_mi_zero_pools_each_classes_top_patches():
    prompts = [np.array([[9.0, 0], [1, 0]]), np.array([[0.0, 1]])]
    fitted = MiZero.fit(None, [], [], class_prompts=prompts, top_k=2)
    patches = np.array([[5.0, 0], [3, 4], [0, -1]])
    logits = fitted.logits([Bag.of(patches), Bag.of(patches[:1])])
    np.testing.assert_allclose(logits, [[80, 40], [100, 0]])


def test_the_profile_counts_attention_selection_and_memory():
    n, w = 1000, 16
    rows = profiling.profile(n, Efficiency(tokens=5, width=w), 0.7)
    by_method = {(row["head"], row["method"]): row for row in rows}
    whole, fewer = (by_method["self-attention", method] for method in ("All tiles", "Random top-k"))
    for row, size in ((whole, n), (fewer, 700)):
        flops = 4 * size**2 * w + 8 * size * w**2 + 2 * size * w
        assert row["head_gflops"] * 1e9 == pytest.approx(flops)
    guided = by_method["self-attention", "ReCAP"]
    assert guided["head_gflops"] == fewer["head_gflops"] and guided["gflops"] > fewer["gflops"]
    assert whole["speed_up"] == 1

    given = torch.ones(250)
    with profiling.PeakMemory() as memory:
        for _ in range(5):
            (given.view(5, 50) + 1).mul_(2).view(-1).exp()
    assert memory.peak == 2000
