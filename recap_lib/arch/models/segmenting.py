"""Instance segmentation, for the middle panel of Fig. 6."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from recap_lib.arch.data.dataset import Dataset, Sample
from recap_lib.arch.data.labelled import instances
from recap_lib.arch.models.tasks import EncoderTask

BACKGROUND, INSIDE, EDGE = range(3)
WIDTH = 32


class Segmenting(EncoderTask):
    """A feature pyramid that calls each pixel background, inside an object, or its edge."""

    def __init__(self, data: Dataset, widths: Sequence[int], side_px: int) -> None:
        super().__init__(data)
        self.side_px = side_px
        self.lateral = nn.ModuleList(nn.Conv2d(width, WIDTH, 1) for width in widths)
        self.out = nn.Sequential(
            nn.ReLU(), nn.Conv2d(WIDTH, 3 * 16, 3, padding=1), nn.PixelShuffle(4)
        )

    def logits(self, stages: list[Tensor]) -> Tensor:
        """[B, 3, S, S]."""
        levels = [  # each [B, WIDTH, S/4, S/4]
            functional.interpolate(lateral(maps), stages[0].shape[2:], mode="bilinear")
            for lateral, maps in zip(self.lateral, stages, strict=True)
        ]
        return self.out(torch.stack(levels).sum(0)).float()

    def truth(self, examples: Sequence[Sample]) -> list[np.ndarray]:
        return [instances(example.mask, self.side_px) for example in examples if example.mask]

    def loss(self, stages: list[Tensor], examples: Sequence[Sample]) -> Tensor:
        kinds = torch.from_numpy(
            np.stack([pixel_kinds(objects) for objects in self.truth(examples)])
        )
        logits = self.logits(stages)
        return functional.cross_entropy(logits, kinds.to(logits.device)) * len(examples)


def pixel_kinds(objects: np.ndarray) -> np.ndarray:
    inner = ndimage.minimum_filter(objects, 3) == ndimage.maximum_filter(objects, 3)
    return np.select([objects == 0, inner], [BACKGROUND, INSIDE], EDGE)


def to_objects(kinds: np.ndarray) -> np.ndarray:
    """Number the connected insides, and give each edge pixel to an inside that it touches."""
    insides = ndimage.label(kinds == INSIDE)[0]
    return np.where(kinds == EDGE, ndimage.maximum_filter(insides, 3), insides)
