"""What a model's first training step must get right, with the remedy where it does not."""

import torch
from torch import Tensor

from recap_lib.errors import RecapError, some
from recap_lib.mil.bags import Batch
from recap_lib.mil.model import Model, Output

NOT_FINITE = (
    "Padding is the usual cause: leave out the places where batch.mask is false, before a mean, "
    "a softmax or a logarithm."
)


def check_output(model: Model, batch: Batch, output: Output, outputs: int) -> None:
    name, (bags, patches) = type(model).__name__, batch.mask.shape
    width = getattr(output.embedding, "shape", (0,))[-1:]
    expected = {
        "logits": ((bags, outputs), "[bags, outputs]"),
        "attention": ((bags, patches), "[bags, patches]"),
        "embedding": ((bags, *width), "[bags, width]"),
        "extra_loss": ((), "a scalar"),
    }
    for field, (shape, meaning) in expected.items():
        if (tensor := getattr(output, field)) is None:
            continue
        if not isinstance(tensor, Tensor) or tensor.shape != shape:
            given = list(tensor.shape) if isinstance(tensor, Tensor) else type(tensor).__name__
            raise RecapError(
                f"{name} gave {field} of shape {given} at its first step. It must be {meaning}, "
                f"here {list(shape)}."
            )
        bad = tensor[batch.mask].isnan() if field == "attention" else ~tensor.isfinite()
        if bad.any():
            raise RecapError(f"{name} gave NaN or infinite {field} at its first step. {NOT_FINITE}")
    if not output.logits.requires_grad:
        raise RecapError(
            f"The logits of {name} depend on none of its parameters, so it cannot learn. Make its "
            "layers in __init__, and do not detach their output."
        )


def check_loss(loss: object) -> None:
    if not isinstance(loss, Tensor) or loss.shape != () or not loss.requires_grad:
        given = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
        raise RecapError(
            f"The loss gave {given} at the first step. It must take (logits, target), and return "
            "their mean loss as a scalar tensor that depends on the logits."
        )
    if not loss.isfinite():
        raise RecapError("The loss is NaN or infinite at the first step. Check its logarithms.")


def check_gradients(model: Model) -> None:
    broken = [
        name
        for name, parameter in model.named_parameters()
        if parameter.grad is not None and not torch.isfinite(parameter.grad).all()
    ]
    if broken:
        raise RecapError(
            f"{type(model).__name__} has NaN or infinite gradients at its first step, in "
            f"{some(broken)}. {NOT_FINITE}"
        )
