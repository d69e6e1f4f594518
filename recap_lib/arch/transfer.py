"""Step 23: decoders on frozen features, for Table 1 and Fig. 7."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.arch.data import evaluation_datasets, for_pretraining
from recap_lib.arch.pretraining import NAMES, plan, run_pretraining, why_not
from recap_lib.captioning.data.dataset import Dataset
from recap_lib.encoders.weights import locate, model_files
from recap_lib.parallel import run_all
from recap_lib.params.captioning import Probe
from recap_lib.store import Store, is_stored, load_tensors, make_key, save_tensors
from recap_lib.study.workspace import CaptionStudy, once

VERSION = 1
IMAGENET, LAST = "ImageNet", 5
PAPER_IMAGES = 15_164
COLUMNS = ["dataset", "features", "depth", "hidden", "dropout", "validation", "loss", "correct"]


@dataclass(frozen=True)
class Probing:
    """Every decoder, on one encoder's features of one dataset."""

    store: Store
    key: str
    encoder: Path
    data: Dataset
    depths: tuple[int, ...]
    settings: Probe
    seed: int

    @property
    def path(self) -> Path:
        return self.store.path("probes", self.key, ".safetensors")


def probe_and_store(job: Probing) -> str:
    from recap_lib.captioning.probes import HIDDEN_LAYERS, pooled_features, probe
    from recap_lib.captioning.tasks import indicators

    features = pooled_features(job.encoder, job.data.pictures())
    truth = indicators(job.data.examples, job.data.classes)
    roles = np.array([example.role for example in job.data.examples])
    rows, correct = [], []
    for depth in job.depths:
        for hidden in HIDDEN_LAYERS:
            fitted = probe(features[depth - 1], truth, roles, hidden, job.settings, job.seed)
            rows.append((depth, hidden, fitted.dropout, fitted.validation, fitted.loss))
            correct.append(fitted.test)
    save_tensors(job.path, {"correct": np.stack(correct)}, {"rows": rows})
    return job.key


def _methods(study: CaptionStudy) -> list[str]:
    return [method for method in NAMES if method in {"random", *study.settings.pretrain.methods}]


@once
def probed(study: CaptionStudy) -> pd.DataFrame:
    """A row per dataset, encoder, depth and decoder; `correct` holds each test image's score.

    SS, MTL and MTL+MIC are pre-trained once for each dataset, without it (section 4.1).
    """
    settings, datasets = study.settings, evaluation_datasets(study)
    if not datasets:
        return pd.DataFrame(columns=COLUMNS)
    imagenet = locate(settings.transfer.imagenet)
    encoders = {
        (dataset.data.name, NAMES[method]): plan(study, method, dataset.data.name)
        for dataset in datasets
        for method in _methods(study)
        if not why_not(study, method, dataset.data.name)
    }
    run_pretraining(study, encoders.values())
    jobs = {}
    for dataset in datasets:
        folders = {IMAGENET: imagenet}
        folders |= {
            method: job.folder
            for (name, method), job in encoders.items()
            if name == dataset.data.name
        }
        for method, folder in folders.items():
            depths = tuple(range(1 if method == IMAGENET else LAST, LAST + 1))
            weights = study.store.digest(*model_files(folder))
            inputs = depths, settings.probe, settings.seed
            key = make_key("probes", VERSION, weights, dataset.key, *inputs)
            jobs[dataset.data.name, method] = Probing(
                study.store, key, folder, dataset.data, *inputs
            )
    waiting = sorted(
        (job for job in jobs.values() if not is_stored(job.path)), key=lambda job: -len(job.depths)
    )
    tasks = [partial(probe_and_store, job) for job in waiting]
    run_all(tasks, settings.compute, "Probing", study.store.root, on_gpu=True)
    stored = {names: load_tensors(job.path) for names, job in jobs.items()}
    rows = [
        (*names, *row, correct)
        for names, (arrays, metadata) in stored.items()
        for row, correct in zip(metadata["rows"], arrays["correct"], strict=True)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


@once
def probe_grid(study: CaptionStudy) -> pd.DataFrame:
    """Fig. 7's points, written to probes.csv."""
    table = probed(study)
    table = table.assign(accuracy=table["correct"].map(np.mean)).drop(columns=["loss", "correct"])
    study.write_table("probes.csv", table)
    return table


def choices(rows: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Table 1's columns for one dataset. The best is picked by validation accuracy."""
    ranked = rows.sort_values(["validation", "loss"], ascending=[False, True], kind="stable")
    imagenet = ranked[ranked["features"] == IMAGENET]
    linear = imagenet[imagenet["hidden"] == 0]
    yield "I-L", linear[linear["depth"] == LAST].iloc[0]
    yield "I-L-O", linear.iloc[0]
    yield "I-B", imagenet.iloc[0]
    for _, row in rows[(rows["features"] != IMAGENET) & (rows["hidden"] == 0)].iterrows():
        yield row["features"], row


@once
def transfer_scores(study: CaptionStudy) -> pd.DataFrame:
    """transfer.csv: each method's test `accuracy`, and its paired `difference` from I-L."""
    rows = []
    for name, probes in probed(study).groupby("dataset", sort=False):
        chosen = dict(choices(probes))
        correct = np.stack([probe["correct"] for probe in chosen.values()], 1)
        means = metrics.resampled_means(correct, study.settings.seed)
        for column, (method, probe) in enumerate(chosen.items()):
            for metric, values in (
                ("accuracy", means[:, column]),
                ("difference", means[:, column] - means[:, 0]),
            ):
                estimate = metrics.estimate(values)
                rows.append((name, method, metric, *estimate, probe["depth"], probe["hidden"]))
    table = pd.DataFrame(
        rows, columns=["dataset", "method", "metric", "value", "low", "high", "depth", "hidden"]
    )
    study.write_table("transfer.csv", table)
    return table


def transfer_table(study: CaptionStudy, metric: str = "accuracy") -> pd.DataFrame:
    """Table 1, in per cent; or with `difference`, each column minus I-L."""
    scores, rows = transfer_scores(study).query("metric == @metric"), []
    sign = "+" if metric == "difference" else ""
    for dataset in evaluation_datasets(study):
        data, multi_label = dataset.data, ", multi-label" * dataset.data.multi_label
        row = {"Dataset (classes)": f"{data.name} ({len(data.classes)}{multi_label})"}
        row |= {"Tested": str(len(data.having("test")))}
        row |= {
            score.method: (
                f"{100 * score.value:{sign}.1f} ({100 * score.low:.1f} to {100 * score.high:.1f})"
            )
            for score in scores[scores["dataset"] == data.name].itertuples()
        }
        row |= {
            NAMES[method]: f"not run: {reason}"
            for method in _methods(study)
            if (reason := why_not(study, method, data.name))
        }
        rows.append(row)
    return pd.DataFrame(rows).drop(columns=["I-L"] if sign else [])


def scale_note(study: CaptionStudy) -> str:
    """How this study's pre-training compares with the paper's, for a caption."""
    network, pretrain = study.settings.network, study.settings.pretrain
    bags = [bag for dataset in for_pretraining(study, "captions") for bag in dataset.data.examples]
    images, trained = (
        sum(len(bag.pictures) for bag in bags if bag.role in roles)
        for roles in ({"train", "validation"}, {"train"})
    )
    narrow = f" with {network.channels} channels in place of 64" if network.channels != 64 else ""
    others = ", ".join(f"{NAMES[method]} {steps:,}" for method, steps in pretrain.steps_for.items())
    note = (
        f"ImageNet is {Path(study.settings.transfer.imagenet).name}, at its own input size. "
        f"The others are ResNet-18s{narrow}, at {network.image_px} px: Random is untrained, and "
        f"the rest were trained from scratch for at most {pretrain.steps:,} steps"
        + (f" ({others})." if others else ".")
    )
    if images:
        note += f" MIC had {images:,} captioned images, {trained:,} of them to train on;"
        note += f" the paper had {PAPER_IMAGES:,}."
        if images < PAPER_IMAGES / 4:
            note += " So few are not expected to beat ImageNet."
    return note
