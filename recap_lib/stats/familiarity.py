"""How far a patient's features lie from those that a run was trained on.

Two Mahalanobis distances are multiplied: that of the bag's mean among the training bags' means,
and the median of its patches' among the training patches. No label is read.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

FLAGGED = 0.07  # the share of held-out training patients who lie beyond the limit
FEWEST_PATIENTS = 10  # beyond the farthest of fewer, over a tenth of new patients would lie
FOLDS = 10
PATCHES_SCORED, PATCHES_FITTED = 32, 16  # of each bag
MAX_AXES = 256  # the other directions share one variance
MAX_VALUES = 4_000_000  # in the rows that one covariance is estimated from


def _evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


class Sketch(NamedTuple):
    """All that is needed of a bag."""

    mean: np.ndarray  # [D]
    patches: np.ndarray  # [PATCHES_SCORED or fewer, D]

    @classmethod
    def of(cls, features: np.ndarray) -> Self:
        return cls(features.mean(0, dtype=float), _evenly_spaced(features, PATCHES_SCORED))


def are_vectors(slides: Sequence[Sketch]) -> bool:
    """Whether each has just one, as a slide encoder gives."""
    return all(len(slide.patches) == 1 for slide in slides)


class Gaussian(NamedTuple):
    """Of standardised features, with Ledoit and Wolf's shrinkage, by its principal axes: so it
    can be fitted, and stays small, where there are more features than rows."""

    centre: np.ndarray  # [D]
    scale: np.ndarray  # [D]
    axes: np.ndarray  # [D, K]
    variances: np.ndarray  # [K + 1]: along each axis, and in every other direction

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        rows = _evenly_spaced(rows, MAX_VALUES // rows.shape[1]).astype(float)
        (count, width), centre, scale = rows.shape, rows.mean(0), rows.std(0)
        scale = np.maximum(scale, 1e-3 * scale.mean() or 1)
        z = (rows - centre) / scale
        spread, axes = np.linalg.eigh((z.T @ z if width <= count else z @ z.T) / count)
        kept = np.flatnonzero(spread > 1e-6)[::-1][:MAX_AXES]
        axes = axes[:, kept]
        if width > count:
            axes = z.T @ axes / np.sqrt(count * spread[kept])
        usual, squares = spread.sum() / width or 1, (spread**2).sum()
        noise = (((z**2).sum(1) ** 2).mean() - squares) / count
        shrinkage = np.clip(noise / max(squares - width * usual**2, 1e-12), 1e-4, 1)
        rest = max(spread.sum() - spread[kept].sum(), 0) / max(width - len(kept), 1)
        variances = (1 - shrinkage) * np.append(spread[kept], rest) + shrinkage * usual
        return cls(centre, scale, axes.astype(np.float32), variances)

    def squared_distances(self, rows: np.ndarray) -> np.ndarray:
        """[rows], per feature."""
        z = (rows - self.centre) / self.scale
        along = (z @ self.axes) ** 2
        aside = np.maximum((z**2).sum(1) - along.sum(1), 0)
        return np.column_stack([along, aside]) @ (1 / self.variances) / len(self.centre)


@dataclass(frozen=True)
class Familiarity:
    means: Gaussian
    patches: Gaussian
    limit: float = 1.0

    @classmethod
    def fit(cls, bags: Sequence[Sketch]) -> Self:
        """The limit comes from a cross-validation, since a bag lies close to what it was fitted
        into. A new patient of the same kind passes it with a chance of about `FLAGGED`."""
        held_out = []
        for fold in range(FOLDS):
            others = cls(*_gaussians([bag for i, bag in enumerate(bags) if i % FOLDS != fold]))
            held_out += [*others.distances(bags[fold::FOLDS])]
        rank = min(math.ceil((len(bags) + 1) * (1 - FLAGGED)), len(bags))
        return cls(*_gaussians(bags), max(float(sorted(held_out)[rank - 1]), 1e-6))

    def distances(self, bags: Sequence[Sketch]) -> np.ndarray:
        """[bags], as multiples of the limit: above 1 is unfamiliar."""
        of_means = self.means.squared_distances(np.stack([bag.mean for bag in bags]))
        of_patches = [np.median(self.patches.squared_distances(bag.patches)) for bag in bags]
        return (of_means * of_patches) ** 0.25 / self.limit

    def arrays(self) -> dict[str, np.ndarray]:
        return {"limit": np.array([self.limit])} | {
            f"{part}.{name}": array
            for part in ("means", "patches")
            for name, array in getattr(self, part)._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        means, patches = (
            Gaussian(*(arrays[f"{part}.{name}"] for name in Gaussian._fields))
            for part in ("means", "patches")
        )
        return cls(means, patches, arrays["limit"].item())


def _gaussians(bags: Sequence[Sketch]) -> tuple[Gaussian, Gaussian]:
    return Gaussian.fit(np.stack([bag.mean for bag in bags])), patch_statistics(bags)


def patch_statistics(bags: Sequence[Sketch]) -> Gaussian:
    return Gaussian.fit(
        np.concatenate([_evenly_spaced(bag.patches, PATCHES_FITTED) for bag in bags])
    )
