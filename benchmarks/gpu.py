"""A GPU's speed, and its agreement with the CPU: python benchmarks/gpu.py [PART ...]

The parts are embedding, training, inference, models and cohort. The last needs TCGA-RCC.
"""

import copy
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from embedding import embed_afresh
from inputs import find_patches, save_clip, write_slide
from measuring import in_new_process, quickest
from memory import stored_bags
from networks import DIM, PATCHES, TOKENS, ClamShaped
from usual_loop import PatchDataset, eager_model, embed

import recap_lib as rl
from recap_lib.core.devices import best_device, describe_hardware, describe_processor
from recap_lib.core.store import Store
from recap_lib.core.threads import cores
from recap_lib.encoders.image import TorchEncoder
from recap_lib.encoders.image_models import load_image_model
from recap_lib.mil.training import accumulate, build, outputs, train
from recap_lib.names import MODELS
from recap_lib.params import Fit, Recap
from recap_lib.slides.patches import read_patches
from recap_lib.slides.reader import Slide
from recap_lib.stats.metrics import centred_cosines
from recap_lib.steps.data.bag_reader import bag_reader
from recap_lib.steps.data.features import features
from recap_lib.steps.data.models import model_named
from recap_lib.steps.data.tokens import tokens
from recap_lib.tasks.subtype import Subtype

SIDE_PX, BATCH, CPU_BATCH, COMPARED = 36_000, 256, 32, 256


def timed(rivals: Mapping[Any, Callable[[], object]], rounds: int) -> dict[Any, float]:
    """Each rival's best seconds, once the GPU has finished. The first round warms up."""

    def clock() -> float:
        if best_device().type != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    return quickest(rivals, rounds, clock)


def on_the_cpu(function: Callable[..., Any], *args: Any) -> Any:
    """In a process that sees no GPU."""
    return in_new_process(_without_gpu, function, *args)


def _without_gpu(function: Callable[..., Any], *args: Any) -> Any:
    os.environ["RECAP_DEVICE"] = "cpu"
    return function(*args)


def embedding(folder: Path) -> None:
    (folder / "slides").mkdir()
    slide = write_slide(folder / "slides/usual.svs", SIDE_PX, 0.5, radius=0.48)
    clip, (coords, side) = save_clip(folder / "clip"), find_patches(slide)
    model, eager = load_image_model(clip), eager_model(clip, best_device())
    patches = PatchDataset(slide, coords, side, model.preprocess)
    usual = partial(embed, eager, patches, device=best_device())
    choices = [(cores() // 2, 128), (cores(), 64), (cores(), 256)]
    tried = timed({(n, batch): partial(usual, n, 1, batch) for n, batch in choices}, 1)
    workers, batch = min(tried, key=tried.get)
    print(f"{len(coords):,} patches. Seconds of the usual loop by (workers, batch): {tried}")

    with Slide(slide) as opened:
        pixels = read_patches(opened, coords[:COMPARED], side, 256)[1]
    expected = TorchEncoder(model, torch.device("cpu"))(pixels)
    rivals = {"usual": partial(usual, workers, 1, batch)}
    for precision in ("fp32", "fp16"):
        ours = partial(embed_afresh, slide, clip, precision)
        encoded = ours()[:COMPARED]
        seconds = timed(rivals | {"ours": ours}, 2)
        error = np.linalg.norm(encoded - expected) / np.linalg.norm(expected)
        print(
            f"> {precision}: usual {len(coords) / seconds['usual']:.0f}, ours "
            f"{len(coords) / seconds['ours']:.0f} patches a second: "
            f"{seconds['usual'] / seconds['ours']:.2f}x. Against the CPU's fp32: relative error "
            f"{error:.1e}, lowest centred cosine {centred_cosines(expected, encoded).min():.6f}"
        )


def _step_seconds(store: Store, people: tuple[Any, ...], rounds: int) -> dict[str, float]:
    """The bags are read from the store, as in a fit."""
    task, bags = Subtype("ab"), bag_reader(store)(people)

    def step(network: rl.Model, optimiser: torch.optim.Optimizer) -> None:
        optimiser.zero_grad()
        accumulate(network, task.loss, bags)
        optimiser.step()

    rivals = {}
    for name in ("recap", "recap_plus"):
        network = build(model_named(name), DIM, DIM, task, Fit(width=DIM), Recap())
        weights = network.to(best_device()).train().parameters()
        rivals[name] = partial(step, network, torch.optim.Adam(weights, fused=True))
    return timed(rivals, rounds)


def training(folder: Path) -> None:
    """The CPU takes a smaller batch, and its time is scaled up: both go a bag at a time."""
    people = stored_bags(store := Store(folder / "store"), [PATCHES] * BATCH)
    cpu = on_the_cpu(_step_seconds, store, people[:CPU_BATCH], 2)
    for name, seconds in _step_seconds(store, people, 3).items():
        on_cpu = cpu[name] * BATCH / CPU_BATCH
        print(f"> {name}: {seconds:.2f} s a step, the CPU {on_cpu:.1f} s: {on_cpu / seconds:.1f}x")


@torch.no_grad()
def inference(_: Path) -> None:
    """The bag is already on the device."""
    x, t = (np.random.default_rng(0).standard_normal((n, DIM), "f4") for n in (PATCHES, TOKENS))
    batch = rl.Batch.of([rl.Bag.of(x, 0, t)], best_device())
    rivals = {"clam_sb": partial(ClamShaped(DIM).to(best_device()), batch.patches.values)}
    for name in ("abmil", "recap", "recap_plus"):
        network = build(model_named(name), DIM, DIM, Subtype("abc"), Fit(width=DIM), Recap())
        rivals[name] = partial(network.to(best_device()).eval(), batch)
    seconds = timed(rivals, 30)
    for name, taken in seconds.items():
        print(f"> {name}: {1000 * taken:.2f} ms, {taken / seconds['clam_sb']:.2f}x CLAM-SB's time")


def models(_: Path) -> None:
    """Every built-in network, trained twice here; then its weights on the CPU."""
    random, task = np.random.default_rng(0), Subtype("ab")
    bags = [
        rl.Bag.of(random.normal(i % 2 / 20, 1, (size, 64)), i % 2, random.normal(size=(20, 32)))
        for i, size in enumerate([*random.integers(5, 300, 110), 700, 5000])
    ]
    fit = Fit(steps=10, batch_size=48, width=64, learning_rate=0.003)
    for name in MODELS:
        if not issubclass(model := model_named(name), rl.Model):
            continue
        fits = (train(model, task, bags[:60], bags[60:80], fit, Recap(), 0) for _ in range(2))
        first, second = fits
        logits, twin = first.logits(bags[80:]), copy.deepcopy(first.network).cpu()
        on_cpu = torch.cat([output.logits for output in outputs(twin, bags[80:])]).numpy()
        print(
            f"> {name}: logits differ by at most {abs(logits - on_cpu).max():.1e} from the CPU's, "
            f"and by {abs(logits - second.logits(bags[80:])).max():.1e} from a second fit's"
        )


def _cross_validate(output: Path) -> pd.DataFrame:
    settings = {"output": str(output), "compute": {"workers": 1}}
    study, rows = rl.open_study("params/tcga_rcc_hipt.yaml", settings), []
    len(study[tokens].table)  # neither the tokens nor the features are timed
    len(study[features].table)
    for name in ("abmil", "recap_plus"):
        start = time.perf_counter()
        scores = rl.cross_validate(study, name).scores
        rows.append(scores[scores["metric"] == "auc"].assign(seconds=time.perf_counter() - start))
    return pd.concat(rows).assign(device=describe_hardware())


def cohort(folder: Path) -> None:
    both = _cross_validate(folder / "gpu"), on_the_cpu(_cross_validate, folder / "cpu")
    print(pd.concat(both).to_string(index=False))


if __name__ == "__main__":
    print(f"{describe_hardware()}; {describe_processor()}, {cores()} cores; {torch.__version__}")
    parts = {part.__name__: part for part in (embedding, training, inference, models, cohort)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
