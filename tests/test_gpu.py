"""What only a real GPU can show. Without one, these tests skip."""

import copy

import numpy as np
import pytest
import torch

import recap_lib as rl
from recap_lib.core import devices
from recap_lib.encoders.image import TorchEncoder
from recap_lib.encoders.image_models import load_image_model
from recap_lib.mil.training import outputs, train
from recap_lib.names import MODELS
from recap_lib.params import Fit, Recap
from recap_lib.steps.data.models import model_named
from recap_lib.tasks.subtype import Subtype

pytestmark = pytest.mark.skipif(devices.best_device().type != "cuda", reason="there is no GPU")
NETWORKS = [name for name in MODELS if issubclass(model_named(name), rl.Model)]


@pytest.mark.filterwarnings("error:.*deterministic")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_seed_gives_the_same_weights_twice_and_they_predict_alike_on_the_cpu(name):
    random = np.random.default_rng(0)
    bags = [
        rl.Bag.of(random.normal(i % 2 / 9, 1, (size, 32)), i % 2, random.normal(size=(9, 16)))
        for i, size in enumerate([*random.integers(5, 300, 39), 700])
    ]
    settings = Fit(steps=3, batch_size=40, width=64), Recap()
    first, second = (
        train(model_named(name), Subtype("ab"), bags, bags, *settings, seed=0) for _ in range(2)
    )
    np.testing.assert_equal(first.weights, second.weights)
    assert next(first.network.parameters()).is_cuda
    on_cpu = outputs(copy.deepcopy(first.network).cpu(), bags)
    expected = torch.cat([output.logits for output in on_cpu])
    np.testing.assert_allclose(first.logits(bags), expected, atol=1e-4)


def test_a_batch_that_the_card_cannot_hold_is_halved(tiny_clip):
    model, device = load_image_model(tiny_clip), devices.best_device()
    pixels = np.random.default_rng(0).integers(256, size=(128, 64, 64, 3), dtype=np.uint8)
    sizes = []

    def hungry(_, inputs):
        sizes.append(len(inputs[0]))
        torch.empty(sizes[-1], 2**24, dtype=torch.uint8, device=device)

    expected = TorchEncoder(model, device)(pixels)
    model.network.register_forward_pre_hook(hungry)  # 16 MiB a patch
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved(device) + 48 * 2**24
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info(device)[1], device)
    try:
        features = TorchEncoder(model, device)(pixels)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)
    assert sizes == [128, 64, 32, 32, 32, 32]
    np.testing.assert_allclose(features, expected, atol=1e-4)
