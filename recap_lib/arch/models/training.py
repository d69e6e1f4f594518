"""Pre-training: Adam, every task at every step, early stopping, and resuming."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from recap_lib.arch.data.dataset import Dataset
from recap_lib.arch.models.batches import Loader, MicroBatch, epochs, mix, pack, thinned
from recap_lib.arch.models.model import MultiTaskModel
from recap_lib.arch.models.starting import StartingPoint
from recap_lib.arch.models.tasks import indicators
from recap_lib.core.devices import is_out_of_memory
from recap_lib.core.errors import RecapError
from recap_lib.core.progress import track
from recap_lib.core.threads import ahead, cores
from recap_lib.params.captioning import Augment, Schedule

Checkpoint = tuple[dict[str, np.ndarray], dict[str, Any]]
LoadedStep = list[tuple[MicroBatch, list[np.ndarray | None]]]
CHECKPOINT_SECONDS = 60
MOST_VALIDATED = 2000  # examples of a task
MOST_PROBED = 1000  # images of each set, to fit a judge's probe; and as many to score it
PENALTIES = np.logspace(0, 4, 9)
LONGEST_EPOCH = 2000  # steps
CLIP = 10  # the largest gradient norm


@dataclass
class TrainingLog:
    step: int = 0
    best_step: int = 0
    best_loss: float = math.inf
    stale: int = 0  # checks since the best one
    history: list[dict[str, Any]] = field(default_factory=list)
    share: float = 1  # of the trained weights, in the average with a start
    judged: list[dict[str, float]] = field(default_factory=list)  # `step, share, error`


def draw_steps(
    model: MultiTaskModel, loader: Loader, most_images: int, seed: int, span: range
) -> Iterator[LoadedStep]:
    """The steps of `span`, loaded ahead. Each depends on its number alone, so a run can resume."""
    streams = [
        epochs(task.data.having("train"), most_images, seed, number)
        for number, task in enumerate(model.tasks)
    ]

    def load(numbered: tuple[int, Sequence[Any]]) -> LoadedStep:
        number, batches = numbered
        random = np.random.default_rng([seed, number])
        return [
            (part, [loader(batch, random) if batch else None for batch in part])
            for part in mix(batches)
        ]

    plan = islice(enumerate(zip(*streams, strict=True)), span.start, span.stop)
    with closing(ahead(load, plan, 1 if model.device.type == "cpu" else min(cores(), 8))) as steps:
        for number, step in zip(span, steps, strict=True):
            torch.manual_seed(seed * 2**32 + number)  # dropout
            yield step


def accumulate(
    model: MultiTaskModel, step: LoadedStep, forward: Callable[..., Tensor] | None = None
) -> Tensor:
    """Add the gradients of a step's parts. Returns each task's mean loss."""
    weights = [sum(task.weight(part[i]) for part, _ in step) for i, task in enumerate(model.tasks)]
    total = torch.zeros(len(weights), device=model.device)
    model.train()
    try:
        for part, pixels in step:
            losses = (forward or model)(part, pixels) / total.new_tensor(weights)
            losses.sum().backward()
            total += losses.detach()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise RecapError(
            f"Training ran out of {model.device.type} memory. Lower batch_images or "
            "network.image_px, or set network.precision to bf16."
        ) from error
    return total


@torch.no_grad()
def validate(model: MultiTaskModel, loader: Loader, most_images: int) -> list[float]:
    """Each task's mean loss on its validation examples."""
    model.eval()
    losses = []
    for number, task in enumerate(model.tasks):
        examples = thinned(task.data.having("validation"), MOST_VALIDATED)
        total = 0.0
        for batch in pack(examples, most_images):
            part = [batch if other is task else [] for other in model.tasks]
            pixels = [loader(batch) if other is task else None for other in model.tasks]
            total += model(part, pixels)[number].item()
        losses.append(total / task.weight(examples))
    return losses


class Judge:
    """Whether training has improved on a pre-trained start, by a probe that sees no test image."""

    def __init__(self, start: StartingPoint) -> None:
        self._start, self._loader = start, cache(Loader)

    def __call__(self, model: MultiTaskModel, step: int) -> Iterator[tuple[float, float]]:
        """Each share of the trained weights, with the mean error of its probes."""
        start, trained = self._start, model.encoder.state_dict()
        candidate = MultiTaskModel(copy.deepcopy(model.encoder), [], model.network)
        for share in start.settings.shares_at(step):
            candidate.encoder.load_state_dict(start.averaged(trained, share))
            loader = self._loader(start.input_px(model.network.image_px, share))
            errors = [probe_error(candidate, data, loader) for data in start.judges]
            yield share, float(np.mean(errors))


def probe_error(model: MultiTaskModel, data: Dataset, loader: Loader) -> float:
    """A ridge regression's Brier score on the validation images: on a few hundred, it moves far
    less by chance than accuracy does."""

    def features_and_truth(role: str) -> tuple[np.ndarray, np.ndarray]:
        examples = thinned(data.having(role), MOST_PROBED)
        pooled = [maps[-1].mean((2, 3)).cpu() for _, maps in model.look(examples, loader, 16)]
        return np.concatenate(pooled, dtype=float), indicators(examples, data.classes)

    training, (features, truth) = features_and_truth("train"), features_and_truth("validation")
    if not (np.isfinite(training[0]).all() and np.isfinite(features).all()):
        return np.inf
    probe = make_pipeline(StandardScaler(), RidgeCV(PENALTIES)).fit(*training)
    return float(np.square(probe.predict(features).clip(0, 1) - truth).sum(1).mean())


def pretrain(
    model: MultiTaskModel,
    schedule: Schedule,
    augmentation: Augment,
    seed: int,
    resumed: Checkpoint | None = None,
    save: Callable[[dict[str, np.ndarray], Mapping[str, Any]], None] = lambda *_: None,
) -> TrainingLog:
    """Leave `model` with the weights of its lowest summed validation loss; or, if its start has
    judges, of their lowest error. The start competes as the check that ends the warm-up.

    By default a check follows each epoch. `save` gets all that `resumed` needs.
    """
    optimiser, start = _optimiser(model, schedule), model.start
    judge = Judge(start) if start and start.judges else None
    warm_up = start.settings.frozen_steps if start else 0
    log, best = _resume(model, optimiser, resumed) if resumed else (TrainingLog(), {})
    loader = Loader(model.network.image_px, augmentation)
    every = schedule.validate_every or _epoch_steps(model, schedule.batch_images)
    span, train_losses, saved_at = range(log.step, schedule.steps), [], time.monotonic()
    steps = draw_steps(model, loader, schedule.batch_images, seed, span)
    for step in track(steps, "steps", len(span), nested=True):
        optimiser.zero_grad()
        model.protect_start(log.step + 1)
        train_losses.append(accumulate(model, step))
        nn.utils.clip_grad_norm_(model.parameters(), CLIP)
        optimiser.step()
        log.step += 1
        is_due = log.step > warm_up and log.step % every == 0
        if is_due or log.step in (warm_up, schedule.steps):
            validation_losses = validate(model, loader, schedule.batch_images)
            mean_train_losses = torch.stack(train_losses).mean(0).tolist()
            if _log_check(log, model, mean_train_losses, validation_losses, judge):
                state = model.state_dict()
                best = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}
            train_losses = []
            if log.stale >= schedule.patience:
                break
        if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            save(_checkpoint_arrays(model, optimiser, best), asdict(log))
            saved_at = time.monotonic()
    if not best:
        raise RecapError("The loss is not a number. Lower pretrain.learning_rate.")
    model.load_state_dict(best)
    model.eval()
    return log


def _optimiser(model: MultiTaskModel, schedule: Schedule) -> torch.optim.Adam:
    rates: list[tuple[nn.Module, float]] = [(model, 1)]
    if model.start:
        rates = [(model.encoder, model.start.settings.rate), (model.heads, 1)]
    groups: list[dict[str, Any]] = [
        {
            "params": [weight for weight in part.parameters() if (weight.dim() > 1) == matrices],
            "weight_decay": schedule.weight_decay * matrices,
            "lr": schedule.learning_rate * rate,
        }
        for part, rate in rates
        for matrices in (True, False)
    ]
    return torch.optim.Adam(groups, fused=True)


def _epoch_steps(model: MultiTaskModel, most_images: int) -> int:
    """Steps for one pass over the captions, or else over the largest set, up to LONGEST_EPOCH."""
    passes = [len([*pack(task.data.having("train"), most_images)]) for task in model.tasks]
    return passes[0] if model.tasks[0].data.kind == "captions" else min(max(passes), LONGEST_EPOCH)


def _log_check(
    log: TrainingLog,
    model: MultiTaskModel,
    train_losses: list[float],
    validation_losses: list[float],
    judge: Judge | None,
) -> bool:
    """Add a check to the log. True if it is the best so far."""
    for task, train, validation in zip(model.tasks, train_losses, validation_losses, strict=True):
        losses = {"train": train, "validation": validation}
        log.history.append({"step": log.step, "task": task.data.name, **losses})
    shares = model.start.settings.shares_at(log.step) if model.start else (1,)
    errors = {shares[-1]: sum(validation_losses)}
    if judge:
        errors = dict(judge(model, log.step))
        log.judged += [{"step": log.step, "share": s, "error": e} for s, e in errors.items()]
    log.stale += 1
    for share, error in errors.items():
        if error < log.best_loss:
            log.best_step, log.best_loss, log.stale = log.step, error, 0
            log.share = share
    return not log.stale


def _checkpoint_arrays(
    model: MultiTaskModel, optimiser: torch.optim.Adam, best: dict[str, Tensor]
) -> dict[str, Any]:
    moments = {
        f"{number}.{name}": value
        for number, state in optimiser.state_dict()["state"].items()
        for name, value in state.items()
    }
    parts = {"now": model.state_dict(), "best": best, "adam": moments}
    return {
        f"{part}/{name}": tensor.cpu().numpy()
        for part, tensors in parts.items()
        for name, tensor in tensors.items()
    }


def _resume(
    model: MultiTaskModel, optimiser: torch.optim.Adam, checkpoint: Checkpoint
) -> tuple[TrainingLog, dict[str, Tensor]]:
    parts: dict[str, dict[str, Tensor]] = {"now": {}, "best": {}, "adam": {}}
    for name, array in checkpoint[0].items():
        part, _, rest = name.partition("/")
        parts[part][rest] = torch.tensor(array)
    model.load_state_dict(parts["now"])
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    moments: dict[int, dict[str, Tensor]] = {}
    for name, value in parts["adam"].items():
        number, _, kind = name.partition(".")
        if kind != "step":  # fused Adam needs a moment to have its weight's memory layout
            value = torch.empty_like(weights[int(number)]).copy_(value)
        moments.setdefault(int(number), {})[kind] = value
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return TrainingLog(**checkpoint[1]), parts["best"]
