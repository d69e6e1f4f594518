"""Sequences of different lengths, end to end: the fast form of a padded batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import torch
from torch import Tensor

from recap_lib.mil.underflow import softmax

FEW_SEQUENCES = 32  # up to here, a product with every sequence beats a second [M, W] array


@dataclass(frozen=True)
class Ragged:
    """B sequences of different lengths. Layers run on `values`, and so never on padding."""

    values: Tensor  # [M, D]: all sequences, end to end
    lengths: list[int]
    mask: Tensor  # [B, N]: true where a sequence has an element
    places: Tensor  # [M]: where each value lies in the flattened mask

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray], device: torch.device) -> Self:
        if len(arrays) == 1:  # a large bag is not copied
            values = np.require(arrays[0], np.float32, ["C", "W"])
        else:
            values = np.concatenate(arrays, dtype=np.float32)
        return cls.joined(torch.from_numpy(values).to(device), [len(array) for array in arrays])

    @classmethod
    def joined(cls, values: Tensor, lengths: list[int]) -> Self:
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        tensors = (torch.from_numpy(a).to(values.device) for a in (mask, np.flatnonzero(mask)))
        return cls(values, lengths, *tensors)

    def to(self, device: torch.device) -> "Ragged":
        values, mask, places = (part.to(device) for part in (self.values, self.mask, self.places))
        return Ragged(values, self.lengths, mask, places)

    @property
    def owners(self) -> Tensor:
        """[M]: the sequence that each value belongs to."""
        return self.places // self.mask.shape[1]

    def select(self, rows: Sequence[bool]) -> "Ragged":
        """The sequences for which `rows` is true."""
        if all(rows):
            return self
        values = torch.cat(list(compress(self.split(self.values), rows)))
        return Ragged.joined(values, list(compress(self.lengths, rows)))

    def split(self, values: Tensor, dim: int = 0) -> Sequence[Tensor]:
        """[M, ...] to each sequence's part."""
        return values.split(self.lengths, dim) if len(self.lengths) > 1 else [values]

    def pad(self, values: Tensor) -> Tensor:
        """[M, ...] to [B, N, ...], with zeros for padding."""
        if len(values) < self.mask.numel():
            flat = values.new_zeros(self.mask.numel(), *values.shape[1:])
            values = flat.index_copy_(0, self.places, values)
        return values.unflatten(0, tuple(self.mask.shape))

    def unpad(self, padded: Tensor) -> Tensor:
        """[B, N, ...] to [M, ...]."""
        return padded.flatten(0, 1).index_select(0, self.places)

    def softmax(self, scores: Tensor) -> Tensor:
        """Over each sequence's part of scores [M, ...]."""
        mask = self.mask.view(*self.mask.shape, *[1] * (scores.dim() - 1))
        return self.unpad(softmax(self.pad(scores).masked_fill(~mask, -torch.inf), 1))

    def products(self, values: Tensor, vectors: Tensor) -> Tensor:
        """[M]: each of values [M, W] times its sequence's row of vectors [B, W]."""
        if len(self.lengths) <= FEW_SEQUENCES:
            return (vectors @ values.T).gather(0, self.owners[None])[0]
        return (values * vectors.index_select(0, self.owners)).sum(1)

    def weighted_sum(self, weights: Tensor, values: Tensor) -> Tensor:
        """Weights [M] and values [M, W] to each sequence's sum [B, W]."""
        if len(self.lengths) <= FEW_SEQUENCES:
            spread = weights.new_zeros(len(self.lengths), len(weights))
            return spread.scatter(0, self.owners[None], weights[None]) @ values
        sums = values.new_zeros(len(self.lengths), values.shape[1])
        return sums.index_add_(0, self.owners, weights[:, None] * values)
