"""A TIFF level read by decoding its own JPEG tiles, which skips OpenSlide's compositing."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

CACHE_BYTES = 96 * 2**20  # a row of patches shares a row of tiles with the next
JPEG, RGB, YCBCR = 7, 2, 6  # TIFF's codes for a compression and two colour spaces
Size = tuple[int, int]  # width and height
Window = tuple[slice, slice]  # rows and columns


def overlaps(
    left: int, top: int, width: int, height: int, extent: Size, tile_size: Size
) -> Iterator[tuple[int, Window, Window]]:
    """Each tile under a region of an image: its index, and their common part in each of them."""
    wide, tall = tile_size
    columns = -(-extent[0] // wide)
    right, bottom = min(left + width, extent[0]), min(top + height, extent[1])
    for y, x in product(
        range(max(top, 0) // tall * tall, bottom, tall),
        range(max(left, 0) // wide * wide, right, wide),
    ):
        y0, y1, x0, x1 = max(y, top), min(y + tall, bottom), max(x, left), min(x + wide, right)
        if y0 < y1 and x0 < x1:
            in_region = slice(y0 - top, y1 - top), slice(x0 - left, x1 - left)
            in_tile = slice(y0 - y, y1 - y), slice(x0 - x, x1 - x)
            yield y // tall * columns + x // wide, in_region, in_tile


class JpegLevel:
    """Safe to share between threads."""

    def __init__(self, path: Path, page: Any) -> None:
        self._path = path
        self._height, self._width = page.imagelength, page.imagewidth
        self._tile_height, self._tile_width = page.tilelength, page.tilewidth
        self._columns = -(-self._width // self._tile_width)
        self._offsets, self._lengths = np.array(page.dataoffsets), np.array(page.databytecounts)
        # Only the TIFF says whether its tiles hold RGB or YCbCr, and a decoder assumes YCbCr.
        # An Adobe marker passes the answer on.
        adobe = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0" + bytes([page.photometric == YCBCR])
        self._header = b"\xff\xd8" + adobe + (page.jpegtables or b"")[2:-2]
        self._kept: OrderedDict[int, tuple[np.ndarray, int]] = OrderedDict()  # tile, pixels unread
        self._room = CACHE_BYTES // (3 * self._tile_height * self._tile_width)
        self._lock = threading.Lock()

    def read(self, left: int, top: int, width: int, height: int) -> np.ndarray | None:
        """RGB [height, width, 3], white beyond the edge; None if a tile is absent or damaged."""
        rgb, extent = np.empty((height, width, 3), np.uint8), (self._width, self._height)
        if min(left, top) < 0 or left + width > self._width or top + height > self._height:
            rgb[:] = 255
        tile_size = self._tile_width, self._tile_height
        for index, in_region, in_tile in overlaps(left, top, width, height, extent, tile_size):
            if (tile := self._take(index, rgb[in_region].size // 3)) is None:
                return None
            rgb[in_region] = tile[in_tile]
        return rgb

    def busiest_tile(self) -> tuple[int, int, int, int]:
        """Left, top, width and height of the tile with most detail, where a wrong decode shows."""
        row, column = divmod(int(self._lengths.argmax()), self._columns)
        left, top = column * self._tile_width, row * self._tile_height
        width, height = self._width - left, self._height - top
        return left, top, min(self._tile_width, width), min(self._tile_height, height)

    def _take(self, index: int, pixels: int) -> np.ndarray | None:
        """A tile, of which `pixels` will be used. It is kept until all of it has been."""
        kept = self._kept.get(index)
        if (tile := kept[0] if kept else self._decode(index)) is None:
            return None
        with self._lock:
            _, unread = self._kept.pop(index, (tile, self._tile_height * self._tile_width))
            if unread > pixels:
                self._kept[index] = tile, unread - pixels
            if len(self._kept) > self._room:
                self._kept.popitem(last=False)
        return tile

    def _decode(self, index: int) -> np.ndarray | None:
        try:
            with self._path.open("rb", buffering=0) as file:
                file.seek(self._offsets[index])
                data = file.read(self._lengths[index])
            if not data.startswith(b"\xff\xd8"):
                return None
            # Strict: a lenient decoder fills a damaged tile with noise and says nothing.
            tile = simplejpeg.decode_jpeg(self._header + data[2:], strict=True)
        except (OSError, ValueError):
            return None
        return tile if tile.shape[:2] == (self._tile_height, self._tile_width) else None


def jpeg_level(path: Path, size: Size) -> JpegLevel | None:
    """The file's one page of this width and height, if it has plain 8-bit colour JPEG tiles."""
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            tiled = (page for page in tiff.pages if page.is_tiled)
            (page,) = (page for page in tiled if (page.imagewidth, page.imagelength) == size)
            layout = page.compression, page.samplesperpixel, page.bitspersample, page.planarconfig
            plain = (
                layout == (JPEG, 3, 8, 1)
                and page.photometric in (RGB, YCBCR)
                and page.tags.valueof("Orientation", 1) == 1
                and len(page.dataoffsets) == np.prod(page.chunked)
            )
            return JpegLevel(path, page) if plain else None
    except Exception:  # tifffile raises many kinds; OpenSlide then reads the level
        return None
