"""The BRCA-M2C regions: where their images and cell marks are, and the tables made of them."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from recap_lib.cohort.ids import barcode
from recap_lib.core.errors import RecapError
from recap_lib.core.files import read_text
from recap_lib.fetch.tcga import github_url
from recap_lib.fetch.transfer import Remote

SOURCE = "TopoXLab/Dataset-BRCA-M2C/90e595410a9c5f0baa6b45aecf671bc87f576d1e"
TERMS = "Regions of TCGA slides with their cells marked: Abousamra et al., ICCV 2021, BSD-3-Clause."
IMAGE_BYTES = 600_000  # on average
CELLS = {"1": "lymphocyte", "2": "epithelial", "3": "stromal"}
RICH_FROM = 0.1  # lymphocytes' share of a patient's cells; the threshold is ours


def lists(folder: Path) -> list[Remote]:
    names = (f"brca_ds_{part}.txt" for part in ("train", "val", "test"))
    return [Remote(github_url(f"{SOURCE}/{name}"), folder / name) for name in names]


def licence(folder: Path) -> Remote:
    return Remote(github_url(f"{SOURCE}/LICENSE"), folder / "LICENSE.txt")


def read_names(*files: Path) -> dict[str, str]:
    """Each image's name without .png, by `slide_id`: that name up to its third underscore."""
    names = sorted(name.removesuffix(".png") for file in files for name in read_text(file).split())
    if not names or any(not barcode(name) or {*"/\\"} & {*name} for name in names):
        raise RecapError(f"{files[0].parent} got no list of TCGA images. Run the command again.")
    return {"_".join(name.split("_")[:3]): name for name in names}


def image(slide_id: str, name: str, folder: Path) -> Remote:
    return Remote(github_url(f"{SOURCE}/images/{name}.png"), folder / f"{slide_id}.png")


def marks(name: str, folder: Path) -> Remote:
    file = f"{name}_gt_class_coords.txt"
    return Remote(github_url(f"{SOURCE}/labels/{file}"), folder / file)


def cell_table(slides: Sequence[str], *files: Path) -> pd.DataFrame:
    """`slide_id, x, y, cell`, from each slide's file of `y x class` lines."""
    rows = []
    for slide, file in zip(slides, files, strict=True):
        try:
            lines = (line.split() for line in read_text(file).splitlines() if line.strip())
            rows += [(slide, int(x), int(y), CELLS[kind]) for y, x, kind in lines]
        except (ValueError, KeyError) as error:
            raise RecapError(f"{file} holds no cell marks. Run the command again.") from error
    return pd.DataFrame(rows, columns=["slide_id", "x", "y", "cell"])


def slide_table(cells: pd.DataFrame) -> pd.DataFrame:
    cases = cells["slide_id"].map(barcode)
    share = (cells["cell"] == CELLS["1"]).groupby(cases).transform("mean")
    table = cells[["slide_id"]].assign(
        case_id=cases,
        label=(share >= RICH_FROM).map({True: "rich", False: "poor"}),
        lymphocyte_share=share.round(3),
    )
    return table.drop_duplicates().sort_values("slide_id", ignore_index=True)
