"""Patches to feature vectors (Eq. 1)."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recap_lib.devices import best_device
from recap_lib.encoders.resnet import ResNet18
from recap_lib.encoders.weights import cannot_load, load_transformer, model_files
from recap_lib.errors import RecapError


@dataclass(frozen=True)
class Preprocessing:
    """A model's own recipe, for square patches and a whole batch at once."""

    resize_px: int | None
    crop_px: int | None
    interpolation: str
    scale: float
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, pixels: np.ndarray, device: torch.device) -> Tensor:
        """uint8 [B, S, S, 3] to float32 [B, 3, S', S']."""
        x = torch.from_numpy(pixels).permute(0, 3, 1, 2)
        if self.resize_px not in (None, x.shape[-1]):
            x = functional.interpolate(x, self.resize_px, mode=self.interpolation, antialias=True)
        if self.crop_px:
            start = max(0, (x.shape[-1] - self.crop_px) // 2)
            x = x[..., start : start + self.crop_px, start : start + self.crop_px]
        mean, std = (torch.tensor(v, device=device).view(-1, 1, 1) for v in (self.mean, self.std))
        return x.to(device).float().mul_(self.scale).sub_(mean).div_(std)


@dataclass(frozen=True)
class ImageEncoder:
    preprocess: Preprocessing
    forward: Callable[[Tensor], Tensor]
    device: torch.device

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 [B, S, S, 3] to float32 [B, D]."""
        with torch.inference_mode():
            return self.forward(self.preprocess(pixels, self.device)).cpu().numpy()


def load_image_encoder(folder: Path) -> ImageEncoder:
    """CLIP models give their projected features, ViTs their class token, CNNs their pooled map."""
    try:
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    except ValueError as error:
        raise cannot_load(folder, "config.json", error) from error
    if "pretrained_cfg" in config:
        return _timm_resnet(folder, config)
    unused = ("pooler.", "text_model.", "text_projection.", "logit_", "embeddings.mask_token")
    model = load_transformer(folder, unused).to(best_device())
    joint = hasattr(model, "get_image_features")
    if not joint and model.main_input_name != "pixel_values":
        raise RecapError(f"{folder} is not an image model. Name one in encoder.image.")

    def forward(x: Tensor) -> Tensor:
        if joint:
            return model.get_image_features(pixel_values=x).pooler_output
        output = model(pixel_values=x)
        if hasattr(output, "image_embeds"):
            return output.image_embeds
        if has_class_token:  # not a ViT's pooler: most checkpoints never trained it
            return output.last_hidden_state[:, 0]
        return output.pooler_output.flatten(1)

    has_class_token = any("cls_token" in name for name, _ in model.named_parameters())
    return ImageEncoder(_transformers_recipe(folder), forward, best_device())


def _transformers_recipe(folder: Path) -> Preprocessing:
    from transformers import AutoImageProcessor

    try:
        own = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise cannot_load(folder, "image processor", error) from error
    side = own.size.get("shortest_edge") or own.size.get("height")
    crop = own.crop_size["height"] if getattr(own, "do_center_crop", False) else None
    if getattr(own, "crop_pct", None) and side < 384:  # ConvNeXt's recipe, which ResNets share
        side, crop = int(side / own.crop_pct), side
    return Preprocessing(
        resize_px=side if own.do_resize else None,
        crop_px=crop,
        interpolation="bilinear" if int(own.resample) == 2 else "bicubic",
        scale=own.rescale_factor if own.do_rescale else 1.0,
        mean=tuple(np.ravel(own.image_mean).tolist()) if own.do_normalize else (0.0,),
        std=tuple(np.ravel(own.image_std).tolist()) if own.do_normalize else (1.0,),
    )


def _timm_resnet(folder: Path, config: dict[str, Any]) -> ImageEncoder:
    from safetensors.torch import load_file

    if config.get("architecture") != "resnet18":
        raise RecapError(
            f"{folder} is timm's {config.get('architecture')}, and of timm's models only resnet18 "
            "loads. Name that or a transformers model in encoder.image."
        )
    model, file = ResNet18(), model_files(folder)[-1]
    try:
        weights = torch.load(file, weights_only=True) if file.suffix == ".bin" else load_file(file)
        model.load_state_dict({k: v for k, v in weights.items() if not k.startswith("fc.")})
    except Exception as error:
        raise cannot_load(folder, "model", ValueError(" ".join(str(error).split()))) from error
    own = config["pretrained_cfg"]
    # The whole patch is resized, without timm's 5% crop: its border is tissue too.
    recipe = Preprocessing(
        own["input_size"][-1], None, own["interpolation"], 1 / 255, own["mean"], own["std"]
    )
    return ImageEncoder(recipe, model.eval().to(best_device()), best_device())
