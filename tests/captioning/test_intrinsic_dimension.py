"""ARCH's Fig. 6: subspace training, and its three scores."""

import numpy as np
import pytest
import scipy.linalg
import torch

from recap_lib import arch
from recap_lib.arch.data import checked
from recap_lib.captioning.fastfood import Fastfood
from recap_lib.captioning.scores import cider, inverse_area, panoptic_quality
from recap_lib.captioning.segmenting import pixel_kinds, to_objects
from recap_lib.captioning.subspace import held_out_score, model_for, train_in_subspace
from recap_lib.params.captioning import Network, Subspace


@pytest.mark.parametrize(("outputs", "inputs"), [(2500, 7), (3000, 1500)])
def test_fastfood_equals_its_dense_matrix(outputs, inputs):
    own = Fastfood(outputs, inputs, 0)
    h = scipy.linalg.hadamard(own.signs.shape[1]).astype(np.float32)
    blocks = zip(own.gaussians.numpy(), own.order.numpy(), own.signs.numpy(), strict=True)
    dense = np.vstack([(h * g) @ (h * b)[p][:, :inputs] for g, p, b in blocks])[:outputs]
    theta, pull = torch.randn(inputs, requires_grad=True), torch.randn(outputs)
    np.testing.assert_allclose(own(theta).detach(), dense @ theta.detach().numpy(), atol=1e-4)
    own(theta).backward(pull)
    np.testing.assert_allclose(theta.grad, dense.T @ pull.numpy(), atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(dense, axis=0), 1, atol=0.1)


def test_subspace_training_stays_in_its_subspace_and_more_room_scores_higher(caption_study):
    data, network = checked(caption_study())["stroma"].data, Network(image_px=32, channels=8)
    own, scores = Subspace(network=network, wraps="all", steps=80, batch_images=16), []
    for size in (2000, 2):
        model = model_for(data, network, None, 0)
        start = torch.cat([weight.detach().flatten() for weight in model.parameters()]).cpu()
        train_in_subspace(model, size, own, 0)
        scores.append(held_out_score(model, 32))
    move = torch.cat([weight.detach().flatten() for weight in model.parameters()]).cpu() - start
    basis = torch.stack([Fastfood(len(move), 2, 0)(axis) for axis in torch.eye(2)], 1)
    assert (
        move.norm() > 0.1
        and (basis @ torch.linalg.lstsq(basis, move).solution - move).norm() < 1e-3
    )
    assert scores[0] > scores[1] + 0.2


def test_segmentation_learns_to_find_glands(caption_study):
    network = Network(image_px=64, channels=8)
    model = model_for(checked(caption_study())["glands"].data, network, None, 0)
    assert held_out_score(model, 32) < 0.05
    train_in_subspace(model, None, Subspace(network=network, steps=100, batch_images=8), 0)
    assert held_out_score(model, 32) > 0.5 > 2 * held_out_score(model, 32, shuffled=True)


def test_a_curve_is_doubted_if_its_network_does_not_look(caption_study):
    small = {"sizes": [2, 4], "network": {"image_px": 32, "channels": 8}, "batch_images": 16}
    curves = arch.dimension_curves(
        caption_study(dimension=small | {"steps": 40, "datasets": ["stroma", "bags"]})
    )
    free = curves[curves["size"].isna()].set_index("dataset")
    assert free.at["stroma", "shuffled"] == pytest.approx(1 / 3, abs=0.15)
    (doubt,) = arch.dimension_warnings(curves)
    assert "bags scores" in doubt


def test_panoptic_quality_by_hand():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 3, 3]])
    found = np.array([[9, 9, 9, 0, 0, 4, 0, 7, 0, 0]])  # IoU 3/4; 1/2, which is no match; and 0
    assert panoptic_quality([(truth, found)]) == pytest.approx(0.75 / (1 + 2 / 2 + 2 / 2))
    assert panoptic_quality([(truth, truth * 5), (truth, truth * 0)]) == pytest.approx(3 / 4.5)
    touching = np.kron([[1, 2]], np.ones((6, 6), int))
    assert panoptic_quality([(touching, to_objects(pixel_kinds(touching)))]) == 1


def test_cider_equals_the_coco_evaluation_code():
    """The value is pycocoevalcap 1.2's for these sentences."""
    said = [
        "Nests of clear cells, beside fat.",
        "glands glands glands of cells",
        "a stroma with vessels",
        "sheets",
    ]
    truth = [
        ["nests of clear cells beside fat"],
        ["glands of oncocytic cells in a dense stroma", "crowded glands of cells"],
        ["the stroma holds many small vessels", "a stroma with lymphocytes"],
        ["cords of clear cells"],
    ]
    assert cider(said, truth) == pytest.approx(3.591019112072217)


def test_the_inverse_area_is_over_log_size():
    assert inverse_area([10, 100, 10_000], [0.2, 0.4, 1]) == pytest.approx(
        1 / ((0.3 + 2 * 0.7) / 3)
    )
