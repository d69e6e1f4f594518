"""A patient as the models see one, and a batch of patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

CHUNK_PATCHES = 65_536  # how many padded patches are in memory at once


@dataclass(frozen=True)
class Bag:
    """Features are read when a batch needs them, so a cohort need not fit in memory."""

    patches: Callable[[], np.ndarray]  # [N, D]
    size: int  # N
    label: int
    tokens: Callable[[], np.ndarray] | None = None  # [T, E]
    has_report: bool = False  # whether the tokens hold more than demographics

    @classmethod
    def of(cls, patches: np.ndarray, label: int, tokens: np.ndarray | None = None) -> Self:
        """A bag of arrays that are already in memory."""
        if tokens is None:
            return cls(lambda: patches, len(patches), label)
        return cls(lambda: patches, len(patches), label, lambda: tokens, True)


@dataclass(frozen=True)
class Ragged:
    """B sequences of different lengths. Layers run on `values`, and so never on padding."""

    values: Tensor  # [M, D]: all sequences, end to end
    mask: Tensor  # [B, N]: true where a sequence has an element
    places: Tensor  # [M]: where each value lies in the flattened mask

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray], device: torch.device) -> Self:
        lengths = np.array([len(array) for array in arrays])
        mask = np.arange(lengths.max()) < lengths[:, None]
        values = np.concatenate(arrays, dtype=np.float32)
        return cls(*(torch.from_numpy(a).to(device) for a in (values, mask, np.flatnonzero(mask))))

    def select(self, rows: Tensor) -> "Ragged":
        """The sequences for which `rows` [B] is true, padded to the longest of them."""
        if rows.all():
            return self
        mask = self.mask[rows]
        mask = mask[:, : int(mask.sum(1).max())]
        own = rows[self.places // self.mask.shape[1]].nonzero()[:, 0]
        return Ragged(self.values.index_select(0, own), mask, mask.flatten().nonzero()[:, 0])

    def pad(self, values: Tensor) -> Tensor:
        """[M, ...] to [B, N, ...], with zeros for padding."""
        if len(values) < self.mask.numel():
            flat = values.new_zeros(self.mask.numel(), *values.shape[1:])
            values = flat.index_copy_(0, self.places, values)
        return values.unflatten(0, tuple(self.mask.shape))


@dataclass(frozen=True)
class Batch:
    patches: Ragged
    tokens: Ragged | None
    has_report: Tensor  # [B]
    labels: Tensor  # [B]

    @classmethod
    def of(cls, bags: Sequence[Bag], device: torch.device | None = None) -> Self:
        device = device or torch.device("cpu")
        tokens = [bag.tokens() for bag in bags if bag.tokens]
        return cls(
            Ragged.of([bag.patches() for bag in bags], device),
            Ragged.of(tokens, device) if tokens else None,
            torch.tensor([bag.has_report for bag in bags], device=device),
            torch.tensor([bag.label for bag in bags], device=device),
        )


def chunks(bags: Sequence[Bag]) -> Iterator[Sequence[Bag]]:
    """Consecutive runs of bags that each fit in `CHUNK_PATCHES`; a larger bag goes alone."""
    start = longest = 0
    for i, bag in enumerate(bags):
        longest = max(longest, bag.size)
        if i > start and (longest * (i + 1 - start) > CHUNK_PATCHES or i - start == 256):
            yield bags[start:i]
            start, longest = i, bag.size
    if bags:
        yield bags[start:]
