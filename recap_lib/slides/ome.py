"""OME-TIFF, of which OpenSlide sees only the first plane, and neither pyramid nor resolution."""

import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import openslide

from recap_lib.core import limits
from recap_lib.core.errors import SlideError, format_list
from recap_lib.slides.tiles import CACHE_BYTES, JPEG, RGB, YCBCR, overlaps

SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
GREY = 1  # TIFF's code
COLOURS = ("red", "green", "blue")
# Every length of the OME schema, in micrometres. Its "pixel" and "reference frame" are none.
_POWERS = dict(zip("yzafpnµm", range(-24, 0, 3), strict=True))
_POWERS |= dict(zip("kMGTPEZY", range(3, 27, 3), strict=True))
_POWERS |= {"c": -2, "d": -1, "": 0, "da": 1, "h": 2, "u": -6, "\N{GREEK SMALL LETTER MU}": -6}
MICROMETRES = {f"{prefix}m": 10.0 ** (power + 6) for prefix, power in _POWERS.items()}
MICROMETRES |= {"Å": 1e-4, "thou": 25.4, "pt": 25400 / 72, "li": 25400 / 12, "in": 25400}
MICROMETRES |= {"ft": 304800, "yd": 914400, "mi": 1.609344e9}
MICROMETRES |= {"ua": 1.495978707e17, "ly": 9.4607304725808e21, "pc": 3.085677581e22}
_GENERIC_CHANNEL = re.compile(r"(c|ch|channel)?[\W\d_]*|.*(bright|rgb|h&e).*")
_NOT_A_SCAN = re.compile("label|macro|overview|thumbnail", re.IGNORECASE)
TO_PYRAMID = "Convert it to a tiled, pyramidal TIFF."
TRUNCATED = "The file is truncated: it ends before its image does. Copy it again."
_EXPORT = "ReCAP reads 8-bit brightfield RGB in one focal plane: export the scan so."


class OmeTiff:
    """The file's largest image, with what `Slide` uses of OpenSlide's interface.

    Safe to share between threads. It keeps no file open.
    """

    def __init__(self, tiff: Any, images: list[ElementTree.Element]) -> None:
        # Where the XML does not say which pages hold which image, the first hold the first.
        placed = tiff.series[0].kind == "ome" and len(images) == len(tiff.series)
        pairs = list(zip(tiff.series, images, strict=False))
        scan, image = _main_image(pairs) if placed else pairs[0]
        if any(page is None or page.parent is not tiff for page in scan):
            raise SlideError("Some of its planes lie in other files. Export the scan as one file.")
        order = _rgb_planes(scan, image)
        levels = [[level[plane] for plane in order] for level in scan.levels]
        if len(levels) == len(order) == 1:  # a pyramid that OpenSlide would have found
            pages = (page.aspage() for page in tiff.pages)
            levels += [[page] for page in pages if _is_level(page, scan.keyframe)]
        levels.sort(key=lambda planes: -planes[0].keyframe.imagewidth)
        self._levels = [_Level(Path(tiff.filehandle.path), planes) for planes in levels]
        self.level_dimensions = tuple((level.width, level.height) for level in self._levels)
        self.dimensions = width, height = self.level_dimensions[0]
        self.level_downsamples = tuple(
            (width / level.width + height / level.height) / 2 for level in self._levels
        )
        self.is_tiled: bool = scan.keyframe.is_tiled
        self.xml_mpp = _xml_mpp(image)
        self.tag_mpp = _tag_mpp(scan.keyframe) if self.is_tiled else None  # a strip's is a dpi
        mpp = self.xml_mpp or self.tag_mpp or ()
        self.properties = {
            f"openslide.mpp-{axis}": repr(size) for axis, size in zip("xy", mpp, strict=False)
        }

    def read_region(
        self, location: tuple[int, int], level: int, size: tuple[int, int]
    ) -> np.ndarray:
        """RGBA, white beyond the edge. Between two pixels of a level, it takes the nearer."""
        left, top = (round(position / self.level_downsamples[level]) for position in location)
        return self._levels[level].read(left, top, *size)

    def close(self) -> None:
        for level in self._levels:
            level.block.cache_clear()


class _Level:
    """One page of RGB, interleaved or not, or a page for each colour. In tiles or strips."""

    def __init__(self, path: Path, pages: list[Any]) -> None:
        self._path, page = path, pages[0].keyframe
        self.width, self.height = page.imagewidth, page.imagelength
        self._tall = page.tilelength or min(page.rowsperstrip, self.height)
        self._wide = page.tilewidth or self.width
        too_large = "The image has too many pixels in one block"
        pixels = self._tall * self._wide
        limits.check(pixels, limits.PLAIN_PIXELS, too_large, TO_PYRAMID, SlideError)
        self._blocks = math.ceil(self.width / self._wide) * math.ceil(self.height / self._tall)
        self._planes = [
            (page.decode, plane.jpegtables, plane.dataoffsets, plane.databytecounts)
            for plane in pages
        ]
        if max(np.add(*plane[2:]).max() for plane in self._planes) > path.stat().st_size:
            raise SlideError(TRUNCATED)
        self.block = lru_cache(max(1, CACHE_BYTES // (4 * pixels)))(self._decode)

    def read(self, left: int, top: int, width: int, height: int) -> np.ndarray:
        rgba = np.full((height, width, 4), 255, np.uint8)
        extent, block_size = (self.width, self.height), (self._wide, self._tall)
        for index, in_region, in_block in overlaps(left, top, width, height, extent, block_size):
            rgba[in_region] = self.block(index)[in_block]
        return rgba

    def _decode(self, index: int) -> np.ndarray:
        """RGBA. A block that was never written was not scanned, and is white."""
        rgba, channel = np.full((self._tall, self._wide, 4), 255, np.uint8), 0
        try:
            with self._path.open("rb", buffering=0) as file:
                for decode, tables, offsets, lengths in self._planes:
                    for segment in range(index, len(offsets), self._blocks):
                        file.seek(offsets[segment])
                        data = file.read(lengths[segment]) or None
                        pixels, _, shape = decode(data, segment, jpegtables=tables)
                        if pixels is not None:
                            rows, columns, samples = pixels.shape[1:]
                            rgba[:rows, :columns, channel : channel + samples] = pixels[0]
                        channel += shape[-1]
        except (OSError, ValueError, RuntimeError) as error:  # each codec has a RuntimeError
            raise openslide.OpenSlideError(str(error)) from error
        return rgba


def open_ome(path: Path) -> OmeTiff | None:
    """None for any other kind of file."""
    import tifffile

    if path.suffix.lower() not in SUFFIXES:
        return None
    try:
        with tifffile.TiffFile(path) as tiff:
            xml = tiff.ome_metadata
            images = ElementTree.fromstring(xml).findall("{*}Image") if xml else []
            return OmeTiff(tiff, images) if images else None
    except tifffile.TiffFileError:  # the other readers say what is wrong
        return None
    except (ElementTree.ParseError, KeyError, IndexError, ValueError, RuntimeError) as error:
        raise SlideError(f"The OME-TIFF is damaged ({error}). Export it again.") from error


def _main_image(images: list[tuple[Any, ElementTree.Element]]) -> tuple[Any, ElementTree.Element]:
    """The others may be its label, its overview or its coarser levels, but not a second region."""
    scans = [pair for pair in images if not _NOT_A_SCAN.search(pair[1].get("Name", ""))] or images
    scan, image = max(scans, key=lambda pair: math.prod(pair[0].keyframe.shaped[2:4]))
    regions = [
        other.get("Name") or other.get("ID")
        for series, other in scans
        if _xml_mpp(other) == _xml_mpp(image) and not _is_shrunk(series.keyframe, scan.keyframe)
    ]
    if len(regions) > 1 and _xml_mpp(image):
        raise SlideError(
            f"The file holds {len(regions)} scanned regions: {format_list(regions)}. "
            "Export each to a file of its own."
        )
    return scan, image


def _is_shrunk(page: Any, full: Any) -> bool:
    step = full.imagewidth / page.imagewidth
    return bool(step > 1.5 and abs(full.imagelength / step - page.imagelength) < 2)


def _is_level(page: Any, full: Any) -> bool:
    alike = page.samplesperpixel == full.samplesperpixel and page.dtype == full.dtype
    return bool(alike and page.is_reduced and page.is_tiled and _is_shrunk(page, full))


def _rgb_planes(scan: Any, image: ElementTree.Element) -> list[int]:
    """The one page that holds all colours, or the pages of red, green and blue."""
    (pixels,), page = image.findall("{*}Pixels"), scan.keyframe
    channels = pixels.findall("{*}Channel")
    names = [channel.get("Name", "").strip() for channel in channels]
    count = max(int(pixels.get("SizeC", 1)), page.samplesperpixel)
    planes = f"{count} colour plane{'s' * (count > 1)}"
    planes += f" ({format_list(filter(None, names), 8)})" if any(names) else ""
    for axis, what in (("SizeZ", "focal planes"), ("SizeT", "time points")):
        if (size := int(pixels.get(axis, 1))) > 1:
            raise SlideError(f"The file has {size} {what}, each of {planes}. {_EXPORT}")
    if len(scan) * page.samplesperpixel < count:
        raise SlideError(f"The file lacks some of its {planes}. Export the scan as one file.")
    if page.dtype != np.uint8 or page.bitspersample != 8:
        raise SlideError(f"The file has {planes} of {page.bitspersample} bits. {_EXPORT}")
    decodes_to_rgb = page.photometric == YCBCR and page.compression == JPEG
    if page.photometric not in (GREY, RGB) and not decodes_to_rgb:
        raise SlideError(f"The file has {planes} coded as {page.photometric.name}. {_EXPORT}")
    if len(scan) == 1 and (count == 3 or (count, page.photometric) == (4, RGB)):
        return [0]
    if len(scan) == count == 3 and page.samplesperpixel == 1:
        colours = [_colour(channel) for channel in channels]
        if sorted(colours) == sorted(COLOURS):
            return [colours.index(colour) for colour in COLOURS]
        if all(_GENERIC_CHANNEL.fullmatch(name.lower()) for name in names):
            return [0, 1, 2]
    raise SlideError(
        f"The file has {planes}, not red, green and blue: it may be a fluorescence scan. {_EXPORT}"
    )


def _colour(channel: ElementTree.Element) -> str:
    """By its name; or, if that says nothing, by the colour in which it is shown."""
    name = channel.get("Name", "").lower()
    words = {*re.findall("[a-z]+", name)} - {"channel", "brightfield", "bf", "tl"}
    for colour, shown in zip(COLOURS, (0xFF0000, 0x00FF00, 0x0000FF), strict=True):
        by_look = int(channel.get("Color", -1)) >> 8 & 0xFFFFFF == shown
        if words in ({colour}, {colour[0]}) or (by_look and _GENERIC_CHANNEL.fullmatch(name)):
            return colour
    return ""


def _xml_mpp(image: ElementTree.Element) -> tuple[float, ...] | None:
    (pixels,) = image.findall("{*}Pixels")
    sizes = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * MICROMETRES.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
        for axis in "XY"
    )
    return tuple(round(size, 9) for size in sizes if size > 0) or None


def _tag_mpp(page: Any) -> tuple[float, ...] | None:
    unit = {2: 25400, 3: 10000}.get(page.resolutionunit)
    return tuple(unit / dots for dots in page.resolution) if unit and min(page.resolution) else None
