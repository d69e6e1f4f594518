"""The captioning head: what each decoder sees, and beam search."""

from itertools import product

import pytest
import torch

from recap_lib.arch.models.captioner import CaptionHead
from recap_lib.arch.models.describing import beam_search
from recap_lib.arch.models.tokens import END, PAD, START
from recap_lib.params.captioning import Captioner


@pytest.fixture
def head():
    torch.manual_seed(0)
    return CaptionHead(6, 20, Captioner(width=16, layers=2)).eval()


def losses(head, tokens, maps, sizes, backward):
    return head.token_losses(torch.tensor(tokens), *head.cells(maps, sizes), backward=backward)


@pytest.mark.parametrize("backward", [False, True])
def test_each_decoder_is_blind_to_what_it_has_not_reached(head, backward):
    maps, caption = torch.randn(1, 6, 2, 2), [START, 5, 6, 7, 8, 9, END, PAD, PAD]
    changed = [*caption[:3], 15, *caption[4:]]
    a, b = (losses(head, [tokens], maps, [1], backward)[0] for tokens in (caption, changed))
    assert (a != b).nonzero().ravel().tolist() == ([0, 1, 2, 3] if backward else [3, 4, 5, 6])
    assert a.nonzero().ravel().tolist() == [*(range(6) if backward else range(1, 7))]


@pytest.mark.parametrize("backward", [False, True])
def test_padding_and_the_order_of_a_bag_change_nothing(head, backward):
    maps, short, long = torch.randn(7, 6, 2, 2), [START, 5, 6, END], [START, *range(5, 10), END]
    alone = losses(head, [short], maps[:2], [2], backward)[0]
    padded = losses(head, [short + [PAD] * 3, long], maps, [2, 5], backward)[0]
    torch.testing.assert_close(padded, torch.cat([alone, torch.zeros(3)]))
    torch.testing.assert_close(losses(head, [short], maps[[1, 0]], [2], backward)[0], alone)
    for other in (maps[[0, 2]], maps[[2, 1]]):  # and every image of the bag counts
        assert not torch.allclose(losses(head, [short], other, [2], backward)[0], alone)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_finds_the_likeliest_caption(seed):
    torch.manual_seed(seed)
    head, maps = CaptionHead(6, 6, Captioner(width=16)).eval(), torch.randn(2, 6, 2, 2)
    head.bias.data[END] = -3
    captions = [[START, *body, END] for n in range(4) for body in product((3, 4, 5), repeat=n)]

    def loss_per_token(caption):
        return losses(head, [caption], maps, [2], False).sum().item() / (len(caption) - 1)

    best = min(captions, key=loss_per_token)
    assert beam_search(head, maps, 100, 5) == best
