"""What the built-in networks share: their first and last layers, attention and top-k."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.model import Model, Output
from recap_lib.mil.underflow import drop_negligible_gradients, softmax


class Network(Model):
    """`g` projects each patch to `width`, and `classify` reads the weighted sum of the projections.

    These networks run on `batch.patches`, the bags end to end, and so never on padding.
    """

    reads_padding = False

    def __init__(self, features: int, outputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.g = nn.Sequential(
            nn.Linear(features, width), nn.ReLU(inplace=True), nn.Dropout(dropout)
        )
        self.classify = nn.Linear(width, outputs)

    def start_from(self, prior: Tensor) -> None:
        self.classify.bias.data.copy_(prior)
        self.classify.weight.data.mul_(0.1)

    def __call__(self, given: Bag | Sequence[Bag] | Batch) -> Output:
        output = super().__call__(given)
        drop_negligible_gradients(output.logits)
        return output

    def pool(self, batch: Batch, hidden: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Hidden [M, W] and weights [B, N] to logits [B, C] and slide vectors [B, W]."""
        slide = batch.patches.weighted_sum(batch.patches.unpad(weights), hidden)
        return self.classify(slide), slide


class GatedAttention(nn.Module):
    """A score per patch, w . (tanh(V h) * sigmoid(U h)) (Ilse et al. 2018): [M, W] to [M]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.content = nn.Linear(width, width // 2)
        self.gate = nn.Linear(width, width // 2)
        self.score = nn.Linear(width // 2, 1, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.score(self.content(hidden).tanh_() * self.gate(hidden).sigmoid_())[:, 0]


def masked_softmax(scores: Tensor, mask: Tensor, dim: int = -1) -> Tensor:
    return softmax(scores.masked_fill(~mask, -torch.inf), dim)


def top_share(scores: Tensor, mask: Tensor, share: float) -> Tensor:
    """The mask [B, N] of each bag's ceil(share * N) highest scores (Eq. 7)."""
    # 1e-9 allows for rounding error: 0.7 * 10 is just over 7 in floating point.
    counts = np.maximum(np.ceil(share * mask.sum(1).cpu().numpy() - 1e-9), 1).astype(np.int64)
    return top_count(scores, mask, counts)


def top_count(scores: Tensor, mask: Tensor, counts: np.ndarray) -> Tensor:
    order = (
        scores.detach().masked_fill(~mask, -torch.inf).argsort(dim=1, descending=True, stable=True)
    )
    wanted = torch.from_numpy(np.arange(mask.shape[1]) < counts[:, None]).to(mask.device)
    return torch.zeros_like(mask).scatter_(1, order, wanted)
