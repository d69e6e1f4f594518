"""Painting one synthetic slide, and writing it as a scanner would."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

from recap_lib.core.files import atomic
from recap_lib.demo.textures import SIDE_PX, texture_at

WIDTH_UM, HEIGHT_UM = 1024, 640
GLASS = 244


@dataclass(frozen=True)
class Lesion:
    architecture: str
    cell_type: str
    x_um: float
    y_um: float
    radius_um: float


def paint(lesions: Sequence[Lesion], mpp: float, random: np.random.Generator) -> np.ndarray:
    """RGB at 0.25 or 0.5 `mpp`. The same random state paints the same tissue at both."""
    width, height = round(WIDTH_UM / mpp), round(HEIGHT_UM / mpp)
    image = np.full((height, width, 3), GLASS, np.uint8)
    stain = random.uniform(0.88, 1.12) * random.uniform(0.96, 1.04, 3)
    levels = np.clip(255 - np.outer(255 - np.arange(256), stain), 0, 255).astype(np.uint8)
    middle = WIDTH_UM / 2, HEIGHT_UM / 2
    regions = [(texture_at(mpp), middle, (0.45 * WIDTH_UM, 0.41 * HEIGHT_UM))]
    for lesion in lesions:
        source = texture_at(mpp, lesion.architecture, lesion.cell_type)
        regions.append((source, (lesion.x_um, lesion.y_um), (lesion.radius_um,) * 2))
    for source, centre, radii in regions:
        outline = np.round(_blob(centre, radii, random) / mpp).astype(np.int32)
        left, top = np.maximum(outline.min(0), 0)
        target = image[top : outline[:, 1].max(), left : outline[:, 0].max()]
        inside = cv2.fillPoly(np.zeros(target.shape[:2], np.uint8), [outline - (left, top)], 1)
        turn = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), 1)
        turn[:, 2] = random.uniform(0, SIDE_PX, 2) * 0.25 / mpp
        size = target.shape[1::-1]
        pixels = cv2.warpAffine(source, turn, size, borderMode=cv2.BORDER_REFLECT)
        cv2.copyTo(cv2.LUT(pixels, levels[:, None], pixels), inside, target)
    return image


def _blob(
    centre: Sequence[float], radii: Sequence[float], random: np.random.Generator
) -> np.ndarray:
    turns = np.linspace(0, 2 * np.pi, 120)
    wobble = sum(0.025 * np.sin(k * turns + random.uniform(0, 7)) for k in (2, 3, 5, 8))
    circle = np.stack([np.cos(turns), np.sin(turns)], 1)
    return np.add(centre, circle * radii * np.reshape(1 + wobble, (-1, 1)))


def write_slide(path: Path, image: np.ndarray, mpp: float) -> None:
    """A tiled JPEG pyramid that OpenSlide opens as Aperio, stepping by 4 as TCGA's do."""
    description = f"Aperio Image Library\nsynthetic|AppMag = {10 / mpp:.0f}|MPP = {mpp}"
    with atomic(path) as temporary, tifffile.TiffWriter(temporary) as tiff:
        for _ in range(2):
            tiff.write(
                image,
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 80},
                photometric="rgb",
                description=description,
                metadata=None,
            )
            image = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
