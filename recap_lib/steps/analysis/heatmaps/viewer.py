"""A slide to pan and zoom. Its pixels go through the kernel, so no port opens."""

import base64
import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex
from PIL import Image

from recap_lib.core.errors import RecapError
from recap_lib.plots.attention import TINT, evidence_colours
from recap_lib.slides.patches import read_patch
from recap_lib.slides.reader import UnreadableRegion
from recap_lib.stats.metrics import percentiles
from recap_lib.steps.analysis.heatmaps.slide_maps import Heatmap
from recap_lib.steps.data.slides import Pixels

BLOCK_PX, OVERLAY_PX = 256, 4096
MAX_VIEW_PIXELS = 100_000_000  # of the file; without a pyramid, a wider view keeps the overview


class Viewer(anywidget.AnyWidget):
    """The browser holds a patient's overview and maps, and asks for the `detail` of each `view`."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    patients = traitlets.List(traitlets.Unicode()).tag(sync=True)
    patient = traitlets.Unicode().tag(sync=True)
    scene = traitlets.Dict().tag(sync=True)
    # Left, top, width and height in level-0 pixels, and how many of those fill a screen pixel.
    view = traitlets.List(traitlets.Float()).tag(sync=True)
    detail = traitlets.Dict().tag(sync=True)

    def __init__(
        self, pixels: Pixels, heatmap_of: Callable[[str], Heatmap], patients: list[str]
    ) -> None:
        self._pixels, self._heatmap_of, self._still = pixels, heatmap_of, ""
        super().__init__(patients=patients, patient=patients[0])

    @traitlets.observe("patient")
    def _send_scene(self, change: Any) -> None:
        try:
            heatmap = self._heatmap_of(change.new)
            slide = self._slide = self._pixels.open(heatmap.slide_id)
        except RecapError as error:
            self.scene = self.scene | {"caption": f"{error} This is still the earlier patient."}
            return
        overview = self._pixels.thumbnail(heatmap.slide_id, OVERLAY_PX)
        self._overview_downsample, picture = overview.downsample, Image.fromarray(overview.rgb)
        maps = [
            _map(heatmap, picture.width / slide.width, picture.size, *one)
            for one in _shown(heatmap)
        ]
        self.scene = {
            "caption": heatmap.caption,
            "size": [slide.width, slide.height],
            "mpp": slide.mpp,
            "opacity": TINT,
            "overview": _data_url(picture, "jpeg"),
            "corners": heatmap.coords.tolist(),
            "side": int(heatmap.side),
            "maps": maps,
        }
        if not self._still:
            heatmap.plot().savefig(still := io.BytesIO(), format="png", dpi=100)
            self._still = base64.b64encode(still.getvalue()).decode()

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


def _shown(heatmap: Heatmap) -> Iterator[tuple[str, np.ndarray, ScalarMappable]]:
    """Each map's name, its patches' values, and the colours that the figure gives them."""
    if heatmap.predicted:
        colours = evidence_colours(heatmap.neutral, heatmap.colour_bar)
        yield (
            f"Evidence: {heatmap.predicted}",
            heatmap.evidence[heatmap.predicted].to_numpy(),
            colours,
        )
    yield "Attention, percentile", percentiles(heatmap.scores), ScalarMappable(Normalize(0, 100))


def _map(
    heatmap: Heatmap,
    scale: float,
    size: tuple[int, int],
    name: str,
    values: np.ndarray,
    colours: ScalarMappable,
) -> dict[str, Any]:
    rgba = np.zeros((*size[::-1], 4), np.uint8)
    boxes = (np.hstack([heatmap.coords, heatmap.coords + heatmap.side]) * scale).round().clip(0)
    for (left, top, right, bottom), colour in zip(
        boxes.astype(int), colours.to_rgba(values, bytes=True), strict=True
    ):
        rgba[top:bottom, left:right] = colour
    ends = colours.get_clim()
    legend = [*map(to_hex, colours.to_rgba(np.linspace(*ends, 21)))]
    drawn = {"name": name, "url": _data_url(Image.fromarray(rgba), "png"), "legend": legend}
    return drawn | {"ends": [*map(float, ends)], "values": values.astype(float).round(4).tolist()}


def _data_url(image: Image.Image, kind: str) -> str:
    image.save(data := io.BytesIO(), kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(data.getvalue()).decode()}"
