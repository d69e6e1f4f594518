"""Encoders that need another package, and whose weights are gated."""

import json
import sys
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pipeline
import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer

import recap_lib as rl
from recap_lib.core.errors import RecapError
from recap_lib.core.store import make_key
from recap_lib.encoders.image import load_image_encoder
from recap_lib.encoders.text import TextEncoder
from recap_lib.encoders.timm_models import ClassAndMean
from recap_lib.encoders.weights import is_joint, locate
from recap_lib.steps.data.encoder import encoder_key
from recap_lib.steps.prediction.new_patients import new_encoder


def normalised(pixels, mean, std):
    return torch.tensor((pixels / 255 - mean) / std).float().permute(0, 3, 1, 2)


def test_registers_stay_out_of_the_mean():
    model = torch.nn.Identity()
    model.num_prefix_tokens = 3
    assert ClassAndMean(model)(torch.arange(6.0).view(1, 6, 1)).tolist() == [[0, 4]]


def test_a_missing_extra_and_gated_weights_are_explained(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "vit_large_patch16_224"}))
    save_file(torch.nn.Linear(1, 1).state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(RecapError, match=r"needs timm.*pip install"):
        load_image_encoder(tmp_path)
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
        assert x.shape[1:] == (3, 448, 448) and not normalize
        return self.visual(x.mean((2, 3))) + 100 * proj_contrast


@torch.no_grad()
def test_conch_gives_unprojected_patches_and_projected_tokens(tmp_path, tiny_clip, monkeypatch):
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
    assert load_image_encoder(tmp_path, variant="")(grey).min() > 90
    cohort = {"name": "c", "table": "t", "slides": "s"}
    settings = {"output": str(tmp_path / "runs"), "encoder": {"image": str(tmp_path)}}
    study = rl.open_study(cohort, settings)
    projected = study.variant({"encoder": {"projected": True}})[pipeline.image_encoder]
    assert projected.key != study[pipeline.image_encoder].key and not projected.variant
    assert projected.key == make_key(
        "image encoder", 1, encoder_key(study.store, str(tmp_path))[1], "fp32"
    )
    older_run = SimpleNamespace(run=SimpleNamespace(encoder_variant=""))
    assert new_encoder.function(older_run, study.params, study.store)[0] == projected

    tokens, text = TextEncoder(tmp_path)("a b", 64), model.text
    rows = (
        text.ln_final(text.embed(torch.tensor(tokenizer("a b").input_ids))) @ text.text_projection
    )
    np.testing.assert_allclose(tokens.features, rows, atol=1e-6)
    assert tokens.pooled.tolist() == [7] * 4

    torch.save(model.text.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(RecapError, match=r"lacks text\."):
        TextEncoder(tmp_path)
