"""The paper's augmentations (section 3.6). There are no flips: they would mirror the letters."""

import cv2
import numpy as np

from recap_lib.arch.data.pictures import Box
from recap_lib.params.captioning import Augment

CORNER = 0.25  # of each side: where a panel's letter is looked for


def resize(rgb: np.ndarray, side_px: int) -> np.ndarray:
    shrinks = min(rgb.shape[:2]) > side_px
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(rgb, (side_px, side_px), interpolation=method)


def find_letters(rgb: np.ndarray) -> Box | None:
    """The box around all small black or white marks in the corners, which may be letters.

    A false positive only makes the crops larger.
    """
    height, width = rgb.shape[:2]
    brightest, darkest = rgb.max(2), rgb.min(2)
    grey, boxes = brightest - darkest < 40, []
    for ink in (grey & (brightest < 110), grey & (darkest > 235)):
        stats = cv2.connectedComponentsWithStats(ink.astype(np.uint8))[2][1:]
        x, y, w, h, area = stats.T
        in_corner = (x + w < CORNER * width) | (x > (1 - CORNER) * width)
        in_corner &= (y + h < CORNER * height) | (y > (1 - CORNER) * height)
        letter_sized = (h >= max(4, 0.025 * min(height, width))) & (w < 1.6 * h)
        thin = (area < 0.75 * w * h) | (3 * w < h)
        boxes += np.stack([x, y, x + w, y + h], 1)[in_corner & letter_sized & thin].tolist()
    if not boxes:
        return None
    (left, top, _, _), (_, _, right, bottom) = np.min(boxes, 0), np.max(boxes, 0)
    return int(left), int(top), int(right), int(bottom)


def random_crop(
    shape: tuple[int, ...], min_share: float, keep: Box | None, random: np.random.Generator
) -> Box:
    """A box of at least `min_share` of the area, about as wide as tall, that contains `keep`."""
    share, aspect = random.uniform(min_share, 1), np.exp(random.uniform(-1, 1) * np.log(4 / 3))
    width_share = float(np.clip(np.sqrt(share * aspect * shape[0] / shape[1]), share, 1))
    starts, ends = [], []
    sides = (shape[1], width_share), (shape[0], share / width_share)
    for axis, (size, side_share) in enumerate(sides):
        low, high = (keep[axis], keep[axis + 2]) if keep else (size, 0)
        length = min(size, max(int(np.ceil(size * side_share)), high - low))
        starts.append(int(random.integers(max(0, high - length), min(low, size - length) + 1)))
        ends.append(starts[-1] + length)
    return starts[0], starts[1], ends[0], ends[1]


def augment(
    rgb: np.ndarray, side_px: int, settings: Augment, keep: Box | None, random: np.random.Generator
) -> np.ndarray:
    """Crop, resize, jitter the colours, add noise, and compress. uint8 [S, S, 3]."""
    left, top, right, bottom = random_crop(rgb.shape, settings.min_crop, keep, random)
    view = resize(rgb[top:bottom, left:right], side_px)
    if random.random() < 0.8:
        view = _jitter(view, settings, random)
    if random.random() < settings.noise:
        noise = random.standard_normal(view.shape, np.float32) * random.uniform(0, 12)
        view = (view + noise).clip(0, 255).astype(np.uint8)
    if random.random() < settings.noise:
        speckled = random.random(view.shape[:2]) < random.uniform(0, 0.01)
        view[speckled] = 255 * random.integers(0, 2, (speckled.sum(), 1))
    if random.random() < settings.jpeg:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 95))]
        view = cv2.imdecode(cv2.imencode(".jpg", view, quality)[1], cv2.IMREAD_COLOR)
    return view


def _jitter(rgb: np.ndarray, settings: Augment, random: np.random.Generator) -> np.ndarray:
    """Brightness, contrast, saturation and hue are each linear in RGB, so they make one matrix."""
    brightness, contrast, saturation = random.uniform(1 - settings.jitter, 1 + settings.jitter, 3)
    angle, grey = 2 * np.pi * random.uniform(-settings.hue, settings.hue), np.full((3, 3), 1 / 3)
    cross_with_grey = np.cross(np.eye(3), np.ones(3)) / np.sqrt(3)
    colour = np.cos(angle) * (np.eye(3) - grey) + np.sin(angle) * cross_with_grey
    offset = np.full((3, 1), (1 - contrast) * np.mean(cv2.mean(rgb)[:3]))
    return cv2.transform(
        rgb, brightness * np.hstack([contrast * (grey + saturation * colour), offset])
    )
