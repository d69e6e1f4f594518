"""Step 25: the intrinsic dimension of each dataset (Fig. 6)."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from recap_lib.arch.data.checked import CheckedDataset
from recap_lib.arch.data.dataset import Dataset
from recap_lib.arch.models.scores import inverse_area
from recap_lib.arch.steps.datasets import Datasets, datasets
from recap_lib.core.code import code_key
from recap_lib.core.errors import RecapError, suggest
from recap_lib.core.step import source, step
from recap_lib.core.store import Store, load_json, make_key, save_json
from recap_lib.params.captioning import Captioner, CaptionParams, Subspace
from recap_lib.report.section import Page, section

SHUFFLED_MARGIN = 1.1  # a network uses its images if it scores this many times its shuffled score
TASKS = {
    "classes": ("classification", "accuracy"),
    "masks": ("segmentation", "panoptic quality"),
    "captions": ("captioning", "CIDEr"),
}
Measured = list[tuple[CheckedDataset, Captioner | None]]  # a set of captions needs a captioner


@source(needs=[datasets], settings=["dimension.datasets", "captioner"])
def dimension_sets(datasets: Datasets, params: CaptionParams) -> tuple[Measured, dict[str, Any]]:
    """Those of `dimension.datasets`, or else all that have a usable example."""
    wanted, known = params.settings.dimension.datasets, datasets.by_name
    for name in wanted:
        if name not in known:
            raise RecapError(f"dimension.datasets: there is no '{name}'. {suggest(name, known)}")
    usable = [dataset.name for dataset in datasets if dataset.data.examples]
    chosen = [datasets[name].required() for name in wanted or usable or known]
    pairs = [(d, params.settings.captioner if d.data.kind == "captions" else None) for d in chosen]
    contents = [(dataset.name, dataset.key, captioner) for dataset, captioner in pairs]
    return pairs, {"the datasets of Fig. 6, or their captioner": contents}


def train_and_store(
    path: Path,
    data: Dataset,
    size: int | None,
    settings: Subspace,
    captioner: Captioner | None,
    seed: int,
) -> None:
    from recap_lib.arch.models.subspace import held_out_score, model_for, train_in_subspace

    model = model_for(data, settings.network, captioner, seed)
    train_in_subspace(model, size, settings, seed)
    score = partial(held_out_score, model, settings.batch_images)
    scores = {"score": score(), "shuffled": None if size else score(shuffled=True)}
    save_json(path, scores)


@step(needs=[dimension_sets], settings=["dimension", "seed"], writes="dimension.csv")
def dimension_curves(datasets: Measured, params: CaptionParams, store: Store) -> pd.DataFrame:
    """Train on each dataset in a subspace of each size.

    An empty size is ordinary training, and only that is also scored with its images `shuffled`.
    """
    settings, code, runs, tasks = params.settings, code_key(train_and_store), [], {}
    for dataset, captioner in datasets:
        for size in (*settings.dimension.sizes, None):
            inputs = size, settings.dimension.subspace, captioner, settings.seed
            key = make_key("subspace", code, dataset.key, *inputs)
            path = store.path("subspaces", key, ".json")
            tasks[path] = partial(train_and_store, path, dataset.data, *inputs)
            runs.append((path, (dataset.name, *TASKS[dataset.data.kind], size)))
    store.fill(tasks, "Training in subspaces", on_gpu=True)
    table = pd.DataFrame([row for _, row in runs], columns=["dataset", "task", "metric", "size"])
    return table.astype({"size": "Int64"}).join(pd.DataFrame([load_json(path) for path, _ in runs]))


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
    columns = ["task", "dataset", "inverse area", "size for 90%", "all weights free"]
    return pd.DataFrame(rows, columns=columns)


def dimension_warnings(curves: pd.DataFrame) -> list[str]:
    """A captioner that gives every bag one common caption still scores well above zero."""
    return [
        f"With all weights free, {run.dataset} scores {run.score:.2f}, and {run.shuffled:.2f} with "
        "its images shuffled, so its curve says little. Raise dimension.steps."
        for run in curves[curves["size"].isna()].itertuples()
        if run.score <= SHUFFLED_MARGIN * run.shuffled
    ]


def _has_datasets(study: Any) -> bool:
    return bool(study.cohort.pretrains_on("captions") or study.cohort.classes or study.cohort.masks)


@section(
    "25_intrinsic_dimension",
    "Intrinsic dimension",
    needs=[dimension_curves],
    settings=["dimension"],
    applies=_has_datasets,
    display=False,
)
def intrinsic_dimension(curves: pd.DataFrame, params: CaptionParams, page: Page) -> None:
    """How many free parameters each dataset needs."""
    from recap_lib.arch import plots

    settings = params.settings.dimension
    part = "The encoder is" if settings.wraps == "encoder" else "The encoder and its head are"
    note = (
        f"{part} trained in the subspace, from scratch and with one seed: a ResNet-18 of "
        f"{settings.network.channels} channels at {settings.network.image_px} px, "
        f"for {settings.steps:,} steps."
    )
    summary, warnings = dimension_summary(curves), dimension_warnings(curves)
    page.table(summary, "fig6_summary", f"Relative intrinsic dimension. {note}")
    caption = f"Score by the size of the subspace; dotted lines have all weights free. {note}"
    page.figure(plots.dimension(curves, summary), "fig6", " ".join([caption, *warnings]))
    page.warn(warnings)
    points = curves.dropna(subset="size").pivot_table("score", "dataset", "size", sort=False)
    page.table(points.reset_index(), "points", "The score at each size.")
