"""What `recap` and `recap_plus` share: report tokens that attend over patches."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from recap_lib.mil.bags import Batch, Ragged
from recap_lib.mil.base import Network, Output, Shape
from recap_lib.params import Fit, Recap

LARGE_BAG, BLOCK = 4096, 128


@dataclass(frozen=True)
class Values:
    """W_v x_i. When predicting a large bag they are never formed: W_v goes to the other side."""

    rows: Tensor  # the values [M, W], or x [M, D]
    pending: Tensor | None  # W_v, if `rows` is x
    lengths: Tensor  # [M]

    def facing(self, vectors: Tensor) -> Tensor:
        """Vectors whose products with `rows` are those of `vectors` [K, W] with the values."""
        return vectors if self.pending is None else vectors @ self.pending


class ReportGuided(Network):
    """Cross-attention with report tokens as queries, and patches as keys and values."""

    def __init__(self, shape: Shape, fit: Fit, settings: Recap, g_dim: int) -> None:
        super().__init__(shape, fit, g_dim)
        self.settings = settings
        self.to_width: nn.Module = nn.Identity()
        if not shape.patch_dim == shape.token_dim == fit.width:
            self.to_width = nn.Linear(shape.token_dim, fit.width, bias=False)
        self.w_q = nn.Linear(fit.width, fit.width, bias=False)
        self.w_k = nn.Linear(shape.patch_dim, fit.width, bias=False)
        self.w_v = nn.Linear(shape.patch_dim, fit.width, bias=False)

    def read_tokens(self, tokens: Ragged) -> Ragged:
        """With values [all tokens, W]."""
        return replace(tokens, values=self.to_width(self.token_scale(tokens.values)))

    def values(self, patches: Ragged) -> Values:
        x, (width, dim) = patches.values, self.w_v.weight.shape
        pays = x.is_cpu and len(x) > LARGE_BAG and width >= dim
        if self.training or torch.is_grad_enabled() or not pays:
            formed = self.w_v(x)
            return Values(formed, None, formed.norm(dim=1).clamp_min(1e-12))
        # With W_v = QR, their lengths are those of R x, and R is zero below its diagonal.
        upper = torch.linalg.qr(self.w_v.weight, mode="r").R
        starts = range(0, len(upper), BLOCK)
        parts = [linear(x[:, i:], upper[i : i + BLOCK, i:]).norm(dim=1) for i in starts]
        return Values(x, self.w_v.weight, torch.stack(parts, 1).norm(dim=1).clamp_min(1e-12))

    def compare(self, batch: Batch) -> tuple[Ragged, Tensor, Tensor]:
        """For a batch of one: its tokens, cos(W_v x_i, t_j) [T, N] and A [T, N]."""
        assert batch.tokens is not None
        x, tokens = self.patch_scale(batch.patches.values), self.read_tokens(batch.tokens)
        cosines = linear(normalize(tokens.values), normalize(self.w_v(x)))
        return tokens, cosines, linear(tokens.values @ self.folded(), x).softmax(1)

    @abstractmethod
    def explain(self, batch: Batch, output: Output) -> tuple[np.ndarray, np.ndarray]:
        """For a batch of one: each token's weight [T], and its map over the patches [T, N]."""

    def folded(self) -> Tensor:
        """W_q' W_k / sqrt(d): [W, D]."""
        return self.w_q.weight.T @ (self.w_k.weight * len(self.w_k.weight) ** -0.5)

    def queries_and_keys(self, tokens: Tensor, patches: Ragged) -> tuple[Tensor, Tensor]:
        """Two arrays whose products are the logits of Eq. 3.

        The folded matrix is applied to whichever side is cheaper. With a large bag that is the
        tokens, and no per-patch key is computed.
        """
        width, dim = self.w_k.weight.shape
        count, size = len(tokens) / len(patches.lengths), np.mean(patches.lengths)
        if count * dim * (width + size) < size * width * (dim + count):
            return tokens @ self.folded(), patches.values
        return tokens, patches.values @ self.folded().T


def received(queries: Sequence[Tensor], keys: Sequence[Tensor], w: Sequence[Tensor]) -> Tensor:
    """sum_j w_j A_ij for each patch [M], from each bag's own queries, keys and token weights.

    Bag by bag: padding them to one size would multiply this work several times.
    """
    bags = zip(queries, keys, w, strict=True)
    return torch.cat([own @ linear(q, k).softmax(1) for q, k, own in bags])
