import pytest
from captioned import save_resnet

import recap_lib as rl


@pytest.fixture(scope="session")
def imagenet(tmp_path_factory):
    return save_resnet(tmp_path_factory.mktemp("imagenet"))


@pytest.fixture(scope="session")
def caption_study(tmp_path_factory, imagenet):
    """Studies of one set of generated images. A group of settings that is given joins the usual."""
    cohort = {"name": "t", "task": "captioning", "synthetic": {"bags": 40, "patches": 40}}
    usual = {
        "network": {"image_px": 32, "channels": 4},
        "captioner": {"width": 16, "dropout": 0},
        "augment": {"min_crop": 0.8, "jitter": 0.1, "hue": 0.02},
        "cpc": {"grid": 3},
        "pretrain": {"steps": 6, "validate_every": 2, "batch_images": 8, "methods": ["mic"]},
        "probe": {"steps": 2, "width": 4, "dropouts": [0]},
        "transfer": {"imagenet": str(imagenet)},
        "dimension": {"sizes": [2], "steps": 1, "network": {"image_px": 32, "channels": 4}},
    }
    output = str(tmp_path_factory.mktemp("arch"))

    def open_study(**more):
        joined = {name: usual[name] | more[name] for name in usual.keys() & more}
        return rl.open_caption_study(cohort, usual | more | joined | {"output": output})

    return open_study
