"""The losses. Each is a mean over the patients of a batch."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def prediction_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Eq. 11: binary cross-entropy of each class's softmax probability, summed over classes."""
    own = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
    log_p = logits.log_softmax(1)  # [B, C]
    # log(1 - p) from the other classes, which stays finite when p rounds to 1.
    log_not_p = log_p[:, None].masked_fill(own, -torch.inf).logsumexp(2)
    return -torch.where(own[labels], log_p, log_not_p).sum(1).mean()


def token_alignment(similarity: Tensor, patches: Tensor, tokens: Tensor, tau: float) -> Tensor:
    """Eq. 10, from S [B, T, N] and the masks [B, N] and [B, T].

    Each token pairs with its most similar patch, and competes for it with its report's others.
    """
    best = similarity.detach().masked_fill(~patches[:, None], -torch.inf).argmax(2)  # [B, T]
    paired = similarity.gather(2, best[:, None].expand(-1, best.shape[1], -1)) / tau  # [B, k, j]
    rivals = paired.masked_fill(~tokens[..., None], -torch.inf).logsumexp(1)
    per_pair = (rivals - paired.diagonal(dim1=1, dim2=2)) * tokens
    return (per_pair.sum(1) / tokens.sum(1)).mean()


def pair_alignment(similarity: Tensor, tau: float) -> Tensor:
    """Symmetric InfoNCE on [bags, reports], whose diagonal holds the true pairs."""
    if len(similarity) < 2:
        return similarity.new_zeros(())
    true = torch.arange(len(similarity), device=similarity.device)
    return (cross_entropy(similarity / tau, true) + cross_entropy(similarity.T / tau, true)) / 2


def total_loss(prediction: Tensor, alignment: Tensor | None, align_weight: float) -> Tensor:
    """Eq. 12. A network without an alignment loss is trained on its prediction loss alone."""
    if alignment is None:
        return prediction
    return align_weight * alignment + (1 - align_weight) * prediction
