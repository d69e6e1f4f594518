"""What ARCH's methods learn from generated images: python benchmarks/arch_learning.py

It takes a few minutes. An untrained ResNet-18 stands in for ImageNet's, so nothing is downloaded.
"""

import tempfile
from typing import Any

import recap_lib as rl
from recap_lib.arch.models.batches import Loader
from recap_lib.arch.models.methods import build
from recap_lib.arch.models.subspace import held_out_score, model_for, train_in_subspace
from recap_lib.arch.models.training import validate
from recap_lib.arch.steps.attention import captioner, generated_captions, held_out_bags
from recap_lib.arch.steps.datasets import datasets, generated
from recap_lib.arch.steps.trainer import trainer
from recap_lib.arch.steps.transfer import transfer_scores
from recap_lib.arch.study import CaptionStudy
from recap_lib.params.captioning import Backbone, Subspace

COHORT = {"name": "learning", "task": "captioning", "synthetic": {"bags": 400, "patches": 160}}
SETTINGS = {
    "network": {"image_px": 64, "channels": 8},
    "captioner": {"width": 32, "dropout": 0},
    "augment": {"min_crop": 0.8, "jitter": 0.1, "hue": 0.02},
    "cpc": {"grid": 3},
    "probe": {"steps": 100, "width": 16, "dropouts": [0]},
}
SCHEDULE = {"batch_images": 16, "validate_every": 50}
FINDINGS = ["fat", "vessels", "lymphocytes"]


def open_study(output: str, **settings: Any) -> CaptionStudy:
    return rl.open_caption_study(COHORT, SETTINGS | settings | {"output": output})


def captioning(output: str) -> None:
    untrained = open_study(output, seed=1)[trainer].trained(["random"])["random"].folder
    study = open_study(
        output,
        network={"image_px": 128, "channels": 8},
        pretrain=SCHEDULE | {"methods": ["mic"], "steps": 700, "learning_rate": 0.002},
        transfer={"imagenet": str(untrained)},
    )
    scores = study[transfer_scores].scores.query("metric == 'accuracy'")
    print(scores.pivot_table("value", "dataset", "method")[["Random", "MIC"]].round(2))
    shares = study[captioner].attention_on_named(study[held_out_bags], study[generated])
    print(shares.set_index("word").loc[FINDINGS])
    table, finding = study[generated_captions], f"({'|'.join(FINDINGS)})"
    true, written = (table[column].str.extract(finding)[0] for column in ("caption", "generated"))
    print(f"{(true == written).mean():.0%} of the generated captions name the bag's finding")


def baselines(output: str) -> None:
    for method, steps in (("ss", 500), ("mtl", 200)):
        study = open_study(output, pretrain=SCHEDULE | {"steps": steps})
        job = study[trainer].trained([method])[method]
        before = sum(validate(build(job.spec, 0), Loader(64), 16))
        print(f"{method}: validation loss from {before:.2f} to {job.log['best_loss']:.2f}")


def subspaces(output: str) -> None:
    checked = open_study(output)[datasets]
    classifying = Subspace(
        network=Backbone(image_px=32, channels=8), wraps="all", steps=80, batch_images=16
    )
    segmenting = Subspace(network=Backbone(image_px=64, channels=8), steps=100, batch_images=8)
    for name, size, settings in (
        ("stroma", 2, classifying),
        ("stroma", 2000, classifying),
        ("glands", None, segmenting),
    ):
        model = model_for(checked[name].data, settings.network, None, 0)
        train_in_subspace(model, size, settings, 0)
        score, chance = held_out_score(model, 32), held_out_score(model, 32, shuffled=True)
        print(f"{name}, {size or 'all'} dimensions: {score:.2f}, and {chance:.2f} when shuffled")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for experiment in (captioning, baselines, subspaces):
            experiment(folder)
