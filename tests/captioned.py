"""Studies and figures that the tests of the ARCH track share."""

import io

import numpy as np
from PIL import Image

from recap_lib import steps
from recap_lib.demo.textures import texture


def study_of(settings=None, **cohort):
    return steps.open_caption_study({"name": "s", "task": "captioning", **cohort}, settings)


def figure_page():
    """Two micrographs that touch, a third across a gutter with a leader line, and a flat chart."""
    page = np.full((330, 520, 3), 255, np.uint8)
    page[10:160, 10:160] = texture("sheets", "oncocytic")[:600:4, :600:4]
    page[10:160, 160:310] = texture("sheets", "clear")[:600:4, :600:4]
    page[10:160, 350:500] = texture("glands", "oncocytic")[:600:4, :600:4]
    page[80, 300:360] = 0
    page[180:320, 10:200] = (70, 180, 90)
    return page


def encoded(rgb, kind="png"):
    Image.fromarray(rgb).save(data := io.BytesIO(), kind)
    return data.getvalue()
