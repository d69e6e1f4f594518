"""Step 25: the intrinsic dimension of each dataset (Fig. 6)."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from recap_lib.arch.data import Checked, checked, require
from recap_lib.captioning.data.dataset import Dataset
from recap_lib.captioning.scores import inverse_area
from recap_lib.core.errors import RecapError, suggest
from recap_lib.core.parallel import run_all
from recap_lib.core.store import is_stored, load_json, make_key, save_json
from recap_lib.params.captioning import Captioner, Subspace
from recap_lib.study.workspace import CaptionStudy, once

VERSION = 2
SHUFFLED_MARGIN = 1.1  # a network uses its images if it scores this many times its shuffled score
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


def dimension_datasets(study: CaptionStudy) -> list[Checked]:
    """Those of `dimension.datasets`, or else all that have a usable example."""
    datasets, wanted = checked(study), study.settings.dimension.datasets
    for name in wanted:
        if name not in datasets:
            raise RecapError(f"dimension.datasets: there is no '{name}'. {suggest(name, datasets)}")
    usable = [name for name, dataset in datasets.items() if dataset.data.examples]
    return [require(datasets[name]) for name in wanted or usable or datasets]


@once
def dimension_curves(study: CaptionStudy) -> pd.DataFrame:
    """dimension.csv: `dataset, task, metric, size, score, shuffled`.

    An empty size is ordinary training, and only that is also scored with its images `shuffled`.
    """
    settings, jobs = study.settings, []
    for dataset in dimension_datasets(study):
        captioner = settings.captioner if dataset.data.kind == "captions" else None
        for size in (*settings.dimension.sizes, None):
            inputs = size, settings.dimension.subspace, captioner, settings.seed
            key = make_key("subspace", VERSION, dataset.key, *inputs)
            path = study.store.path("subspaces", key, ".json")
            jobs.append(SubspaceRun(path, dataset.data, *inputs))
    tasks = [partial(train_and_store, job) for job in jobs if not is_stored(job.path)]
    run_all(tasks, settings.compute, "Training in subspaces", study.store.root, on_gpu=True)
    rows = [(job.data.name, *TASKS[job.data.kind], job.size) for job in jobs]
    table = pd.DataFrame(rows, columns=["dataset", "task", "metric", "size"])
    table = table.join(pd.DataFrame([load_json(job.path) for job in jobs])[["score", "shuffled"]])
    study.write_table("dimension.csv", table := table.astype({"size": "Int64"}))
    return table


def dimension_summary(curves: pd.DataFrame) -> pd.DataFrame:
    """By dataset: the inverse area, and the first size with 90% of ordinary training's score."""
    rows = []
    for (task, name), runs in curves.groupby(["task", "dataset"], sort=False):
        free, curve = runs["score"][runs["size"].isna()].item(), runs.dropna(subset="size")
        sizes, enough = curve["size"].tolist(), curve["size"][curve["score"] >= 0.9 * free]
        if not free > 0:
            d90 = "none"
        elif len(enough):
            d90 = f"{enough.min():,}"
        else:
            d90 = f"over {sizes[-1]:,}"
        rows.append((task, name, inverse_area(sizes, curve["score"].tolist()), d90, free))
    return pd.DataFrame(
        rows, columns=["task", "dataset", "inverse area", "size for 90%", "all weights free"]
    )


def dimension_warnings(curves: pd.DataFrame) -> list[str]:
    """A captioner that gives every bag one common caption still scores well above zero."""
    return [
        f"With all weights free, {run.dataset} scores {run.score:.2f}, and {run.shuffled:.2f} with "
        "its images shuffled, so its curve says little. Raise dimension.steps."
        for run in curves[curves["size"].isna()].itertuples()
        if run.score <= SHUFFLED_MARGIN * run.shuffled
    ]


def dimension_note(study: CaptionStudy) -> str:
    settings = study.settings.dimension
    part = "The encoder is" if settings.wraps == "encoder" else "The encoder and its head are"
    return (
        f"{part} trained in the subspace, from scratch and with one seed: a ResNet-18 of "
        f"{settings.network.channels} channels at {settings.network.image_px} px, "
        f"for {settings.steps:,} steps."
    )
