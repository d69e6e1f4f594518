"""ARCH's Fig. 6: training in a subspace. benchmarks/arch_learning.py trains for longer."""

import pandas as pd
import torch
from captioned import checked

from recap_lib.arch.models.batches import Loader
from recap_lib.arch.models.fastfood import Fastfood
from recap_lib.arch.models.subspace import model_for, train_in_subspace
from recap_lib.arch.models.training import validate
from recap_lib.arch.steps.dimension import dimension_summary, dimension_warnings
from recap_lib.params.captioning import Backbone, Subspace

NETWORK = Backbone(image_px=32, channels=4)


def weights(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()]).cpu()


def test_subspace_training_stays_in_its_subspace(caption_study):
    model = model_for(checked(caption_study())["stroma"].data, NETWORK, None, 0)
    start = weights(model)
    train_in_subspace(model, 2, Subspace(network=NETWORK, wraps="all", steps=3, batch_images=8), 0)
    move = weights(model) - start
    basis = torch.stack([Fastfood(len(move), 2, 0)(axis) for axis in torch.eye(2)], 1)
    assert move.norm() > 0.1
    assert (basis @ torch.linalg.lstsq(basis, move).solution - move).norm() < 1e-3


def test_segmentation_learns(caption_study):
    model = model_for(checked(caption_study())["glands"].data, NETWORK, None, 0)
    (before,) = validate(model, Loader(32), 8)
    settings = Subspace(network=NETWORK, steps=20, batch_images=4, learning_rate=0.01)
    train_in_subspace(model, None, settings, 0)
    assert validate(model, Loader(32), 8)[0] < 0.9 * before


def test_a_curve_is_doubted_if_its_network_does_not_look():
    rows = [("a", 2, 0.5, None), ("a", 4, 0.85, None), ("a", None, 0.9, 0.3)]
    rows += [("b", 2, 1, None), ("b", 4, 1, None), ("b", None, 2.1, 2)]
    curves = pd.DataFrame(rows, columns=["dataset", "size", "score", "shuffled"])
    curves = curves.astype({"size": "Int64"}).assign(task="t")
    (warning,) = dimension_warnings(curves)
    assert "b scores" in warning
    assert dimension_summary(curves)["size for 90%"].tolist() == ["4", "over 4"]
