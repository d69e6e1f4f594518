"""Networks that see only the image."""

import torch

from recap_lib.mil.bags import Batch
from recap_lib.mil.base import GatedAttention, Network, Output, Shape, masked_softmax
from recap_lib.params import Fit


class MeanPool(Network):
    """slide = mean_i g(x_i)"""

    def __init__(self, shape: Shape, fit: Fit) -> None:
        super().__init__(shape, fit, shape.patch_dim)

    def forward(self, batch: Batch) -> Output:
        hidden = self.g(self.patch_scale(batch.patches.values))  # [M, W]
        scores = torch.zeros_like(batch.patches.mask, dtype=hidden.dtype)
        weights = masked_softmax(scores, batch.patches.mask)
        return Output(*self.pool(batch, hidden, weights), scores, weights)


class Abmil(Network):
    """slide = sum_i softmax(attention(g(x)))_i g(x_i)"""

    def __init__(self, shape: Shape, fit: Fit) -> None:
        super().__init__(shape, fit, shape.patch_dim)
        self.attention = GatedAttention(fit.width)

    def forward(self, batch: Batch) -> Output:
        hidden = self.g(self.patch_scale(batch.patches.values))  # [M, W]
        scores = batch.patches.pad(self.attention(hidden))  # [B, N]
        weights = masked_softmax(scores, batch.patches.mask)
        return Output(*self.pool(batch, hidden, weights), scores, weights)
