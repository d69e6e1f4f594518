import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from networks import THREE, bag, network

from recap_lib.mil import bags, ragged, recap_plus, shortcuts
from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.fusion import RecapFused
from recap_lib.mil.linear import MeanLinear
from recap_lib.mil.losses import pair_alignment
from recap_lib.mil.model import Standardise
from recap_lib.mil.network import top_share
from recap_lib.mil.recap import ReCAP
from recap_lib.mil.recap_fast import FastReCAP
from recap_lib.mil.text import TextOnly
from recap_lib.mil.training import accumulate, build, train
from recap_lib.params import Fit, Recap
from recap_lib.study.recipes import model_named
from recap_lib.tasks.subtype import Subtype

TWO = Subtype("ab")
ORDERLESS = ["mean", "abmil", "clam_sb", "dsmil", "image_top_k", "vision_language"]
ORDERLESS += ["recap", "recap_plus"]
NETWORKS = [*ORDERLESS, "transmil"]


def cos(a, b):
    return a @ b / (a.norm() * b.norm())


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


def test_ridge_finds_a_signal_among_many_features_on_any_scale():
    random = np.random.default_rng(0)
    labels, x = np.arange(400) % 2, random.normal(size=(400, 100))
    x[:, :20] += labels[:, None]
    logits = []
    for features in (x, 1000 * x + 50):
        people = [Bag.of(row[None], label) for row, label in zip(features, labels, strict=True)]
        logits.append(MeanLinear.fit(TWO, people[:60], people[60:80]).logits(people[80:]))
    assert (logits[0].argmax(1) == labels[80:]).mean() > 0.95
    np.testing.assert_allclose(*logits, atol=1e-3)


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


@pytest.mark.parametrize(
    ("name", "head"),
    [
        *((name, "similarity") for name in ORDERLESS),
        ("recap", "mean"),
        ("recap", "abmil"),
        ("recap_plus", "abmil"),
    ],
)
@given(patches=st.integers(1, 12), tokens=st.integers(1, 6), seed=st.integers(0, 999))
def test_padding_and_order_change_nothing(name, head, patches, tokens, seed):
    model, patient = network(name, head=head), bag(patches, tokens, seed)
    alone = model(Batch.of([patient]))
    shuffled = Bag.of(
        np.random.default_rng(seed).permutation(patient.read_features()),
        0,
        patient.read_tokens()[::-1],
    )
    padded = model(Batch.of([bag(20, 9), shuffled]))
    torch.testing.assert_close(padded.logits[1], alone.logits[0])
    assert padded.weights[1, :patches].sum().item() == pytest.approx(1)
    assert not padded.weights[1, patches:].any()


@pytest.mark.parametrize(("size", "kept"), [(1, 1), (2, 2), (7, 5), (10, 7), (30, 21), (100, 70)])
def test_top_k_takes_the_ceiling(size, kept):
    mask = torch.arange(120)[None] < size
    chosen = top_share(torch.arange(120.0)[None], mask, 0.7)
    assert chosen[0].nonzero()[:, 0].tolist() == list(range(size - kept, size))


def test_the_loss_is_finite_for_a_confident_mistake():
    assert THREE.loss(torch.tensor([[200.0, -200.0]]), torch.tensor([1])) == 800


def test_a_constant_feature_is_not_blown_up():
    scale = Standardise(2)
    scale.fit([np.array([[0.0, 5], [2, 5]]), np.array([[0.0, 5], [2, 5]])])
    torch.testing.assert_close(
        scale(torch.tensor([[3, 5.0001]])), torch.tensor([[2.0, 0]]), atol=0.01, rtol=0
    )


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
    first, again, other = (trained(name, seed).predict(test) for seed in (0, 0, 1))
    assert (first.argmax(1) == [patient.label for patient in test]).mean() > 0.85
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


def test_a_batch_taken_in_chunks_trains_the_same_model(monkeypatch):
    whole = trained("recap", steps=5).predict(learnable(9, 2))
    monkeypatch.setattr(bags, "CHUNK_PATCHES", 20)
    np.testing.assert_allclose(trained("recap", steps=5).predict(learnable(9, 2)), whole, atol=1e-4)


def prompted(texts, labels=None):
    labels = [None] * len(texts) if labels is None else labels
    return [Bag.of([], label, prompt=text) for text, label in zip(texts, labels, strict=True)]


class Given:
    """A fitted model that predicts what it is told to."""

    def __init__(self, predicted):
        self.predict = lambda _: predicted


def test_the_text_classifier_learns_and_copes_without_words_or_a_class():
    people = prompted(["pale cells", "dense cells"] * 10, [0, 2] * 10)
    p = TextOnly.fit(THREE, people, []).predict(prompted(["dense", "pale", ""]))
    assert p.argmax(1)[:2].tolist() == [2, 0]
    np.testing.assert_allclose(p[2], [0.5, 0, 0.5], atol=1e-3)
    blank = TextOnly.fit(TWO, prompted([""] * 4, [0, 0, 0, 1]), [])
    np.testing.assert_allclose(blank.predict(prompted(["new"])), [[0.75, 0.25]])


def test_fusion_leans_on_the_informative_model():
    random = np.random.default_rng(0)
    people = prompted([""] * 300, labels := random.integers(2, size=300))
    noise, good = Given(random.dirichlet([1, 1], 300)), Given(np.eye(2)[labels] * 0.6 + 0.2)
    image, text = RecapFused.fit(TWO, people, people, [noise, good]).weights["weights"]
    assert image < 0.7 and text > 1.3
    assert RecapFused.fit(TWO, people, people, [good, noise]).weights["weights"][1] < 0.7


def test_text_that_tells_nothing_leaves_the_images_probabilities_alone():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{i}" for i in random.integers(200, size=20)) for _ in range(600)]
    image = random.dirichlet([1, 4], 600)
    people = prompted(texts, (random.random(600) < image[:, 1]).astype(int))
    parts = Given(image[400:]), TextOnly.fit(TWO, people[:400], [])
    fused = RecapFused.fit(TWO, people[:400], people[400:], parts)
    assert np.abs(fused.predict(people[400:]) - image[400:]).mean() < 0.04


@pytest.mark.parametrize(
    ("name", "settings"), [("recap", {}), ("recap", {"token_pooling": "max"}), ("recap_plus", {})]
)
def test_the_shortcuts_for_large_bags_and_batches_change_nothing(monkeypatch, name, settings):
    model, batch = network(name, **settings), Batch.of([bag(30), bag(1, 2, 1), bag(17, 9, 2)])
    expected = model(batch)
    monkeypatch.setattr(shortcuts, "LARGE_BAG", 0)
    monkeypatch.setattr(shortcuts, "BLOCK", 4)
    monkeypatch.setattr(ragged, "FEW_SEQUENCES", 0)
    with torch.no_grad():
        assert shortcuts.Values.of(model, batch.patches.values).unapplied is not None
        shortened = model(batch)
    for part in ("logits", "attention", "weights"):
        torch.testing.assert_close(getattr(shortened, part), getattr(expected, part))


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
