"""A patient as the models see one, and a batch of patients."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from recap_lib.core.described import Described
from recap_lib.core.errors import RecapError
from recap_lib.mil.design import Row
from recap_lib.mil.ragged import Ragged

CHUNK_PATCHES = 16_384  # how many patches go through a network at once
CHUNK_BAGS = 256
MAX_DISTANCE_RATIO = 10  # times the distance from the centre that nine bags in ten keep within


@dataclass(frozen=True, repr=False, eq=False)
class Bag(Described):
    """One patient's patch features and prompt.

    The arrays are read when they are needed, so a cohort need not fit in memory.
    """

    read_features: Callable[[], np.ndarray]
    size: int  # N
    read_tokens: Callable[[], np.ndarray] | None = None
    prompt: str = ""
    has_report: bool = False  # whether the prompt holds more than demographics
    target: Any = None  # a row of the task's target
    label: int = 0  # the number of the patient's class; for survival, 1 for an event
    case_id: str = ""
    coords: np.ndarray | None = None  # [N, 2]: each patch's corner on its slide
    covariates: Row = field(default_factory=dict)

    @classmethod
    def of(cls, features: Any, target: Any = None, tokens: Any = None, prompt: str = "") -> Self:
        """A bag of arrays that are already in memory."""
        return cls(
            np.asarray(features).view,
            len(features),
            None if tokens is None else np.asarray(tokens).view,
            prompt,
            has_report=tokens is not None or bool(prompt),
            target=target,
            label=target if isinstance(target, int) else 0,
        )

    @cached_property
    def features(self) -> Tensor:
        """[N, D], as the encoder gave them. Changing them in place changes this bag alone."""
        tensor = torch.tensor(self.read_features(), dtype=torch.float32)
        object.__setattr__(self, "read_features", tensor.numpy)
        return tensor

    @cached_property
    def tokens(self) -> Tensor | None:
        """[T, E]; None in a cohort without reports."""
        if self.read_tokens is None:
            return None
        tensor = torch.tensor(self.read_tokens(), dtype=torch.float32)
        object.__setattr__(self, "read_tokens", tensor.numpy)
        return tensor

    def with_report_of(self, other: "Bag") -> "Bag":
        return replace(
            self, read_tokens=other.read_tokens, prompt=other.prompt, has_report=other.has_report
        )

    def take(self, rows: np.ndarray) -> "Bag":
        """A bag of these patches, by rising number. Of a stored bag, no others are read."""
        read = getattr(self.read_features, "rows", lambda rows: self.read_features()[rows])
        coords = None if self.coords is None else self.coords[rows]
        return replace(self, read_features=partial(read, rows), size=len(rows), coords=coords)

    def single_patches(self) -> list["Bag"]:
        """A bag of one for each patch, with this bag's prompt."""
        read_tokens = self.read_tokens and cache(self.read_tokens)
        return [
            replace(self, read_features=patch[None].view, size=1, read_tokens=read_tokens)
            for patch in self.read_features()
        ]

    def _facts(self) -> Mapping[str, object]:
        facts = {
            "case_id": self.case_id or None,
            "features": list(self.features.shape) if self.size else None,
            "coords": None if self.coords is None else list(self.coords.shape),
            "prompt": f"{len(self.prompt.split())} words" if self.prompt else None,
            "covariates": dict(self.covariates) or None,
            "target": self.target,
        }
        return {name: fact for name, fact in facts.items() if fact is not None}


@dataclass(frozen=True, repr=False)
class Batch(Described):
    """B bags. `features` and `tokens` are padded with zeros, and their masks say where."""

    patches: Ragged  # the same features, end to end
    token_rows: Ragged | None  # the same tokens
    prompts: list[str]
    has_report: list[bool]
    target: Tensor | None = None  # only in training
    labels: Tensor | None = None  # [B]; only in training
    rivals: Tensor | None = None  # [K, W]: the reports in the other chunks of a training batch
    covariate_rows: Sequence[Row] = ()
    covariates: Tensor | None = None  # [B, C], for a model that asks for them

    @classmethod
    def of(cls, bags: Sequence[Bag], device: Any = "cpu", *, targets: bool = True) -> Self:
        tokens = [bag.read_tokens() for bag in bags if bag.read_tokens]
        known = targets and all(bag.target is not None for bag in bags)
        return cls(
            Ragged.of([bag.read_features() for bag in bags], device),
            Ragged.of(tokens, device) if len(tokens) == len(bags) else None,
            [bag.prompt for bag in bags],
            [bag.has_report for bag in bags],
            target_of(bags).to(device) if known else None,
            torch.tensor([bag.label for bag in bags], device=device) if known else None,
            covariate_rows=[bag.covariates for bag in bags],
        )

    def to(self, device: Any) -> Self:
        parts = {
            name: getattr(self, name) for name in ("patches", "token_rows", "target", "labels")
        }
        return replace(
            self, **{n: part.to(device) for n, part in parts.items() if part is not None}
        )

    @cached_property
    def features(self) -> Tensor:
        """[B, N, D]"""
        return self.patches.pad(self.patches.values)

    @property
    def mask(self) -> Tensor:
        """[B, N]: true where there is a patch."""
        return self.patches.mask

    @cached_property
    def tokens(self) -> Tensor:
        """[B, T, E]"""
        return self.ragged_tokens.pad(self.ragged_tokens.values)

    @property
    def token_mask(self) -> Tensor:
        """[B, T]: true where there is a token."""
        return self.ragged_tokens.mask

    @property
    def ragged_tokens(self) -> Ragged:
        if self.token_rows is None:
            raise RecapError(
                'This batch has no tokens. Give the model\'s class reads = ("patches", "tokens"), '
                "and the cohort its reports."
            )
        return self.token_rows

    def _facts(self) -> Mapping[str, object]:
        arrays = {"features": self.patches, "tokens": self.token_rows}
        return {
            name: [*rows.mask.shape, rows.values.shape[1]] for name, rows in arrays.items() if rows
        }


def target_of(bags: Sequence[Bag]) -> Tensor:
    """Whole numbers stay whole, as class numbers must."""
    target = torch.from_numpy(np.array([bag.target for bag in bags]))
    return target.float() if target.is_floating_point() else target


def mean_and_std(arrays: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Of each feature, over the rows of all bags [N, D] but those that lie far from the rest."""
    sums = [
        (len(x), x.sum(0, dtype=np.float64), np.einsum("nd,nd->d", x, x, dtype=np.float64))
        for x in arrays
        if len(x)
    ]
    counts, totals, squares = map(np.array, zip(*sums, strict=True))
    centre = np.median(totals / counts[:, None], axis=0)
    squared_distances = (squares.sum(1) - 2 * totals @ centre) / counts + centre @ centre
    usual = np.quantile(squared_distances, 0.9, method="lower")
    alike = usual <= 1e-9 * (centre @ centre)  # most bags are one point, and so give no scale
    near = alike | ~(squared_distances > MAX_DISTANCE_RATIO**2 * usual)
    mean = totals[near].sum(0) / counts[near].sum()
    std = np.sqrt(np.maximum(squares[near].sum(0) / counts[near].sum() - mean**2, 0))
    floor = max(0.05 * std.mean(), 1e-6)  # or a constant feature's rounding noise would swell
    return mean, np.maximum(std, floor)


def chunks(bags: Sequence[Bag], *, padded: bool = False) -> Iterator[Sequence[Bag]]:
    """Consecutive runs of bags that each fit in `CHUNK_PATCHES`; a larger bag goes alone."""
    start = patches = longest = 0
    for i, bag in enumerate(bags):
        patches, longest = patches + bag.size, max(longest, bag.size)
        held = longest * (i - start + 1) if padded else patches
        if i > start and (held > CHUNK_PATCHES or i - start == CHUNK_BAGS):
            yield bags[start:i]
            start, patches, longest = i, bag.size, bag.size
    if bags:
        yield bags[start:]
