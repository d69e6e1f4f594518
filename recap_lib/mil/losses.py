"""The losses that align patches with reports. The prediction loss belongs to the task."""

from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from recap_lib.mil.ragged import Ragged


def token_alignment(patches: Ragged, tokens: Ragged, tau: float) -> Tensor:
    """The fast form of Eq. 10, from patches and tokens of unit length.

    Each token pairs with its most similar patch, and competes for it with its report's others.
    """
    bags = patches.split(patches.values.detach()), tokens.split(tokens.values.detach())
    starts = accumulate(patches.lengths, initial=0)
    best = [linear(t, v).argmax(1) + start for v, t, start in zip(*bags, starts, strict=False)]
    partners = tokens.pad(patches.values.index_select(0, torch.cat(best)) / tau)  # [B, j, W]
    padding = torch.where(tokens.mask, 0.0, -torch.inf)[:, None]
    paired = torch.baddbmm(padding, partners, tokens.pad(tokens.values).mT)  # [B, j, k]
    per_pair = -paired.log_softmax(2).diagonal(dim1=1, dim2=2).masked_fill(~tokens.mask, 0)
    return (per_pair.sum(1) / tokens.mask.sum(1)).mean()


def pair_alignment(similarity: Tensor, tau: float) -> Tensor:
    """Symmetric InfoNCE on [bags, reports], whose diagonal holds the true pairs.

    There may be more reports than bags: the rest only serve as each bag's rivals.
    """
    true, logits = torch.arange(len(similarity), device=similarity.device), similarity / tau
    return (cross_entropy(logits, true) + cross_entropy(logits[:, : len(true)].T, true)) / 2
