"""Squares of H&E-like tissue, drawn at 0.25 micrometres per pixel."""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

SIDE_PX = 2048
CELL_PX = 22  # a tumour cell's radius
ARCHITECTURES = ("nests", "glands", "cords", "sheets")
CYTOPLASM = {"clear": (243, 228, 240), "oncocytic": (219, 96, 140)}
STROMA, LUMEN, MEMBRANE, NUCLEUS = (236, 176, 204), (244, 238, 244), (186, 104, 158), (74, 44, 122)
FINDINGS, BLOOD = ("fat", "vessels", "lymphocytes"), (205, 40, 50)


@cache
def texture(architecture: str | None = None, cell_type: str | None = None) -> np.ndarray:
    """RGB [SIDE_PX, SIDE_PX, 3]: a lesion, or stroma alone. The same on every call."""
    random = np.random.default_rng(list(f"{architecture} {cell_type}".encode()))
    image = _stroma(random)
    if architecture and cell_type:
        cells = [(int(x), int(y)) for x, y in _cell_centres(architecture, image, random)]
        for centre in cells:
            colour = np.add(CYTOPLASM[cell_type], random.normal(0, 5)).tolist()
            axes, angle = random.integers(CELL_PX, CELL_PX + 6, 2).tolist(), random.uniform(0, 180)
            cv2.ellipse(image, centre, axes, angle, 0, 360, colour, -1)
            cv2.ellipse(image, centre, axes, angle, 0, 360, MEMBRANE, 2)
        for centre in cells:
            axes, angle = random.integers(8, 13, 2).tolist(), random.uniform(0, 180)
            cv2.ellipse(image, centre, axes, angle, 0, 360, _nuclear_colour(random), -1)
    grain = cv2.GaussianBlur(random.normal(0, 14, image.shape[:2]).astype(np.float32), (0, 0), 1.2)
    planes = cv2.split(cv2.GaussianBlur(image, (0, 0), 1.2))
    return cv2.merge([np.clip(plane + grain, 0, 255).astype(np.uint8) for plane in planes])


@cache
def finding(name: str) -> np.ndarray:
    """Stroma with one of FINDINGS in it, at the size and scale of `texture`."""
    random, image = np.random.default_rng(list(name.encode())), texture().copy()
    spacing, jitter = {"fat": (130, 10), "vessels": (190, 22), "lymphocytes": (34, 10)}[name]
    for centre in _lattice(spacing, jitter, random):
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


@cache
def texture_at(mpp: float, *name: str) -> np.ndarray:
    """Stroma, a finding, or an architecture of a cell type, at 0.25 `mpp` or coarser."""
    whole, scale = finding(*name) if len(name) == 1 else texture(*name), 0.25 / mpp
    if scale == 1:
        return whole
    return cv2.resize(whole, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def draw_glands(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw a few glands on a square image. Returns their mask, with a number for each."""
    side, mask = len(image), np.zeros(image.shape[:2], np.uint8)
    for number, cell in enumerate(random.permutation(9)[: random.integers(2, 7)], 1):
        centre = (np.array(divmod(cell, 3)) + 0.5 + random.uniform(-0.1, 0.1, 2)) * side / 3
        axes, angle = random.uniform(0.09, 0.16, 2) * side, random.uniform(0, 180)
        layers = (mask, 1, number), (image, 1, MEMBRANE), (image, 0.55, LUMEN)
        for canvas, share, colour in layers:
            cv2.ellipse(canvas, (centre.tolist(), (2 * share * axes).tolist(), angle), colour, -1)
    return mask


def _stroma(random: np.random.Generator) -> np.ndarray:
    """Wavy collagen with scattered fibroblasts."""
    image = np.full((SIDE_PX, SIDE_PX, 3), STROMA, np.uint8)
    along = np.linspace(0, 1, 8)
    for x, y in random.uniform(0, SIDE_PX, (5000, 2)):
        angle = np.sin(x / 400) + np.cos(y / 300) + random.normal(0, 0.15)
        fibre = np.outer(along, [np.cos(angle), np.sin(angle)]) * random.uniform(60, 200) + (x, y)
        fibre += 5 * np.sin(9 * along + x)[:, None]
        colour = (np.add(STROMA, random.normal(0, 1) * np.array([7, 22, 14]))).tolist()
        cv2.polylines(image, [fibre.astype(np.int32)], False, colour, int(random.integers(2, 7)))
        if random.random() < 0.08:
            colour = _nuclear_colour(random)
            cv2.ellipse(image, (int(x), int(y)), [16, 4], np.degrees(angle), 0, 360, colour, -1)
    return image


def _nuclear_colour(random: np.random.Generator) -> list[float]:
    return np.add(NUCLEUS, random.normal(0, 12)).tolist()


def _lattice(step: float, jitter: float, random: np.random.Generator) -> Iterator[np.ndarray]:
    for row, y in enumerate(np.arange(0, SIDE_PX + step, step * 0.87)):
        for x in np.arange(-(row % 2) * step / 2, SIDE_PX + step, step):
            yield np.array([x, y]) + random.normal(0, jitter, 2)


def _ring(centre: np.ndarray, radius: float, random: np.random.Generator) -> np.ndarray:
    turns = np.linspace(0, 2 * np.pi, max(1, round(radius / 6.4)), endpoint=False) + random.random()
    return centre + radius * np.stack([np.cos(turns), np.sin(turns)], 1)


def _cell_centres(
    architecture: str, image: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Where the cells go. For glands, this also clears each lumen in `image`."""
    if architecture == "sheets":
        yield from _lattice(42, 5, random)
    elif architecture == "cords":
        for y in range(-100, SIDE_PX + 100, 105):
            for x in range(0, SIDE_PX, 38):
                yield np.array([x, y + 35 * np.sin(x / 170 + y / 500)]) + random.normal(0, 2, 2)
    elif architecture == "nests":
        for centre in _lattice(235, 12, random):
            for radius in (0, 38, 74):
                yield from _ring(centre, radius, random)
    else:
        for centre in _lattice(250, 10, random):
            radius = int(random.integers(72, 95))
            cv2.circle(image, centre.astype(int).tolist(), radius, LUMEN, -1)
            yield from _ring(centre, radius, random)
