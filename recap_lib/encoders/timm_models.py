"""Models in timm's format: ResNet-18 through our own code, and UNI, Virchow2 and others by timm."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from recap_lib.encoders.preprocessing import Preprocessing
from recap_lib.encoders.resnet import ResNet18
from recap_lib.encoders.weights import (
    IMAGENET,
    OWN_NORMALISATION,
    cannot_load,
    import_extra,
    read_weights,
)

OPTIMUS_STATISTICS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
CLASSIFIERS = ("fc.", "head.", "classifier.")
# UNI2-h's config names ViT-g/14, and leaves its own shape to the model card.
UNI2_H = {"embed_dim": 1536, "depth": 24, "num_heads": 24, "mlp_ratio": 2.66667 * 2}
UNI2_H |= {"reg_tokens": 8, "no_embed_class": True}


def load_timm(
    folder: Path, config: dict[str, Any], variant: str = ""
) -> tuple[Preprocessing, nn.Module]:
    """The whole patch is resized, without the crop that timm would take: its border is tissue."""
    weights, recipe = read_weights(folder), config.get("pretrained_cfg") or config
    resnet18 = config["architecture"] == "resnet18"
    timm = None if resnet18 else import_extra("timm", folder, "pip install timm")
    try:
        model = _create(timm, config, recipe, weights) if timm else _resnet18(weights)
        wanted = model.state_dict().keys()
        model.load_state_dict(
            {k: v for k, v in weights.items() if k in wanted or not k.startswith(CLASSIFIERS)}
        )
    except Exception as error:
        raise cannot_load(folder, "model", ValueError(" ".join(str(error).split()))) from error
    if getattr(model, "global_pool", None) == "":
        model = ClassAndMean(model)
    mean, std = tuple(recipe.get("mean", IMAGENET[0])), tuple(recipe.get("std", IMAGENET[1]))
    if variant == OWN_NORMALISATION:
        mean, std = OPTIMUS_STATISTICS
    side, method = recipe.get("input_size", [224])[-1], recipe.get("interpolation", "bilinear")
    return Preprocessing(side, None, method, 1 / 255, mean, std), model


def _resnet18(weights: dict[str, Tensor]) -> ResNet18:
    """ImageNet's, or one that ARCH pre-trained: that has an input norm, and may be narrower."""
    return ResNet18(len(weights["conv1.weight"]), input_norm="input_norm.weight" in weights)


def _create(
    timm: Any, config: dict[str, Any], recipe: dict[str, Any], weights: dict[str, Tensor]
) -> nn.Module:
    """What a model card asks its user to pass is read from the weights."""
    options = {**config.get("model_args", {}), "num_classes": 0}
    if recipe.get("fixed_input_size"):  # H-optimus: 224 px, where its architecture has 518
        options.setdefault("img_size", tuple(recipe["input_size"][-2:]))
    registers = getattr(weights.get("reg_token"), "shape", None)
    if (config["architecture"], registers) == ("vit_giant_patch14_224", (1, 8, 1536)):
        options = UNI2_H | options
    if "blocks.0.ls1.gamma" in weights:  # UNI: its config leaves out the layer scale
        options.setdefault("init_values", 1e-5)
    into, out = (weights.get(f"blocks.0.mlp.fc{i}.weight") for i in (1, 2))
    if into is not None and out is not None and len(into) == 2 * out.shape[1]:  # Virchow2, UNI2-h
        options |= {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU}
    return timm.create_model(config["architecture"], pretrained=False, **options)


class ClassAndMean(nn.Module):
    """Virchow2's pooling: the class token, joined with the mean of the patch tokens."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.first_patch = model, model.num_prefix_tokens  # after any registers

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.model(x)
        return torch.cat([tokens[:, 0], tokens[:, self.first_patch :].mean(1)], 1)
