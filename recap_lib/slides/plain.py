"""Plain images as slides: a tissue microarray's core or a cropped region, as JPEG, PNG or TIFF."""

import warnings
from pathlib import Path

import openslide
from PIL import Image, UnidentifiedImageError

from recap_lib.core import limits
from recap_lib.core.errors import SlideError

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
TO_PYRAMID = "Convert it to a tiled, pyramidal TIFF."


def is_plain(path: Path) -> bool:
    """Whether it is named as an image, and is none of OpenSlide's tiled formats."""
    return path.suffix.lower() in SUFFIXES and openslide.OpenSlide.detect_format(path) is None


def open_plain(path: Path) -> openslide.ImageSlide:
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
            return openslide.ImageSlide(
                image.convert("RGBA" if image.has_transparency_data else "RGB")
            )
    except Image.DecompressionBombError as error:
        raise SlideError(f"{too_large}. {TO_PYRAMID}") from error
    except (OSError, ValueError, SyntaxError) as error:  # Pillow's kinds for a damaged file
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise SlideError(
            f"ReCAP cannot read the image ({cause}). If it is damaged, copy it again; if it is in "
            "another format, export it as RGB."
        ) from error
