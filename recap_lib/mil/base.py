"""What every network shares: its shape, its output, and the pieces of masked pooling."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recap_lib.mil.bags import Bag, Batch
from recap_lib.params import Fit


@dataclass(frozen=True)
class Shape:
    patch_dim: int
    token_dim: int  # 0 for a network that reads no text
    classes: int  # how many logits
    survival: bool = False


@dataclass(frozen=True)
class Output:
    logits: Tensor  # [B, C]
    slide: Tensor  # [B, W]: the slide vector
    scores: Tensor  # [B, N]: each patch's relevance
    weights: Tensor  # [B, N]: its share of the slide vector; 0 if dropped or padding
    alignment: Tensor | None = None  # the alignment loss, in training
    steering: Tensor | None = None  # [B, N]: the part of `scores` that came from the report
    instance: Tensor | None = None  # CLAM's patch loss, in training
    kept: Tensor | None = None  # [B, N], for a network that drops patches


class Standardise(nn.Module):
    """Centres and scales each feature by the training fold's statistics."""

    mean: Tensor
    std: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("std", torch.ones(dim))

    def fit(self, arrays: Iterable[np.ndarray]) -> None:
        count, total, squares = 0, np.zeros(len(self.mean)), np.zeros(len(self.mean))
        for array in arrays:
            count += len(array)
            total += array.sum(0, dtype=np.float64)
            squares += np.einsum("nd,nd->d", array, array, dtype=np.float64)
        mean = total / count
        std = np.sqrt(np.maximum(squares / count - mean**2, 0))
        floor = max(0.05 * std.mean(), 1e-6)  # or a constant feature's rounding noise would swell
        self.mean.copy_(torch.from_numpy(mean).float())
        self.std.copy_(torch.from_numpy(np.maximum(std, floor)).float())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).div_(self.std)


class Network(nn.Module):
    """`g` projects each patch, and `classify` reads the weighted sum of those projections."""

    def __init__(self, shape: Shape, fit: Fit, g_dim: int) -> None:
        super().__init__()
        self.survival = shape.survival
        self.patch_scale = Standardise(shape.patch_dim)
        self.token_scale = Standardise(shape.token_dim)
        self.g = nn.Sequential(
            nn.Linear(g_dim, fit.width), nn.ReLU(inplace=True), nn.Dropout(fit.dropout)
        )
        self.classify = nn.Linear(fit.width, shape.classes)

    def report_vectors(self, bags: Sequence[Bag]) -> Tensor | None:
        """[R, W], for a network whose loss compares a bag with other patients' reports."""
        return None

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
    return scores.masked_fill(~mask, -torch.inf).softmax(dim)


def top_share(scores: Tensor, mask: Tensor, share: float) -> Tensor:
    """The mask [B, N] of each bag's ceil(share * N) highest scores (Eq. 7)."""
    # Less a hair, because 0.7 * 10 is just over 7 in floating point.
    counts = np.maximum(np.ceil(share * mask.sum(1).cpu().numpy() - 1e-9), 1).astype(np.int64)
    return top_count(scores, mask, counts)


def top_count(scores: Tensor, mask: Tensor, counts: np.ndarray) -> Tensor:
    order = (
        scores.detach().masked_fill(~mask, -torch.inf).argsort(dim=1, descending=True, stable=True)
    )
    wanted = torch.from_numpy(np.arange(mask.shape[1]) < counts[:, None]).to(mask.device)
    return torch.zeros_like(mask).scatter_(1, order, wanted)
