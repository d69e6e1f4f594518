"""Panoptic quality, CIDEr-D and the inverse area."""

import numpy as np
import pytest

from recap_lib.arch.models.scores import cider, inverse_area, panoptic_quality
from recap_lib.arch.models.tasks import pixel_kinds, to_objects


def test_panoptic_quality_by_hand():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 3, 3]])
    predicted = np.array([[9, 9, 9, 0, 0, 4, 0, 7, 0, 0]])  # IoU 3/4; 1/2, which is no match; and 0
    assert panoptic_quality([(truth, predicted)]) == pytest.approx(0.75 / (1 + 2 / 2 + 2 / 2))
    assert panoptic_quality([(truth, truth * 5), (truth, truth * 0)]) == pytest.approx(3 / 4.5)
    touching = np.kron([[1, 2]], np.ones((6, 6), int))
    assert panoptic_quality([(touching, to_objects(pixel_kinds(touching)))]) == 1


def test_cider_equals_the_coco_evaluation_code():
    """The value is pycocoevalcap 1.2's for these sentences."""
    candidates = [
        "Nests of clear cells, beside fat.",
        "glands glands glands of cells",
        "a stroma with vessels",
        "sheets",
    ]
    references = [
        ["nests of clear cells beside fat"],
        ["glands of oncocytic cells in a dense stroma", "crowded glands of cells"],
        ["the stroma holds many small vessels", "a stroma with lymphocytes"],
        ["cords of clear cells"],
    ]
    assert cider(candidates, references) == pytest.approx(3.591019112072217)


def test_the_inverse_area_is_over_log_size():
    assert inverse_area([10, 100, 10_000], [0.2, 0.4, 1]) == pytest.approx(
        1 / ((0.3 + 2 * 0.7) / 3)
    )
