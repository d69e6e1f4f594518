"""From a batch of square patches to what an image model takes."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recap_lib.encoders.weights import cannot_load


@dataclass(frozen=True)
class Preprocessing:
    """A model's own recipe. It runs on whichever device holds the pixels."""

    resize_px: int | None
    crop_px: int | None
    interpolation: str
    scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, pixels: Tensor) -> Tensor:
        """uint8 [B, S, S, 3] to float32 [B, 3, S', S']."""
        return self.normalise(self.resize(pixels))

    def resize(self, pixels: Tensor) -> Tensor:
        """uint8 [B, S, S, 3] to uint8 [B, S', S', 3]."""
        x = pixels.permute(0, 3, 1, 2)
        if self.resize_px and self.resize_px != x.shape[-1]:
            if x.is_cpu:
                x = functional.interpolate(
                    x, self.resize_px, mode=self.interpolation, antialias=True
                )
            else:
                x = resize_by_matmul(x, self.resize_px, self.interpolation)
        if self.crop_px:
            start = max(0, (x.shape[-1] - self.crop_px) // 2)
            x = x[..., start : start + self.crop_px, start : start + self.crop_px]
        return x.permute(0, 2, 3, 1).contiguous()

    def normalise(self, pixels: Tensor) -> Tensor:
        """uint8 [B, S, S, 3] to float32 [B, 3, S, S]."""
        # Repeated along a row of pixels, the constants let the loops vectorise.
        gain, offset = (
            torch.tensor(np.resize(constants, 3 * pixels.shape[2]).tolist(), device=pixels.device)
            for constants in (np.divide(self.scale, self.std), np.divide(self.mean, self.std))
        )
        rows = pixels.flatten(2).float().mul_(gain).sub_(offset)
        return rows.unflatten(2, (-1, 3)).permute(0, 3, 1, 2)


def resize_by_matmul(x: Tensor, size: int, mode: str) -> Tensor:
    """The CPU's uint8 resize of [B, 3, S, S], rounding included, for devices that lack it."""
    weights = _filter(x.shape[-1], size, mode, x.device)
    across = (x.float() @ weights).add_(0.5).floor_().clamp_(0, 255)
    return (weights.T @ across).add_(0.5).clamp_(0, 255).to(torch.uint8)


@lru_cache(maxsize=4)
def _filter(side: int, size: int, mode: str, device: torch.device) -> Tensor:
    """[side, size]: how much each pixel of a row gives to each pixel of the resized row."""
    impulses = torch.eye(side)[None, None]
    resized = functional.interpolate(impulses, (side, size), mode=mode, antialias=True)
    return resized[0, 0].to(device)


def transformers_recipe(folder: Path) -> Preprocessing:
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise cannot_load(folder, "image processor", error) from error
    side = processor.size.get("shortest_edge") or processor.size.get("height")
    crop = processor.crop_size["height"] if getattr(processor, "do_center_crop", False) else None
    if (
        getattr(processor, "crop_pct", None) and side < 384
    ):  # ConvNeXt's recipe, which ResNets share
        side, crop = int(side / processor.crop_pct), side
    return Preprocessing(
        resize_px=side if processor.do_resize else None,
        crop_px=crop,
        interpolation="bilinear" if int(processor.resample) == 2 else "bicubic",
        scale=processor.rescale_factor if processor.do_rescale else 1.0,
        mean=tuple(np.ravel(processor.image_mean).tolist()) if processor.do_normalize else (0.0,),
        std=tuple(np.ravel(processor.image_std).tolist()) if processor.do_normalize else (1.0,),
    )
