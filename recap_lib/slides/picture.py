"""The picture kept for every slide: its tissue outline, its patch grid and a scale bar."""

import cv2
import numpy as np

from recap_lib.slides.overview import Overview
from recap_lib.slides.tissue import Segmentation

LONG_SIDE_PX = 1200
OUTLINE, GRID, PEN, PALE = (0, 158, 115), (0, 60, 130), (230, 159, 0), (86, 180, 233)


def mask_picture(
    overview: Overview, segmentation: Segmentation, coords: np.ndarray, side: int
) -> bytes:
    """A JPEG. Drawn with OpenCV, because it is made for each of a cohort's slides."""
    shape = overview.rgb.shape[:2]  # the masks may be coarser
    zoom = min(LONG_SIDE_PX / max(shape), 4)
    size = [max(1, round(length * zoom)) for length in shape[::-1]]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    image = cv2.resize(overview.rgb, size, interpolation=method)
    gridded, scale = image.copy(), zoom / overview.downsample
    for start, end in (np.stack([coords, coords + side], 1) * scale).round().astype(int).tolist():
        cv2.rectangle(gridded, start, end, GRID, 1)
    opacity = min(0.7, side * scale / 30)  # a dense grid would hide the tissue
    image = cv2.addWeighted(gridded, opacity, image, 1 - opacity, 0)
    areas = segmentation.pale, segmentation.mask, segmentation.pen
    for area, colour in zip(areas, (PALE, OUTLINE, PEN), strict=True):
        resized = cv2.resize(area.astype(np.uint8) * 255, size, interpolation=method)
        contours, _ = cv2.findContours(resized // 128, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(image, contours, -1, colour, 2)

    image = cv2.copyMakeBorder(image, 0, 30, 0, 0, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    bar_um = 10 ** np.floor(np.log10(size[0] * overview.mpp / zoom / 2))
    end = 8 + round(bar_um * zoom / overview.mpp)
    cv2.rectangle(image, (8, size[1] + 13), (end, size[1] + 17), (0, 0, 0), -1)
    label, corner = f"{bar_um / 1000:g} mm", (end + 8, size[1] + 21)
    cv2.putText(image, label, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()
