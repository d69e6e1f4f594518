"""What a model and its first training step must get right, with the remedy where it does not."""

from collections.abc import Sequence

import torch
from torch import Tensor

from recap_lib.core.devices import forked_rng
from recap_lib.core.errors import RecapError, format_list
from recap_lib.mil.bags import Bag, Batch
from recap_lib.mil.model import Model, Output

NOT_FINITE = (
    "Padding is the usual cause: leave out the places where batch.mask is false, before a mean, "
    "a softmax or a logarithm."
)


def check_names(model: Model) -> None:
    """A layer named as one of `Model`'s attributes would be hidden by it, or overwritten."""
    layers = dict(model.named_children()) | dict(model.named_parameters(recurse=False))
    ours = {*dir(Model)} - {*dir(torch.nn.Module)}
    ours |= {
        n for n in ("patch_scale", "token_scale") if not isinstance(layers[n], torch.nn.Identity)
    }
    if taken := sorted(ours & {*layers, *vars(model)}):
        raise RecapError(
            f"{type(model).__name__} sets self.{taken[0]}, a name that Model uses. Rename it. To "
            "declare `reads`, set it in the body of the class."
        )


def check_alone(model: Model, bags: Sequence[Bag], outputs: int) -> list[str]:
    """Check a batch of one, and note if a bag's logits depend on what else is in its batch."""
    small, large = (pick(bags, key=lambda bag: bag.size) for pick in (min, max))
    with torch.no_grad(), forked_rng():
        batch = model.eval().standardise(small)
        check_output(model, batch, alone := model(small), outputs)
        if torch.allclose(alone.logits[0], model([small, large]).logits[0], 1e-3, 1e-3):
            return []
    return [
        f"{type(model).__name__} gives a bag other logits in a batch than alone, so a patient's "
        "prediction depends on chance. Leave out the padding with batch.mask, reduce over patches "
        "and not over bags, and use dropout only if self.training."
    ]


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
    if model.training and not output.logits.requires_grad:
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
            f"{format_list(broken)}. {NOT_FINITE}"
        )
