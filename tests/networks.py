"""Small built-in networks, and random bags for them."""

import numpy as np
import torch

from recap_lib.mil.bags import Bag
from recap_lib.mil.training import build
from recap_lib.params import Fit, Recap
from recap_lib.steps.data.models import model_named
from recap_lib.tasks.subtype import Subtype

THREE = Subtype("abc")
ORDERLESS = ["mean", "abmil", "clam_sb", "dsmil", "image_top_k", "vision_language"]
ORDERLESS += ["recap", "recap_plus"]


def network(model, dims=(6, 5), **recap):
    torch.manual_seed(0)
    model = model_named(model) if isinstance(model, str) else model
    built = build(model, *dims, THREE, Fit(width=8), Recap(**recap))
    if model.is_steered:
        built.gate.data.fill_(0.01)  # b = 1
    return built.eval()


def bag(patches, tokens=4, seed=0, dims=(6, 5)):
    random = np.random.default_rng(seed)
    return Bag.of(
        random.normal(size=(patches, dims[0])), seed % 3, random.normal(size=(tokens, dims[1]))
    )


def cos(a, b):
    return a @ b / (a.norm() * b.norm())
