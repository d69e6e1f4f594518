"""An open slide that knows its scale and survives a corrupt tile."""

import logging
import math
import struct
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import openslide

from recap_lib.errors import SlideError

PLAUSIBLE_MPP = (0.05, 10.0)
MAX_READ_PX = 2048  # the side of the largest block that one read may request
LEVEL_TOLERANCE = 1.02  # a level that steps by 4 often reports 4.0001


class UnreadableRegion(Exception):
    """The region touches a tile that cannot be decoded."""


class Slide:
    """`mpp` overrides the micrometres per level-0 pixel that the file states."""

    def __init__(self, path: Path, mpp: float | None = None) -> None:
        self.path = slide_files(path)[0]
        self._handle = _open(self.path)
        self.width, self.height = self._handle.dimensions
        self.downsamples: tuple[float, ...] = self._handle.level_downsamples
        try:
            self.mpp = _checked_mpp(self._handle, mpp)
        except SlideError:
            self._handle.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._handle.close()

    def level_for(self, downsample: float) -> int:
        """The coarsest level that still has the detail asked for."""
        fine = [i for i, own in enumerate(self.downsamples) if own <= downsample * LEVEL_TOLERANCE]
        return max(fine, default=0)

    def read(self, x: int, y: int, level: int, width: int, height: int) -> np.ndarray:
        """RGB [height, width, 3] on white. `x, y` are level-0 pixels; the size is the level's."""
        try:
            rgba = np.asarray(self._handle.read_region((int(x), int(y)), level, (width, height)))
        except openslide.OpenSlideError as error:
            self._handle.close()  # an error spoils the handle for good
            self._handle = openslide.OpenSlide(self.path)
            raise UnreadableRegion(str(error)) from error
        rgb = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
        if rgba[..., 3].min() == 255:
            return rgb
        alpha = rgba[..., 3:].astype(np.uint16)
        return (255 - ((255 - rgb) * alpha + 127) // 255).astype(np.uint8)


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Average when shrinking, so that fine detail does not alias; interpolate when enlarging."""
    if image.shape[:2] == (height, width):
        return image
    method = cv2.INTER_AREA if image.shape[1] >= width else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=method)


def slide_files(path: Path) -> list[Path]:
    """The files that hold a slide's pixels, the one to open first."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix.lower() == ".dcm")
    if path.suffix.lower() == ".mrxs":
        return [path, *sorted(file for file in path.with_suffix("").glob("*") if file.is_file())]
    if path.suffix.lower() in {".vms", ".vmu"}:
        beside = (file for file in path.parent.iterdir() if file.name.startswith(path.stem))
        return [path, *sorted(file for file in beside if file.is_file() and file != path)]
    return [path]


def _open(path: Path) -> openslide.OpenSlide:
    if _is_truncated(path):
        raise SlideError("The file is truncated: it ends before its image does. Copy it again.")
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        raise SlideError(
            f"OpenSlide cannot read the file ({error}). If it is damaged, copy it again; if it is "
            "in another format, convert it to a tiled, pyramidal TIFF."
        ) from error


def _is_truncated(path: Path) -> bool:
    """OpenSlide calls a cut TIFF unsupported, or opens it and then fails tile by tile."""
    import tifffile

    size = path.stat().st_size
    if size == 0 or path.suffix.lower() not in {".svs", ".tif", ".tiff", ".scn", ".bif"}:
        return size == 0
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with tifffile.TiffFile(path) as tiff:
            for page in tiff.pages:
                if np.add(page.dataoffsets, page.databytecounts).max(initial=0) > size:
                    return True
            if not tiff.pages:
                return True
            tiff.filehandle.seek(tiff.pages.next_page_offset)
            link = tiff.filehandle.read(tiff.tiff.offsetsize)
            return bool(struct.unpack(tiff.tiff.offsetformat, link)[0] >= size)
    except Exception:  # not a TIFF that tifffile knows: OpenSlide has the last word
        return False


def _checked_mpp(handle: openslide.OpenSlide, override: float | None) -> float:
    remedy = "Give the true micrometres per pixel in the table's mpp column."
    if override is not None:
        mpp, source = override, "table"
    else:
        # Objective power is no substitute: one scanner's "20x" is 0.23 and another's 0.50.
        try:
            x = float(handle.properties[openslide.PROPERTY_NAME_MPP_X])
            y = float(handle.properties.get(openslide.PROPERTY_NAME_MPP_Y, x))
        except (KeyError, ValueError):
            raise SlideError(f"The file does not state its resolution (mpp). {remedy}") from None
        if not math.isclose(x, y, rel_tol=0.05):
            raise SlideError(f"The file's pixels are not square: mpp {x:g} by {y:g}. {remedy}")
        mpp, source = (x + y) / 2, "file"
    low, high = PLAUSIBLE_MPP
    if not low <= mpp <= high:
        raise SlideError(
            f"The {source} gives an mpp of {mpp:.4g}, and scans lie between {low:g} and {high:g}. "
            f"{remedy}"
        )
    return mpp
