"""Real weights on real tissue: python benchmarks/fidelity.py [ENCODER]

Our features against the usual loop's, and what int8 does to a linear probe on public patches.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from inputs import REAL_SLIDE, find_patches, write_slide
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from usual_loop import PatchDataset, eager_model, embed

from recap_lib.core.threads import cores
from recap_lib.encoders.exported import OnnxEncoder, export
from recap_lib.encoders.image_models import load_image_model
from recap_lib.encoders.weights import locate
from recap_lib.slides.patches import read_patches
from recap_lib.slides.reader import Slide
from recap_lib.stats import metrics, resampling

PATCH_SETS = Path("data/patches")


def against_the_usual_loop(weights: Path, slide: Path, encoders: dict[str, OnnxEncoder]) -> None:
    coords, side = find_patches(slide)
    patches = PatchDataset(slide, coords, side, load_image_model(weights).preprocess)
    theirs = embed(eager_model(weights), patches, 0, cores(), 8)
    with Slide(slide) as reader:
        pixels = read_patches(reader, coords, side, 256)[1]
    for precision, encode in encoders.items():
        cosines = metrics.centred_cosines(theirs, encode(pixels))
        print(
            f"{slide.name}, {len(coords)} patches, {precision}: centred cosine "
            f"{cosines.mean():.5f} on average, {cosines.min():.5f} at worst",
            flush=True,
        )


def probe(folder: Path, encoders: dict[str, OnnxEncoder]) -> None:
    """Five stratified folds; the same classifier and folds for both precisions."""
    files = sorted(folder.glob("*/*.*"))
    labels = pd.factorize(np.array([file.parent.name for file in files]))[0]

    def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rows, np.stack([cv2.imread(files[i], cv2.IMREAD_COLOR_RGB) for i in rows])

    features, accuracy, counts = {}, {}, resampling.resample(len(files), 0)
    for precision, encode in encoders.items():
        x = np.concatenate([batch for _, batch in encode.stream(read, np.arange(len(files)))])
        probabilities = np.zeros((len(x), labels.max() + 1))
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, labels):
            model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=2000))
            probabilities[test] = model.fit(x[train], labels[train]).predict_proba(x[test])
        features[precision], accuracy[precision] = (
            x,
            metrics.accuracy(labels, probabilities, counts),
        )
    change = "{:+.3f} ({:+.3f} to {:+.3f})".format(
        *resampling.estimate(accuracy["int8"] - accuracy["fp32"])
    )
    print(
        f"{folder.name}, {len(files)} patches: accuracy {accuracy['fp32'][0]:.3f} in fp32, "
        f"{accuracy['int8'][0]:.3f} in int8, {change}; "
        f"centred cosine {metrics.centred_cosines(*features.values()).mean():.3f}",
        flush=True,
    )


def main(folder: Path, name: str) -> None:
    weights, encoders = locate(name), {}
    for precision in ("fp32", "int8"):
        (folder / precision).mkdir()
        export(load_image_model(weights), 256, folder / precision, int8=precision == "int8")
        encoders[precision] = OnnxEncoder(folder / precision)
    for slide in (REAL_SLIDE, write_slide(folder / "40x.svs", 5_000, 0.25)):
        against_the_usual_loop(weights, slide, encoders)
    for table in sorted(PATCH_SETS.glob("*/labels.csv")):
        probe(table.parent, encoders)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1] if sys.argv[1:] else "facebook/dinov2-small")
