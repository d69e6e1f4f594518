"""An encoder below fp32 must first agree with fp32 on a sample of the cohort's own patches."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from recap_lib.core.errors import RecapError
from recap_lib.core.store import load_json, make_key, save_json
from recap_lib.slides.patches import read_patches
from recap_lib.stats.metrics import centred_cosines
from recap_lib.steps.data.encoder import StoredEncoder, open_encoder
from recap_lib.steps.data.segmenting import read_grid
from recap_lib.steps.data.slides import SlideFile, spread, usable
from recap_lib.steps.data.tissue import Grids

VERSION = 1
SLIDES, PATCHES = 16, 64
MIN_COSINE = 0.95


@dataclass(frozen=True)
class Agreement:
    """Centred cosines between the encoder's features and fp32's."""

    precision: str
    patches: int
    mean: float
    lowest: float

    def __str__(self) -> str:
        return (
            f"On {self.patches} of this cohort's patches, the centred cosine of {self.precision} "
            f"to fp32 is {self.mean:.3f} on average, and {self.lowest:.3f} at worst."
        )


def check_precision(encoder: StoredEncoder | None, grids: Grids) -> Agreement | None:
    """None where there is nothing to check. It is an error if the mean is below 0.95."""
    if encoder is None or encoder.precision == "fp32":
        return None
    good, store = usable(grids.table), encoder.store
    chosen = good.iloc[spread(len(good), SLIDES)]
    key = make_key("precision", VERSION, encoder.key, list(chosen["key"]))
    path = store.path("precision", key, ".json")
    sample = [(grids.slides.files[row.slide_id], row.key) for row in chosen.itertuples()]
    store.fill({path: partial(_compare_and_store, path, encoder, sample)}, "Comparing with fp32")
    agreement = Agreement(**load_json(path))
    if not agreement.mean >= MIN_COSINE:
        raise RecapError(f"{agreement} It must reach {MIN_COSINE}. Set encoder.precision to fp32.")
    return agreement


def _compare_and_store(
    path: Path, encoder: StoredEncoder, sample: list[tuple[SlideFile, str]]
) -> None:
    from recap_lib.encoders.image import load_image_encoder

    batches = []
    for source, grid in sample:
        coords, attributes = read_grid(encoder.store, grid)
        coords = coords[spread(len(coords), PATCHES // len(sample))]
        with source.open() as slide:
            batches.append(
                read_patches(slide, coords, int(attributes["patch_size_level0"]), encoder.size)[1]
            )
    pixels = np.concatenate(batches)
    if len(pixels) < 2 or (pixels == pixels[0]).all():
        raise RecapError(
            f"Checking {encoder.precision} against fp32 takes at least two different patches. "
            "Add slides, or set encoder.precision to fp32."
        )
    cosines = centred_cosines(
        load_image_encoder(encoder.folder, variant=encoder.variant)(pixels),
        open_encoder(encoder)(pixels),
    )
    agreement = Agreement(
        encoder.precision, len(pixels), float(cosines.mean()), float(cosines.min())
    )
    save_json(path, asdict(agreement))
