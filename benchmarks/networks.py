"""The networks' speed on one core: python benchmarks/networks.py [inference] [fold]"""

import sys
from functools import partial

import numpy as np
import torch
from measuring import quickest
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import recap_lib as rl
from recap_lib import Model
from recap_lib.core.devices import describe_hardware
from recap_lib.mil.bags import Bag
from recap_lib.mil.recap import ReCAP
from recap_lib.mil.training import build, outputs
from recap_lib.params import Fit, Recap
from recap_lib.steps.data.models import model_named
from recap_lib.steps.training.experiment import experiment
from recap_lib.steps.training.fits import fit_and_store
from recap_lib.tasks.subtype import Subtype

PATCHES, TOKENS, DIM = 13_907, 77, 512


class ClamShaped(nn.Module):
    """CLAM-SB's layers at inference: a projection, gated attention of half its width, a head."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(DIM, width), nn.ReLU())
        self.a, self.b = nn.Linear(width, width // 2), nn.Linear(width, width // 2)
        self.score, self.head = nn.Linear(width // 2, 1), nn.Linear(width, 3)

    @torch.no_grad()
    def forward(self, x: Tensor) -> Tensor:
        h = self.project(x)
        return self.head(self.score(self.a(h).tanh() * self.b(h).sigmoid()).T.softmax(1) @ h)


def predict(network: Model, bag: Bag) -> Tensor:
    return next(outputs(network, [bag])).logits


def inference() -> None:
    x, t = (np.random.default_rng(0).standard_normal((n, DIM), "f4") for n in (PATCHES, TOKENS))
    for width in (512, 128):
        rivals = {"clam_sb": partial(ClamShaped(width), torch.from_numpy(x))}
        for name in ("abmil", "recap", "recap_plus"):
            network = build(model_named(name), DIM, DIM, Subtype("abc"), Fit(width=width), Recap())
            rivals[name] = partial(predict, network, Bag.of(x, 0, t))
        plain = build(ReCAP, DIM, DIM, Subtype("abc"), Fit(width=width), Recap())
        rivals["recap, plain form"] = partial(predict, plain, Bag.of(x, 0, t))
        seconds = quickest(rivals, 15)
        for name, run in rivals.items():
            with FlopCounterMode(display=False) as counter:
                run()
            print(
                f"width {width}, {name}: {1000 * seconds[name]:.0f} ms, "
                f"{seconds[name] / seconds['clam_sb']:.2f}x CLAM-SB's time, "
                f"{counter.get_total_flops() / 1e9:.1f} GFLOP"
            )


def fold() -> None:
    """400 steps of 32 with validation, predicting, and storing the fit."""
    for source in ("microscopic", "morphology"):
        train = {"width": 96, "patience": 400}  # so that it never stops early
        settings = {"prompt": {"source": source}, "text": {"max_tokens": 64}, "train": train}
        study = rl.open_study("params/tcga_rcc_hipt.yaml", settings)
        jobs = {name: study[experiment].plan(name)[0] for name in ("abmil", "recap", "recap_plus")}
        rivals = {name: partial(fit_and_store, study.store, job) for name, job in jobs.items()}
        seconds = quickest(rivals, 2)
        for name, taken in seconds.items():
            print(f"{source}, {name}: {taken:.1f} s, {taken / seconds['abmil']:.1f}x ABMIL's time")


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(describe_hardware())
    for part in sys.argv[1:] or ("inference", "fold"):
        {"inference": inference, "fold": fold}[part]()
