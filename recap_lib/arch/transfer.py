"""Step 23: decoders on frozen features, for Table 1 and Fig. 7."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from recap_lib import metrics
from recap_lib.arch.data import for_evaluation, for_pretraining, require
from recap_lib.arch.pretraining import NAMES, plan, run_pretraining, why_not
from recap_lib.captioning.data.dataset import Dataset
from recap_lib.encoders.weights import locate, model_files
from recap_lib.parallel import run_all
from recap_lib.params.captioning import Probe
from recap_lib.store import Store, load_tensors, make_key, save_tensors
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
    roles = np.array([own.role for own in job.data.examples])
    rows, correct = [], []
    for depth in job.depths:
        for hidden in HIDDEN_LAYERS:
            own = probe(features[depth - 1], truth, roles, hidden, job.settings, job.seed)
            rows.append((depth, hidden, own.dropout, own.validation, own.loss))
            correct.append(own.test)
    save_tensors(job.path, {"correct": np.stack(correct)}, {"rows": rows})
    return job.key


def _methods(study: CaptionStudy) -> list[str]:
    return [own for own in NAMES if own in {"random", *study.settings.pretrain.methods}]


@once
def probed(study: CaptionStudy) -> pd.DataFrame:
    """A row per dataset, encoder, depth and decoder; `correct` holds each test image's score.

    SS, MTL and MTL+MIC are pre-trained once for each dataset, without it (section 4.1).
    """
    own, sets = study.settings, [require(each) for each in for_evaluation(study)]
    if not sets:
        return pd.DataFrame(columns=COLUMNS)
    imagenet = locate(own.transfer.imagenet)
    encoders = {
        (each.data.name, NAMES[method]): plan(study, method, each.data.name)
        for each in sets
        for method in _methods(study)
        if not why_not(study, method, each.data.name)
    }
    run_pretraining(study, encoders.values())
    jobs = {}
    for each in sets:
        folders = {IMAGENET: imagenet}
        folders |= {
            method: job.folder for (name, method), job in encoders.items() if name == each.data.name
        }
        for method, folder in folders.items():
            depths = tuple(range(1 if method == IMAGENET else LAST, LAST + 1))
            inputs = study.store.digest(*model_files(folder)), each.key, depths, own.probe, own.seed
            key = make_key("probes", VERSION, *inputs)
            jobs[each.data.name, method] = Probing(study.store, key, folder, each.data, *inputs[2:])
    waiting = sorted(
        (j for j in jobs.values() if not j.path.exists()), key=lambda j: -len(j.depths)
    )
    tasks = [partial(probe_and_store, job) for job in waiting]
    run_all(tasks, own.compute, "Probing", study.store.root, on_gpu=True)
    stored = {names: load_tensors(job.path) for names, job in jobs.items()}
    rows = [
        (*names, *row, correct)
        for names, (arrays, about) in stored.items()
        for row, correct in zip(about["rows"], arrays["correct"], strict=True)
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
    """Table 1's columns for one dataset. What is chosen is chosen by validation accuracy."""
    ranked = rows.sort_values(["validation", "loss"], ascending=[False, True], kind="stable")
    imagenet = ranked[ranked["features"] == IMAGENET]
    linear = imagenet[imagenet["hidden"] == 0]
    yield "I-L", linear[linear["depth"] == LAST].iloc[0]
    yield "I-L-O", linear.iloc[0]
    yield "I-B", imagenet.iloc[0]
    for _, own in rows[(rows["features"] != IMAGENET) & (rows["hidden"] == 0)].iterrows():
        yield own["features"], own


@once
def transfer_scores(study: CaptionStudy) -> pd.DataFrame:
    """transfer.csv: each method's test `accuracy`, and its paired `difference` from I-L."""
    rows = []
    for name, own in probed(study).groupby("dataset", sort=False):
        chosen = dict(choices(own))
        correct = np.stack([each["correct"] for each in chosen.values()], 1)
        means = metrics.resampled_means(correct, study.settings.seed)
        for place, (method, each) in enumerate(chosen.items()):
            for metric, values in (
                ("accuracy", means[:, place]),
                ("difference", means[:, place] - means[:, 0]),
            ):
                rows.append(
                    (name, method, metric, *metrics.estimate(values), each["depth"], each["hidden"])
                )
    table = pd.DataFrame(
        rows, columns=["dataset", "method", "metric", "value", "low", "high", "depth", "hidden"]
    )
    study.write_table("transfer.csv", table)
    return table


def transfer_table(study: CaptionStudy, metric: str = "accuracy") -> pd.DataFrame:
    """Table 1, in per cent; or with `difference`, each column less I-L."""
    scores, rows = transfer_scores(study).query("metric == @metric"), []
    sign = "+" * (metric == "difference")
    for each in for_evaluation(study):
        data, several = each.data, ", multi-label" * each.data.multi_label
        row = {"Dataset (classes)": f"{data.name} ({len(data.classes)}{several})"}
        row |= {"Tested": str(len(data.having("test")))}
        row |= {
            own.method: f"{100 * own.value:{sign}.1f} ({100 * own.low:.1f} to {100 * own.high:.1f})"
            for own in scores[scores["dataset"] == data.name].itertuples()
        }
        row |= {
            NAMES[m]: f"not run: {why}"
            for m in _methods(study)
            if (why := why_not(study, m, data.name))
        }
        rows.append(row)
    return pd.DataFrame(rows).drop(columns=["I-L"] if sign else [])


def scale_note(study: CaptionStudy) -> str:
    """How this study's pre-training compares with the paper's, for a caption."""
    own = study.settings
    bags = [bag for each in for_pretraining(study, "captions") for bag in each.data.examples]
    images, trained = (
        sum(len(b.pictures) for b in bags if b.role in roles)
        for roles in ({"train", "validation"}, {"train"})
    )
    narrow = f" with {own.network.channels} channels in place of 64" * (own.network.channels != 64)
    others = ", ".join(f"{NAMES[method]} {n:,}" for method, n in own.pretrain.steps_for.items())
    said = (
        f"ImageNet is {Path(own.transfer.imagenet).name}, at its own input size. The others are "
        f"ResNet-18s{narrow}, at {own.network.image_px} px: Random is untrained, and the rest were "
        f"trained from scratch for at most {own.pretrain.steps:,} steps"
        + (f" ({others})." if others else ".")
    )
    if images:
        said += f" MIC had {images:,} captioned images, {trained:,} of them to train on;"
        said += f" the paper had {PAPER_IMAGES:,}."
        said += " So few are not expected to beat ImageNet." * (images < PAPER_IMAGES / 4)
    return said
