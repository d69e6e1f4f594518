"""TIFF that OpenSlide misreads: OME's and ImageJ's, over 8 bits deep, or behind a thumbnail."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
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
MICROMETRES |= {"micron": 1, "microns": 1, r"\u00B5m": 1}  # ImageJ's spellings
_SIDE_IMAGE = "(?i)(label|macro|overview|thumbnail)"
_NOT_A_SCAN = _SIDE_IMAGE + r"[\W_]*(image|img)?[\W\d_]*$"  # "macrophages" is a scan
SAMPLED_BLOCKS = 12
Described = tuple[Any, ElementTree.Element]  # a series of tifffile's, and its Image in OME XML
TO_PYRAMID = "Convert it to a tiled, pyramidal TIFF."
TRUNCATED = "The file is truncated: it ends before its image does. Copy it again."
_EXPORT = "ReCAP reads brightfield RGB of 8 to 16 bits in one focal plane: export the scan so."


class TiffScan:
    """The file's largest image, with what `Slide` uses of OpenSlide's interface.

    Safe to share between threads. It keeps no file open.
    """

    def __init__(self, tiff: Any, images: list[Described]) -> None:
        scan, image = _main_image(images)
        if any(page is None or page.parent is not tiff for page in scan):
            raise SlideError("Some of its planes lie in other files. Export the scan as one file.")
        order = _rgb_planes(scan, image)
        levels = [[level[plane] for plane in order] for level in scan.levels]
        if len(levels) == len(order) == 1:  # a pyramid that OpenSlide would have found
            pages = (page.aspage() for page in tiff.pages)
            levels += [[page] for page in pages if _is_level(page, scan.keyframe)]
        levels.sort(key=lambda planes: -planes[0].keyframe.imagewidth)
        self._levels = [_Level(Path(tiff.filehandle.path), planes) for planes in levels]
        bits = 8 if scan.dtype == np.uint8 else self._levels[-1].bits_in_use()
        for level in self._levels:
            level.shift = bits - 8
        first = max(_scans(images, _SIDE_IMAGE), key=_area)[0] if tiff.is_ome else tiff.pages[0]
        # Whether earlier versions took other pixels from it: those of `first`, or dark ones.
        self.was_misread: bool = first.keyframe.offset != scan.keyframe.offset
        self.was_misread |= bits < scan.keyframe.bitspersample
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
        self.shift = 0  # the bits to drop from each value

    def bits_in_use(self) -> int:
        """By its bright pixels, since a camera's 12 or 14 bits are often declared as 16."""
        written = np.flatnonzero(self._planes[0][3][: self._blocks])
        brightest = 255
        for index in written[:: len(written) // SAMPLED_BLOCKS + 1]:
            with suppress(openslide.OpenSlideError):
                for _, pixels in self._samples(index):
                    scanned = pixels[pixels < 2**16 - 1]  # the rest may be filled with white
                    if scanned.size:
                        brightest = max(brightest, int(np.quantile(scanned, 0.9)))
        return 2 * math.ceil(brightest.bit_length() / 2)

    def read(self, left: int, top: int, width: int, height: int) -> np.ndarray:
        rgba = np.full((height, width, 4), 255, np.uint8)
        extent, block_size = (self.width, self.height), (self._wide, self._tall)
        for index, in_region, in_block in overlaps(left, top, width, height, extent, block_size):
            rgba[in_region] = self.block(index)[in_block]
        return rgba

    def _decode(self, index: int) -> np.ndarray:
        """RGBA. A block that was never written was not scanned, and is white."""
        rgba = np.full((self._tall, self._wide, 4), 255, np.uint8)
        for channel, pixels in self._samples(index):
            if pixels.dtype != np.uint8:
                pixels = np.minimum(pixels >> self.shift, 255)
            rows, columns, samples = pixels.shape
            rgba[:rows, :columns, channel : channel + samples] = pixels
        return rgba

    def _samples(self, index: int) -> Iterator[tuple[int, np.ndarray]]:
        """Each written plane of a block: its first channel, and its values as they are stored."""
        channel = 0
        try:
            with self._path.open("rb", buffering=0) as file:
                for decode, tables, offsets, lengths in self._planes:
                    for segment in range(index, len(offsets), self._blocks):
                        file.seek(offsets[segment])
                        data = file.read(lengths[segment]) or None
                        pixels, _, shape = decode(data, segment, jpegtables=tables)
                        if pixels is not None:
                            yield channel, pixels[0]
                        channel += shape[-1]
        except (OSError, ValueError, RuntimeError) as error:  # each codec has a RuntimeError
            raise openslide.OpenSlideError(str(error)) from error


def open_tiff(path: Path) -> TiffScan | None:
    """None for a file that is left to OpenSlide or Pillow."""
    import tifffile

    if path.suffix.lower() not in SUFFIXES:
        return None
    try:
        with tifffile.TiffFile(path) as tiff:
            images = _ome_images(tiff) or _other_image(tiff)
            return TiffScan(tiff, images) if images else None
    except (tifffile.TiffFileError, struct.error):  # the other readers say what is wrong
        return None
    except (ElementTree.ParseError, KeyError, IndexError, ValueError, RuntimeError) as error:
        raise SlideError(f"The TIFF is damaged ({error}). Export it again.") from error


def _ome_images(tiff: Any) -> list[Described]:
    xml = tiff.ome_metadata
    if not (images := ElementTree.fromstring(xml).findall("{*}Image") if xml else []):
        return []
    pairs = list(zip(tiff.series, images, strict=False))
    # Where the XML does not say which pages hold which image, the first hold the first.
    placed = tiff.series[0].kind == "ome" and len(images) == len(tiff.series)
    return pairs if placed else pairs[:1]


def _other_image(tiff: Any) -> list[Described]:
    """The largest, in OME's terms; none if a scanner's own format or the first page will do."""
    vendor = openslide.OpenSlide.detect_format(tiff.filehandle.path)
    if vendor not in (None, "generic-tiff") or not tiff.pages:
        return []
    first, imagej = tiff.pages[0], tiff.imagej_metadata or {}
    is_thumbnail = any(page.aspage().size > first.size for page in tiff.pages)
    in_big_strips = tiff.is_bigtiff and not first.is_tiled and first.samplesperpixel == 3
    needs_imagej = imagej.keys() & {"unit", "channels"}
    if not (is_thumbnail or in_big_strips or needs_imagej or first.bitspersample > 8):
        return []
    image = ElementTree.Element("Image")
    scan, _ = max(((series, image) for series in tiff.series), key=_area)
    pixels = ElementTree.SubElement(image, "Pixels")
    for axis, count in (("C", "channels"), ("Z", "slices"), ("T", "frames")):
        pixels.set(f"Size{axis}", str(imagej.get(count, 1)))
    for axis, dots in zip("XY", scan.keyframe.resolution, strict=True):
        pixels.set(f"PhysicalSize{axis}", str(1 / dots if dots else 0))
        pixels.set(f"PhysicalSize{axis}Unit", str(imagej.get("unit", "pixel")))
    return [(scan, image)]


def _scans(images: list[Described], other_names: str) -> list[Described]:
    return [
        pair for pair in images if not re.search(other_names, pair[1].get("Name", ""))
    ] or images


def _area(image: Described) -> int:
    return math.prod(image[0].keyframe.shaped[2:4])


def _main_image(images: list[Described]) -> Described:
    """The others may be its label, its overview or its coarser levels, but not a second region."""
    scans = _scans(images, _NOT_A_SCAN)
    scan, image = max(scans, key=_area)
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
    if page.dtype not in (np.uint8, np.uint16) or page.bitspersample < 8:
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
