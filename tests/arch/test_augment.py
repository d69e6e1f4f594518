"""Crops that keep a panel's letter, and colour augmentation."""

import cv2
import numpy as np
import pytest

from recap_lib.arch.models.augment import augment, find_letters, random_crop
from recap_lib.demo.textures import texture
from recap_lib.params.captioning import Augment


@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255)])
@pytest.mark.parametrize("corner", [(6, 26), (270, 26), (6, 190), (270, 190)])
def test_a_crop_keeps_the_panel_letter(corner, ink):
    rgb, drawn = texture("sheets", "oncocytic")[:200, :300].copy(), np.zeros((200, 300), np.uint8)
    assert find_letters(rgb) is None
    for canvas, colour in ((rgb, ink), (drawn, 255)):
        cv2.putText(canvas, "B", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.8, colour, 2)
    random, shares, letter = np.random.default_rng(0), [], find_letters(rgb)
    for _ in range(100):
        left, top, right, bottom = random_crop(rgb.shape, 0.2, letter, random)
        assert (drawn[top:bottom, left:right] == 255).sum() == (drawn == 255).sum()
        shares.append((right - left) * (bottom - top) / drawn.size)
    assert 0.2 <= min(shares) < 0.3 < 0.9 < max(shares) <= 1


def test_augmentation_at_no_strength_only_resizes():
    rgb = texture("nests", "clear")[:64, :64]
    settings = Augment(min_crop=1, jitter=0, hue=0, noise=0, jpeg=0)
    assert (augment(rgb, 64, settings, None, np.random.default_rng(0)) == rgb).all()
