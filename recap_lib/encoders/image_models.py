"""Loading a frozen image model: which network, which of its outputs, and its preprocessing."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from recap_lib.core.errors import RecapError
from recap_lib.encoders import conch
from recap_lib.encoders.preprocessing import Preprocessing, transformers_recipe
from recap_lib.encoders.timm_models import load_timm
from recap_lib.encoders.weights import (
    UNPROJECTED,
    cannot_load,
    is_conch,
    load_transformer,
    variant_of,
)


@dataclass(frozen=True)
class ImageModel:
    preprocess: Preprocessing
    network: nn.Module  # normalised images [B, 3, S, S] to features [B, D]


def load_image_model(folder: Path, variant: str | None = None) -> ImageModel:
    """`variant` replaces the model's `variant_of`."""
    variant = variant_of(folder) if variant is None else variant
    if is_conch(folder):
        network: nn.Module = conch.ConchImage(folder, projected=variant != UNPROJECTED)
        return ImageModel(conch.PREPROCESSING, network.eval())
    try:
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise cannot_load(folder, "config.json", error) from error
    if "architecture" in config and "model_type" not in config:
        recipe, network = load_timm(folder, config, variant)
        return ImageModel(recipe, network.eval().requires_grad_(False))
    unused = ("pooler.", "text_model.", "text_projection.", "logit_", "embeddings.mask_token")
    model = load_transformer(folder, unused)
    if not hasattr(model, "get_image_features") and model.main_input_name != "pixel_values":
        raise RecapError(f"{folder} is not an image model. Name one in encoder.image.")
    return ImageModel(transformers_recipe(folder), _Features(model).eval())


class _Features(nn.Module):
    """CLIP models give their projected features, ViTs their class token, CNNs their pooled map."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.has_class_token = any("cls_token" in name for name, _ in model.named_parameters())
        if model.config.model_type == "clip":
            model.text_model = None
            # Only the class token is read, so the last MLP need not run on the other tokens.
            last = model.vision_model.encoder.layers[-1]
            last.mlp.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])

    def forward(self, x: Tensor) -> Tensor:
        if hasattr(self.model, "get_image_features"):
            return self.model.get_image_features(pixel_values=x).pooler_output
        output = self.model(pixel_values=x)
        if hasattr(output, "image_embeds"):
            return output.image_embeds
        if self.has_class_token:  # not a ViT's pooler: most checkpoints never trained it
            return output.last_hidden_state[:, 0]
        return output.pooler_output.flatten(1)
