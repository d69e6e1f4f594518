"""Synthetic data for ARCH: bags with true captions, three patch sets, masks and figures.

A caption names a tumour's cell type and architecture, and a finding beside it. Each of the two
fills half of one image of the bag, and that place is recorded.
"""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from recap_lib.demo.textures import ARCHITECTURES, CYTOPLASM, FINDINGS, draw_glands, texture_at
from recap_lib.params.captioning import SyntheticBags

SIDE_PX = 128
MPP = 1  # so an image is 128 micrometres across, as a patch of the slide demo is
CLASS_SETS = ("architecture", "stroma", "mixtures")
# Left, top, right and bottom of each half of an image.
HALVES = ((0, 0, 0.5, 1), (0.5, 0, 1, 1), (0, 0, 1, 0.5), (0, 0.5, 1, 1))
TEMPLATES = (
    "Tumour in {architecture} of {cells} cells, beside {finding}.",
    "The lesion forms {architecture} of {cells} cells. The stroma holds {finding}.",
    "Stroma with {finding}, and a tumour in {architecture} of {cells} cells.",
)


def write_datasets(settings: SyntheticBags, folder: Path) -> None:
    streams = (np.random.default_rng([settings.seed, number]) for number in range(6))
    _write_bags(folder / "bags", settings.bags, next(streams))
    for name in CLASS_SETS:
        _write_classes(folder / name, settings.patches, next(streams))
    random = next(streams)
    for number in range(settings.patches // 2):
        mask = draw_glands(image := _field(random), random)
        _save(image, folder / f"glands/images/{number}.png")
        _save(mask, folder / f"glands/masks/{number}.png")
    _write_figures(folder / "figures", next(streams))


def read_places(folder: Path) -> pd.DataFrame:
    """`bag, word, image, left, top, right, bottom`: where each thing is, in fractions of a side."""
    return pd.read_csv(folder / "bags/places.csv", dtype={"bag": str})


def _field(random: np.random.Generator, *name: str) -> np.ndarray:
    """A view of stroma, of a finding or of (architecture, cell type), turned at random."""
    whole, size = texture_at(MPP, *name), (SIDE_PX, SIDE_PX)
    angle, zoom = random.uniform(0, 360), random.uniform(0.85, 1.15)
    turn = cv2.getRotationMatrix2D((SIDE_PX / 2,) * 2, angle, zoom)
    turn[:, 2] += random.uniform(SIDE_PX / 2, len(whole) - 1.5 * SIDE_PX, 2)
    return cv2.warpAffine(whole, turn, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _fill(image: np.ndarray, half: int, random: np.random.Generator, *name: str) -> None:
    left, top, right, bottom = (round(share * SIDE_PX) for share in HALVES[half])
    image[top:bottom, left:right] = _field(random, *name)[top:bottom, left:right]


def _tumour(random: np.random.Generator) -> tuple[str, str]:
    return str(random.choice(ARCHITECTURES)), str(random.choice([*CYTOPLASM]))


def _save(image: np.ndarray, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(file, compress_level=1)


def _stained(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each of red, green and blue is absorbed a little more or less."""
    return (255 * (image / 255) ** random.uniform(0.75, 1.3, 3)).astype(np.uint8)


def _write_bags(folder: Path, count: int, random: np.random.Generator) -> None:
    rows, places = [], []
    for number in range(count):
        bag, tumour, beside = f"{number:05d}", _tumour(random), str(random.choice(FINDINGS))
        images = [_field(random) for _ in range(random.choice([1, 2, 3], p=[0.6, 0.3, 0.1]))]
        half = int(random.integers(4))
        for name, side in ((tumour, half), ((beside,), half ^ 1)):
            _fill(images[where := int(random.integers(len(images)))], side, random, *name)
            places.append((bag, name[0], where, *HALVES[side]))
        text = random.choice(TEMPLATES).format(
            architecture=tumour[0], cells=tumour[1], finding=beside
        )
        for letter, image in zip("ABC", images, strict=False):
            image = _stained(image, random)
            if len(images) > 1:
                cv2.putText(image, letter, (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0), 2)
            _save(image, folder / f"images/{bag}{letter}.png")
            rows.append((f"images/{bag}{letter}.png", text, bag))
    columns = ["image", "caption", "bag"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "captions.csv", index=False)
    columns = ["bag", "word", "image", "left", "top", "right", "bottom"]
    pd.DataFrame(places, columns=columns).to_csv(folder / "places.csv", index=False)


def _write_classes(folder: Path, count: int, random: np.random.Generator) -> None:
    """Two folders of classes, and `mixtures`: a table in which an image has two labels."""
    rows = []
    for number in range(count):
        tumour, beside = _tumour(random), str(random.choice(FINDINGS))
        half = int(random.integers(4))
        _fill(image := _field(random), half, random, *tumour)
        _fill(image, half ^ 1, random, beside)
        label = {"architecture": tumour[0], "stroma": beside}.get(folder.name, "images")
        _save(_stained(image, random), folder / label / f"{number}.png")
        rows.append((f"images/{number}.png", f"{tumour[1]}|{tumour[0]}"))
    if folder.name == "mixtures":
        pd.DataFrame(rows, columns=["image", "label"]).to_csv(folder / "labels.csv", index=False)


def _write_figures(folder: Path, random: np.random.Generator) -> None:
    """As PDFFigures 2.0 leaves them: a few micrographs and a bar chart in each."""
    figures: list[dict[str, Any]] = []
    for number in range(1, 7):
        tumours = [_tumour(random) for _ in range(1 + number % 3)]
        chart = np.full((SIDE_PX, SIDE_PX, 3), 255, np.uint8)
        for left in range(4, SIDE_PX - 20, 30):
            chart[int(random.integers(5, 50)) :, left : left + 30] = (70, 130, 180)
        panels = [*(_field(random, *tumour) for tumour in tumours), chart]
        padded = [np.pad(panel, ((8, 8), (5, 5), (0, 0)), constant_values=255) for panel in panels]
        _save(np.hstack(padded), folder / (file := f"book-Figure{number}-1.png"))
        legends = " ".join(
            f"({'abc'[i]}) Tumour in {a} of {c} cells." for i, (a, c) in enumerate(tumours)
        )
        caption = f"Figure {number}: {legends} The chart shows counts."
        figures.append(
            {"figType": "Figure", "name": str(number), "caption": caption, "renderURL": file}
        )
    (folder / "book.json").write_text(json.dumps(figures))
