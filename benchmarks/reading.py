"""Reading and preprocessing, per core: python benchmarks/reading.py [SLIDE ...]"""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import torch
from inputs import find_patches, write_slide
from measuring import quickest
from torch.utils.data import DataLoader
from usual_loop import PatchDataset

from recap_lib.core.devices import describe_hardware
from recap_lib.encoders.preprocessing import Preprocessing
from recap_lib.slides.patches import read_patches
from recap_lib.slides.reader import Slide

RECIPE = Preprocessing(224, 224, "bicubic", 1 / 255, (0.481, 0.458, 0.408), (0.269, 0.261, 0.276))
PATCHES, BATCH = 1500, 8


def compare(path: Path) -> None:
    coords, side = find_patches(path)
    coords = coords[:PATCHES]

    def usual() -> None:
        for _ in DataLoader(PatchDataset(path, coords, side, RECIPE), BATCH):
            pass

    def ours() -> None:
        with Slide(path) as slide:
            for start in range(0, len(coords), BATCH):
                _, pixels = read_patches(slide, coords[start : start + BATCH], side, 256)
                RECIPE(torch.from_numpy(pixels))

    usual_s, our_s = quickest({"usual": usual, "ours": ours}, 3, time.process_time).values()
    rates = f"usual {len(coords) / usual_s:.0f}, ours {len(coords) / our_s:.0f}"
    print(f"{path.name}: {rates} patches a CPU-second: {usual_s / our_s:.1f}x", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    print(describe_hardware())
    with tempfile.TemporaryDirectory() as folder:
        for slide in [*map(Path, sys.argv[1:])] or (
            write_slide(Path(folder, "20x.svs"), 20_000, 0.5),
            write_slide(Path(folder, "40x.svs"), 40_000, 0.25),
        ):
            compare(slide)
