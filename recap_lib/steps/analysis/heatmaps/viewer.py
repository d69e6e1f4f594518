"""A slide to pan and zoom. Its pixels go through the kernel, so no port opens."""

import base64
import io
import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from PIL import Image

from recap_lib.slides.overview import Overview
from recap_lib.slides.patches import read_patch
from recap_lib.slides.reader import Slide, UnreadableRegion

OPACITY = 0.45
BLOCK_PX, STILL_PX = 256, 1000
MAX_VIEW_PIXELS = 100_000_000  # of the file; without a pyramid, a wider view keeps the overview


class Viewer(anywidget.AnyWidget):
    """The browser holds the overview and the maps, and asks for the `detail` of each `view`.

    `maps` are RGBA images of the whole slide, by name. Where no widget can be shown, the output
    is a still picture under the first of them.
    """

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    scene = traitlets.Dict().tag(sync=True)
    # Left, top, width and height in level-0 pixels, and how many of those fill a screen pixel.
    view = traitlets.List(traitlets.Float()).tag(sync=True)
    detail = traitlets.Dict().tag(sync=True)

    def __init__(
        self, slide: Slide, overview: Overview, maps: Mapping[str, Image.Image], caption: str
    ) -> None:
        picture = Image.fromarray(overview.rgb)
        scene = {
            "caption": caption,
            "size": [slide.width, slide.height],
            "mpp": slide.mpp,
            "opacity": OPACITY,
            "overview": _data_url(picture, "jpeg"),
            "maps": [[name, _data_url(image, "png")] for name, image in maps.items()],
        }
        super().__init__(scene=scene)
        self._slide, self._overview_downsample = slide, overview.downsample
        picture.thumbnail((STILL_PX, STILL_PX))
        first = next(iter(maps.values())).resize(picture.size, Image.Resampling.NEAREST)
        picture.paste(first, mask=first.getchannel("A").point(lambda alpha: alpha * OPACITY))
        self._still = _base64(picture, "png")

    @traitlets.observe("view")
    def _send_detail(self, change: Any) -> None:
        left, top, width, height, step = change.new
        slide, side = self._slide, round(BLOCK_PX * max(step, 1))
        cost = width * height / slide.downsamples[slide.level_for(step)] ** 2
        if step >= self._overview_downsample or cost > MAX_VIEW_PIXELS:
            return
        xs = range(max(0, int(left)), min(slide.width, math.ceil(left + width)), side)
        ys = range(max(0, int(top)), min(slide.height, math.ceil(top + height)), side)
        if not (xs and ys):
            return
        blocks = np.full((len(ys), BLOCK_PX, len(xs), BLOCK_PX, 3), 255, np.uint8)
        for (row, y), (column, x) in product(enumerate(ys), enumerate(xs)):
            with suppress(UnreadableRegion):  # a corrupt tile shows as a white block
                blocks[row, :, column] = read_patch(slide, x, y, side, BLOCK_PX)
        picture = Image.fromarray(blocks.reshape(len(ys) * BLOCK_PX, -1, 3))
        box = [xs[0], ys[0], len(xs) * side, len(ys) * side]
        self.detail = {"box": box, "url": _data_url(picture, "jpeg")}

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict, dict]:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | {"image/png": self._still, "text/plain": self.scene["caption"]}, metadata


def _base64(image: Image.Image, kind: str) -> str:
    image.save(data := io.BytesIO(), kind, quality=88)
    return base64.b64encode(data.getvalue()).decode()


def _data_url(image: Image.Image, kind: str) -> str:
    return f"data:image/{kind};base64,{_base64(image, kind)}"
