"""A random [D, d] projection in O(D log d) time and O(D) memory (Le et al. 2013)."""

from functools import cache
from typing import Any

import scipy.linalg
import torch
from torch import Tensor, nn


def hadamard(x: Tensor) -> Tensor:
    """x H for rows [B, n], n a power of two. H_n is a Kronecker product of small ones, and a few
    matrix products are much faster than log n passes of butterflies.
    """
    shape, inner = x.shape, 1
    while inner < shape[1]:
        size = min(32, shape[1] // inner)
        small = _small(size, x.device, x.dtype)
        x = x.reshape(-1, size) @ small if inner == 1 else small @ x.reshape(-1, size, inner)
        inner *= size
    return x.reshape(shape)


@cache
def _small(size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor(scipy.linalg.hadamard(size), device=device, dtype=dtype)


class Fastfood(nn.Module):
    """Stacked blocks H G P H B: random signs B, a permutation P and Gaussians G, each block's own.

    It is scaled so that a column has a length of about 1.
    """

    signs: Tensor
    order: Tensor
    gaussians: Tensor

    def __init__(self, outputs: int, inputs: int, seed: int) -> None:
        super().__init__()
        self.outputs, self.inputs = outputs, inputs
        side = max(1024, 1 << (inputs - 1).bit_length())
        shape, random = (-(-outputs // side), side), torch.Generator().manual_seed(seed)
        self.register_buffer("signs", torch.randint(2, shape, generator=random) * 2.0 - 1)
        self.register_buffer("order", torch.rand(shape, generator=random).argsort(1))
        gaussians = torch.randn(shape, generator=random)
        lengths = gaussians.norm(dim=1, keepdim=True) * outputs**0.5
        self.register_buffer("gaussians", gaussians / lengths)

    def forward(self, theta: Tensor) -> Tensor:
        """[d] to [D]."""
        return _Project.apply(theta, self)

    def times(self, theta: Tensor) -> Tensor:
        padded = nn.functional.pad(theta, (0, self.signs.shape[1] - self.inputs))  # [n]
        mixed = hadamard(self.signs * padded).gather(1, self.order).mul_(self.gaussians)
        return hadamard(mixed).flatten()[: self.outputs]  # [blocks, n] to [D]

    def transposed_times(self, vector: Tensor) -> Tensor:
        blocks = nn.functional.pad(vector, (0, self.signs.numel() - self.outputs))
        mixed = hadamard(blocks.view_as(self.signs)).mul_(self.gaussians)  # [blocks, n]
        restored = torch.empty_like(mixed).scatter_(1, self.order, mixed)
        return hadamard(restored).mul_(self.signs).sum(0)[: self.inputs]  # [d]


class _Project(torch.autograd.Function):
    """The map is linear, so its gradient needs nothing saved."""

    @staticmethod
    def forward(context: Any, theta: Tensor, matrix: Fastfood) -> Tensor:
        context.matrix = matrix
        return matrix.times(theta)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.matrix.transposed_times(gradient), None
