"""Cheaper ways to the same cross-attention, on bags that lie end to end.

benchmarks/networks.py measures what they save, and the tests hold them to the plain equations.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from recap_lib.mil.ragged import Ragged
from recap_lib.mil.recap import ReportGuided
from recap_lib.mil.underflow import softmax

LARGE_BAG, BLOCK = 4096, 128


@dataclass(frozen=True)
class Values:
    """W_v x_i and their lengths. For a large bag in inference they are never formed, since
    (W_v x) . u = x . (W_v' u), and there are far fewer vectors u than patches."""

    rows: Tensor  # the values [M, W], or x [M, D]
    unapplied: Tensor | None  # W_v, if `rows` is x
    lengths: Tensor  # [M]

    @classmethod
    def of(cls, model: ReportGuided, x: Tensor) -> "Values":
        width, dim = model.w_v.weight.shape
        pays = x.is_cpu and len(x) > LARGE_BAG and width >= dim
        if model.training or torch.is_grad_enabled() or not pays:
            formed = model.w_v(x)
            return cls(formed, None, formed.norm(dim=1).clamp_min(1e-12))
        # With W_v = QR, their lengths are those of R x, and R is zero below its diagonal.
        upper = torch.linalg.qr(model.w_v.weight, mode="r").R
        starts = range(0, len(upper), BLOCK)
        parts = [linear(x[:, i:], upper[i : i + BLOCK, i:]).norm(dim=1) for i in starts]
        return cls(x, model.w_v.weight, torch.stack(parts, 1).norm(dim=1).clamp_min(1e-12))

    def in_row_space(self, vectors: Tensor) -> Tensor:
        """Vectors whose products with `rows` are those of `vectors` [K, W] with the values."""
        return vectors if self.unapplied is None else vectors @ self.unapplied


def query_key_product(model: ReportGuided) -> Tensor:
    """W_q' W_k / sqrt(W): [W, D]."""
    return model.w_q.weight.T @ (model.w_k.weight * len(model.w_k.weight) ** -0.5)


def queries_and_keys(model: ReportGuided, t: Tensor, patches: Ragged) -> tuple[Tensor, Tensor]:
    """Two arrays whose products are the logits of Eq. 3.

    W_q' W_k is applied to whichever side is cheaper. With a large bag that is the tokens, and no
    key is computed for each patch.
    """
    width, dim = model.w_k.weight.shape
    count, size = len(t) / len(patches.lengths), np.mean(patches.lengths)
    if count * dim * (width + size) < size * width * (dim + count):
        return t @ query_key_product(model), patches.values
    return t, patches.values @ query_key_product(model).T


def received(queries: Sequence[Tensor], keys: Sequence[Tensor], w: Sequence[Tensor]) -> Tensor:
    """sum_j w_j A_ji for each patch [M], from each bag's queries, keys and token weights.

    Bag by bag: padding them to one size would multiply this work several times.
    """
    bags = zip(queries, keys, w, strict=True)
    return torch.cat([weights @ softmax(linear(q, k), 1) for q, k, weights in bags])
