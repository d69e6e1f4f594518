"""ReCAP against a slow reading of the paper, and its fast form against its plain one."""

import math

import numpy as np
import pytest
import torch
from networks import THREE, bag, cos, network

import recap_lib as rl
from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.recap import ReCAP
from recap_lib.mil.recap_fast import PLAIN_FORM, FastReCAP, digest_of, plain_methods


def algorithm_1(model, patient):
    """The paper's loops for one slide, a scalar at a time: logits, S, and the two losses."""
    settings, d = model.settings, 8
    z_p = torch.tensor(patient.read_features()).float()
    z_t = [model.to_width(token) for token in torch.tensor(patient.read_tokens()).float()]
    n, t = range(len(z_p)), range(len(z_t))
    q, k, v = [model.w_q(z) for z in z_t], [model.w_k(z) for z in z_p], [model.w_v(z) for z in z_p]
    e = [[torch.exp(q[j] @ k[i] / math.sqrt(d)) for j in t] for i in n]
    a = [[e[i][j] / sum(e[m][j] for m in n) for j in t] for i in n]
    scale = len(n) / len(t) if settings.scale == "unit_mean" else 1
    attended = [scale * sum(a[i][j] * v[i] for j in t) for i in n]
    s = [[cos(attended[i], z_t[j]) for j in t] for i in n]
    score = [max(s[i]) if settings.token_pooling == "max" else sum(s[i]) / len(t) for i in n]
    top = sorted(n, key=lambda i: -score[i].item())[: -(-7 * len(n) // 10)]
    alpha = {i: score[i].exp() / sum(score[m].exp() for m in top) for i in top}
    logits = model.classify(sum(alpha[i] * model.g(attended[i]) for i in top))
    p = logits.exp() / logits.exp().sum()
    predicted = -sum(torch.log(p[c] if c == patient.label else 1 - p[c]) for c in range(len(p)))
    pairs = [(max(n, key=lambda i: s[i][j].item()), j) for j in t]
    tau = settings.temperature
    align = -sum(
        torch.log((s[i][j] / tau).exp() / sum((s[i][m] / tau).exp() for m in t)) for i, j in pairs
    )
    return logits, torch.stack(score), predicted, align / len(pairs)


@pytest.mark.parametrize("scale", ["printed", "unit_mean"])
@pytest.mark.parametrize("pooling", ["mean", "max"])
@pytest.mark.parametrize("dims", [(6, 5), (8, 8)])
@pytest.mark.parametrize("sizes", [[(10, 3), (1, 5), (7, 1), (2, 4)], [(2, 9), (1, 12)], [(20, 2)]])
@pytest.mark.parametrize("form", [ReCAP, FastReCAP])
def test_recap_equals_a_slow_reading_of_algorithm_1(form, scale, pooling, dims, sizes):
    model = network(form, dims, token_pooling=pooling, scale=scale).train()
    people = [bag(n, t, seed, dims) for seed, (n, t) in enumerate(sizes)]
    batch = Batch.of(people)
    output, slow = model(batch), [algorithm_1(model, one) for one in people]
    for i, (logits, scores, _, _) in enumerate(slow):
        torch.testing.assert_close(output.logits[i], logits)
        torch.testing.assert_close(output.attention[i, : len(scores)], scores)
    fast_loss = model.total_loss(THREE.loss(output.logits, batch.target), output.extra_loss)
    slow_loss = sum(0.4 * align + 0.6 * predicted for *_, predicted, align in slow) / len(people)
    torch.testing.assert_close(fast_loss, slow_loss)
    gradients = (
        torch.autograd.grad(loss, list(model.parameters())) for loss in (fast_loss, slow_loss)
    )
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("selection", ["top", "first", "random"])
@pytest.mark.parametrize("head", ["similarity", "mean", "abmil", "transmil"])
def test_the_fast_form_is_the_plain_one_under_every_head_and_rule(head, selection):
    batch = Batch.of([bag(12, 3), bag(1, 6, 1), bag(30, 2, 2)])
    plain, fast = (network(f, head=head, selection=selection)(batch) for f in (ReCAP, FastReCAP))
    for name in ("logits", "embedding", "attention", "weights", "kept"):
        torch.testing.assert_close(getattr(fast, name), getattr(plain, name))


def test_as_printed_cross_attention_has_no_say_in_selection():
    model, patient = network("recap"), bag(20)
    _, scores, _, align = algorithm_1(model, patient)
    q, k, v = torch.autograd.grad(align, [model.w_q.weight, model.w_k.weight, model.w_v.weight])
    assert max(q.norm(), k.norm()) < 1e-5 * v.norm()
    model.w_q.weight.data.normal_()
    torch.testing.assert_close(algorithm_1(model, patient)[1], scores)


def test_as_printed_the_slide_vector_shrinks_as_the_bag_grows():
    patient = bag(10)
    batch = Batch.of(
        [patient, Bag.of(np.tile(patient.read_features(), (10, 1)), 0, patient.read_tokens())]
    )
    printed = network("recap", scale="printed")
    printed.g[0].bias.data.zero_()
    small, large = printed(batch).embedding
    torch.testing.assert_close(large * 10, small)
    torch.testing.assert_close(*network("recap_plus")(batch).embedding)


def test_at_unit_mean_neither_bag_size_nor_prompt_length_moves_the_slide_vector():
    small = bag(10)
    large = Bag.of(np.tile(small.read_features(), (10, 1)), 0, np.tile(small.read_tokens(), (3, 1)))
    batch = Batch.of([small, large])
    scaled, printed = (network("recap", scale=scale)(batch) for scale in ("unit_mean", "printed"))
    torch.testing.assert_close(*scaled.embedding)
    torch.testing.assert_close(scaled.attention, printed.attention)
    assert torch.equal(scaled.kept, printed.kept)


def test_an_edit_to_the_plain_form_is_what_recap_runs(monkeypatch):
    assert digest_of(*plain_methods(FastReCAP)) == PLAIN_FORM, "Edit both forms, then the digest"
    model, one, plain = network("recap"), bag(9), ReCAP.forward
    before = model(one).logits

    def doubled(self, batch):
        return rl.Output(2 * plain(self, batch).logits)

    monkeypatch.setattr(ReCAP, "forward", doubled)
    torch.testing.assert_close(model(one).logits, 2 * before)
