"""Choosing which patches to keep, and the heads that pool the kept ones into a slide vector."""

import numpy as np
import torch
from torch import Tensor, nn

from recap_lib.mil.network import GatedAttention, top_share
from recap_lib.mil.ragged import Ragged
from recap_lib.mil.transmil import TransMilHead
from recap_lib.params import Recap


def choose(scores: Tensor, patches: Ragged, settings: Recap, training: bool) -> Tensor:
    """The mask [B, N] of the patches kept: the top ones, or as many by another rule (Table 2)."""
    if settings.selection in ("first", "last"):
        places = torch.arange(scores.shape[1], device=scores.device).expand_as(scores).float()
        scores = places if settings.selection == "last" else -places
    elif settings.selection == "random" and training:
        scores = torch.rand_like(scores)
    elif settings.selection == "random":  # fixed, so that a patient always gets one prediction
        drawn = np.concatenate([np.random.default_rng(n).random(n, "f4") for n in patches.lengths])
        scores = patches.pad(torch.from_numpy(drawn).to(scores.device))
    return top_share(scores, patches.mask, settings.top_k)


class MeanHead(nn.Module):
    """Like every head: patch vectors to slide vectors [B, W], and each patch's weight [M]."""

    def forward(self, hidden: Ragged) -> tuple[Tensor, Tensor]:
        weights = hidden.softmax(hidden.values.new_zeros(len(hidden.values)))
        return hidden.weighted_sum(weights, hidden.values), weights


class AbmilHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = GatedAttention(width)

    def forward(self, hidden: Ragged) -> tuple[Tensor, Tensor]:
        weights = hidden.softmax(self.attention(hidden.values))
        return hidden.weighted_sum(weights, hidden.values), weights


def make_head(name: str, width: int) -> nn.Module | None:
    """None for `similarity`: Eqs. 8-9 weigh the patches by their scores."""
    match name:
        case "mean":
            return MeanHead()
        case "abmil":
            return AbmilHead(width)
        case "transmil":
            return TransMilHead(width)
    return None
