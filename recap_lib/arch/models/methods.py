"""The pre-training methods of Table 1, and saving and loading their models."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import nn

from recap_lib.arch.data.dataset import Dataset
from recap_lib.arch.models.batches import Loader, epochs
from recap_lib.arch.models.model import MultiTaskModel, new_encoder
from recap_lib.arch.models.starting import StartingPoint
from recap_lib.arch.models.tasks import Captioning, Classifying, Contrasting, EncoderTask
from recap_lib.arch.models.tokens import train_tokenizer
from recap_lib.encoders.weights import cannot_load, read_weights
from recap_lib.params.captioning import Backbone, Captioner, Cpc


@dataclass(frozen=True)
class ModelSpec:
    """MIC has captions and a captioner, MTL classes, MTL+MIC both, and SS classes with `cpc`."""

    network: Backbone
    captions: Dataset | None = None
    captioner: Captioner | None = None
    classes: Sequence[Dataset] = ()
    cpc: Cpc | None = None
    start: StartingPoint | None = None


def build(spec: ModelSpec, seed: int, tokenizer: Tokenizer | None = None) -> MultiTaskModel:
    """Random, but for a start's encoder. The tokenizer is learned from the training captions."""
    torch.manual_seed(seed)
    encoder = new_encoder(spec.network)
    if spec.start:
        spec.start.load_into(encoder)
    features = encoder.widths[-1]
    tasks: list[EncoderTask] = []
    if spec.captions and spec.captioner:
        texts = (bag.captions[0] for bag in spec.captions.having("train"))
        tokenizer = tokenizer or train_tokenizer(texts, spec.captioner.vocabulary)
        tasks.append(Captioning(spec.captions, features, tokenizer, spec.captioner))
    if spec.cpc:
        unlabelled = (replace(patch, labels=()) for data in spec.classes for patch in data.examples)
        pooled = Dataset("all patches", "classes", tuple(unlabelled))
        tasks.append(Contrasting(pooled, features, spec.cpc.grid))
    else:  # by size, so that their order in a params file does not matter
        ordered = sorted(spec.classes, key=lambda data: len(data.examples))
        tasks += [Classifying(data, features) for data in ordered]
    return MultiTaskModel(encoder, tasks, spec.network, spec.start)


@torch.no_grad()
def settle_norms(model: MultiTaskModel, seed: int) -> None:
    """Give an untrained encoder its data's batch statistics, which makes it a fair control."""
    for module in model.encoder.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None  # a plain mean over the batches
    loader = Loader(model.network.image_px)
    examples = [example for task in model.tasks for example in task.data.having("train")]
    most_images = max(32, *(len(example.pictures) for example in examples))
    for batch in islice(epochs(examples, most_images, seed), 10):
        model.encoder.train()(model.images(loader(batch)))
    model.eval()


def save_model(model: MultiTaskModel, folder: Path, share: float = 1) -> None:
    """config.json and model.safetensors are the encoder, in the form that `encoder.image` takes.

    It is averaged with its start, if it has one. The heads then keep the weights that they know.
    """
    side, parts = model.network.image_px, {"heads": model.heads.state_dict()}
    parts["model"] = model.encoder.state_dict()
    if start := model.start:
        parts |= {"trained": parts["model"], "model": start.averaged(parts["model"], share)}
        side = start.input_px(side, share)
    preprocessing = {"input_size": [3, side, side], "mean": [0] * 3, "std": [1] * 3}
    config = {
        "architecture": "resnet18",
        "pretrained_cfg": preprocessing | {"interpolation": "bicubic"},
    }
    (folder / "config.json").write_text(json.dumps(config, indent=1))
    for name, part in parts.items():
        weights = {key: tensor.cpu().contiguous() for key, tensor in part.items()}
        save_file(weights, folder / f"{name}.safetensors")
    if isinstance(first := model.tasks[0], Captioning):
        first.tokenizer.save(str(folder / "tokenizer.json"))


def load_model(spec: ModelSpec, folder: Path) -> MultiTaskModel:
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")) if spec.captions else None
        model = build(spec, 0, tokenizer)
        model.heads.load_state_dict(load_file(folder / "heads.safetensors"))
        trained = load_file(folder / "trained.safetensors") if spec.start else None
    except Exception as error:  # tokenizers raises a bare Exception
        raise cannot_load(folder, "captioner", error) from error
    model.encoder.load_state_dict(trained or read_weights(folder))
    return model.eval()
