"""UNI, Virchow2 and CONCH, whose weights are gated: small models of their shape stand in."""

import json
import sys
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from making import tissue_image
from safetensors.torch import save_file
from transformers import AutoTokenizer

from recap_lib.encoders.image import load_image_encoder
from recap_lib.encoders.text import TextEncoder
from recap_lib.encoders.timm_models import IMAGENET, ClassAndMean
from recap_lib.encoders.weights import is_joint, locate
from recap_lib.errors import RecapError

PIXELS = np.stack([tissue_image()[y : y + 224, 200:424] for y in (150, 400)])
SMALL = {"embed_dim": 32, "depth": 2, "num_heads": 2}


def normalised(pixels, mean, std):
    return torch.tensor((pixels / 255 - mean) / std).float().permute(0, 3, 1, 2)


def save_timm(folder, model, architecture, **model_args):
    for weights in model.parameters():  # or the layer scale would hide the blocks
        weights.data.normal_(0, 0.2)
    recipe = {"input_size": [3, 224, 224], "mean": IMAGENET[0], "std": IMAGENET[1]}
    config = {"architecture": architecture, "model_args": model_args, "pretrained_cfg": recipe}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return folder


@torch.no_grad()
def test_uni_gives_its_class_token_with_the_layer_scale(tmp_path):
    timm = pytest.importorskip("timm", reason="the timm extra is not installed")
    name = "vit_large_patch16_224"
    model = timm.create_model(name, init_values=1e-5, num_classes=0, **SMALL).eval()
    features = load_image_encoder(save_timm(tmp_path, model, name, **SMALL))(PIXELS)
    np.testing.assert_allclose(features, model(normalised(PIXELS, *IMAGENET)), atol=1e-4)


@torch.no_grad()
def test_virchow2_joins_its_class_token_with_the_mean_of_its_patches(tmp_path):
    timm = pytest.importorskip("timm", reason="the timm extra is not installed")
    name, given = "vit_huge_patch14_224", {"init_values": 1e-5, "reg_tokens": 4, **SMALL}
    given |= {"mlp_ratio": 5.3375, "global_pool": "", "num_classes": 0}
    layers = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
    model = timm.create_model(name, **given, **layers).eval()
    features = load_image_encoder(save_timm(tmp_path, model, name, **given))(PIXELS)
    tokens = model(normalised(PIXELS, *IMAGENET))
    np.testing.assert_allclose(
        features, torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1), atol=1e-4
    )


def test_registers_stay_out_of_the_mean():
    model = torch.nn.Identity()
    model.num_prefix_tokens = 3
    assert ClassAndMean(model)(torch.arange(6.0).view(1, 6, 1)).tolist() == [[0, 4]]


def test_a_missing_extra_and_gated_weights_are_explained(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(RecapError, match=r"needs timm.*pip install"):
        load_image_encoder(save_timm(tmp_path, torch.nn.Linear(1, 1), "vit_large_patch16_224"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *args, **options: 1 / 0)
    with pytest.raises(RecapError, match=r"gated.*huggingface\.co/MahmoodLab/UNI.*hf auth login"):
        locate("MahmoodLab/UNI")


class Conch(torch.nn.Module):
    """The package's interface, as its source gives it."""

    class Text(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.ln_final = torch.nn.Embedding(200, 6), torch.nn.LayerNorm(6)
            self.text_projection = torch.nn.Parameter(torch.randn(6, 4))

        def forward(self, ids):
            assert ids.shape == (1, 127)
            return torch.full((1, 4), 7.0), self.embed(ids)

    def __init__(self):
        super().__init__()
        self.text, self.visual = self.Text(), torch.nn.Linear(3, 4)

    def encode_image(self, x, normalize=True, proj_contrast=True):
        assert x.shape[1:] == (3, 448, 448) and proj_contrast and not normalize
        return self.visual(x.mean((2, 3)))


@torch.no_grad()
def test_conch_gives_projected_patches_and_tokens(tmp_path, tiny_clip, monkeypatch):
    model, tokenizer = Conch(), AutoTokenizer.from_pretrained(tiny_clip)
    (tmp_path / "meta.yaml").touch()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(RecapError, match=r"needs conch.*github\.com/mahmoodlab/CONCH"):
        TextEncoder(locate(str(tmp_path)))
    package = SimpleNamespace(
        create_model_from_pretrained=lambda *args, **options: model, get_tokenizer=lambda: tokenizer
    )
    monkeypatch.setitem(sys.modules, "conch.open_clip_custom", package)
    assert is_joint(tmp_path)

    grey = np.full((1, 256, 256, 3), 51, np.uint8)
    x = normalised(grey, (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
    np.testing.assert_allclose(
        load_image_encoder(tmp_path)(grey), model.visual(x[..., 0, 0]), atol=1e-4
    )
    tokens, text = TextEncoder(tmp_path)("a b", 64), model.text
    rows = (
        text.ln_final(text.embed(torch.tensor(tokenizer("a b").input_ids))) @ text.text_projection
    )
    np.testing.assert_allclose(tokens.features, rows, atol=1e-6)
    assert tokens.pooled.tolist() == [7] * 4

    torch.save(model.text.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(RecapError, match=r"lacks text\."):
        TextEncoder(tmp_path)
