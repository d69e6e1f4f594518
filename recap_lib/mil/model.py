"""What a model is: a torch module from a batch of bags to logits."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from recap_lib.core.errors import RecapError, no_such
from recap_lib.mil.bags import Bag, Batch, mean_and_std
from recap_lib.mil.design import Design, apply_design
from recap_lib.params import Recap

REPORT_INPUTS = ("tokens", "prompt_vector", "words")
INPUTS = ("patches", *REPORT_INPUTS, "covariates", "class_prompts")


@dataclass(frozen=True)
class Output:
    """What `forward` returns. Only the logits are required."""

    logits: Tensor  # [B, outputs]
    attention: Tensor | None = None  # [B, N]: each patch's score, on any scale
    embedding: Tensor | None = None  # [B, W]: the slide vector; without it, the logits stand in
    extra_loss: Tensor | None = None  # a scalar, added to the task's loss in training
    weights: Tensor | None = None  # [B, N]: each patch's share of the slide vector
    kept: Tensor | None = None  # [B, N], for a model that drops patches
    steering: Tensor | None = None  # [B, N]: the part of `attention` that came from the report


class Method:
    """What a model declares about itself, whether or not it is a network."""

    reads: ClassVar[tuple[str, ...]] = ("patches",)  # any of INPUTS
    scores_patches: ClassVar[bool] = True  # whether its attention is worth a heatmap
    is_steered: ClassVar[bool] = False  # whether it gives `Output.steering`
    is_taught: ClassVar[bool] = False  # whether other patients' reports teach it first
    joins: ClassVar[tuple[str, ...]] = ()  # built-in models that are fitted first, and joined
    without_reports: ClassVar["type[Method] | None"] = None  # what runs where none may be read

    @classmethod
    def needs_whole_bags(cls, recap: Recap) -> str:
        """Why it cannot be trained under `train.patches`; "" if it can."""
        return ""

    @classmethod
    def reads_any(cls, *inputs: str) -> bool:
        return any(name in cls.reads for name in inputs)

    @classmethod
    def reads_report(cls) -> bool:
        return cls.reads_any(*REPORT_INPUTS)

    @classmethod
    def reads_tokens(cls) -> bool:
        """Whether it needs the text encoder."""
        return cls.reads_any("tokens", "prompt_vector")


class Standardise(nn.Module):
    """Centres and scales each feature by the training fold's statistics."""

    mean: Tensor
    std: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("std", torch.ones(dim))

    def fit(self, arrays: Iterable[np.ndarray]) -> Self:
        mean, std = mean_and_std(arrays)
        self.mean.copy_(torch.from_numpy(mean).float())
        self.std.copy_(torch.from_numpy(std).float())
        return self

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).div_(self.std)


class Model(Method, nn.Module):
    """Subclass this, with `__init__(self, features, outputs)` and `forward(self, batch)`.

    `__init__` may also ask, by a parameter without a default, for `tokens` or `covariates` (their
    width), `classes` (their number), or the settings `width`, `dropout` and `recap`.

    Call a model on a bag, a list of bags or a batch. It standardises them as it did its training
    patients, and hands `forward` the batch.
    """

    reads_padding: ClassVar[bool] = (
        True  # whether it reads `batch.features`, whose padding takes memory
    )
    logit_offset: Tensor | None
    covariate_design: Design | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        declared = [cls.reads] if isinstance(cls.reads, str) else list(cls.reads)
        for name in sorted({*declared} - {*INPUTS[:-1]}):
            raise no_such(f"input for {cls.__name__} to read named", name, INPUTS[:-1])
        if "tokens" in cls.asks_for() and "prompt_vector" not in declared:
            declared.append("tokens")
        if "covariates" in cls.asks_for():
            declared.append("covariates")
        cls.reads = tuple(dict.fromkeys(["patches", *declared]))

    def __init__(self) -> None:
        super().__init__()
        self.patch_scale: nn.Module = nn.Identity()
        self.token_scale: nn.Module = nn.Identity()
        self.register_buffer("logit_offset", None)

    @classmethod
    def asks_for(cls) -> list[str]:
        """The required parameters of `__init__` after `features` and `outputs`."""
        parameters = list(inspect.signature(cls.__init__).parameters.values())[3:]
        return [
            parameter.name
            for parameter in parameters
            if parameter.default is parameter.empty and not parameter.kind.name.startswith("VAR_")
        ]

    @classmethod
    def recap_settings(cls, settings: Recap) -> Recap | None:
        """The `recap` that it is built with. Only a change to this trains it again."""
        return settings if "recap" in cls.asks_for() else None

    def start_from(self, prior: Tensor) -> None:
        """Before training: make the first logits lie near `prior` [outputs]."""
        self.logit_offset = prior

    def total_loss(self, prediction_loss: Tensor, extra_loss: Tensor) -> Tensor:
        return prediction_loss + extra_loss

    def report_vectors(self, bags: Sequence[Bag]) -> Tensor | None:
        """[R, W], for a model whose loss compares a bag with other patients' reports."""
        return None

    def explain_tokens(self, batch: Batch, output: Output) -> tuple[Tensor, Tensor] | None:
        """For a batch of one: each token's weight [T], and its map over the patches [T, N]."""
        return None

    def standardise(self, given: Bag | Sequence[Bag] | Batch) -> Batch:
        """The batch that `forward` gets."""
        if not isinstance(given, Batch):
            bags = [given] if isinstance(given, Bag) else given
            if not all(isinstance(bag, Bag) for bag in bags):
                raise RecapError("A model takes bags. Make one of a tensor with Bag.of(features).")
            if not self.reads_tokens():  # so no text encoder is loaded
                bags = [replace(bag, read_tokens=None) for bag in bags]
            device = next(self.parameters(), torch.empty(0)).device
            given = Batch.of(bags, device, targets=self.training)
        patches, tokens = given.patches, given.token_rows
        if tokens is not None and self.reads_tokens():
            tokens = replace(tokens, values=self.token_scale(tokens.values))
        patches = replace(patches, values=self.patch_scale(patches.values))
        if self.covariate_design is not None:
            columns = apply_design(self.covariate_design, given.covariate_rows)
            given = replace(given, covariates=patches.values.new_tensor(columns))
        return replace(given, patches=patches, token_rows=tokens)

    def __call__(self, given: Bag | Sequence[Bag] | Batch) -> Output:
        output: Any = super().__call__(self.standardise(given))
        if isinstance(output, Tensor):
            output = Output(output)
        if not isinstance(output, Output) or not isinstance(output.logits, Tensor):
            raise RecapError(
                f"{type(self).__name__}.forward returned no logits, but a "
                f"{type(getattr(output, 'logits', output)).__name__}. Return Output(logits), "
                "with a tensor [bags, outputs]."
            )
        if self.logit_offset is not None and output.logits.shape[-1:] == self.logit_offset.shape:
            return replace(output, logits=output.logits + self.logit_offset)
        return output
