"""Peak memory as the input grows, on Linux: python benchmarks/memory.py [embedding] [training]

Each case runs in a new process. It needs about 6 GB of temporary disk.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from embedding import study_of
from inputs import save_clip, write_slide
from measuring import in_new_process, memory_gb

from recap_lib.core.devices import describe_hardware
from recap_lib.core.store import Store, create_h5, save_tensors
from recap_lib.params import Fit, Recap
from recap_lib.steps.data.bag_reader import Example
from recap_lib.steps.data.encoder import export_and_store, image_encoder, open_encoder
from recap_lib.steps.data.feature_files import features_path
from recap_lib.steps.data.features import features
from recap_lib.steps.data.models import model_named
from recap_lib.steps.training.fits import Job, Recipe, fit_and_store
from recap_lib.tasks.subtype import Subtype

PATCHES, TOKENS, DIM = 13_907, 77, 512


def _export(slide: Path, clip: Path) -> float:
    export_and_store(study_of(slide, clip)[image_encoder])
    return memory_gb()


def _embed(slide: Path, clip: Path) -> str:
    open_encoder((study := study_of(slide, clip))[image_encoder])
    loaded, start = memory_gb("VmRSS"), time.perf_counter()
    patches = study[features].table["patches"][0]
    return (
        f"{patches:,} patches in {time.perf_counter() - start:.0f} s; peak {memory_gb():.2f} GB, "
        f"{memory_gb() - loaded:.2f} beside the loaded model and libraries"
    )


def embedding(folder: Path) -> None:
    """A one-layer encoder of the same output width stands in where ViT-B/32 would take hours."""
    (folder / "slides").mkdir()
    full = save_clip(folder / "full")
    small = save_clip(folder / "small", hidden_size=24, intermediate_size=48, num_hidden_layers=1)
    for clip, side in ((full, 5_000), (small, 10_000), (small, 31_600), (small, 100_000)):
        slide = write_slide(folder / f"slides/{side}.svs", side, 0.5, radius=0.58)
        exporting = in_new_process(_export, slide, clip)
        if clip == full:
            print(f"> Exporting ViT-B/32, once: peak {exporting:.2f} GB")
        print(f"> {clip.name} encoder, {side:,}² px: {in_new_process(_embed, slide, clip)}")
        slide.unlink()


def stored_bags(store: Store, sizes: list[int]) -> tuple[Example, ...]:
    """Each bag has a key of its own, and so is read and cached as its own; the files are links."""
    random = np.random.default_rng(0)
    tokens = {"features": random.standard_normal((TOKENS, DIM), "f4")}
    save_tensors(store.path("tokens", "prompt", ".safetensors"), tokens, {})
    people = []
    for i, size in enumerate(sizes):
        if not (first := features_path(store, f"{size}-{i % 8}")).exists():
            with create_h5(first) as file:
                file["features"] = random.standard_normal((size, DIM), "f4")
        if not (link := features_path(store, f"{size}-{i}")).exists():
            link.hardlink_to(first)
        people.append(
            Example(str(i), i % 2, i % 2, (link.stem,), size, tokens="prompt", has_report=True)
        )
    return tuple(people)


def _train(store: Store, model: str, people: tuple[Example, ...]) -> str:
    fit, start = Fit(steps=1, batch_size=256, width=DIM), time.perf_counter()
    recipe = Recipe(model, model_named(model), None, Subtype, code=model)
    job = Job(recipe, Subtype("ab"), 0, people, people[:2], people[:2], 0, fit, Recap())
    fit_and_store(store, job)
    return f"peak {memory_gb():.2f} GB, {time.perf_counter() - start:.0f} s"


def training(folder: Path) -> None:
    """The time is for one pass to standardise the features, and one step."""
    store = Store(folder / "store")
    for model, sizes in (
        ("recap_plus", [PATCHES] * 640),
        ("recap_plus", [PATCHES] * 6400),
        ("recap", [PATCHES] * 640),
        ("recap_plus", [200_000] + [PATCHES] * 7),
        ("recap", [200_000] + [PATCHES] * 7),
    ):
        found = in_new_process(_train, store, model, stored_bags(store, sizes))
        print(f"> {model}, {len(sizes)} bags of up to {max(sizes):,}: {found}", flush=True)


if __name__ == "__main__":
    print(describe_hardware())
    for part in sys.argv[1:] or ("embedding", "training"):
        with tempfile.TemporaryDirectory() as temporary:
            {"embedding": embedding, "training": training}[part](Path(temporary))
