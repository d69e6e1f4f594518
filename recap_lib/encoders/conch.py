"""CONCH (Lu et al. 2024), through its authors' package."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from recap_lib.core.errors import RecapError, format_list
from recap_lib.encoders.preprocessing import Preprocessing
from recap_lib.encoders.weights import cannot_load, import_extra, model_files, read_weights

INSTALL = "pip install git+https://github.com/mahmoodlab/CONCH.git"
CONTEXT = 127  # of 128 positions, the last is for the class token
MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
PREPROCESSING = Preprocessing(448, None, "bicubic", 1 / 255, MEAN, STD)


def _load(folder: Path) -> tuple[Any, Any]:
    package, weights = import_extra("conch.open_clip_custom", folder, INSTALL), read_weights(folder)
    try:
        model = package.create_model_from_pretrained(
            "conch_ViT-B-16", str(model_files(folder)[-1]), return_transform=False
        )
    except Exception as error:
        raise cannot_load(folder, "model", error) from error
    # The package would leave absent weights random, and say nothing.
    towers = {name for name in model.state_dict() if name.startswith(("visual.", "text."))}
    if missing := sorted(towers - {name.removeprefix("module.") for name in weights}):
        raise RecapError(
            f"The encoder in {folder} lacks {format_list(missing, 3)}. Download it again."
        )
    return model.eval().requires_grad_(False), package


class ConchImage(nn.Module):
    """Its authors use the unprojected features for MIL, and the projected ones to match text."""

    def __init__(self, folder: Path, *, projected: bool) -> None:
        super().__init__()
        self.model, self.projected = _load(folder)[0], projected

    def forward(self, x: Tensor) -> Tensor:
        return self.model.encode_image(x, normalize=False, proj_contrast=self.projected)


class ConchText(nn.Module):
    """The package's own `tokenize` is not used: it needs transformers 4."""

    context = CONTEXT

    def __init__(self, folder: Path) -> None:
        super().__init__()
        model, package = _load(folder)
        self.text, self.tokenizer = model.text, package.get_tokenizer()

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        padded = nn.functional.pad(ids, (0, CONTEXT - len(ids)), value=self.tokenizer.pad_token_id)
        pooled, tokens = self.text(padded[None])
        return torch.mm(
            self.text.ln_final(tokens[0, : len(ids)]), self.text.text_projection
        ), pooled
