"""MI-Zero (Lu et al. 2023): a slide's class from its patches' likeness to class prompts."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from recap_lib.mil.bags import Bag
from recap_lib.mil.fitted import Fitted
from recap_lib.tasks import Task

TEMPLATES = (
    "an H&E image of {}.",
    "a histopathology slide showing {}.",
    "a photomicrograph of {}.",
    "{} is present.",
)
SHARPNESS = 100.0  # CLIP's scale from cosines to logits


class MiZero(Fitted):
    """A class's logit is the mean of its `top_k` highest cosines with the patches."""

    reads = ("patches", "class_prompts")

    @classmethod
    def fit(
        cls,
        task: Task,
        training: Sequence[Bag],
        validation: Sequence[Bag],
        class_prompts: Sequence[np.ndarray] = (),
        top_k: int = 10,
        **_: Any,
    ) -> Self:
        """Nothing is learned. `class_prompts` has each class's pooled vectors [prompts, D]."""
        directions = np.stack([_unit(_unit(vectors).mean(0)) for vectors in class_prompts])
        return cls(task, {"classes": directions}, {"top_k": top_k})

    def logits(self, bags: Sequence[Bag]) -> np.ndarray:
        cosines = (_unit(bag.read_features()) @ self.weights["classes"].T for bag in bags)
        top = (np.sort(by_patch, 0)[-self.details["top_k"] :] for by_patch in cosines)
        return SHARPNESS * np.stack([highest.mean(0, dtype=np.float64) for highest in top])


def _unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)
