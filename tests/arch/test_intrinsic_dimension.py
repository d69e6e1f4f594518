"""ARCH's Fig. 6: training in a subspace."""

import pytest
import torch

from recap_lib import arch
from recap_lib.arch.data import checked
from recap_lib.captioning.fastfood import Fastfood
from recap_lib.captioning.subspace import held_out_score, model_for, train_in_subspace
from recap_lib.params.captioning import Network, Subspace

pytestmark = pytest.mark.slow


def test_subspace_training_stays_in_its_subspace_and_more_room_scores_higher(caption_study):
    data, network = checked(caption_study())["stroma"].data, Network(image_px=32, channels=8)
    settings, scores = Subspace(network=network, wraps="all", steps=80, batch_images=16), []
    for size in (2000, 2):
        model = model_for(data, network, None, 0)
        start = torch.cat([weight.detach().flatten() for weight in model.parameters()]).cpu()
        train_in_subspace(model, size, settings, 0)
        scores.append(held_out_score(model, 32))
    move = torch.cat([weight.detach().flatten() for weight in model.parameters()]).cpu() - start
    basis = torch.stack([Fastfood(len(move), 2, 0)(axis) for axis in torch.eye(2)], 1)
    assert move.norm() > 0.1
    assert (basis @ torch.linalg.lstsq(basis, move).solution - move).norm() < 1e-3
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
    (warning,) = arch.dimension_warnings(curves)
    assert "bags scores" in warning
