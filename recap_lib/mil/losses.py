"""The losses. Each is a mean over the patients of a batch."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from recap_lib.mil.bags import Ragged
from recap_lib.outcomes import Survival


def prediction_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 11: binary cross-entropy of each class's softmax probability, summed over classes."""
    own = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
    log_p = logits.log_softmax(1)  # [B, C]
    # log(1 - p) from the other classes, which stays finite when p rounds to 1.
    log_not_p = log_p[:, None].masked_fill(own, -torch.inf).logsumexp(2)
    return -torch.where(own[labels], log_p, log_not_p).sum(1).mean()


def survival_loss(logits: Tensor, truth: Survival) -> Tensor:
    """The negative log-likelihood of constant death rates within each interval."""
    exposure, deaths = (logits.new_tensor(own) for own in (truth.exposure(), truth.deaths()))
    return (logits.clamp(max=20).exp() * exposure - deaths * logits).sum(1).mean()


def outcome_loss(logits: Tensor, labels: Tensor, days: Sequence[float | None]) -> Tensor:
    if days[0] is None:
        return prediction_loss(logits, labels)
    return survival_loss(logits, Survival(labels.cpu().numpy(), np.array(days)))


def token_alignment(patches: Ragged, tokens: Ragged, tau: float) -> Tensor:
    """Eq. 10, from patches and tokens of unit length.

    Each token pairs with its most similar patch, and competes for it with its report's others.
    """
    bags = patches.split(patches.values.detach()), tokens.split(tokens.values.detach())
    starts = accumulate(patches.lengths, initial=0)
    best = [linear(t, v).argmax(1) + start for v, t, start in zip(*bags, starts, strict=False)]
    found = tokens.pad(patches.values.index_select(0, torch.cat(best)) / tau)  # [B, j, W]
    padding = torch.where(tokens.mask, 0.0, -torch.inf)[:, None]
    paired = torch.baddbmm(padding, found, tokens.pad(tokens.values).mT)  # [B, j, k]
    per_pair = -paired.log_softmax(2).diagonal(dim1=1, dim2=2).masked_fill(~tokens.mask, 0)
    return (per_pair.sum(1) / tokens.mask.sum(1)).mean()


def pair_alignment(similarity: Tensor, tau: float) -> Tensor:
    """Symmetric InfoNCE on [bags, reports], whose diagonal holds the true pairs.

    There may be more reports than bags: the rest only serve as each bag's rivals.
    """
    true, logits = torch.arange(len(similarity), device=similarity.device), similarity / tau
    return (cross_entropy(logits, true) + cross_entropy(logits[:, : len(true)].T, true)) / 2


def total_loss(prediction: Tensor, alignment: Tensor | None, align_weight: float) -> Tensor:
    """Eq. 12. A network without an alignment loss is trained on its prediction loss alone."""
    if alignment is None:
        return prediction
    return align_weight * alignment + (1 - align_weight) * prediction
