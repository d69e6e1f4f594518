"""Squares of stroma with something in it, and glands with their masks."""

from functools import cache

import cv2
import numpy as np

from recap_lib.demo.textures import LUMEN, MEMBRANE, NUCLEUS, lattice, texture

FINDINGS = ("fat", "vessels", "lymphocytes")
BLOOD = (205, 40, 50)


@cache
def finding(name: str) -> np.ndarray:
    """RGB, of the size and scale of `texture`."""
    random, image = np.random.default_rng(list(name.encode())), texture().copy()
    spacing, jitter = {"fat": (130, 10), "vessels": (190, 22), "lymphocytes": (34, 10)}[name]
    for centre in lattice(spacing, jitter, random):
        at, angle = centre.astype(int).tolist(), random.uniform(0, 180)
        if name == "fat":
            cv2.ellipse(image, at, random.integers(52, 64, 2).tolist(), angle, 0, 360, LUMEN, -1)
        elif name == "vessels":
            axes = random.integers(36, 66, 2).tolist()
            cv2.ellipse(image, at, axes, angle, 0, 360, BLOOD, -1)
            cv2.ellipse(image, at, axes, angle, 0, 360, MEMBRANE, 12)
        else:
            cv2.circle(image, at, int(random.integers(9, 13)), NUCLEUS, -1)
    return cv2.GaussianBlur(image, (0, 0), 1.2)


def draw_glands(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw a few glands on a square image. Returns their mask, with a number for each."""
    side, mask = len(image), np.zeros(image.shape[:2], np.uint8)
    for number, cell in enumerate(random.permutation(9)[: random.integers(2, 7)], 1):
        centre = (np.array(divmod(cell, 3)) + 0.5 + random.uniform(-0.1, 0.1, 2)) * side / 3
        axes, angle = random.uniform(0.09, 0.16, 2) * side, random.uniform(0, 180)
        for canvas, share, colour in (
            (mask, 1, number),
            (image, 1, MEMBRANE),
            (image, 0.55, LUMEN),
        ):
            cv2.ellipse(canvas, (centre.tolist(), (2 * share * axes).tolist(), angle), colour, -1)
    return mask
