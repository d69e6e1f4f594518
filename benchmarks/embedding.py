"""Slide to features on a CPU, with PLIP's architecture: python benchmarks/embedding.py"""

import os
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from inputs import find_patches, save_clip, write_slide
from measuring import quickest
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from usual_loop import PatchDataset, eager_model, embed

import recap_lib as rl
from recap_lib.core.devices import describe_hardware
from recap_lib.core.threads import cores
from recap_lib.encoders.image_models import ImageModel, load_image_model
from recap_lib.stats.metrics import centred_cosines
from recap_lib.steps.data.encoder import image_encoder, open_encoder
from recap_lib.steps.data.feature_files import features_path
from recap_lib.steps.data.features import features
from recap_lib.steps.data.tissue import grids

COHORT_PATCHES = 1000 * 14_000


def study_of(slide: Path, clip: Path, precision: str = "fp32") -> rl.Study:
    table = slide.with_suffix(".csv")
    table.write_text(f"slide_id,case_id\n{slide.stem},1\n")
    cohort = {"name": precision, "table": str(table), "slides": str(slide.parent)}
    encoder = {"image": str(clip), "precision": precision}
    return rl.open_study(cohort, {"output": str(clip.parent / "runs"), "encoder": encoder})


def embed_afresh(slide: Path, clip: Path, precision: str) -> np.ndarray:
    """The product's own step, from the stored grid to the HDF5 file. The encoder stays loaded."""
    study = study_of(slide, clip, precision)
    embedded = study[features].read(slide.stem)
    features_path(study.store, study[features].table["key"][0]).unlink()
    return embedded


def compare_pipelines(folder: Path, clip: Path, model: ImageModel) -> float:
    """Prints the ratios, and returns our fp32 seconds a patch."""
    slide, eager = write_slide(folder / "slides/small.svs", 5_000, 0.5), eager_model(clip)
    coords, side = find_patches(slide)
    patches = PatchDataset(slide, coords, side, model.preprocess)
    few = PatchDataset(slide, coords[:64], side, model.preprocess)
    choices = product({0, 1, cores()}, {max(1, cores() - 1), cores()}, (8, 32))
    tried = quickest({choice: partial(embed, eager, few, *choice) for choice in choices}, 1)
    best = min(tried, key=tried.get)
    print(f"The usual loop is quickest with (workers, threads, batch) = {best}")
    usual, per_patch = partial(embed, eager, patches, *best), {}
    reference = usual()
    for precision in ("fp32", "int8"):
        ours, start = partial(embed_afresh, slide, clip, precision), time.perf_counter()
        cosines, first_s = centred_cosines(reference, ours()), time.perf_counter() - start
        usual_s, our_s = quickest({"usual": usual, "ours": ours}, 3).values()
        per_patch[precision] = our_s / len(coords)
        hours = [COHORT_PATCHES * seconds / len(coords) / 3600 for seconds in (usual_s, our_s)]
        print(
            f"> {precision}: usual {len(coords) / usual_s:.1f}, ours {len(coords) / our_s:.1f} "
            f"patches a second: {usual_s / our_s:.2f}x. Centred cosine: mean "
            f"{cosines.mean():.5f}, lowest {cosines.min():.5f}. "
            f"Preparing the encoder, once: {first_s - our_s:.0f} s. "
            f"1,000 slides of 14,000 patches: {hours[0]:.0f} h against {hours[1]:.0f} h."
        )
    return per_patch["fp32"]


def compare_with_matmul(folder: Path, clip: Path, model: ImageModel) -> None:
    """On one core. Only the arithmetic that is really done counts."""
    pixels = np.random.default_rng(0).integers(256, size=(8, 224, 224, 3), dtype=np.uint8)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.network(model.preprocess(torch.from_numpy(pixels)))
    encoder = open_encoder(study_of(folder / "slides/small.svs", clip)[image_encoder])
    square = torch.randn(3000, 3000)
    rivals = {
        "encoder": partial(encoder, pixels),
        "torch": partial(torch.mm, square, square),
        "numpy": partial(np.matmul, square.numpy(), square.numpy().copy()),
    }
    torch.set_num_threads(1)
    with threadpool_limits(1):
        seconds = quickest(rivals, 5)
    gflops = counter.get_total_flops() / seconds.pop("encoder") / 1e9
    peak = 2 * len(square) ** 3 / min(seconds.values()) / 1e9
    print(f"> Encoder {gflops:.0f} GFLOP/s, quickest matmul {peak:.0f}: {gflops / peak:.0%}")


def compare_segmentation(folder: Path, clip: Path, per_patch: float) -> None:
    study = study_of(write_slide(folder / "slides/large.svs", 20_000, 0.5), clip)
    start = time.perf_counter()
    patches = study[grids].table["patches"][0]
    seconds = time.perf_counter() - start
    print(
        f"> Hashing, segmenting and storing the grid of 20,000² px: {seconds:.2f} s, "
        f"{seconds / (patches * per_patch):.2%} of embedding its {patches} patches at that rate"
    )


def main(folder: Path) -> None:
    os.environ["RECAP_DEVICE"] = "cpu"
    print(describe_hardware())
    (folder / "slides").mkdir()
    model = load_image_model(clip := save_clip(folder / "clip"))
    compare_segmentation(folder, clip, compare_pipelines(folder, clip, model))
    compare_with_matmul(folder, clip, model)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
