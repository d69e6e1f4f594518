import shutil

import numpy as np
import pytest
import torch
from making import tissue_image
from planted import MINILM
from safetensors.torch import load_file, save_file
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer, ResNetConfig, ResNetModel

from recap_lib.core.errors import RecapError
from recap_lib.encoders.image import load_image_encoder
from recap_lib.encoders.resnet import Block
from recap_lib.encoders.text import TextEncoder
from recap_lib.encoders.weights import locate

PIXELS = np.stack([tissue_image()[y : y + 256, 200:456] for y in (150, 400)])
PROMPT = "Nests of cells with clear cytoplasm."


def reference_pixels(folder):
    return AutoImageProcessor.from_pretrained(folder)(list(PIXELS), return_tensors="pt")


@torch.no_grad()
def test_clip_gives_projected_patch_features(tiny_clip):
    expected = AutoModel.from_pretrained(tiny_clip).get_image_features(
        **reference_pixels(tiny_clip)
    )
    features = load_image_encoder(tiny_clip)(PIXELS)
    assert features.shape == (2, 12)
    np.testing.assert_allclose(features, expected.pooler_output, atol=2e-3)


@torch.no_grad()
def test_clip_gives_projected_token_features(tiny_clip):
    model = AutoModel.from_pretrained(tiny_clip)
    output = model.get_text_features(
        **AutoTokenizer.from_pretrained(tiny_clip)(PROMPT, return_tensors="pt")
    )
    tokens = TextEncoder(tiny_clip)(PROMPT, 256)
    np.testing.assert_allclose(
        tokens.features, model.text_projection(output.last_hidden_state[0]), atol=1e-5
    )
    np.testing.assert_allclose(tokens.features[-1], output.pooler_output[0], atol=1e-5)


def test_a_long_prompt_is_encoded_in_windows_up_to_the_cap(tiny_clip):
    encode, words = TextEncoder(tiny_clip), list("abcdefg" * 30)  # a token each
    whole, capped = encode(" ".join(words), 256), encode(" ".join(words), 100)
    assert (len(whole.features), whole.cut) == (210 + 3 * 2, 0)
    np.testing.assert_allclose(
        whole.features[77:154], encode(" ".join(words[75:150]), 256).features, atol=1e-6
    )
    assert (len(capped.features), len(capped.pieces), capped.cut) == (100, 100, 210 - 96)
    assert encode("", 256).pieces == ["<|startoftext|>", "<|endoftext|>"]


@pytest.fixture
def copy(tiny_clip, tmp_path):
    return shutil.copytree(tiny_clip, tmp_path / "clip")


@pytest.mark.parametrize(
    ("name", "load"),
    [("visual_projection.weight", load_image_encoder), ("text_projection.weight", TextEncoder)],
)
def test_a_missing_weight_is_an_error(copy, name, load):
    weights = load_file(copy / "model.safetensors")
    save_file(
        {k: v for k, v in weights.items() if k != name},
        copy / "model.safetensors",
        {"format": "pt"},
    )
    with pytest.raises(RecapError, match=f"lacks the weights {name}"):
        load(copy)


def test_a_tokenizer_without_a_vocabulary_is_an_error(copy):
    for name in ("tokenizer.json", "vocab.json", "merges.txt"):
        (copy / name).unlink(missing_ok=True)
    with pytest.raises(RecapError, match="has no vocabulary"):
        TextEncoder(copy)


def test_a_folder_without_weights_is_an_error(copy):
    (copy / "model.safetensors").unlink()
    with pytest.raises(RecapError, match="and its weights"):
        locate(str(copy))
    with pytest.raises(RecapError, match="does not exist"):
        locate(str(copy / "absent"))


def test_a_half_precision_bin_loads_in_fp32(copy, tiny_clip):
    weights = load_file(copy / "model.safetensors")
    torch.save(
        {name: tensor.half() for name, tensor in weights.items()}, copy / "pytorch_model.bin"
    )
    (copy / "model.safetensors").unlink()
    features = load_image_encoder(locate(str(copy)))(PIXELS)
    assert features.dtype == np.float32
    np.testing.assert_allclose(features, load_image_encoder(tiny_clip)(PIXELS), atol=0.01)


@pytest.mark.slow
@torch.no_grad()
def test_dinov2_gives_its_class_token():
    folder = locate("facebook/dinov2-small")
    expected = AutoModel.from_pretrained(folder)(**reference_pixels(folder)).pooler_output
    np.testing.assert_allclose(load_image_encoder(folder)(PIXELS), expected, atol=1e-3)
    with pytest.raises(RecapError, match="not a text model"):
        TextEncoder(folder)


@pytest.mark.slow
@torch.no_grad()
def test_minilm_gives_its_hidden_states():
    folder = locate(MINILM)
    ids = AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt")
    expected = AutoModel.from_pretrained(folder)(**ids).last_hidden_state[0]
    encode = TextEncoder(folder)
    np.testing.assert_allclose(encode(PROMPT, 64).features, expected, atol=1e-5)
    assert encode("a [SEP] b", 64).pieces.count("[SEP]") == 1
    with pytest.raises(RecapError, match="not an image model"):
        load_image_encoder(folder)


@pytest.mark.slow
@torch.no_grad()
def test_resnet18_agrees_with_an_independent_implementation():
    folder = locate("timm/resnet18.a1_in1k")
    other = ResNetModel(
        ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    )
    renames = [
        ("embedder.embedder.convolution", "conv1"),
        ("embedder.embedder.normalization", "bn1"),
    ]
    renames += [(f"encoder.stages.{i}.layers", f"layer{i + 1}") for i in range(4)]
    for i in (0, 1):
        renames += [
            (f"layer.{i}.convolution", f"conv{i + 1}"),
            (f"layer.{i}.normalization", f"bn{i + 1}"),
        ]
    renames += [
        ("shortcut.convolution", "downsample.0"),
        ("shortcut.normalization", "downsample.1"),
    ]
    weights = load_file(folder / "model.safetensors")
    for name, tensor in other.state_dict().items():
        for old, new in renames:
            name = name.replace(old, new)
        tensor.copy_(weights[name])
    pixels = np.ascontiguousarray(PIXELS[:, :224, :224])
    x = (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    expected = other.eval()(torch.tensor(x).float().permute(0, 3, 1, 2)).pooler_output.flatten(1)
    np.testing.assert_allclose(load_image_encoder(folder)(pixels), expected, atol=1e-4)


@pytest.mark.parametrize("channels", [4, 6, 8, 12, 16])
def test_a_narrow_encoder_has_the_gradients_of_double_precision(channels):
    """Only float32 goes through oneDNN, whose kernels depend on the width and the processor."""
    torch.manual_seed(0)
    block, images = Block(channels, 2 * channels, 2), torch.randn(8, channels, 16, 16)
    gradients = []
    for kind in (torch.float32, torch.float64):
        block.to(kind, memory_format=torch.channels_last).zero_grad()
        block(images.to(kind, memory_format=torch.channels_last)).square().mean().backward()
        gradients.append(
            torch.cat([weights.grad.double().flatten() for weights in block.parameters()])
        )
    assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[1].norm()
