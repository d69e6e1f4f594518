"""An open slide that knows its scale and survives a corrupt tile."""

import logging
import math
import struct
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import openslide
from PIL import Image, UnidentifiedImageError

from recap_lib.core import limits
from recap_lib.core.errors import SlideError
from recap_lib.slides.dicom import dicom_files, scan_file
from recap_lib.slides.tiff import SUFFIXES, TO_PYRAMID, TRUNCATED, TiffScan, open_tiff
from recap_lib.slides.tiles import JpegLevel, jpeg_level

PLAUSIBLE_MPP = (0.05, 10.0)
LEVEL_TOLERANCE = 1.02  # a level that steps by 4 often reports 4.0001
PLAIN_SUFFIXES = (".jpg", ".jpeg", ".png", *SUFFIXES)  # a microarray's core, or a crop
PLAIN_TIFF_VENDORS = ("aperio", "generic-tiff")  # the others overlap or move their tiles
# Mean absolute differences, out of 255, at which two decodes count as the same picture.
ROUNDING_TOLERANCE, SHIFT_TOLERANCE = 0.5, 4.0


class UnreadableRegion(Exception):
    """The region touches a tile that cannot be decoded."""


class Slide:
    """Safe to share between threads.

    `mpp` overrides the micrometres per level-0 pixel that the file states. With `direct` off,
    every read goes through OpenSlide.
    """

    def __init__(self, path: Path, mpp: float | None = None, *, direct: bool = True) -> None:
        self.path = scan_file(path) if path.is_dir() else path
        if _is_truncated(self.path):
            raise SlideError(TRUNCATED)
        tiff = open_tiff(self.path)
        self.is_plain = not tiff.is_tiled if tiff else _is_plain(self.path)
        handle: Any = tiff or (_open_plain(self.path) if self.is_plain else _open(self.path))
        self._shared = handle if tiff or self.is_plain else None  # these cannot spoil
        self._idle = [handle]  # an error spoils a handle for good, so no two reads share one
        self._sizes = handle.level_dimensions
        self.width, self.height = handle.dimensions
        self.downsamples: tuple[float, ...] = handle.level_downsamples
        bounds = (int(handle.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin = next(bounds), next(bounds)  # of the scanned area; QuPath counts from it
        vendor = handle.properties.get(openslide.PROPERTY_NAME_VENDOR)
        self._direct = direct and vendor in PLAIN_TIFF_VENDORS
        self._levels: dict[int, JpegLevel | None] = {}
        self._lock = threading.Lock()
        try:
            self.mpp = _checked_mpp(handle, mpp)
        except SlideError:
            handle.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._levels.clear()
        while self._idle:
            self._idle.pop().close()

    def level_for(self, downsample: float) -> int:
        """The coarsest level that still has the detail asked for."""
        limit = downsample * LEVEL_TOLERANCE
        fine = [level for level, step in enumerate(self.downsamples) if step <= limit]
        return max(fine, default=0)

    def read(self, x: int, y: int, level: int, width: int, height: int) -> np.ndarray:
        """RGB [height, width, 3] on white. `x, y` are level-0 pixels; the size is the level's.

        Between two pixels of a coarser level, OpenSlide interpolates and a direct read takes the
        nearer.
        """
        if tiles := self.direct_level(level):
            left, top = (round(position / self.downsamples[level]) for position in (x, y))
            if (rgb := tiles.read(left, top, width, height)) is not None:
                return rgb
        return self._through_openslide(x, y, level, width, height)

    def direct_level(self, level: int) -> JpegLevel | None:
        """The level's own tiles, if they are JPEG and decode as OpenSlide decodes them."""
        with self._lock:
            if self._direct and level not in self._levels:
                tiles = jpeg_level(self.path, self._sizes[level])
                self._levels[level] = tiles if tiles and self._agrees(tiles, level) else None
            return self._levels.get(level)

    def _agrees(self, tiles: JpegLevel, level: int) -> bool:
        left, top, *size = tiles.busiest_tile()
        x, y = (round(position * self.downsamples[level]) for position in (left, top))
        try:
            theirs = self._through_openslide(x, y, level, *size)
        except UnreadableRegion:
            return False
        if (ours := tiles.read(left, top, *size)) is None:
            return False
        # Rounding x and y to level-0 pixels shifts OpenSlide's picture by a part of a pixel.
        tolerance = SHIFT_TOLERANCE if level else ROUNDING_TOLERANCE
        return bool(cv2.absdiff(ours, theirs).mean() <= tolerance)

    def _through_openslide(self, x: int, y: int, level: int, width: int, height: int) -> np.ndarray:
        try:
            handle = self._shared or self._idle.pop()
        except IndexError:
            handle = _open(self.path)
        try:
            rgba = np.asarray(handle.read_region((int(x), int(y)), level, (width, height)))
        except openslide.OpenSlideError as error:
            if handle is not self._shared:
                handle.close()
            raise UnreadableRegion(str(error)) from error
        if handle is not self._shared:
            self._idle.append(handle)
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
    """The files that hold a slide's pixels."""
    if path.is_dir():
        return dicom_files(path)
    if path.suffix.lower() == ".mrxs":
        return [path, *sorted(file for file in path.with_suffix("").glob("*") if file.is_file())]
    if path.suffix.lower() in {".vms", ".vmu"}:
        beside = (file for file in path.parent.iterdir() if file.name.startswith(path.stem))
        return [path, *sorted(file for file in beside if file.is_file() and file != path)]
    return [path]


def _open(path: Path) -> openslide.OpenSlide:
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        raise SlideError(
            f"OpenSlide cannot read the file ({error}). If it is damaged, copy it again; if it is "
            "in another format, convert it to a tiled, pyramidal TIFF."
        ) from error


def _is_plain(path: Path) -> bool:
    """Whether it is named as an image, and is none of OpenSlide's tiled formats."""
    return path.suffix.lower() in PLAIN_SUFFIXES and openslide.OpenSlide.detect_format(path) is None


def _open_plain(path: Path) -> openslide.ImageSlide:
    """Decoded whole. It states no resolution: a plain file's dpi is a printer's, not a scanner's.

    Its pixels stay as they are stored, whatever orientation a camera noted.
    """
    too_large = "The image has too many pixels to be read whole"
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            pixels = image.width * image.height
            limits.check(pixels, limits.PLAIN_PIXELS, too_large, TO_PYRAMID, SlideError)
            if Image.getmodebase(image.mode) == "L":
                raise SlideError("The image has no colour. Export the brightfield scan as RGB.")
            mode = "RGBA" if image.has_transparency_data else "RGB"
            return openslide.ImageSlide(image.convert(mode))
    except Image.DecompressionBombError as error:
        raise SlideError(f"{too_large}. {TO_PYRAMID}") from error
    except (OSError, ValueError, SyntaxError) as error:  # Pillow's kinds for a damaged file
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise SlideError(
            f"ReCAP cannot read the image ({cause}). If it is damaged, copy it again; if it is in "
            "another format, export it as RGB."
        ) from error


def _is_truncated(path: Path) -> bool:
    """OpenSlide calls a cut TIFF unsupported, or opens it and then fails tile by tile."""
    import tifffile

    size = path.stat().st_size
    if size == 0 or path.suffix.lower() not in {".svs", ".scn", ".bif", *SUFFIXES}:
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
    except Exception:  # not a TIFF that tifffile knows: leave it to OpenSlide
        return False


def takes_mpp(path: Path, default: float) -> bool:
    """Whether a cohort's `default` applies: the file gives no resolution that a scan can have.

    It also applies where only OME's or ImageJ's metadata gives one, and the two agree. Features
    were stored under `default` before that was read, and so keep their keys.
    """
    with suppress(SlideError):
        if tiff := open_tiff(path):
            agrees = math.isclose(_checked_mpp(tiff, None), default, rel_tol=0.015)
            return agrees and not _is_plausible(tiff.tag_mpp)
        if not _is_plain(file := scan_file(path) if path.is_dir() else path):
            with _open(file) as handle:
                _checked_mpp(handle, None)
            return False
    return True


def was_misread(path: Path) -> bool:
    """Whether what an earlier version stored for this file rests on the wrong pixels."""
    with suppress(SlideError):
        return bool((tiff := open_tiff(path)) and tiff.was_misread)
    return False


def _is_plausible(mpp: tuple[float, ...] | None) -> bool:
    return mpp is not None and PLAUSIBLE_MPP[0] <= mpp[0] <= PLAUSIBLE_MPP[1]


def _checked_mpp(handle: openslide.AbstractSlide | TiffScan, override: float | None) -> float:
    remedy = "Give the true micrometres per pixel in the table's mpp column, or in cohort.mpp."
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
        tags = handle.tag_mpp if isinstance(handle, TiffScan) else None
        if tags and _is_plausible(tags) and not math.isclose(x, tags[0], rel_tol=0.05):
            raise SlideError(
                f"The file gives an mpp of {x:.4g} in its metadata, and {tags[0]:.4g} in its TIFF "
                f"tags. {remedy}"
            )
        mpp, source = (x + y) / 2, "file"
    low, high = PLAUSIBLE_MPP
    if not low <= mpp <= high:
        raise SlideError(
            f"The {source} gives an mpp of {mpp:.4g}, and scans lie between {low:g} and {high:g}. "
            f"{remedy}"
        )
    return mpp
