"""MI-Zero (Lu et al. 2023): a slide's class from its patches' likeness to class prompts."""

from collections.abc import Sequence

import numpy as np

TEMPLATES = (
    "an H&E image of {}.",
    "a histopathology slide showing {}.",
    "a photomicrograph of {}.",
    "{} is present.",
)
SHARPNESS = 100.0  # CLIP's own scale from cosines to logits


def _unit(x: np.ndarray) -> np.ndarray:
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


def class_vector(prompts: Sequence[np.ndarray]) -> np.ndarray:
    """One direction from the pooled vectors of a class's prompts."""
    return _unit(_unit(np.stack(prompts)).mean(0))


def slide_logits(patches: np.ndarray, classes: np.ndarray, top_k: int) -> np.ndarray:
    """For each row of `classes`, the mean of its `top_k` highest cosines with the patches."""
    return SHARPNESS * np.sort(_unit(patches) @ classes.T, 0)[-top_k:].mean(0, dtype=np.float64)
