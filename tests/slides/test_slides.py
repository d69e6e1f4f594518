import cv2
import numpy as np
import openslide
import pytest
import tifffile
from making import GLASS, PINK, corrupt_tile, tissue_image, write_slide

from recap_lib.core.errors import SlideError
from recap_lib.core.limits import READ_SIDE_PX
from recap_lib.params import Patches, Tissue
from recap_lib.slides.overview import Overview, read_overview
from recap_lib.slides.patches import grid, patch_side, read_patch, read_patches
from recap_lib.slides.reader import Slide
from recap_lib.slides.tissue import segment

BOX = [[x, y] for y in (256, 512) for x in (256, 512, 768, 1024)]


def tile(path, mpp=None):
    """The grid, the corners of its readable patches, and their pixels."""
    with Slide(path, mpp) as slide:
        overview, side = read_overview(slide, 8), patch_side(slide, Patches())
        mask = segment(overview, Tissue()).mask
        coords = grid(mask, overview.downsample, (slide.width, slide.height), side, 0.25)
        return coords, *read_patches(slide, coords, side, 256)


def test_20x_and_40x_give_the_same_patches(tmp_path):
    image = tissue_image()
    coords20, _, at20 = tile(write_slide(tmp_path / "20.svs", image, 0.5))
    coords40, _, at40 = tile(
        write_slide(tmp_path / "40.svs", cv2.resize(image, None, fx=2, fy=2), 0.25)
    )
    assert coords20.tolist() == BOX == (coords40 // 2).tolist()
    assert np.abs(at20.astype(int) - at40).mean() < 2
    assert np.abs(at20[1].astype(int) - image[256:512, 512:768]).mean() < 2


@pytest.mark.parametrize(("mpp", "side"), [(0.499, 256), (0.2527, 512), (0.234, 547), (1.0, 128)])
def test_a_patch_has_a_physical_size(tmp_path, mpp, side):
    with Slide(write_slide(tmp_path / "s.svs", tissue_image(), mpp)) as slide:
        assert patch_side(slide, Patches()) == side


def test_a_level_that_steps_by_just_over_four_is_used(tmp_path):
    with Slide(write_slide(tmp_path / "s.svs", tissue_image(1027, 1025))) as slide:
        assert slide.downsamples[1] > 4
        assert slide.level_for(4) == 1


def test_transparent_areas_are_background(tmp_path):
    rgba = np.dstack([tissue_image(box=(0, 0, 1536, 1024)), np.full((1024, 1536), 255, np.uint8)])
    rgba[:, 512:] = 0
    options = {"resolution": (20000, 20000), "resolutionunit": "CENTIMETER", "extrasamples": [2]}
    tifffile.imwrite(tmp_path / "s.tif", rgba, tile=(256, 256), photometric="rgb", **options)
    assert set(tile(tmp_path / "s.tif")[0][:, 0]) == {0, 256}
    with Slide(tmp_path / "s.tif") as slide:
        assert (slide.read(600, 0, 0, 8, 8) == 255).all()


def test_a_slide_without_a_pyramid_is_read_in_blocks(tmp_path, monkeypatch):
    image = tissue_image(5120, 3072, (2048, 1024, 4096, 2560))
    path = write_slide(tmp_path / "s.svs", image, levels=(1,))
    sizes, read = [], openslide.OpenSlide.read_region
    monkeypatch.setattr(
        openslide.OpenSlide, "read_region", lambda *args: sizes.append(args[3]) or read(*args)
    )
    assert len(tile(path)[0]) == 8 * 6
    with Slide(path) as slide:
        wide = read_patch(slide, 1024, 0, 3072, 256)
    expected = cv2.resize(image[:, 1024:4096], (256, 256), interpolation=cv2.INTER_AREA)
    assert np.abs(wide.astype(int) - expected).mean() < 1
    assert np.max(sizes) <= READ_SIDE_PX


@pytest.mark.parametrize("levels", [(1, 4), (1,)])
def test_a_corrupt_tile_costs_only_its_patch(tmp_path, levels):
    path = write_slide(tmp_path / "s.svs", tissue_image(), levels=levels)
    corrupt_tile(path, 6 + 2)
    coords, readable, _ = tile(path)
    assert [512, 256] in coords.tolist()
    assert readable.tolist() == [corner for corner in coords.tolist() if corner != [512, 256]]
    assert all(corner in coords.tolist() for corner in BOX)


def test_a_corrupt_tile_higher_in_the_pyramid_costs_nothing(tmp_path):
    path = write_slide(tmp_path / "s.svs", tissue_image())
    corrupt_tile(path, 0, page=1)
    assert tile(path)[1].tolist() == BOX


@pytest.mark.parametrize("share", [0, 0.3, 0.6, 0.98])
def test_a_truncated_file_is_named_so(tmp_path, share):
    path = write_slide(tmp_path / "s.svs", tissue_image())
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(SlideError, match="truncated"):
        Slide(path)


@pytest.mark.parametrize(("mpp", "cause"), [(None, "does not state"), (352.8, "mpp of 352.8")])
def test_a_bad_mpp_is_refused_until_the_table_gives_one(tmp_path, mpp, cause):
    path = write_slide(tmp_path / "s.svs", tissue_image(), mpp)
    with pytest.raises(SlideError, match=f"{cause}.*mpp column"):
        Slide(path)
    assert tile(path, 0.5)[0].tolist() == BOX


def overview_with(*discs):
    """A 1.6 mm square at 8 mpp, with discs of (x, y, area in mm², colour)."""
    rgb = np.full((200, 200, 3), GLASS, np.uint8)
    ys, xs = np.mgrid[:200, :200] + 0.5
    for x, y, area, colour in discs:
        rgb[np.hypot(xs - x, ys - y) <= np.sqrt(area / np.pi) * 125] = colour
    return Overview(rgb, 16, 8)


def test_the_area_filter_keeps_a_small_biopsy_and_drops_a_speck():
    segmentation = segment(overview_with((48, 48, 0.0115, PINK), (150, 150, 0.005, PINK)), Tissue())
    assert segmentation.fragments == 1
    assert segmentation.area_mm2 == pytest.approx(0.0115, rel=0.1)
    # It lies on the corner of four cells and fills a quarter of none.
    assert len(grid(segmentation.mask, 16, (3200, 3200), 256, 0.25)) == 1


def test_a_hole_stays_open_and_an_island_in_it_is_tissue():
    discs = [
        (100, 100, 1.6, PINK),
        (100, 100, 0.5, GLASS),
        (100, 100, 0.05, PINK),
        (30, 100, 0.004, GLASS),
    ]
    segmentation = segment(overview_with(*discs), Tissue())
    assert (segmentation.fragments, segmentation.holes) == (2, 1)
    assert [segmentation.mask[100, x] for x in (30, 65, 100)] == [True, False, True]
    assert segmentation.area_mm2 == pytest.approx(1.15, rel=0.02)


def test_noisy_glass_has_no_tissue():
    rgb = np.random.default_rng(0).normal(240, 2, (200, 200, 3)).astype(np.uint8)
    segmentation = segment(Overview(rgb, 16, 8), Tissue())
    assert (segmentation.fragments, len(grid(segmentation.mask, 16, (3200, 3200), 256, 0.25))) == (
        0,
        0,
    )
