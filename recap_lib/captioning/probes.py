"""Frozen features at five depths, and the decoders that Table 1 trains on them (section 3.3)."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from recap_lib.captioning.data.pictures import Picture
from recap_lib.captioning.tasks import class_losses, correctness
from recap_lib.devices import best_device
from recap_lib.encoders.image_models import load_image_model
from recap_lib.encoders.resnet import ResNet18
from recap_lib.errors import RecapError
from recap_lib.params.captioning import Probe
from recap_lib.threads import ahead, cores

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
        images = (Image.fromarray(own.rgb()) for own in pictures[start : start + 32])
        return torch.from_numpy(np.stack([np.asarray(own.resize(size)) for own in images]))

    found = []
    threads = 1 if device.type == "cpu" else min(cores(), 16)
    with closing(ahead(read, range(0, len(pictures), 32), threads)) as batches:
        for pixels in batches:
            stages = network.stages(model.preprocess(pixels.to(device)))
            found.append([own.mean((2, 3)).cpu().numpy() for own in stages])
    return [np.concatenate(depth) for depth in zip(*found, strict=True)]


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
    own: Probe,
    seed: int,
) -> Probed:
    """A decoder of `hidden` layers. Its dropout and checkpoint are chosen on validation alone."""
    train = features[roles == "train"]
    scaled = (features - train.mean(0)) / (train.std(0) + 1e-6)
    data = {
        role: tuple(torch.from_numpy(a[roles == role]).to(best_device()) for a in (scaled, truth))
        for role in ("train", "validation", "test")
    }
    multi_label = bool((truth.sum(1) > 1).any())
    tried = [_fit(data, multi_label, hidden, dropout, own, seed) for dropout in own.dropouts]
    return max(tried, key=lambda found: (found.validation, -found.loss))


def _fit(
    data: Mapping[str, tuple[Tensor, ...]],
    multi_label: bool,
    hidden: int,
    dropout: float,
    own: Probe,
    seed: int,
) -> Probed:
    torch.manual_seed(seed)
    x, y = data["train"]
    widths = [x.shape[1], *[own.width] * hidden]
    layers: list[nn.Module] = []
    for into, out in zip(widths, [*widths[1:], y.shape[1]], strict=True):
        layers += [nn.Dropout(dropout), nn.Linear(into, out), nn.ReLU()]
    decoder = nn.Sequential(*layers[:-1]).to(x.device)
    rate = 1e-3 if hidden else 1 / x.shape[1] ** 0.5 / 10  # narrow features need larger weights
    optimiser = torch.optim.Adam(decoder.parameters(), rate, fused=True)
    best, weights = (-1.0, 0.0), {}
    for step in range(1, own.steps + 1):
        chosen = torch.randint(len(x), (BATCH,), device=x.device)
        optimiser.zero_grad()
        class_losses(decoder.train()(x[chosen]), y[chosen], multi_label).mean().backward()
        optimiser.step()
        if step % max(1, own.steps // CHECKS) == 0:
            with torch.no_grad():
                held = decoder.eval()(data["validation"][0]), data["validation"][1], multi_label
                now = correctness(*held).mean().item(), -class_losses(*held).mean().item()
            if now > best:
                best, weights = now, {k: v.clone() for k, v in decoder.state_dict().items()}
    decoder.load_state_dict(weights)
    with torch.no_grad():
        test = correctness(decoder.eval()(data["test"][0]), data["test"][1], multi_label)
    return Probed(dropout, best[0], -best[1], test.cpu().numpy())
