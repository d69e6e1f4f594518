"""A pre-trained encoder to start from, and the ways back to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from recap_lib.arch.data.dataset import Dataset
from recap_lib.core.errors import RecapError
from recap_lib.encoders.image_models import ImageModel, load_image_model
from recap_lib.encoders.resnet import ResNet18
from recap_lib.params.captioning import Start


@dataclass(frozen=True)
class StartingPoint:
    folder: Path
    settings: Start
    judges: Sequence[Dataset] = ()  # patch sets, whose validation images choose the checkpoint

    @cached_property
    def _model(self) -> ImageModel:
        return load_image_model(self.folder)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """With the colour statistics of its preprocessing folded into an input norm."""
        network, recipe = self._model.network, self._model.preprocess
        if not isinstance(network, ResNet18):
            raise RecapError(
                f"start.encoder: {self.settings.encoder} is not a ResNet-18. Name "
                "timm/resnet18.a1_in1k, or a folder under an earlier run's encoders/."
            )
        norm = torch.nn.BatchNorm2d(3)
        colours = norm.state_dict(prefix="input_norm.")
        colours["input_norm.running_mean"] = torch.tensor(recipe.mean).float()
        colours["input_norm.running_var"] = torch.tensor(recipe.std) ** 2 - norm.eps
        return colours | network.state_dict()

    def load_into(self, encoder: ResNet18) -> None:
        if (channels := len(self.weights["conv1.weight"])) != encoder.widths[0]:
            raise RecapError(
                f"start.encoder: {self.settings.encoder} has {channels} channels, and "
                f"network.channels is {encoder.widths[0]}. Set that to {channels}."
            )
        encoder.load_state_dict(self.weights)

    def averaged(self, trained: dict[str, Tensor], share: float) -> dict[str, Tensor]:
        """`share` of the way from the start to the trained weights (Wortsman et al. 2022)."""
        return {
            name: weight.lerp(trained[name].cpu(), share) if weight.is_floating_point() else weight
            for name, weight in self.weights.items()
        }

    def input_px(self, trained_px: int, share: float) -> int:
        """Training on small crops is quick, and the encoder is still used at its start's size."""
        own = self._model.preprocess.resize_px or trained_px
        return max(own, trained_px) if share else own
