"""One encoder, shared by the heads of its tasks (Fig. 5)."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from recap_lib.arch.data.dataset import Sample
from recap_lib.arch.models.batches import Loader, MicroBatch, pack
from recap_lib.arch.models.starting import StartingPoint
from recap_lib.arch.models.tasks import EncoderTask
from recap_lib.core.devices import best_device, has_bfloat16
from recap_lib.encoders.resnet import ResNet18
from recap_lib.params.captioning import Backbone


def new_encoder(network: Backbone) -> ResNet18:
    return ResNet18(network.channels, input_norm=True)


class MultiTaskModel(nn.Module):
    def __init__(
        self,
        encoder: ResNet18,
        tasks: Sequence[EncoderTask],
        network: Backbone,
        start: StartingPoint | None = None,
    ) -> None:
        super().__init__()
        self.start, self._norms_are_frozen = start, False
        self.encoder, self.heads = encoder, nn.ModuleList(tasks)
        self.tasks, self.network, self.device = list(tasks), network, best_device()
        self.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def protect_start(self, step: int) -> None:
        """Untrained heads would give the encoder harmful gradients, so they first train alone."""
        if self.start:
            warming_up = step <= self.start.settings.frozen_steps
            self.encoder.requires_grad_(not warming_up)
            self._norms_are_frozen = warming_up or self.start.settings.freeze_norms

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.train(mode and not self._norms_are_frozen)
        return self

    def precision(self) -> AbstractContextManager[Any]:
        use_bfloat16 = self.network.precision == "bf16" and has_bfloat16()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=use_bfloat16)

    def images(self, pixels: np.ndarray) -> Tensor:
        """uint8 [B, S, S, 3] to [B, 3, S, S] from 0 to 1."""
        return torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2) / 255

    def forward(self, part: MicroBatch, pixels: Sequence[np.ndarray | None]) -> Tensor:
        """[tasks]: each task's summed loss, from one pass of all their images."""
        inputs = {  # each [images of the task, 3, S, S]
            number: task.inputs(self.images(rgb))
            for number, (task, rgb) in enumerate(zip(self.tasks, pixels, strict=True))
            if rgb is not None
        }
        sizes = [len(task_images) for task_images in inputs.values()]
        losses = [torch.zeros((), device=self.device)] * len(self.tasks)
        with self.precision():
            images = torch.cat([*inputs.values()]).contiguous(memory_format=torch.channels_last)
            if len(images) == 1 and self.training:  # batch norm refuses a single value
                images = images.expand(2, -1, -1, -1)
                sizes.append(1)
            stages = self.encoder.stages(images)  # five of [images, C, h, w]
            stages_by_task = [maps.split(sizes) for maps in stages]
            for position, number in enumerate(inputs):
                task_stages = [maps[position] for maps in stages_by_task]
                losses[number] = self.tasks[number].loss(task_stages, part[number])
        return torch.stack(losses)

    @torch.no_grad()
    def look(
        self, examples: Sequence[Sample], loader: Loader, most_images: int
    ) -> Iterator[tuple[list[Sample], list[Tensor]]]:
        """Batches of whole images with their five maps, in evaluation mode."""
        self.eval()
        for batch in pack(examples, most_images):
            with self.precision():
                stages = self.encoder.stages(self.images(loader(batch)))
            yield batch, [maps.float() for maps in stages]

    def bag_maps(self, bags: Sequence[Sample], most_images: int) -> Iterator[Tensor]:
        """Each bag's last feature maps [images, C, h, w]."""
        for batch, stages in self.look(bags, Loader(self.network.image_px), most_images):
            yield from stages[-1].split([len(bag.pictures) for bag in batch])
