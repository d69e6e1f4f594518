"""Contrastive predictive coding."""

import torch

from recap_lib.arch.data.dataset import Dataset
from recap_lib.arch.models.tasks import Contrasting


def test_cpc_crops_overlap_by_half_and_its_context_sees_no_lower_row():
    task = Contrasting(Dataset("d", "classes", ()), 4, 7).eval()
    image = torch.rand(1, 3, 256, 256)
    crops = task.inputs(image)
    assert len(crops) == 49 and torch.equal(crops[9], image[0, :, 32:96, 64:128])
    codes = torch.randn(1, 128, 7, 7)
    changed = codes.index_fill(2, torch.tensor([4]), 9)
    moved = (task.context(codes) != task.context(changed)).flatten(0, 1).any(0).any(1)
    assert moved.tolist() == [False] * 4 + [True] * 3
