"""Studies and figures that the tests of the ARCH track share."""

import io
import json

import numpy as np
from PIL import Image

import recap_lib as rl
from recap_lib.arch.steps.datasets import datasets
from recap_lib.demo.textures import texture


def study_of(settings=None, **cohort):
    return rl.open_caption_study({"name": "s", "task": "captioning", **cohort}, settings)


def save_resnet(folder, seed=0):
    """Untrained, and in timm's form: no input norm, and colour statistics in the config."""
    import torch
    from safetensors.torch import save_file

    from recap_lib.encoders.resnet import ResNet18

    folder.mkdir(exist_ok=True)
    torch.manual_seed(seed)
    save_file(ResNet18(4).state_dict(), folder / "model.safetensors")
    preprocessing = {"input_size": [3, 64, 64], "interpolation": "bicubic"}
    config = {"architecture": "resnet18", "pretrained_cfg": preprocessing}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def save_picture(path, value=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 30), (value * 5 % 256, value // 50, 0)).save(path)
    return path


def checked(study):
    return study[datasets]


def figure_page():
    """Two micrographs that touch, a third across a gutter with a leader line, and a flat chart."""
    page = np.full((330, 520, 3), 255, np.uint8)
    page[10:160, 10:160] = texture("sheets", "oncocytic")[:600:4, :600:4]
    page[10:160, 160:310] = texture("sheets", "clear")[:600:4, :600:4]
    page[10:160, 350:500] = texture("glands", "oncocytic")[:600:4, :600:4]
    page[80, 300:360] = 0
    page[180:320, 10:200] = (70, 180, 90)
    return page


def encoded(rgb, kind="png"):
    Image.fromarray(rgb).save(data := io.BytesIO(), kind)
    return data.getvalue()
