"""Large slides and random-weight encoders for the benchmarks."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

from recap_lib.params import Patches, Tissue
from recap_lib.slides.overview import read_overview
from recap_lib.slides.patches import grid, patch_side
from recap_lib.slides.reader import Slide
from recap_lib.slides.tissue import segment

REAL_SLIDE = Path("data/slides/CMU-1-Small-Region.svs")  # OpenSlide's test data, CC0
TISSUE_AT, TILE, GLASS = (960, 720), 240, 243


def write_slide(path: Path, side: int, mpp: float, radius: float = 0.42) -> Path:
    """An Aperio pyramid of RGB-coded JPEG tiles at quality 70, with a disc of real tissue.

    The tissue is one square of the real slide, mirrored and repeated, and enlarged for 40x.
    """
    with Slide(REAL_SLIDE) as real:
        square = real.read(*TISSUE_AT, 0, 2 * TILE, 2 * TILE)
    pattern = np.pad(square, ((0, 2 * TILE), (0, 2 * TILE), (0, 0)), "symmetric")
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4, 16):
            period = round(4 * TILE * 0.5 / mpp / step)
            method = cv2.INTER_AREA if period < len(pattern) else cv2.INTER_CUBIC
            resized = cv2.resize(pattern, (period, period), interpolation=method)
            tiff.write(
                _tiles(resized, side // step, radius),
                shape=(side // step, side // step, 3),
                dtype="uint8",
                tile=(TILE, TILE),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"outcolorspace": "rgb"},
                subsampling=(1, 1),
                description=f"Aperio benchmark|MPP = {mpp}",
                metadata=None,
            )
    return path


def _tiles(pattern: np.ndarray, side: int, radius: float) -> Iterator[bytes]:
    period, span = len(pattern), np.arange(TILE)

    def encode(top: int, left: int, tissue: np.ndarray | bool) -> bytes:
        pixels = pattern[(top + span) % period][:, (left + span) % period]
        rgb = np.ascontiguousarray(np.where(tissue, pixels, np.uint8(GLASS)))
        return imagecodecs.jpeg8_encode(rgb, 70, outcolorspace="rgb", subsampling="444")

    repeated = cache(encode)
    for top, left in product(range(0, side, TILE), repeat=2):
        down, across = (((start + span) / side - 0.5) ** 2 for start in (top, left))
        inside = down.max() + across.max() < radius**2
        if inside or down.min() + across.min() > radius**2:
            yield repeated(top % period, left % period, bool(inside))
        else:
            yield encode(top, left, (down[:, None] + across < radius**2)[..., None])


def find_patches(path: Path) -> tuple[np.ndarray, int]:
    """The grid at default settings, and a patch's side in level-0 pixels."""
    with Slide(path) as slide:
        overview, side = read_overview(slide, Tissue().mpp), patch_side(slide, Patches())
        mask, extent = segment(overview, Tissue()).mask, (slide.width, slide.height)
        return grid(mask, overview.downsample, extent, side, Patches().min_tissue), side


def save_clip(folder: Path, **vision: int) -> Path:
    """PLIP's architecture, CLIP ViT-B/32, with random weights; `vision` changes its image tower."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    config = transformers.CLIPConfig(vision_config=vision, text_config={"num_hidden_layers": 1})
    transformers.CLIPModel(config).save_pretrained(folder)
    transformers.CLIPImageProcessor().save_pretrained(folder)
    return folder
