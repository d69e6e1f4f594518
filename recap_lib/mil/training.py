"""Building a network, training it, and predicting with it."""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from recap_lib.core.devices import best_device, describe_device, forked_rng, one_torch_thread
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.progress import Forecast, track
from recap_lib.core.threads import ahead
from recap_lib.mil import checks
from recap_lib.mil.bags import Bag, Batch, chunks, target_of
from recap_lib.mil.design import Design, fit_design
from recap_lib.mil.fitted import Fitted, targets
from recap_lib.mil.model import Model, Output, Standardise
from recap_lib.mil.sampling import Sampler
from recap_lib.params import Fit, Recap
from recap_lib.tasks import Task

SMALL_STEP = 2e8  # multiply-adds in the first layer, below which more threads gain little

Loss = Callable[[Tensor, Tensor], Tensor]  # of logits and target
M = TypeVar("M", bound=Model)


def build(
    model: type[M],
    features: int,
    tokens: int,
    task: Task,
    fit: Fit,
    recap: Recap,
    design: Design | None = None,
) -> M:
    """An untrained network for features and tokens of these widths, and for these covariates."""
    offered = {"tokens": tokens, "classes": len(task.classes), "recap": recap}
    offered |= {"width": fit.width, "dropout": fit.dropout, "covariates": len(design or ())}
    if unknown := [name for name in model.asks_for() if name not in offered]:
        raise RecapError(
            f"{model.__name__}.__init__ needs {format_list(unknown)}, which ReCAP cannot give. "
            f"After `features` and `outputs` it may ask for {format_list(offered)}; give the rest "
            "defaults."
        )
    constructor: Any = model
    network = constructor(features, task.outputs, **{n: offered[n] for n in model.asks_for()})
    checks.check_names(network)
    network.patch_scale, network.token_scale = Standardise(features), Standardise(tokens)
    network.covariate_design = design
    return network


def train(
    model: type[Model],
    task: Task,
    training: Sequence[Bag],
    validation: Sequence[Bag],
    fit: Fit,
    recap: Recap,
    seed: int,
    loss: Loss | None = None,
) -> "FittedNetwork":
    """Algorithm 1 with Adam. It is never shown a test patient, so cannot choose by one."""
    first, loss = training[0], loss or task.loss
    if fit.patches and (reason := model.needs_whole_bags(recap)):
        raise RecapError(f"{model.__name__} cannot run: {reason}.")
    samples = [*map(Sampler(fit.patches, seed).draw, training)]  # enough to standardise by
    features = samples[0].read_features().shape[1]
    tokens = first.read_tokens().shape[1] if first.read_tokens else 0
    rows = [bag.covariates for bag in training]
    design = fit_design(rows) if model.reads_any("covariates") else None
    patches_a_step = np.mean([bag.size for bag in samples]) * min(fit.batch_size, len(training))
    with _repeatable(seed, patches_a_step * features * fit.width < SMALL_STEP):
        network = build(model, features, tokens, task, fit, recap, design)
        network.patch_scale = Standardise(features).fit(bag.read_features() for bag in samples)
        if tokens:
            arrays = (bag.read_tokens() for bag in training if bag.read_tokens)
            network.token_scale = Standardise(tokens).fit(arrays)
        if task.starts_from_prior:
            network.start_from(torch.from_numpy(task.prior(targets(training))).float())
        if isinstance(loss, torch.nn.Module):
            loss = copy.deepcopy(loss).to(best_device())
        is_users = not model.__module__.startswith("recap_lib.")
        network.to(best_device())
        notes = checks.check_alone(network, samples, task.outputs) if is_users else []
        history = _optimise(network, loss, task, training, validation, fit, seed)
    best = min(history, key=lambda check: check["validation_loss"])
    details = {
        "shape": {"patch_dim": features, "token_dim": tokens, "design": design},
        "fit": fit.model_dump(),
        "recap": recap.model_dump(),
        "seed": seed,
        "notes": notes,
        "best_step": best["step"],
        "history": history,
        "device": describe_device(),
    }
    weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    return FittedNetwork(task, weights, details, model=model)


def _optimise(
    network: Model,
    loss: Loss,
    task: Task,
    training: Sequence[Bag],
    validation: Sequence[Bag],
    fit: Fit,
    seed: int,
) -> list[dict[str, float]]:
    """Leave the network at its lowest validation loss, and return a row for each check."""
    name, batches = type(network).__name__, _batches(training, fit.batch_size, seed)
    if not (parameters := list(network.parameters())):
        raise RecapError(f"{name} has no parameters to train. Make its layers in __init__.")
    optimiser = torch.optim.Adam(parameters, fit.learning_rate, fused=True)
    target = target_of(validation).to(best_device())
    history: list[dict[str, float]] = []
    losses: list[float] = []
    best_loss, best_weights = np.inf, {}
    gained_to, gained_at = np.inf, 0  # the last fall of the loss by more than the tolerance
    sampler, forecast = Sampler(fit.patches, seed), Forecast([1] * fit.steps, may_stop=True)
    for step in track(range(1, fit.steps + 1), f"{name} steps", fit.steps, nested=True):
        optimiser.zero_grad()
        checked = task.outputs if step == 1 else None
        bags, attention = next(batches), list[np.ndarray]()
        given = [*map(sampler.draw, bags)], checked, attention if fit.patches else None
        losses.append(accumulate(network.train(), loss, *given))
        optimiser.step()
        sampler.note(bags, attention)
        forecast.note(f"  This fit of {name}, in steps", step - 1, None)
        if step % fit.validate_every and step < fit.steps:
            continue
        with torch.no_grad():
            held_out = float(loss(_logits(network, validation), target))
        if not np.isfinite(held_out):
            raise RecapError(
                f"Training {name} diverged by step {step}: its validation loss is NaN or infinite. "
                "Lower train.learning_rate."
            )
        mean = float(np.mean(losses))
        history.append({"step": step, "train_loss": mean, "validation_loss": held_out})
        losses = []
        if held_out < best_loss:
            best_loss, best_weights = held_out, copy.deepcopy(network.state_dict())
        if held_out < gained_to - fit.tolerance:
            gained_to, gained_at = held_out, step
        elif step - gained_at >= fit.patience * fit.validate_every:
            break
    network.load_state_dict(best_weights)
    return history


def accumulate(
    network: Model,
    loss: Loss,
    bags: Sequence[Bag],
    checked_outputs: int | None = None,
    attention: list[np.ndarray] | None = None,
) -> float:
    """Add up the batch's gradient a chunk at a time, and return its prediction loss.

    With `checked_outputs`, the number of logits to expect, each stage is checked. `attention` gets
    each bag's scores, if the network gives any.
    """
    total, parts = 0.0, list(chunks(bags, padded=network.reads_padding))
    reports = network.report_vectors(bags) if len(parts) > 1 else None
    first = 0  # of this chunk's reports
    for batch in _read_ahead(parts, best_device(), targets=True):
        target = batch.target
        assert target is not None
        share, count = len(target) / len(bags), sum(batch.has_report)
        if reports is not None:
            batch = replace(batch, rivals=torch.cat([reports[:first], reports[first + count :]]))
            first += count
        output = network(batch)
        if checked_outputs:
            checks.check_output(network, batch, output, checked_outputs)
        objective = prediction = loss(output.logits, target)
        if checked_outputs:
            checks.check_loss(prediction)
        if output.extra_loss is not None:
            objective = network.total_loss(prediction, output.extra_loss)
        (share * objective).backward()
        total += share * prediction.item()
        if attention is not None and output.attention is not None:
            attention.extend(output.attention.detach().float().cpu().numpy())
    if checked_outputs:
        checks.check_gradients(network)
    return total


def _read_ahead(parts: Sequence[Sequence[Bag]], device: Any, *, targets: bool) -> Iterator[Batch]:
    """Only the caller's thread touches the device: MPS is not safe to use from two."""
    read = partial(Batch.of, targets=targets)
    for batch in ahead(read, parts, 1) if len(parts) > 1 else map(read, parts):
        yield batch.to(device)


def _batches(bags: Sequence[Bag], size: int, seed: int) -> Iterator[list[Bag]]:
    generator, size = np.random.default_rng(seed), min(size, len(bags))
    while True:
        order = generator.permutation(len(bags))
        for start in range(0, len(bags) - size + 1, size):
            yield [bags[i] for i in order[start : start + size]]


@contextmanager
def _repeatable(seed: int, one_thread: bool) -> Iterator[None]:
    """Seed a block. On one thread, sums also round alike whatever the worker count."""
    legacy: Any = np.random  # a user's model may draw from the global generators
    states = random.getstate(), legacy.get_state()
    try:
        with one_torch_thread() if one_thread else nullcontext(), forked_rng():
            for seed_with in (torch.manual_seed, random.seed, legacy.seed):
                seed_with(seed % 2**32)
            yield
    finally:
        random.setstate(states[0])
        legacy.set_state(states[1])


@torch.no_grad()
def outputs(network: Model, bags: Sequence[Bag]) -> Iterator[Output]:
    """The network's output for each chunk of the bags, in order. It is not shown their targets."""
    device = next(network.eval().parameters()).device
    for batch in _read_ahead(
        list(chunks(bags, padded=network.reads_padding)), device, targets=False
    ):
        yield network(batch)


def _logits(network: Model, bags: Sequence[Bag]) -> Tensor:
    return torch.cat([output.logits for output in outputs(network, bags)])


@dataclass(eq=False)
class FittedNetwork(Fitted):
    """A network at its best validation loss."""

    model: type[Model] = field(kw_only=True)

    @cached_property
    def network(self) -> Model:
        shape = self.details["shape"]
        settings = Fit.stored(self.details["fit"]), Recap.stored(self.details["recap"])
        with _repeatable(self.details.get("seed", 0), False):  # for what it draws and does not save
            network = build(
                self.model,
                shape["patch_dim"],
                shape["token_dim"],
                self.task,
                *settings,
                shape.get("design"),
            )
        weights = {name: torch.tensor(array) for name, array in self.weights.items()}
        network.logit_offset = weights.get("logit_offset")
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise RecapError(
                f"The stored weights do not fit {self.model.__name__} as it is defined now. Give "
                f"the class that was trained, or train it again. {error}"
            ) from error
        return network.to(best_device()).eval()

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        return _logits(self.network, bags).cpu().double().numpy()

    def embed(self, bags: Sequence[Bag]) -> np.ndarray:
        vectors = [
            output.logits if output.embedding is None else output.embedding
            for output in outputs(self.network, bags)
        ]
        return torch.cat(vectors).cpu().numpy()
