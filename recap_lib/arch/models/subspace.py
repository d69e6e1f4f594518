"""Training inside a random subspace of the weights (section 3.2; Li et al. 2018)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from recap_lib.arch.data.dataset import Dataset
from recap_lib.arch.models.batches import Loader
from recap_lib.arch.models.describing import caption
from recap_lib.arch.models.fastfood import Fastfood
from recap_lib.arch.models.methods import ModelSpec, build
from recap_lib.arch.models.model import MultiTaskModel, new_encoder
from recap_lib.arch.models.scores import cider, panoptic_quality
from recap_lib.arch.models.tasks import (
    Captioning,
    Classifying,
    Segmenting,
    correctness,
    indicators,
    to_objects,
)
from recap_lib.arch.models.training import MOST_VALIDATED, accumulate, draw_steps
from recap_lib.core.progress import track
from recap_lib.params.captioning import Backbone, Captioner, Subspace

BEAM = 5


def model_for(
    data: Dataset, network: Backbone, captioner: Captioner | None, seed: int
) -> MultiTaskModel:
    if data.kind == "masks":
        torch.manual_seed(seed)
        encoder = new_encoder(network)
        task = Segmenting(data, encoder.widths, network.image_px)
        return MultiTaskModel(encoder, [task], network)
    if data.kind == "captions":
        return build(ModelSpec(network, data, captioner), seed)
    return build(ModelSpec(network, classes=[data]), seed)


def train_in_subspace(
    model: MultiTaskModel, size: int | None, settings: Subspace, seed: int
) -> None:
    """weights = initial weights + M theta, for a Fastfood matrix M and theta of `size` numbers.

    With no size every weight is free. Adam's first steps move the weights by `step_length`
    whatever the size, and the rate falls linearly to zero: no checkpoint is chosen.
    """
    prefix = "encoder." if settings.wraps == "encoder" else ""
    parameters = dict(model.named_parameters())
    wrapped = {
        name: weight for name, weight in parameters.items() if size and name.startswith(prefix)
    }
    sizes = [weight.numel() for weight in wrapped.values()]
    theta = nn.Parameter(torch.zeros(size or 1, device=model.device))
    matrix = Fastfood(sum(sizes), size, seed).to(model.device) if size else None

    def weights() -> dict[str, Tensor]:
        moves = matrix(theta).split(sizes) if matrix else ()
        return {
            name: start.detach() + move.view(start.shape)
            for (name, start), move in zip(wrapped.items(), moves, strict=True)
        }

    free = [weight for name, weight in parameters.items() if name not in wrapped]
    groups = [{"params": free}, {"params": [theta], "lr": settings.step_length / len(theta) ** 0.5}]
    optimiser = torch.optim.Adam(groups, settings.learning_rate)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, settings.steps)
    loader = Loader(model.network.image_px)
    steps = draw_steps(model, loader, settings.batch_images, seed, range(settings.steps))
    for step in track(steps, "steps", settings.steps, nested=True):
        optimiser.zero_grad()
        accumulate(model, step, lambda *inputs: functional_call(model, weights(), inputs))
        optimiser.step()
        decay.step()
    with torch.no_grad():
        for name, value in weights().items():
            parameters[name].copy_(value)


@torch.no_grad()
def held_out_score(model: MultiTaskModel, most_images: int, *, shuffled: bool = False) -> float:
    """Accuracy or panoptic quality on the test examples, or CIDEr on the validation bags.

    With `shuffled`, each example is predicted from another's images, which gives chance level.
    """
    task = model.tasks[0]
    examples = task.data.having("test") or task.data.having("validation")[:MOST_VALIDATED]
    shown = examples
    if shuffled:
        shown = [examples[i] for i in np.random.default_rng(0).permutation(len(examples))]
    batches = model.look(shown, Loader(model.network.image_px), most_images)
    if isinstance(task, Segmenting):
        kinds = (image for _, stages in batches for image in task.logits(stages).argmax(1).cpu())
        predicted = (to_objects(image.numpy()) for image in kinds)
        return panoptic_quality(zip(map(task.truth, examples), predicted, strict=True))
    if isinstance(task, Captioning):
        generated = [caption(task, maps, BEAM) for maps in model.bag_maps(shown, most_images)]
        references = [[task.as_learned(text) for text in bag.captions] for bag in examples]
        return cider(generated, references)
    assert isinstance(task, Classifying)
    logits = torch.cat([task.logits(stages).cpu() for _, stages in batches])
    truth = torch.from_numpy(indicators(examples, task.classes))
    return correctness(logits, truth, task.multi_label).mean().item()
