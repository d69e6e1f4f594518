"""An encoder below fp32 must first agree with fp32 on a sample of the cohort's own patches."""

import time
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from recap_lib.core.devices import describe_device
from recap_lib.core.errors import RecapError
from recap_lib.core.store import load_json, make_key, save_json
from recap_lib.slides.patches import read_patches
from recap_lib.stats.metrics import centred_cosines
from recap_lib.steps.data.encoder import StoredEncoder, export_and_store, open_encoder
from recap_lib.steps.data.segmenting import read_grid
from recap_lib.steps.data.slides import SlideFile, spread, usable
from recap_lib.steps.data.tissue import Grids

VERSION = 1
SLIDES, PATCHES = 16, 64
MIN_COSINE = 0.95
MIN_SPEEDUP = 1.1  # less is within the noise of so short a timing


@dataclass(frozen=True)
class Agreement:
    """Centred cosines between the encoder's features and fp32's."""

    precision: str
    patches: int
    mean: float
    lowest: float
    speedup: float | None = None  # over fp32; None if it was not timed
    device: str = ""  # of the machine that timed it

    def __str__(self) -> str:
        return (
            f"On {self.patches} of this cohort's patches, the centred cosine of {self.precision} "
            f"to fp32 is {self.mean:.3f} on average, and {self.lowest:.3f} at worst."
        )

    def warnings(self) -> list[str]:
        if self.speedup is None or self.speedup >= MIN_SPEEDUP:
            return []
        return [
            f"{self.precision} buys nothing on the machine with {self.device}: it embedded "
            f"{self.speedup:.2f} times as fast as fp32. Unless most slides are embedded already, "
            "set encoder.precision to fp32."
        ]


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
    exact = replace(encoder, precision="fp32", key=make_key("in fp32", VERSION, encoder.key))
    export_and_store(exact)  # so that it is timed as it would run
    (reference, usual), (features, seconds) = _timed(exact, pixels), _timed(encoder, pixels)
    cosines = centred_cosines(reference, features)
    agreement = Agreement(
        encoder.precision,
        len(pixels),
        float(cosines.mean()),
        float(cosines.min()),
        usual / seconds,
        describe_device(),
    )
    save_json(path, asdict(agreement))


def _timed(encoder: StoredEncoder, pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """The features, and the seconds that they took once the encoder was warm."""
    encode = open_encoder(encoder)
    encode(pixels[: encode.batch_size])
    start = time.perf_counter()
    return encode(pixels), time.perf_counter() - start
