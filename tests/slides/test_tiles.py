"""Decoding a slide's own JPEG tiles, against OpenSlide."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from making import corrupt_tile, tissue_image, write_slide

from recap_lib.core.errors import SlideError
from recap_lib.core.threads import ahead
from recap_lib.slides import tiles
from recap_lib.slides.patches import read_patches
from recap_lib.slides.reader import Slide, UnreadableRegion

NOISY = tissue_image(1000, 700) ^ np.random.default_rng(0).integers(
    32, size=(700, 1000, 3), dtype="u1"
)
CODINGS = {
    "rgb": {"compressionargs": {"outcolorspace": "rgb"}, "subsampling": (1, 1)},
    "ycbcr 4:4:4": {"subsampling": (1, 1)},
    "ycbcr 4:2:0": {"subsampling": (2, 2)},
}


def write_tiff(path, tile=(240, 240), compression="jpeg", image=NOISY, **options):
    tifffile.imwrite(path, image, tile=tile, compression=compression, photometric="rgb", **options)
    return path


def both_ways(path):
    return Slide(path, 0.5), Slide(path, 0.5, direct=False)


@pytest.fixture(scope="module", params=CODINGS)
def pair(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiles") / "s.tif"
    return both_ways(write_tiff(path, (240, 176), **CODINGS[request.param]))


@given(st.integers(-300, 1100), st.integers(-300, 800), st.integers(1, 520), st.integers(1, 520))
def test_any_region_is_the_same_both_ways(pair, x, y, width, height):
    direct, usual = pair
    assert usual.direct_level(0) is None
    region = direct.direct_level(0).read(x, y, width, height)
    np.testing.assert_array_equal(region, usual.read(x, y, 0, width, height))


@pytest.mark.slow
def test_every_real_slide_is_the_same_both_ways(real_data):
    decoded, compared = set(), set()
    for path in sorted((real_data / "slides").iterdir()):
        try:
            direct, usual = both_ways(path)
        except (SlideError, IndexError):  # the folder of files that are no slides
            continue
        compared.add(path.name)
        for level, step in enumerate(direct.downsamples):
            if direct.direct_level(level):
                decoded.add(path.name)
            for share in np.linspace(0, 1, 9):
                x, y = (round(share * n // step * step) for n in (direct.width, direct.height))
                ours, theirs = (slide.read(x, y, level, 500, 300) for slide in (direct, usual))
                # At a coarser level, OpenSlide may interpolate between pixels.
                assert np.abs(ours.astype(int) - theirs).mean() <= (4 if level else 0), path.name
    assert len(compared) == 8
    assert {"CMU-1-Small-Region.svs", "atlas-breast-lobular-carcinoma-10x.tiff"} <= decoded
    assert "tcga-cr-7395-01a-01-ts1.svs" not in decoded  # JPEG 2000


def test_a_decode_that_disagrees_with_openslide_is_not_used(tmp_path, monkeypatch):
    decode = tiles.simplejpeg.decode_jpeg
    monkeypatch.setattr(tiles.simplejpeg, "decode_jpeg", lambda *a, **k: decode(*a, **k)[..., ::-1])
    direct, usual = both_ways(write_tiff(tmp_path / "s.tif"))
    assert direct.direct_level(0) is None
    np.testing.assert_array_equal(*(slide.read(300, 300, 0, 99, 99) for slide in (direct, usual)))


def test_other_compressions_go_through_openslide(tmp_path):
    with Slide(write_tiff(tmp_path / "s.tif", compression="zlib"), 0.5) as slide:
        assert slide.direct_level(0) is None
        np.testing.assert_array_equal(slide.read(200, 100, 0, 300, 300), NOISY[100:400, 200:500])


def test_a_tile_damaged_part_way_is_refused_and_not_filled_with_noise(tmp_path):
    path = write_tiff(tmp_path / "s.tif")
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[0] + tiff.pages[0].databytecounts[0] // 2)
        file.write(b"\xff\xd9")
    with Slide(path, 0.5) as slide:
        assert slide.direct_level(0).read(0, 0, 9, 9) is None
        with pytest.raises(UnreadableRegion):
            slide.read(0, 0, 0, 9, 9)


def test_each_tile_is_decoded_once_and_few_are_kept(tmp_path, monkeypatch):
    image = tissue_image(3840, 1024)
    level = Slide(write_tiff(tmp_path / "s.tif", image=image), 0.5).direct_level(0)
    decoded, decode, kept = [], level._decode, []
    monkeypatch.setattr(level, "_decode", lambda i: decoded.append(i) or decode(i))
    for y, x in np.ndindex(4, 15):
        level.read(256 * x, 256 * y, 256, 256)
        kept.append(len(level._kept))
    assert sorted(decoded) == list(range(16 * 5))
    assert max(kept) <= 16 + 2


@pytest.mark.parametrize("direct", [True, False])
def test_on_threads_a_corrupt_tile_still_costs_only_its_patch(tmp_path, direct):
    path = write_slide(tmp_path / "s.svs", tissue_image())
    coords = np.array([(256 * x, 256 * y) for y, x in np.ndindex(4, 6)] * 4)
    whole = read_patches(Slide(path), coords, 256, 256)[1]
    corrupt_tile(path, 1)
    with Slide(path, direct=direct) as slide:
        parts = ahead(
            lambda batch: read_patches(slide, batch, 256, 256)[1], np.split(coords, 32), 6
        )
        np.testing.assert_array_equal(np.concatenate([*parts]), whole[np.arange(96) % 24 != 1])


def test_reading_ahead_keeps_order_stays_near_and_passes_errors_on():
    started = []
    results = ahead(lambda i: started.append(i) or 1 / (50 - i), range(99), 3)
    assert [next(results) for _ in range(5)] == [1 / (50 - i) for i in range(5)]
    assert len(started) <= 5 + 3
    with pytest.raises(ZeroDivisionError):
        list(results)
