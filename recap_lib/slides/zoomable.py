"""A slide in the shape that the viewer wants, with its reads kept small."""

from contextlib import suppress
from itertools import product

import numpy as np
from PIL import Image

from recap_lib.limits import READ_SIDE_PX
from recap_lib.slides.overview import Overview
from recap_lib.slides.reader import Slide, UnreadableRegion


class Zoomable:
    """OpenSlide's interface. The overview is its coarsest level, so that a file without a pyramid
    is never read whole. A corrupt tile shows as a white block.
    """

    def __init__(self, slide: Slide, overview: Overview) -> None:
        self._slide, self._overview, self.path = slide, Image.fromarray(overview.rgb), slide.path
        self.level_downsamples = [
            step for step in slide.downsamples if step == 1 or step < overview.downsample / 1.5
        ]
        self._file_levels = len(self.level_downsamples)
        if overview.downsample >= 1.5:
            self.level_downsamples.append(overview.downsample)
        self.level_count = len(self.level_downsamples)
        self.dimensions = slide.width, slide.height
        self.level_dimensions = [
            (round(slide.width / step), round(slide.height / step))
            for step in self.level_downsamples
        ]
        self.properties = {"openslide.mpp-x": str(slide.mpp)}

    def read_region(
        self, location: tuple[int, int], level: int, size: tuple[int, int]
    ) -> Image.Image:
        step = self.level_downsamples[level]
        if level >= self._file_levels:
            left, top = (round(position / step) for position in location)
            return self._overview.crop((left, top, left + size[0], top + size[1]))
        rgb = np.full((size[1], size[0], 3), 255, np.uint8)
        for left, top in product(*(range(0, length, READ_SIDE_PX) for length in size)):
            block = rgb[top : top + READ_SIDE_PX, left : left + READ_SIDE_PX]
            corner = location[0] + round(left * step), location[1] + round(top * step)
            with suppress(UnreadableRegion):
                block[:] = self._slide.read(*corner, level, block.shape[1], block.shape[0])
        return Image.fromarray(rgb)

    def get_thumbnail(self, size: tuple[int, int]) -> Image.Image:
        small = self._overview.copy()
        small.thumbnail(
            (size[0] if size[0] > 0 else small.width, size[1] if size[1] > 0 else small.height)
        )
        return small

    def close(self) -> None:
        self._slide.__exit__()
