"""Decoders on each encoder's frozen features of each patch set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recap_lib.arch.data.checked import CheckedDataset
from recap_lib.arch.data.dataset import Dataset
from recap_lib.arch.steps.datasets import Datasets, datasets
from recap_lib.arch.steps.trainer import NAMES, Pretraining, Trainer, trainer
from recap_lib.core.code import code_key
from recap_lib.core.step import source, step
from recap_lib.core.store import Store, load_tensors, make_key, save_tensors
from recap_lib.encoders.weights import locate, model_files
from recap_lib.params.captioning import CaptionParams, Probe

IMAGENET, LAST = "ImageNet", 5
COLUMNS = [
    *("dataset", "features", "seed"),
    *("depth", "hidden", "dropout", "validation", "loss", "correct"),
]


@source(settings=["transfer.imagenet", "start.encoder"])
def baselines(params: CaptionParams, store: Store) -> tuple[dict[str, Path], dict[str, Any]]:
    """The encoders that this study did not train: ImageNet's, and its start if that is another."""
    imagenet, start = params.settings.transfer.imagenet, params.settings.start.encoder
    folders = {IMAGENET: locate(imagenet)}
    if start and start != imagenet:
        folders["Start"] = locate(start)
    digests = {name: store.digest(*model_files(folder)) for name, folder in folders.items()}
    return folders, {"the baseline encoders": digests}


@source(needs=[datasets])
def evaluation_sets(datasets: Datasets) -> tuple[list[CheckedDataset], dict[str, Any]]:
    """The patch sets of Table 1."""
    evaluated = datasets.evaluated()
    return evaluated, {"the datasets of Table 1": [(d.name, d.key) for d in evaluated]}


def probe_and_store(
    path: Path, encoder: Path, data: Dataset, depths: Sequence[int], settings: Probe, seed: int
) -> None:
    """Every decoder, on one encoder's features of one dataset."""
    from recap_lib.arch.models.probes import HIDDEN_LAYERS, pooled_features, probe
    from recap_lib.arch.models.tasks import indicators

    features = pooled_features(encoder, data.pictures())
    truth = indicators(data.examples, data.classes)
    roles = np.array([example.role for example in data.examples])
    rows, correct = [], []
    for depth in depths:
        for hidden in HIDDEN_LAYERS:
            fitted = probe(features[depth - 1], truth, roles, hidden, settings, seed)
            rows.append((depth, hidden, fitted.dropout, fitted.validation, fitted.loss))
            correct.append(fitted.test)
    save_tensors(path, {"correct": np.stack(correct)}, {"rows": rows})


@dataclass(frozen=True)
class Probes:
    # Of COLUMNS. `correct` has each test image's score; `seed` is pre-training's.
    rows: pd.DataFrame
    datasets: list[CheckedDataset]
    jobs: dict[tuple[str, str, int], Pretraining]  # by dataset, method and seed
    not_run: dict[tuple[str, str], str]  # by dataset and method, the reason


@step(
    needs=[evaluation_sets, trainer, baselines],
    settings=["probe", "seed", "pretrain.methods", "pretrain.seeds"],
)
def probes(
    datasets: list[CheckedDataset],
    trainer: Trainer,
    baselines: Mapping[str, Path],
    params: CaptionParams,
    store: Store,
) -> Probes:
    """Probe each encoder. All probes have one seed, so equal encoders score alike.

    SS, MTL and MTL+MIC are pre-trained once for each dataset, without it (section 4.1).
    """
    settings, jobs, not_run, tasks, paths = params.settings, {}, {}, {}, {}
    wanted = {*trainer.controls, *settings.pretrain.methods}
    for dataset, method in product(datasets, [method for method in NAMES if method in wanted]):
        if reason := trainer.why_not(method, dataset):
            not_run[dataset.name, NAMES[method]] = reason
            continue
        for repeat in range(settings.pretrain.seeds):
            job = trainer.plan(method, dataset, repeat)
            jobs[dataset.name, NAMES[method], job.seed] = job
    trainer.run(jobs.values())

    code = code_key(probe_and_store)
    for dataset in datasets:
        folders = {(dataset.name, name, settings.seed): path for name, path in baselines.items()}
        folders |= {names: job.folder for names, job in jobs.items() if names[0] == dataset.name}
        for names, folder in folders.items():
            depths = [*range(1 if names[1] == IMAGENET else LAST, LAST + 1)]
            weights = store.digest(*model_files(folder))
            inputs = depths, settings.probe, settings.seed
            key = make_key("probes", code, weights, dataset.key, *inputs)
            paths[names] = path = store.path("probes", key, ".safetensors")
            tasks[path] = partial(probe_and_store, path, folder, dataset.data, *inputs)
    longest_first = [paths[names] for names in sorted(paths, key=lambda n: n[1] != IMAGENET)]
    store.fill({path: tasks[path] for path in longest_first}, "Probing", on_gpu=True)

    rows = [
        (*names, *row, correct)
        for names, (arrays, about) in zip(paths, map(load_tensors, paths.values()), strict=True)
        for row, correct in zip(about["rows"], arrays["correct"], strict=True)
    ]
    return Probes(pd.DataFrame(rows, columns=COLUMNS), datasets, jobs, not_run)
