"""An image in a file or in a zip archive, and its pixels."""

import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from recap_lib.core.errors import RecapError

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp")
SHOWN_PX = 256  # in a figure
Box = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass(frozen=True, order=True)
class Picture:
    file: Path
    member: str = ""  # its name inside `file`, if that is an archive

    def __str__(self) -> str:
        return str(self.file / self.member)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name or self.file.name

    def exists(self) -> bool:
        return self.file.is_file() and (
            not self.member or self.member in open_zip(self.file).NameToInfo
        )

    def rgb(self, short_px: int | None = None) -> np.ndarray:
        return to_rgb(self._open(), short_px)

    def numbers(self) -> np.ndarray:
        """A mask's values [H, W]; a colour counts as one number."""
        values = np.atleast_3d(np.asarray(self._open())).astype(np.int64)
        return values[..., :3] @ (1, 2**8, 2**16) if values.shape[2] > 2 else values[..., 0]

    def _open(self) -> Image.Image:
        if not self.member:
            return decode(self.file, self)
        with open_zip(self.file).open(self.member) as stream:
            return decode(stream, self)


def decode(file: Path | IO[bytes], name: object) -> Image.Image:
    """The image, rotated as its EXIF orientation says."""
    try:
        with Image.open(file) as image:
            return ImageOps.exif_transpose(image)
    except Exception as error:  # each decoder raises its own kinds
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise RecapError(f"{name} cannot be read: {cause}. Replace or remove it.") from error


def to_rgb(image: Image.Image, short_px: int | None = None) -> np.ndarray:
    """uint8 [H, W, 3], on white, and shrunk if its short side exceeds `short_px`."""
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16 bits to white
        values = np.asarray(image, np.float32)
        image = Image.fromarray((values * 255 / max(values.max(), 255)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    if short_px and (scale := short_px / min(image.size)) < 1:
        size = round(image.width * scale), round(image.height * scale)
        image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
    return np.array(image)


def open_zip(file: Path) -> zipfile.ZipFile:
    return _open_zip(file, file.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _open_zip(file: Path, _mtime_ns: int) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (OSError, zipfile.BadZipFile) as error:
        raise RecapError(f"{file} is not a whole zip archive. Download it again.") from error
