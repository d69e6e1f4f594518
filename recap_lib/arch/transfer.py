"""Step 23: decoders on frozen features, for Table 1 and Fig. 7."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from recap_lib.arch.data import evaluation_datasets, for_pretraining
from recap_lib.arch.pretraining import (
    NAMES,
    Pretraining,
    controls,
    is_its_start,
    plan,
    run_pretraining,
    why_not,
)
from recap_lib.captioning.data.dataset import Dataset
from recap_lib.core.parallel import run_all
from recap_lib.core.store import Store, is_stored, load_tensors, make_key, save_tensors
from recap_lib.encoders.weights import locate, model_files
from recap_lib.params.captioning import Probe
from recap_lib.stats import metrics
from recap_lib.study.workspace import CaptionStudy, once

VERSION = 1
IMAGENET, LAST = "ImageNet", 5
PAPER_IMAGES = 15_164
COLUMNS = [
    "dataset",
    "features",
    "seed",
    "depth",
    "hidden",
    "dropout",
    "validation",
    "loss",
    "correct",
]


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
    wanted = {*controls(study), *study.settings.pretrain.methods}
    return [method for method in NAMES if method in wanted]


def baselines(study: CaptionStudy) -> dict[str, str]:
    """The encoders that this study did not train: ImageNet's, and its start if that is another."""
    imagenet, start = study.settings.transfer.imagenet, study.settings.start.encoder
    return {IMAGENET: imagenet} | ({"Start": start} if start and start != imagenet else {})


@once
def _encoders(study: CaptionStudy) -> dict[tuple[str, str, int], Pretraining]:
    """By dataset, method and seed. SS, MTL and MTL+MIC are pre-trained once for each dataset,
    without it (section 4.1)."""
    jobs = {
        (name, NAMES[method], study.settings.seed + repeat): plan(study, method, name, repeat)
        for name in (dataset.data.name for dataset in evaluation_datasets(study))
        for method in _methods(study)
        if not why_not(study, method, name)
        for repeat in range(study.settings.pretrain.seeds)
    }
    run_pretraining(study, jobs.values())
    return jobs


@once
def probed(study: CaptionStudy) -> pd.DataFrame:
    """A row per dataset, encoder, depth and decoder; `correct` holds each test image's score.

    `seed` is that of the pre-training. All probes have one seed, so equal encoders score alike.
    """
    settings, datasets = study.settings, evaluation_datasets(study)
    if not datasets:
        return pd.DataFrame(columns=COLUMNS)
    given = {(name, settings.seed): locate(encoder) for name, encoder in baselines(study).items()}
    jobs = {}
    for dataset in datasets:
        folders = given | {
            (method, seed): job.folder
            for (name, method, seed), job in _encoders(study).items()
            if name == dataset.data.name
        }
        for (method, seed), folder in folders.items():
            depths = tuple(range(1 if method == IMAGENET else LAST, LAST + 1))
            weights = study.store.digest(*model_files(folder))
            inputs = depths, settings.probe, settings.seed
            key = make_key("probes", VERSION, weights, dataset.key, *inputs)
            jobs[dataset.data.name, method, seed] = Probing(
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
    table = table if study.settings.pretrain.seeds > 1 else table.drop(columns="seed")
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


def _resampled(study: CaptionStudy, probes: pd.DataFrame) -> list[metrics.Scores]:
    """One dataset's test accuracies by Table 1's column, for each seed, on the same resamples."""
    chosen = list(choices(probes))
    correct = np.stack([probe["correct"] for _, probe in chosen], 1)
    means = metrics.resampled_means(correct, study.settings.seed)
    by_seed: dict[int, metrics.Scores] = {}
    for (method, probe), values in zip(chosen, means.T, strict=True):
        by_seed.setdefault(probe["seed"], {})[method] = values
    return [by_seed[study.settings.seed] | scores for scores in by_seed.values()]


def _estimate(study: CaptionStudy, by_seed: list[np.ndarray]) -> tuple[float, float, float, float]:
    """`value, low, high, seed_sd`"""
    mean = metrics.over_seeds([{"": values} for values in by_seed], study.settings.seed)[""]
    return *metrics.estimate(mean), pd.Series([values[0] for values in by_seed]).std()


@once
def transfer_scores(study: CaptionStudy) -> pd.DataFrame:
    """transfer.csv: each method's test `accuracy`, and its paired `difference` from I-L."""
    rows = []
    for name, probes in probed(study).groupby("dataset", sort=False):
        by_seed = _resampled(study, probes)
        for method, probe in dict(choices(probes)).items():
            for metric, values in (
                ("accuracy", [scores[method] for scores in by_seed]),
                ("difference", [scores[method] - scores["I-L"] for scores in by_seed]),
            ):
                *estimate, spread = _estimate(study, values)
                spread = spread if method in NAMES.values() else np.nan
                decoder = probe["depth"], probe["hidden"]
                rows.append((name, method, metric, *estimate, *decoder, spread))
    columns = ["dataset", "method", "metric", "value", "low", "high", "depth", "hidden", "seed_sd"]
    table = pd.DataFrame(rows, columns=columns)
    table = table if study.settings.pretrain.seeds > 1 else table.drop(columns="seed_sd")
    study.write_table("transfer.csv", table)
    return table


def mean_gains(study: CaptionStudy) -> pd.DataFrame:
    """Each method minus I-L and its start, and the captions' own share: means over the datasets."""
    datasets = [_resampled(study, rows) for _, rows in probed(study).groupby("dataset", sort=False)]
    # Every dataset was resampled with one seed, so their rows are shuffled apart.
    random = np.random.default_rng(study.settings.seed)
    orders = [[0, *1 + random.permutation(metrics.RESAMPLES)] for _ in datasets]
    rows = []
    for ours, other in [*product(NAMES.values(), ("I-L", "Start")), ("MTL+MIC", "MTL")]:
        if datasets and all({ours, other} <= by_seed[0].keys() for by_seed in datasets):
            gains = [
                [(scores[ours] - scores[other])[order] for scores in by_seed]
                for by_seed, order in zip(datasets, orders, strict=True)
            ]
            estimate = _estimate(study, list(np.mean(gains, 0)))
            rows.append((f"{ours} minus {other}", _in_points(*estimate, sign="+")))
    return pd.DataFrame(rows, columns=["Comparison", "Points of accuracy"])


def _in_points(value: float, low: float, high: float, seed_sd: float, sign: str) -> str:
    spread = f" ± {100 * seed_sd:.1f}" if pd.notna(seed_sd) else ""
    return f"{100 * value:{sign}.1f}{spread} ({100 * low:.1f} to {100 * high:.1f})"


def transfer_table(study: CaptionStudy, metric: str = "accuracy") -> pd.DataFrame:
    """Table 1, in per cent; or with `difference`, each column minus I-L."""
    scores, rows = transfer_scores(study).query("metric == @metric"), []
    sign = "+" if metric == "difference" else ""
    for dataset in evaluation_datasets(study):
        data, multi_label = dataset.data, ", multi-label" * dataset.data.multi_label
        row = {"Dataset (classes)": f"{data.name} ({len(data.classes)}{multi_label})"}
        row |= {"Tested": str(len(data.having("test")))}
        row |= {
            score.method: _in_points(
                score.value, score.low, score.high, getattr(score, "seed_sd", np.nan), sign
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


def handed_back(study: CaptionStudy) -> str:
    """How many of Table 1's encoders are their start; "" if they had none."""
    counts: dict[str, dict[str, bool]] = {}
    for (_, method, _), job in _encoders(study).items() if study.settings.start.encoder else ():
        counts.setdefault(method, {})[job.key] = is_its_start(job)
    parts = [f"{sum(jobs.values())} of {len(jobs)} for {name}" for name, jobs in counts.items()]
    return f"Validation preferred the start in {', and '.join(parts)}." if parts else ""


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
    start, steps = study.settings.start.encoder, f"at most {pretrain.steps:,} steps"
    note = f"ImageNet is {Path(study.settings.transfer.imagenet).name}, at its own input size. "
    if start:
        note += (
            f"The others start from {Path(start).name}, and were trained at {network.image_px} px "
            f"for {steps}"
        )
    else:
        note += (
            f"The others are ResNet-18s{narrow}, at {network.image_px} px: Random is untrained, "
            f"and the rest were trained from scratch for {steps}"
        )
    note += f" ({others})." if others else "."
    if images:
        note += f" MIC had {images:,} captioned images, {trained:,} of them to train on;"
        note += f" the paper had {PAPER_IMAGES:,}."
        if images < PAPER_IMAGES / 4 and not start:
            note += " So few are not expected to beat ImageNet."
    return note
