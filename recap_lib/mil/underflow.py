"""In training, negligible weights and gradients count as 0.

Once a model is sure of itself, their products are subnormal numbers, on which a CPU's matrix
products are several times as slow. torch can flush those only on the calling thread.
"""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import hardshrink

NEGLIGIBLE = 1e-10


def softmax(scores: Tensor, dim: int) -> Tensor:
    if scores.requires_grad:
        floor = scores.detach().amax(dim, keepdim=True) + math.log(NEGLIGIBLE)
        scores = scores.masked_fill(scores < floor, -torch.inf)
    return scores.softmax(dim)


def drop_negligible_gradients(tensor: Tensor) -> None:
    if tensor.requires_grad:
        tensor.register_hook(partial(hardshrink, lambd=NEGLIGIBLE))
