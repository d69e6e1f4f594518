"""Frozen features at five depths, and the decoders that Table 1 trains on them (section 3.3)."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from recap_lib.arch.data.pictures import Picture
from recap_lib.arch.models.tasks import class_losses, correctness
from recap_lib.core.devices import best_device
from recap_lib.core.errors import RecapError
from recap_lib.core.threads import ahead, cores
from recap_lib.encoders.image_models import load_image_model
from recap_lib.encoders.resnet import ResNet18
from recap_lib.params.captioning import Probe

HIDDEN_LAYERS = (0, 1, 3)
BATCH, CHECKS = 128, 20


@torch.inference_mode()
def pooled_features(folder: Path, pictures: Sequence[Picture]) -> list[np.ndarray]:
    """[N, C] at each depth. Every encoder sees the images at the size that it was trained on."""
    model, device = load_image_model(folder), best_device()
    if not isinstance(network := model.network, ResNet18):
        raise RecapError(f"{folder} is not a ResNet-18. Name one in transfer.imagenet.")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    size = (model.preprocess.resize_px or 224,) * 2

    def read(start: int) -> Tensor:
        images = (Image.fromarray(picture.rgb()) for picture in pictures[start : start + 32])
        return torch.from_numpy(np.stack([np.asarray(image.resize(size)) for image in images]))

    pooled = []
    threads = 1 if device.type == "cpu" else min(cores(), 16)
    with closing(ahead(read, range(0, len(pictures), 32), threads)) as batches:
        for pixels in batches:
            stages = network.stages(model.preprocess(pixels.to(device)))
            pooled.append([maps.mean((2, 3)).cpu().numpy() for maps in stages])
    return [np.concatenate(depth) for depth in zip(*pooled, strict=True)]


@dataclass(frozen=True)
class Probed:
    dropout: float
    validation: float  # accuracy
    loss: float  # on validation, which breaks ties
    test: np.ndarray  # the correctness of each test example


def probe(
    features: np.ndarray,
    truth: np.ndarray,
    roles: np.ndarray,
    hidden: int,
    settings: Probe,
    seed: int,
) -> Probed:
    """A decoder of `hidden` layers. Its dropout and checkpoint are chosen on validation alone."""
    train = features[roles == "train"]
    scaled = (features - train.mean(0)) / (train.std(0) + 1e-6)
    (x, y), (x_validation, y_validation), (x_test, y_test) = (
        [torch.from_numpy(array[roles == role]).to(best_device()) for array in (scaled, truth)]
        for role in ("train", "validation", "test")
    )
    multi_label = bool((truth.sum(1) > 1).any())
    widths = [x.shape[1], *[settings.width] * hidden, y.shape[1]]
    rate = 1e-3 if hidden else 1 / x.shape[1] ** 0.5 / 10  # narrow features need larger weights

    def checks(dropout: float) -> Iterator[tuple[float, float, float, nn.Module]]:
        """Train, and yield the validation accuracy and loss, the dropout and the decoder."""
        torch.manual_seed(seed)
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            layers += [nn.Dropout(dropout), nn.Linear(inputs, outputs), nn.ReLU()]
        decoder = nn.Sequential(*layers[:-1]).to(x.device)
        optimiser = torch.optim.Adam(decoder.parameters(), rate, fused=True)
        for step in range(1, settings.steps + 1):
            batch = torch.randint(len(x), (BATCH,), device=x.device)
            optimiser.zero_grad()
            class_losses(decoder.train()(x[batch]), y[batch], multi_label).mean().backward()
            optimiser.step()
            if step % max(1, settings.steps // CHECKS) == 0:
                with torch.no_grad():
                    logits = decoder.eval()(x_validation)
                    accuracy = correctness(logits, y_validation, multi_label).mean().item()
                    loss = class_losses(logits, y_validation, multi_label).mean().item()
                yield accuracy, loss, dropout, copy.deepcopy(decoder)

    every_check = chain.from_iterable(map(checks, settings.dropouts))
    accuracy, loss, dropout, decoder = max(every_check, key=lambda check: (check[0], -check[1]))
    with torch.no_grad():
        test = correctness(decoder(x_test), y_test, multi_label)
    return Probed(dropout, accuracy, loss, test.cpu().numpy())
