"""Decoding images."""

import numpy as np
from PIL import Image

from recap_lib.arch.data.pictures import Picture


def test_transparent_and_16_bit_images(here):
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save("a.png")
    Image.fromarray(np.array([[0, 30_000, 60_000]], np.uint16)).save("b.png")
    assert Picture(here / "a.png").rgb().min() == 255
    assert Picture(here / "b.png").rgb()[0, :, 0].tolist() == [0, 127, 255]
