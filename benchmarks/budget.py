"""What `patches.budget` saves and costs: python benchmarks/budget.py [PART ...]

The parts are speed, accuracy, lesions and pooled. `accuracy` writes figures/budget.png.
"""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from inputs import find_patches, save_clip, write_slide
from measuring import quickest
from real_patches import coarse_look, encoder, pool
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score
from usual_loop import PatchDataset, eager_model, embed

import recap_lib as rl
from recap_lib import steps
from recap_lib.core.devices import describe_hardware
from recap_lib.core.threads import cores
from recap_lib.encoders.image_models import load_image_model
from recap_lib.mil.baselines import Abmil
from recap_lib.mil.training import train
from recap_lib.params import Fit, Recap
from recap_lib.plots.style import PALETTE, panels
from recap_lib.slides.budget import along_curve, bisecting, evenly_spaced
from recap_lib.slides.patches import read_patches
from recap_lib.steps.data.slides import pixels
from recap_lib.steps.data.tissue import grids
from recap_lib.tasks.subtype import Subtype

GROUPS, BUDGETS = 8, (16, 32, 64, 128, 320, 1000, 3205)
SQUARE = np.argwhere(np.ones((65, 65)))[:, ::-1]
DISC = SQUARE[((SQUARE - 32) ** 2).sum(1) < 32**2]  # a slide's patches, in units of a patch


def choices(coords: np.ndarray, colours: np.ndarray, budgets: tuple[int, ...]) -> dict:
    """By way and budget: the chosen patches, and how many of the slide's each stands for."""
    curve, scaled = along_curve(coords, 1), (colours - colours.mean(0)) / (colours.std(0) + 1e-6)
    group = KMeans(GROUPS, n_init=1, random_state=0).fit_predict(scaled)
    sizes, turn = np.bincount(group), np.zeros(len(coords))
    for number, size in enumerate(sizes):  # a group's share goes by the root of its size
        turn[curve[group[curve] == number][bisecting(size)]] = np.arange(size) / size**0.5
    chosen = {}
    for budget in budgets:
        rows = curve[bisecting(len(curve))[:budget]]
        chosen["evenly spaced", budget] = rows, np.ones(len(rows))
        rows = np.argsort(turn, kind="stable")[:budget]
        chosen["by appearance", budget] = (
            rows,
            sizes[group[rows]] / np.bincount(group[rows])[group[rows]],
        )
    return chosen


def assembled(name: str, lesion: int, count: int, *, test: bool) -> list[np.ndarray]:
    """Each slide's patch numbers. Every second has a round tumour of `lesion` patches."""
    random, slides = np.random.default_rng(test), []
    for number in range(count):
        numbers = pool(name).draw(random, 0, len(DISC), 20, test=test)
        nearest = np.argsort(((DISC - random.choice(DISC)) ** 2).sum(1))[: lesion * (number % 2)]
        numbers[nearest] = pool(name).draw(random, 1, len(nearest), 20, test=test)
        slides.append(numbers)
    return slides


@torch.no_grad()
def _score(network: Abmil, features: np.ndarray, weights: np.ndarray) -> float:
    """A patch's attention is multiplied by the number that it stands for."""
    hidden = network.g(network.patch_scale(torch.from_numpy(features)))
    shares = (network.attention(hidden) + torch.tensor(weights).float().log()).softmax(0)
    return float(network.classify(shares @ hidden).diff())


def accuracy(_: Path) -> None:
    """One ABMIL for each set of images, trained on tumours of all sizes."""
    cases = {"a third": len(DISC) // 3, "64 patches": 64, "16 patches": 16}
    figure, all_axes = panels(6, 3, 2.5, per_row=3)
    for number, name in enumerate(("lc25000_lung", "pcam")):
        features, colours = pool(name).features, pool(name).colours
        slides = [s for size in (1069, 300, 64) for s in assembled(name, size, 100, test=False)]
        bags = [
            rl.Bag(partial(features.take, numbers, 0), len(DISC), target=i % 2, label=i % 2)
            for i, numbers in enumerate(slides)
        ]
        fit = Fit(steps=300, batch_size=16, width=64, validate_every=50, patches=256)
        trained_on = [bag for i, bag in enumerate(bags) if i % 20 > 1]
        network = train(
            Abmil, Subtype("ab"), trained_on, bags[::20] + bags[1::20], fit, Recap(), 0
        ).network
        for axes, (case, lesion) in zip(all_axes[3 * number :], cases.items(), strict=False):
            scores = pd.DataFrame(
                {
                    way: _score(network, features[numbers[rows]], weights)
                    for way, (rows, weights) in choices(DISC, colours[numbers], BUDGETS).items()
                }
                for numbers in assembled(name, lesion, 200, test=True)
            )
            aucs = pd.Series({way: roc_auc_score([0, 1] * 100, scores[way]) for way in scores})
            print(f"> {name}, tumour of {case}\n{aucs.unstack().round(3)}", flush=True)
            for colour, (way, row) in zip(PALETTE, aucs.unstack().iterrows(), strict=False):
                axes.plot(100 * row.index / len(DISC), row, "o-", color=colour, ms=3, label=way)
            axes.set(title=f"{name}: {case}", xscale="log", ylim=(0.4, 1.02), ylabel="AUC")
            axes.set(xlabel="Budget, % of the slide")
            axes.set_xticks([1, 10, 100], ["1", "10", "100"])
    all_axes[0].legend()
    figure.savefig("figures/budget.png", dpi=110)


def lesions(_: Path) -> None:
    """The smallest round lesion that an evenly spaced patch hits in 95% of its places."""
    centres = np.random.default_rng(0).choice(DISC, 1000) + np.random.default_rng(1).random(
        (1000, 2)
    )
    distances = ((DISC - centres[:, None] + 0.5) ** 2).sum(2)
    for budget in BUDGETS[1:-1]:
        seen = (DISC[:, None] == evenly_spaced(DISC, 1, budget)).all(2).any(1)
        needed = np.quantile((distances <= distances[:, seen].min(1)[:, None]).sum(1), 0.95)
        print(f"> {budget} of {len(DISC)}: {needed:.0f} patches")


def pooled(_: Path) -> None:
    """The error of the mean feature vector, as a share of the usual distance of a slide's from the
    cohort's. Of atlas_cohort's slides, those with 200 patches of 64 px or more."""
    study = rl.open_study("params/atlas_cohort.yaml", {"patches": {"size": 64}})
    means, errors = [], []
    for slide_id in study.slides["slide_id"]:
        if len((tiling := study[grids].tile(slide_id)).coords) >= 200:
            with study[pixels].open(slide_id) as slide:
                coords, patches = read_patches(slide, tiling.coords, tiling.side, 64)
            means.append((features := encoder()(patches)).mean(0))
            chosen = choices(coords // tiling.side, coarse_look(patches), (16, 32, 64, 128))
            for budget in (16, 32, 64, 128):
                rows = np.random.default_rng(len(means)).permutation(len(coords))[:budget]
                chosen["at random", budget] = rows, None
            estimates = {way: np.average(features[r], 0, w) for way, (r, w) in chosen.items()}
            errors.append({way: np.linalg.norm(e - means[-1]) for way, e in estimates.items()})
    usual = np.linalg.norm(means - np.mean(means, 0), axis=1).mean()
    table = pd.Series(pd.DataFrame(errors).mean().to_dict()).unstack() / usual
    print(f"> {len(means)} slides\n{table.round(3)}")


def speed(folder: Path) -> None:
    """From the file to a prediction, with nothing stored but the encoder's export. The usual loop
    is timed on 128 patches and scaled up; it is charged for no segmentation and no model."""
    os.environ["RECAP_DEVICE"] = "cpu"
    clip, slide = save_clip(folder / "clip"), write_slide(folder / "large.svs", 31_600, 0.5, 0.58)
    small = write_slide(folder / "small.svs", 1_000, 0.5, 0.58)
    for number in range(8):
        shutil.copy(small, folder / f"{number}.svs")
    table = {"slide_id": range(8), "case_id": range(8), "label": [*"ab"] * 4}
    pd.DataFrame(table).to_csv(folder / "t.csv", index=False)
    coords, side = find_patches(slide)
    some = coords[len(coords) // 2 :][:128]
    few = PatchDataset(slide, some, side, load_image_model(clip).preprocess)
    eager = eager_model(clip)
    usual = {c: partial(embed, eager, few, *c) for c in ((0, cores(), 8), (1, cores(), 32))}

    def predict(precision: str, budget: int) -> None:
        for kind in ("features", "parts", "tissue", "digests"):
            shutil.rmtree(folder / "runs/_store" / kind, ignore_errors=True)
        rl.load_run(folder / "runs" / precision, settings={"patches": {"budget": budget}}).predict(
            slide
        )

    for precision in ("fp32", "int8"):
        cohort = {"name": precision, "table": str(folder / "t.csv"), "slides": str(folder)}
        settings = {"output": str(folder / "runs"), "train": {"models": ["abmil"], "steps": 1}}
        settings |= {"encoder": {"image": str(clip), "precision": precision}, "folds": {"k": 2}}
        steps.train(rl.open_study(cohort, settings))
        ours = {budget: partial(predict, precision, budget) for budget in (1024, 512)}
        seconds = quickest(usual | ours, 2)
        whole = min(seconds[choice] for choice in usual) * len(coords) / len(some)
        for budget in ours:
            print(
                f"> {precision}, {budget} of {len(coords):,}: usual {whole:.0f} s, ours "
                f"{seconds[budget]:.1f} s: {whole / seconds[budget]:.1f}x"
            )


if __name__ == "__main__":
    print(describe_hardware())
    parts = {part.__name__: part for part in (speed, accuracy, lesions, pooled)}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](Path(temporary))
