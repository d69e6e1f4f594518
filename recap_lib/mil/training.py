"""Building a network, training it, and predicting with it."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from recap_lib.devices import best_device, one_torch_thread
from recap_lib.errors import RecapError
from recap_lib.mil.bags import Bag, Batch, chunks
from recap_lib.mil.base import Network, Output, Shape
from recap_lib.mil.baselines import (
    Abmil,
    ClamSb,
    Dsmil,
    ImageTopK,
    MeanPool,
    TransMil,
    VisionLanguage,
)
from recap_lib.mil.losses import outcome_loss, total_loss
from recap_lib.mil.recap import RecapAsPrinted
from recap_lib.mil.recap_plus import RecapPlus
from recap_lib.outcomes import YEARS, Survival, to_probabilities
from recap_lib.params import Fit, Recap
from recap_lib.progress import track
from recap_lib.threads import ahead

SMALL_STEP = 2e8  # multiply-adds in the first layer, below which more threads gain little
INSTANCE_WEIGHT = 0.3  # of CLAM's patch loss, as in its paper


def build(name: str, shape: Shape, fit: Fit, recap: Recap) -> Network:
    match name:
        case "mean":
            return MeanPool(shape, fit)
        case "abmil":
            return Abmil(shape, fit)
        case "clam_sb":
            return ClamSb(shape, fit)
        case "dsmil":
            return Dsmil(shape, fit)
        case "transmil":
            return TransMil(shape, fit)
        case "image_top_k":
            return ImageTopK(shape, fit, recap)
        case "vision_language":
            return VisionLanguage(shape, fit)
        case "recap":
            return RecapAsPrinted(shape, fit, recap)
        case "recap_plus":
            return RecapPlus(shape, fit, recap)
    raise ValueError(f"{name} is not a network")


@dataclass(frozen=True)
class Trained:
    network: Network  # at its best validation loss
    shape: Shape
    best_step: int
    history: list[dict[str, float]]  # step, train_loss, validation_loss


def train(
    name: str,
    training: Sequence[Bag],
    validation: Sequence[Bag],
    classes: int,
    fit: Fit,
    recap: Recap,
    seed: int,
) -> Trained:
    """Algorithm 1 with Adam. It is never shown a test patient, so cannot choose by one."""
    first = training[0]
    dims = first.patches().shape[1], first.tokens().shape[1] if first.tokens else 0
    shape = Shape(*dims, classes) if first.days is None else Shape(*dims, len(YEARS), survival=True)
    patches_a_step = np.mean([bag.size for bag in training]) * min(fit.batch_size, len(training))
    with _repeatable(seed, patches_a_step * shape.patch_dim * fit.width < SMALL_STEP):
        network = build(name, shape, fit, recap).to(best_device())
        network.patch_scale.fit(bag.patches() for bag in training)
        if shape.token_dim:
            network.token_scale.fit(bag.tokens() for bag in training if bag.tokens)
        if shape.survival:  # start from the cohort's own death rates
            events, days = np.array([(bag.label, bag.days) for bag in training]).T
            truth = Survival(events, days)
            network.classify.bias.data.copy_(torch.from_numpy(truth.prior()).float())
            network.classify.weight.data.mul_(0.1)
        optimiser = torch.optim.Adam(network.parameters(), fit.learning_rate, fused=True)
        batches = _batches(training, fit.batch_size, seed)
        labels = torch.tensor([bag.label for bag in validation])
        history: list[dict[str, float]] = []
        losses: list[float] = []
        best_loss, best_step, best_weights = np.inf, 0, {}
        for step in track(range(1, fit.steps + 1), f"{name} steps", fit.steps, nested=True):
            optimiser.zero_grad()
            losses.append(_accumulate(network.train(), next(batches), recap.align_weight))
            optimiser.step()
            if step % fit.validate_every and step < fit.steps:
                continue
            logits = _logits(network, validation)
            loss = float(outcome_loss(logits, labels, [bag.days for bag in validation]))
            if not np.isfinite(loss):
                raise RecapError(
                    f"Training {name} diverged by step {step}. Lower train.learning_rate."
                )
            history.append(
                {
                    "step": step,
                    "train_loss": float(np.mean(losses)),
                    "validation_loss": loss,
                }
            )
            losses = []
            if loss < best_loss:
                best_loss, best_step, best_weights = loss, step, copy.deepcopy(network.state_dict())
            elif step - best_step >= fit.patience * fit.validate_every:
                break
    network.load_state_dict(best_weights)
    return Trained(network.eval(), shape, best_step, history)


def _accumulate(network: Network, bags: Sequence[Bag], align_weight: float) -> float:
    """Add up the batch's gradient a chunk at a time, and return its prediction loss."""
    total, parts = 0.0, list(chunks(bags))
    reports = network.report_vectors(bags) if len(parts) > 1 else None
    first = 0  # of this chunk's reports
    for batch in _read_ahead(parts, best_device()):
        share, count = len(batch.labels) / len(bags), sum(batch.has_report)
        if reports is not None:
            batch = replace(batch, rivals=torch.cat([reports[:first], reports[first + count :]]))
            first += count
        output = network(batch)
        prediction = outcome_loss(output.logits, batch.labels, batch.days)
        loss = total_loss(prediction, output.alignment, align_weight)
        (share * total_loss(loss, output.instance, INSTANCE_WEIGHT)).backward()
        total += share * prediction.item()
    return total


def _read_ahead(parts: Sequence[Sequence[Bag]], device: torch.device) -> Iterator[Batch]:
    read = partial(Batch.of, device=device)
    return ahead(read, parts, 1) if len(parts) > 1 else map(read, parts)


def _batches(bags: Sequence[Bag], size: int, seed: int) -> Iterator[list[Bag]]:
    random, size = np.random.default_rng(seed), min(size, len(bags))
    while True:
        order = random.permutation(len(bags))
        for start in range(0, len(bags) - size + 1, size):
            yield [bags[i] for i in order[start : start + size]]


@contextmanager
def _repeatable(seed: int, one_thread: bool) -> Iterator[None]:
    """Seed torch for a block. On one thread, sums also round alike whatever the worker count."""
    with one_torch_thread() if one_thread else nullcontext(), torch.random.fork_rng():
        torch.manual_seed(seed)
        yield


@torch.no_grad()
def outputs(network: Network, bags: Sequence[Bag]) -> Iterator[Output]:
    """The network's output for each chunk of the bags, in order."""
    device = next(network.eval().parameters()).device
    for batch in _read_ahead(list(chunks(bags)), device):
        yield network(batch)


def _logits(network: Network, bags: Sequence[Bag]) -> torch.Tensor:
    return torch.cat([output.logits for output in outputs(network, bags)]).cpu()


def predict(network: Network, bags: Sequence[Bag]) -> np.ndarray:
    """Each patient's probability of each class, or of being alive at each horizon."""
    return to_probabilities(_logits(network, bags).double().numpy(), network.survival)
