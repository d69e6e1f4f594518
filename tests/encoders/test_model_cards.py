"""Each published encoder's own architecture and config, with random weights and few layers."""

import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from making import tissue_image
from PIL import Image
from safetensors.torch import save_file
from transformers import CLIPConfig, CLIPModel

from recap_lib.encoders import timm_models
from recap_lib.encoders.image import load_image_encoder
from recap_lib.encoders.text import TextEncoder
from recap_lib.encoders.weights import variant_of

PIXELS = np.stack([tissue_image()[y : y + 224, 200:424] for y in (150, 400)])
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
OPTIMUS = {"mean": (0.707223, 0.578729, 0.703617), "std": (0.211883, 0.230117, 0.177517)}
CLIP = {"mean": (0.48145466, 0.4578275, 0.40821073), "std": (0.26862954, 0.26130258, 0.27577711)}
SWIGLU = {"mlp_layer": "SwiGLUPacked", "act_layer": torch.nn.SiLU}
UNI2_H = {"embed_dim": 1536, "depth": 24, "num_heads": 24, "mlp_ratio": 2.66667 * 2}
UNI2_H |= {"reg_tokens": 8, "no_embed_class": True, "init_values": 1e-5, **SWIGLU}
VIRCHOW2 = {"img_size": 224, "init_values": 1e-5, "reg_tokens": 4, "mlp_ratio": 5.3375}
VIRCHOW2 |= {"global_pool": "", "dynamic_img_size": True}

# The config's architecture, model_args and pretrained_cfg; what the card passes; the width.
CARDS = {
    "UNI": ("vit_large_patch16_224", {}, IMAGENET, {"init_values": 1e-5}, 1024),
    "UNI2-h": ("vit_giant_patch14_224", {}, IMAGENET, UNI2_H, 1536),
    "Virchow2": ("vit_huge_patch14_224", VIRCHOW2, IMAGENET, SWIGLU, 2560),
    "H-optimus": (
        "vit_giant_patch14_reg4_dinov2",
        {},
        OPTIMUS | {"fixed_input_size": True},
        {"init_values": 1e-5, "dynamic_img_size": False},
        1536,
    ),
}


def normalised(pixels, statistics):
    scaled = (pixels / 255 - statistics["mean"]) / statistics["std"]
    return torch.tensor(scaled).float().permute(0, 3, 1, 2)


def config_of(name, **more):
    architecture, model_args, recipe, *_ = CARDS[name]
    recipe = {"input_size": [3, 224, 224], **recipe}
    return {"architecture": architecture, "model_args": model_args | more, "pretrained_cfg": recipe}


def as_the_card_says(name, folder, **more):
    """timm itself reads the config, as it does one from the hub."""
    timm = pytest.importorskip("timm", reason="the timm extra is not installed")
    (folder / "config.json").write_text(json.dumps(config_of(name, **more)))
    passed = CARDS[name][3] | more
    if "mlp_layer" in passed:
        passed["mlp_layer"] = timm.layers.SwiGLUPacked
    return timm.create_model(f"local-dir:{folder}", num_classes=0, **passed).eval()


@pytest.mark.parametrize("name", CARDS)
@torch.no_grad()
def test_a_timm_model_gives_its_cards_features(name, tmp_path):
    model = as_the_card_says(name, tmp_path, depth=1)
    for weights in model.parameters():  # or the layer scale would hide the blocks
        weights.normal_(0, 0.1 if weights.ndim > 1 else 1)
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    expected = model(normalised(PIXELS, CARDS[name][2]))
    if name == "Virchow2":
        expected = torch.cat([expected[:, 0], expected[:, 5:].mean(1)], 1)
    assert expected.shape == (2, CARDS[name][4])
    np.testing.assert_allclose(load_image_encoder(tmp_path)(PIXELS), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "millions"), [("UNI", 303), ("UNI2-h", 681), ("Virchow2", 631), ("H-optimus", 1135)]
)
def test_a_timm_model_takes_its_cards_weights_at_full_depth(name, millions, tmp_path, monkeypatch):
    with torch.device("meta"):
        weights = as_the_card_says(name, tmp_path).state_dict()
        monkeypatch.setattr(timm_models, "read_weights", lambda folder: weights)
        _, model = timm_models.load_timm(tmp_path, config_of(name))
    assert round(sum(map(torch.numel, model.parameters())) / 1e6) == millions


def test_what_timm_is_asked_for_needs_no_timm(tmp_path, monkeypatch):
    def asked_for(name, shapes):
        weights = {key: torch.empty(shape, device="meta") for key, shape in shapes.items()}
        monkeypatch.setattr(timm_models, "read_weights", lambda folder: weights)
        return timm_models.load_timm(tmp_path, config_of(name))[1].options

    def create_model(architecture, pretrained, **options):
        return SimpleNamespace(options=options, state_dict=dict, load_state_dict=len)

    layers = SimpleNamespace(SwiGLUPacked="SwiGLUPacked")
    monkeypatch.setitem(
        sys.modules, "timm", SimpleNamespace(create_model=create_model, layers=layers)
    )
    block = {"blocks.0.ls1.gamma": 1536, "blocks.0.mlp.fc1.weight": (8192, 1536)}
    block |= {"blocks.0.mlp.fc2.weight": (1536, 4096)}
    assert asked_for("UNI2-h", block | {"reg_token": (1, 8, 1536)}) == UNI2_H | {"num_classes": 0}
    optimus = asked_for("H-optimus", block | {"reg_token": (1, 4, 1536)})
    assert optimus == {"img_size": (224, 224), "init_values": 1e-5, "num_classes": 0, **SWIGLU}

    for stated in ({}, IMAGENET, OPTIMUS):
        recipe = {"input_size": [3, 224, 224], **stated}
        config = config_of("H-optimus") | {"pretrained_cfg": recipe}
        (tmp_path / "config.json").write_text(json.dumps(config))
        preprocess = timm_models.load_timm(tmp_path, config, variant_of(tmp_path))[0]
        assert {"mean": preprocess.mean, "std": preprocess.std} == OPTIMUS
    (tmp_path / "config.json").write_text(json.dumps(config_of("UNI")))
    assert variant_of(tmp_path) == ""


@torch.no_grad()
def test_plip_loads_from_the_files_of_an_old_transformers(tmp_path, tiny_clip):
    """ViT-B/32, with a .bin, sizes as plain numbers, and a class that transformers has dropped."""
    folder = shutil.copytree(tiny_clip, tmp_path / "plip")
    (folder / "model.safetensors").unlink()
    text = {"num_hidden_layers": 1, "bos_token_id": 0, "eos_token_id": 2}
    model = CLIPModel(CLIPConfig(text_config=text, vision_config={"num_hidden_layers": 1})).eval()
    model.config.save_pretrained(folder)
    positions = {"text_model.embeddings.position_ids": torch.arange(77)[None]}
    positions["vision_model.embeddings.position_ids"] = torch.arange(50)[None]
    torch.save(model.state_dict() | positions, folder / "pytorch_model.bin")
    processor = {"feature_extractor_type": "CLIPFeatureExtractor", "size": 224, "crop_size": 224}
    processor |= {"image_mean": CLIP["mean"], "image_std": CLIP["std"], "resample": 3}
    processor |= dict.fromkeys(("do_center_crop", "do_normalize", "do_resize"), True)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))

    patch = tissue_image()[150:406, 200:456]
    resized = np.asarray(Image.fromarray(patch).resize((224, 224), Image.Resampling.BICUBIC))
    expected = model.get_image_features(normalised(resized[None], CLIP)).pooler_output
    np.testing.assert_allclose(load_image_encoder(folder)(patch[None].copy()), expected, atol=2e-3)
    assert expected.shape == (1, 512) and TextEncoder(folder)("a b", 64).features.shape == (4, 512)
