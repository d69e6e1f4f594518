"""Step 25: how many free numbers each dataset needs (Fig. 6)."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from recap_lib.arch.data import checked, require
from recap_lib.captioning.data.dataset import Dataset
from recap_lib.captioning.scores import inverse_area
from recap_lib.errors import RecapError, suggest
from recap_lib.parallel import run_all
from recap_lib.params.captioning import Captioner, Subspace
from recap_lib.store import load_json, make_key, save_json
from recap_lib.study.workspace import CaptionStudy, once

VERSION = 2
LOOKS_ABOVE = 1.1  # times the score with shuffled images
TASKS = {
    "classes": ("classification", "accuracy"),
    "masks": ("segmentation", "panoptic quality"),
    "captions": ("captioning", "CIDEr"),
}


@dataclass(frozen=True)
class SubspaceRun:
    path: Path
    data: Dataset
    size: int | None
    settings: Subspace
    captioner: Captioner | None
    seed: int


def train_and_store(job: SubspaceRun) -> str:
    from recap_lib.captioning.subspace import held_out_score, model_for, train_in_subspace

    model = model_for(job.data, job.settings.network, job.captioner, job.seed)
    train_in_subspace(model, job.size, job.settings, job.seed)
    score = partial(held_out_score, model, job.settings.batch_images)
    save_json(job.path, {"score": score(), "shuffled": None if job.size else score(shuffled=True)})
    return job.path.stem


@once
def dimension_curves(study: CaptionStudy) -> pd.DataFrame:
    """dimension.csv: `dataset, task, metric, size, score, shuffled`.

    An empty size is ordinary training, and only that is also scored with its images `shuffled`.
    """
    own, sets, jobs = study.settings, checked(study), []
    for name in own.dimension.datasets:
        if name not in sets:
            raise RecapError(f"dimension.datasets: there is no '{name}'. {suggest(name, sets)}")
    for name in own.dimension.datasets or [n for n in sets if sets[n].data.examples] or sets:
        each = require(sets[name])
        captioner = own.captioner if each.data.kind == "captions" else None
        for size in (*own.dimension.sizes, None):
            inputs = size, own.dimension.subspace, captioner, own.seed
            path = study.store.path(
                "subspaces", make_key("subspace", VERSION, each.key, *inputs), ".json"
            )
            jobs.append(SubspaceRun(path, each.data, *inputs))
    tasks = [partial(train_and_store, job) for job in jobs if not job.path.exists()]
    run_all(tasks, own.compute, "Training in subspaces", study.store.root, on_gpu=True)
    rows = [(job.data.name, *TASKS[job.data.kind], job.size) for job in jobs]
    table = pd.DataFrame(rows, columns=["dataset", "task", "metric", "size"])
    table = table.join(pd.DataFrame([load_json(job.path) for job in jobs])[["score", "shuffled"]])
    study.write_table("dimension.csv", table := table.astype({"size": "Int64"}))
    return table


def dimension_summary(curves: pd.DataFrame) -> pd.DataFrame:
    """By dataset: the inverse area, and the first size with 90% of ordinary training's score."""
    rows = []
    for (task, name), own in curves.groupby(["task", "dataset"], sort=False):
        free, curve = own["score"][own["size"].isna()].item(), own.dropna(subset="size")
        sizes, enough = curve["size"].tolist(), curve["size"][curve["score"] >= 0.9 * free]
        d90 = (
            "none"
            if not free > 0
            else f"{enough.min():,}"
            if len(enough)
            else f"over {sizes[-1]:,}"
        )
        rows.append((task, name, inverse_area(sizes, curve["score"].tolist()), d90, free))
    return pd.DataFrame(
        rows, columns=["task", "dataset", "inverse area", "size for 90%", "all weights free"]
    )


def dimension_warnings(curves: pd.DataFrame) -> list[str]:
    """A captioner that gives every bag one common caption still scores well above zero."""
    return [
        f"With all weights free, {own.dataset} scores {own.score:.2f}, and {own.shuffled:.2f} with "
        "its images shuffled, so its curve says little. Raise dimension.steps."
        for own in curves[curves["size"].isna()].itertuples()
        if own.score <= LOOKS_ABOVE * own.shuffled
    ]


def dimension_note(study: CaptionStudy) -> str:
    own = study.settings.dimension
    part = "The encoder is" if own.wraps == "encoder" else "The encoder and its head are"
    return (
        f"{part} trained in the subspace, from scratch and with one seed: a ResNet-18 of "
        f"{own.network.channels} channels at {own.network.image_px} px, for {own.steps:,} steps."
    )
