"""Training on samples of each bag: python benchmarks/sampling.py [step] [lesion] [whole] [fold]

`fold` needs 30 GB of temporary disk.
"""

import os
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import pandas as pd
import torch
from measuring import in_new_process, memory_gb, quickest
from memory import DIM, PATCHES, stored_bags
from real_patches import pool
from sklearn.metrics import roc_auc_score

import recap_lib as rl
from recap_lib.core.devices import describe_hardware
from recap_lib.core.store import Store
from recap_lib.mil import training
from recap_lib.mil.sampling import KEPT_SHARE, Sampler
from recap_lib.params import Fit, Recap, load_params
from recap_lib.steps.data.bag_reader import BagReader
from recap_lib.steps.data.features import features
from recap_lib.steps.data.models import model_named
from recap_lib.steps.training.experiment import experiment
from recap_lib.steps.training.fits import load_fit
from recap_lib.tasks.subtype import Subtype

SAMPLE, TASK = 512, Subtype("ab")
LESIONS = {"tumour": (1, 14), "half tumour": (2, 14), "large": (1, PATCHES // 20)}  # kind, patches
WAYS = {"highest kept": (SAMPLE, KEPT_SHARE), "uniform": (SAMPLE, 0), "whole bags": (None, 0)}


def step(folder: Path) -> None:
    """32 bags that are read from files in the system's cache, as in a fit."""
    people = stored_bags(store := Store(folder), [PATCHES] * 32)

    def take_step(network: rl.Model, optimiser: torch.optim.Optimizer, sampler: Sampler) -> None:
        optimiser.zero_grad()
        samples, attention = [*map(sampler.draw, bags)], []
        training.accumulate(network, TASK.loss, samples, None, attention)
        optimiser.step()
        sampler.note(bags, attention)

    with patch("recap_lib.steps.data.bag_reader.CACHE_BYTES", 0):
        bags = BagReader(store)(people)
    for width in (512, 128):
        network = training.build(
            model_named("recap_plus"), DIM, DIM, TASK, Fit(width=width), Recap()
        )
        stepping = partial(take_step, network, torch.optim.Adam(network.parameters(), fused=True))
        rivals = {count: partial(stepping, Sampler(count, 0)) for count in (None, SAMPLE)}
        slow, quick = quickest(rivals, 3).values()
        print(f"> width {width}: {slow:.2f} s against {quick:.2f} s: {slow / quick:.1f}x")


@dataclass(frozen=True)
class Drawn:
    """A bag's `read_features`."""

    numbers: np.ndarray

    def __call__(self) -> np.ndarray:
        return pool("lc25000_lung").features[self.numbers]

    def rows(self, rows: np.ndarray) -> np.ndarray:
        return Drawn(self.numbers[rows])()


def lesion_bags(
    count: int, seed: int, lesion: str, *, test: bool = False, report: bool = False
) -> list[rl.Bag]:
    """Normal lung. Every second bag has one of the `LESIONS`, of adenocarcinoma.
    With `report`, all have the same one, which says nothing."""
    random, patches, bags = np.random.default_rng(seed), pool("lc25000_lung"), []
    tokens = np.random.default_rng(0).standard_normal((16, DIM), "f4")
    for number in range(count):
        numbers = patches.draw(random, 0, PATCHES, 100, test=test)
        if ill := number % 2:
            kind, size = LESIONS[lesion]
            numbers[:size] = patches.draw(random, kind, size, 4, test=test)
        given = Drawn(random.permutation(numbers)), PATCHES, tokens.view
        bags.append(rl.Bag(*given, has_report=report, target=ill, label=ill))
    return bags


def lesion(_: Path) -> None:
    _learn("half tumour", "highest kept")
    _learn("half tumour", "uniform")
    _learn("tumour", "highest kept", report=True)
    _learn("half tumour", "highest kept", report=True, seeds=1)


def whole(_: Path) -> None:
    _learn("half tumour", "whole bags", seeds=1)


def _learn(lesion: str, way: str, *, report: bool = False, seeds: int = 3) -> None:
    """Trained on 200 bags, and tested on 100 of other images."""
    test, (count, kept_share) = lesion_bags(100, 99, lesion, test=True, report=report), WAYS[way]
    for seed in range(seeds):
        bags, start = lesion_bags(220, seed, lesion, report=report), time.perf_counter()
        fit = Fit(steps=1200, batch_size=16, width=64, validate_every=100, patches=count)
        with patch.object(training, "Sampler", partial(Sampler, kept_share=kept_share)):
            given = TASK, bags[:200], bags[200:], fit, Recap(), seed
            fitted = training.train(model_named("recap_plus"), *given)
        seconds = time.perf_counter() - start
        auc = roc_auc_score([bag.target for bag in test], fitted.predict(test)[:, 1])
        what = f"{lesion}, {way}, {'a' if report else 'no'} report, seed {seed}"
        print(f"> {what}: AUC {auc:.3f} after {seconds:.0f} s", flush=True)


def _first_fold(folder: Path) -> str:
    train = load_params("params/tcga_rcc.yaml").settings.train.fit.model_dump()
    cohort = {"name": "c", "table": str(folder / "t.csv"), "features": str(folder / "features")}
    settings = {"output": str(folder / "runs"), "train": train}
    settings["encoder"] = {"text": "sentence-transformers/all-MiniLM-L6-v2"}
    study, start = (
        rl.open_study(cohort | {"reports": cohort["table"]}, settings),
        time.perf_counter(),
    )
    len(study[features].table)
    read = time.perf_counter() - start
    job = study[experiment].plan("recap_plus")[0]
    planned = time.perf_counter() - start
    study[experiment].fit([job])
    fitting = time.perf_counter() - start - planned
    tensors, details = load_fit(study.store, job.key)
    auc = roc_auc_score([person.target for person in job.test], tensors["test"][:, 1])
    stored = sum(file.lstat().st_size for file in (folder / "runs").rglob("*.h5"))
    return (
        f"{read / 60:.1f} min to hash and check the files, and {fitting / 60:.1f} for a fold: "
        f"{(planned + 5 * fitting) / 60:.0f} min for five. Peak {memory_gb():.2f} GB. AUC "
        f"{auc:.3f}, best at step {details['best_step']} of {details['history'][-1]['step']}. The "
        f"store's features take {stored / 1e6:.0f} MB."
    )


def fold(folder: Path) -> None:
    """1,000 feature files, half with 5% of tumour, under the `train` of params/tcga_rcc.yaml."""
    (folder / "features").mkdir()
    bags, random = lesion_bags(1000, 0, "large"), np.random.default_rng(0)
    for number, bag in enumerate(bags):
        with h5py.File(folder / f"features/{number}.h5", "w") as file:
            file["features"] = bag.read_features()
    os.sync()
    words = ["cells", "form", "nests", "with", "round", "nuclei", "in", "loose", "stroma"]
    texts = [f"Microscopic description: The {' '.join(random.choice(words, 70))}." for _ in bags]
    table = {"slide_id": range(1000), "case_id": range(1000), "label": [*"ab"] * 500, "text": texts}
    pd.DataFrame(table).to_csv(folder / "t.csv", index=False)
    print(">", in_new_process(_first_fold, folder))


if __name__ == "__main__":
    print(describe_hardware())
    parts = {part.__name__: part for part in (step, lesion, whole, fold)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
