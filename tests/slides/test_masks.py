"""Pen marks, users' own masks and settings, and GeoJSON for QuPath."""

import json

import cv2
import h5py
import numpy as np
import pipeline
import pytest
import shapely.geometry
from making import GLASS, tissue_image, write_slide
from PIL import Image

import recap_lib as rl
from recap_lib.core import limits
from recap_lib.core.errors import RecapError, SlideError
from recap_lib.params import Tissue
from recap_lib.slides import patches
from recap_lib.slides.drawn import read_drawn
from recap_lib.slides.outlines import rasterise, tiles_geojson, tissue_geojson
from recap_lib.slides.overview import Overview
from recap_lib.slides.tissue import segment

INKS = {"green": (30, 140, 110), "blue": (30, 70, 190), "red": (200, 15, 45), "black": (35, 30, 40)}


def cohort(here, image=None, settings=None, **more):
    for name in "ab":
        write_slide(
            here / f"s/{name}.svs", tissue_image() if image is None or name == "b" else image, mpp=2
        )
    (here / "t.csv").write_text("slide_id,case_id\na,1\nb,2\n")
    settings = {"patches": {"size": 64, "mpp": 2}} | (settings or {})
    return rl.open_study({"name": "n", "table": "t.csv", "slides": "s", **more}, settings)


def coords(study, slide):
    pipeline.grids(study)
    with h5py.File(study.folder / f"patches/{slide}.h5") as file:
        return {tuple(corner) for corner in file["coords"][()].tolist()}


def square(left, top, right, bottom, **properties):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": properties,
    }


@pytest.mark.parametrize("colour", INKS)
def test_no_patch_holds_ink_and_the_tissue_inside_the_ring_stays(here, colour):
    image, ink = tissue_image(), np.zeros((1024, 1536), np.uint8)
    image[cv2.circle(ink, (768, 512), 300, 1, 50) > 0] = INKS[colour]
    study = cohort(here, image)
    kept, clean = coords(study, "a"), coords(study, "b")
    assert not any(ink[y : y + 64, x : x + 64].any() for x, y in kept)
    near = cv2.dilate(ink, np.ones((61, 61)))
    far = {(x, y) for x, y in clean if not near[y : y + 64, x : x + 64].any()}
    assert len(far & kept) >= (0.85 if colour == "red" else 1) * len(far)  # red takes some eosin
    assert (768, 512) in kept and pipeline.grids(study).table["pen_mm2"].tolist()[1] == 0
    assert coords(cohort(here, image, {"tissue": {"remove_pen": False}}), "a") > clean


def test_a_green_stain_is_not_ink():
    rgb = np.full((200, 200, 3), GLASS, np.uint8)
    rgb[20:180, 20:180] = (90, 170, 160)
    segmentation = segment(Overview(rgb, 1, 8), Tissue())
    assert segmentation.stains == ["green"] and segmentation.mask[30:170, 30:170].all()


@pytest.mark.slow
@pytest.mark.parametrize("mpp", [8, 16, 32])  # the thumbnails state no scale
@pytest.mark.parametrize("colour", ["black", "green", "red"])
def test_histoqcs_pen_marks_are_removed_and_their_tissue_kept(real_data, colour, mpp):
    rgb, pen = (
        np.array(Image.open(real_data / f"thumbnails/histoqc/pen_{colour}{end}.png"))
        for end in ("", "_mask")
    )
    cleaned, plain = (
        segment(Overview(rgb, 1, mpp), Tissue(remove_pen=remove)) for remove in (True, False)
    )
    tissue = plain.mask & ~cv2.dilate((pen > 0).astype(np.uint8), np.ones((15, 15))).astype(bool)
    print(colour, mpp, cleaned.pen[pen > 0].mean(), cleaned.mask[tissue].mean())
    assert cleaned.pen[pen > 0].mean() > 0.9
    assert colour == "black" or cleaned.mask[tissue].mean() > 0.95  # the black one has no tissue


@pytest.mark.slow
def test_real_tissue_without_ink_is_untouched(real_data):
    rgb = np.array(Image.open(real_data / "thumbnails/histoprep/tma_spots.jpeg"))
    assert not segment(Overview(rgb, 1, 8), Tissue()).pen.any()


def test_a_mask_replaces_the_segmentation_or_cuts_from_it(here):
    (here / "m").mkdir()
    (here / "m/A.svs.geojson").write_text(json.dumps([square(0, 0, 128, 64)]))
    ignored = square(260, 260, 1276, 700, name="pen_mark", objectType="annotation")
    (here / "m/b.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": [ignored]}), "utf-16"
    )
    study = cohort(here, masks="m")
    assert coords(study, "a") == {(0, 0), (64, 0)}
    assert coords(study, "b") == {(x, 704) for x in range(256, 1280, 64)}
    (here / "m/b.geojson").write_text("{")
    log = pipeline.grids(rl.Study(study.params)).table
    assert log["status"].tolist() == ["ok", "failed"] and "not valid GeoJSON" in log["reason"][1]


def test_an_exported_outline_gives_the_same_patches_as_a_mask(here):
    image = tissue_image()
    image[400:600, 500:700] = GLASS
    before = coords(study := cohort(here, image), "a")
    (here / "m").mkdir()
    (here / "m/a.geojson").write_bytes((study.folder / "outlines/a.geojson").read_bytes())
    assert coords(cohort(here, image, {"tissue": {"saturation": 250}}, masks="m"), "a") == before


def test_one_slide_takes_its_own_settings(here):
    study = cohort(here, settings={"tissue_by_slide": {"a": {"min_area_mm2": 250}}})
    assert pipeline.grids(study).table["patches"].tolist() == [0, 128]
    with pytest.raises(RecapError, match=r"no slide 'a.svs'. Did you mean 'a'"):
        pipeline.grids(cohort(here, settings={"tissue_by_slide": {"a.svs": {}}}))
    with pytest.raises(
        RecapError, match=r"(?s)tissue_by_slide.a cannot.*Did you mean 'saturation'"
    ):
        cohort(here, settings={"tissue_by_slide": {"a": {"saturatoin": 9}}})


def test_outlines_are_valid_polygons_and_count_from_qupaths_origin(tmp_path):
    mask = cv2.GaussianBlur(np.random.default_rng(0).random((60, 80)), (0, 0), 2) > 0.5
    (file := tmp_path / "a.geojson").write_text(tissue_geojson(mask, 16, (1000, 300)))
    shapes = [
        shapely.geometry.shape(feature["geometry"])
        for feature in json.loads(file.read_text())["features"]
    ]
    assert all(shape.is_valid for shape in shapes) and any(shape.interiors for shape in shapes)
    assert min(shape.bounds[0] for shape in shapes) == 4 - 1000
    assert (rasterise(read_drawn(file, (1000, 300), {}).keep, mask.shape, 16) == mask).mean() > 0.97


def test_a_tile_as_qupath_reads_it():
    text = tiles_geojson(
        np.array([[110, 20]]),
        5,
        (100, 20),
        np.array([True]),
        score=np.float32([0.1]),
        other=np.array([np.nan]),
    )
    (tile,) = json.loads(text)["features"]
    assert tile["geometry"]["coordinates"] == [[[10, 0], [15, 0], [15, 5], [10, 5], [10, 0]]]
    assert tile["properties"]["measurements"] == {"score": 0.1, "other": "NaN"}
    assert (
        tile["properties"]["objectType"] == "tile" and tile["properties"]["classification"]["color"]
    )


@pytest.mark.slow
def test_tridents_outline_is_a_mask(real_data):
    file = real_data / "peer_outputs/trident/contours_geojson/cmu_small_region.geojson"
    mask = rasterise(read_drawn(file, (999, 999), {}).keep, (371, 278), 8)  # it is not QuPath's
    with h5py.File(next(real_data.glob("peer_outputs/trident/*/patches/*.h5"))) as theirs:
        theirs = {tuple(corner) for corner in theirs["coords"][()].tolist()}
    ours = {tuple(corner) for corner in patches.grid(mask, 8, (2220, 2967), 256, 0.05).tolist()}
    assert len(ours) > 40 and ours <= theirs


def test_too_many_patches_are_refused_before_the_grid_is_made():
    with pytest.raises(SlideError, match=f"too many patches: the limit is {limits.PATCHES:,}"):
        patches.grid(np.ones((100, 100), bool), 10_000, (10**6, 10**6), 2, 0.25)
