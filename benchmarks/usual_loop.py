"""The baseline: one `read_region` a patch, PIL transforms, a DataLoader, the eager fp32 model."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import openslide
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from transformers import AutoModel

from recap_lib.encoders.preprocessing import Preprocessing

CPU = torch.device("cpu")


class PatchDataset(Dataset):
    """A finer scan is resized once, straight to the model's size, which is the quickest way."""

    def __init__(self, path: Path, coords: np.ndarray, side: int, recipe: Preprocessing) -> None:
        self.slide, self.coords = openslide.OpenSlide(path), coords.tolist()
        self.side, self.recipe = side, recipe
        self.mean, self.std = (
            torch.tensor(values)[:, None, None] for values in (recipe.mean, recipe.std)
        )

    def __len__(self) -> int:
        return len(self.coords)

    def __getitem__(self, i: int) -> Tensor:
        image = self.slide.read_region(self.coords[i], 0, (self.side, self.side)).convert("RGB")
        size, crop = self.recipe.resize_px, self.recipe.crop_px or self.recipe.resize_px
        image = image.resize((size, size), Image.Resampling[self.recipe.interpolation.upper()])
        if margin := (size - crop) // 2:
            image = image.crop((margin, margin, margin + crop, margin + crop))
        x = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous()
        return x.float().div_(255).sub_(self.mean).div_(self.std)


def eager_model(folder: Path, device: torch.device = CPU) -> Callable[[Tensor], Tensor]:
    """A CLIP model or a ViT, as transformers runs it."""
    model = AutoModel.from_pretrained(folder).to(device).eval()
    if hasattr(model, "get_image_features"):
        return lambda x: model.get_image_features(pixel_values=x).pooler_output
    return lambda x: model(pixel_values=x).last_hidden_state[:, 0]


@torch.inference_mode()
def embed(
    model: Callable[[Tensor], Tensor],
    patches: PatchDataset,
    workers: int,
    threads: int,
    batch: int,
    device: torch.device = CPU,
) -> np.ndarray:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    loader = DataLoader(patches, batch, num_workers=workers, pin_memory=device.type == "cuda")
    features = torch.cat([model(x.to(device, non_blocking=True)).cpu() for x in loader])
    torch.set_num_threads(before)
    return features.numpy()
