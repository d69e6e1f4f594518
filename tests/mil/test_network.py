"""What the networks share: padding, top-k, scaling and the shortcuts for large bags."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from networks import ORDERLESS, bag, network

from recap_lib.mil import ragged, shortcuts
from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.model import Standardise
from recap_lib.mil.network import top_share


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


def test_a_constant_feature_is_not_blown_up():
    scale = Standardise(2)
    scale.fit([np.array([[0.0, 5], [2, 5]]), np.array([[0.0, 5], [2, 5]])])
    torch.testing.assert_close(
        scale(torch.tensor([[3, 5.0001]])), torch.tensor([[2.0, 0]]), atol=0.01, rtol=0
    )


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


@pytest.mark.parametrize("name", ["abmil", "recap_plus"])
@pytest.mark.parametrize("sharpness", [30, 100, 300])
def test_a_model_that_is_sure_of_itself_has_no_subnormal_gradients(name, sharpness):
    model, gradients = network(name).train(), []
    for part, weight in model.named_parameters():
        if part.startswith(("attention.score", "w_q", "classify")):
            weight.data *= sharpness

    def note_gradient(_, __, hidden):
        hidden.register_hook(gradients.append)

    model.g.register_forward_hook(note_gradient)
    logits = model(Batch.of([bag(400, 5, seed) for seed in range(8)])).logits
    torch.nn.functional.cross_entropy(logits, logits.argmax(1) * (torch.arange(8) > 0)).backward()
    sizes = torch.cat(gradients).abs()
    assert sizes.any() and sizes[sizes > 0].min() >= torch.finfo().tiny
