"""How much of HistoQC's marked ink is removed, and how much tissue that costs."""

from pathlib import Path

import cv2
import numpy as np

from recap_lib.arch.data.pictures import Picture
from recap_lib.params import Tissue
from recap_lib.slides.overview import Overview
from recap_lib.slides.tissue import Segmentation, segment

DATA = Path("data")
MPP = 16  # the thumbnails state no scale


def with_and_without(file: Path) -> list[Segmentation]:
    overview = Overview(Picture(file).rgb(), 1, MPP)
    return [segment(overview, Tissue(remove_pen=remove)) for remove in (True, False)]


if __name__ == "__main__":
    for colour in ("black", "green", "red"):
        cleaned, plain = with_and_without(DATA / f"thumbnails/histoqc/pen_{colour}.png")
        pen = Picture(DATA / f"thumbnails/histoqc/pen_{colour}_mask.png").numbers() > 0
        tissue = plain.mask & (cv2.dilate(pen.astype(np.uint8), np.ones((15, 15))) == 0)
        removed, retained = cleaned.pen[pen].mean(), cleaned.mask[tissue].mean()
        print(f"{colour}: {removed:.1%} removed, {retained:.1%} kept")
    pairs = map(with_and_without, sorted(DATA.glob("captions/pathology_atlas/images/*")))
    kept = np.array([cleaned.mask.sum() / max(1, plain.mask.sum()) for cleaned, plain in pairs])
    print(f"Of {len(kept)} atlas overviews, {(kept > 0.95).sum()} keep over 95% of their tissue.")
