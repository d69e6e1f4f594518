"""Real patches with their features and their colour from afar, to assemble bags and slides from.

They are crops of 96 px of the images in data/patches, encoded at that size by ResNet-18.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from recap_lib.core.devices import best_device
from recap_lib.encoders.image import TorchEncoder
from recap_lib.encoders.image_models import load_image_model
from recap_lib.encoders.weights import locate

SIDE, CROPS = 96, 8
CLASSES = {"lc25000_lung": ("lung_n", "lung_aca"), "pcam": ("normal", "tumor")}
CACHE = Path("runs/_benchmarks")


@cache
def encoder() -> TorchEncoder:
    model = load_image_model(locate("timm/resnet18.a1_in1k"))
    as_they_are = replace(model.preprocess, resize_px=None, crop_px=None)
    return TorchEncoder(replace(model, preprocess=as_they_are), best_device())


def coarse_look(pixels: np.ndarray) -> np.ndarray:
    """[patches, 6]: each colour's mean and spread, on a level that is 16 times smaller."""
    count, side = pixels.shape[:2]
    small = pixels.reshape(count, side // 16, 16, side // 16, 16, 3).mean((2, 4))
    return np.hstack([small.mean((1, 2)), small.std((1, 2))])


@dataclass(frozen=True)
class Pool:
    """Patch numbers run over normal tissue, then tumour, then patches that are half tumour."""

    features: np.ndarray  # [patches, 512]
    colours: np.ndarray  # [patches, 6]
    images: int  # of each kind. An image's crops follow each other

    def draw(
        self, random: np.random.Generator, kind: int, count: int, images: int, *, test: bool
    ) -> np.ndarray:
        """Patch numbers, from a few of the `images` of the test half or of the other."""
        chosen = 2 * random.choice(self.images // 2, images, replace=False) + test
        first = (kind * self.images + random.choice(chosen, count)) * CROPS
        return first + random.integers(CROPS, size=count)


@cache
def pool(name: str) -> Pool:
    if not (path := CACHE / f"{name}.npz").exists():
        table, random = pd.read_csv(f"data/patches/{name}/labels.csv"), np.random.default_rng(0)
        files = [table["path"][table["label"] == label] for label in CLASSES[name]]
        normal, tumour = (
            np.concatenate([_crops(f"data/patches/{name}/{file}", random) for file in of[:200]])
            for of in files
        )
        half = np.concatenate([normal[:, : SIDE // 2], tumour[:, SIDE // 2 :]], 1)
        pixels = np.concatenate([normal, tumour, half])
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(path, features=encoder()(pixels).astype("f2"), colours=coarse_look(pixels))
    saved = np.load(path)
    return Pool(
        saved["features"].astype("f4"), saved["colours"], len(saved["colours"]) // (3 * CROPS)
    )


def _crops(file: str, random: np.random.Generator) -> np.ndarray:
    """One in each of the eight orientations."""
    image = cv2.imread(file)[..., ::-1]
    corners = random.integers(len(image) - SIDE + 1, size=(CROPS, 2))
    crops = (image[y : y + SIDE, x : x + SIDE] for y, x in corners)
    return np.stack([np.rot90(crop[:: 1 if i < 4 else -1], i) for i, crop in enumerate(crops)])
