"""OME-TIFF: planes, pyramids, and the resolution in its XML."""

import re
import shutil

import cv2
import numpy as np
import pipeline
import pytest
import tifffile
from making import corrupt_tile, tissue_image

import recap_lib as rl
from recap_lib.core.errors import SlideError
from recap_lib.slides.reader import Slide, UnreadableRegion, takes_mpp

IMAGE = tissue_image(1000, 700, (256, 256, 768, 512))
SMALL = cv2.resize(IMAGE, (250, 175), interpolation=cv2.INTER_AREA)
HALF_MICRON = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


def write_ome(path, axes="YXS", order=(0, 1, 2), xml=HALF_MICRON, **options):
    """A pyramid in SubIFDs. CYX is a page for each colour, and SYX one page of three planes."""
    options = {"tile": (256, 256), "compression": "zlib"} | options
    options["photometric"] = "minisblack" if axes == "CYX" else "rgb"
    if axes == "SYX":
        options["planarconfig"] = "separate"
    full, small = (
        level if axes == "YXS" else level.transpose(2, 0, 1)[list(order)]
        for level in (IMAGE, SMALL)
    )
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(full, subifds=1, metadata={"axes": axes, **xml}, **options)
        tiff.write(small, subfiletype=1, **options)
    return path


def assert_is_the_image(path, tolerance=0):
    with Slide(path) as slide:
        assert (slide.mpp, slide.downsamples) == (0.5, (1, 4))
        assert np.abs(slide.read(0, 0, 0, 1000, 700) - IMAGE.astype(int)).mean() <= tolerance
        coarse = slide.read(400, 200, 1, 150, 125)
        assert np.abs(coarse - SMALL[50:, 100:].astype(int)).mean() <= tolerance
        assert (slide.read(1000, -8, 0, 16, 16) == 255).all()


@pytest.mark.parametrize("axes", ["YXS", "SYX", "CYX"])
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 0),
        ({"tile": None, "rowsperstrip": 48, "compression": "lzw"}, 0),
        ({"compression": None}, 0),
        ({"compression": "jpeg2000"}, 0),
        ({"compression": "jpeg"}, 1),
    ],
)
def test_every_layout_gives_the_same_pixels(tmp_path, axes, options, tolerance):
    assert_is_the_image(write_ome(tmp_path / "a.ome.tif", axes, **options), tolerance)


@pytest.mark.parametrize(
    ("order", "channel"),
    [
        ((2, 1, 0), {"Name": ["Blue", "Green", "Red"]}),
        ((1, 2, 0), {"Name": ["G", "b", "TL Red"]}),
        ((2, 0, 1), {"Color": [65535, -16776961, 16711935]}),
        ((0, 1, 2), {"Name": ["Channel 1", "Channel 2", "Channel 3"]}),
    ],
)
def test_planes_are_put_in_order(tmp_path, order, channel):
    xml = HALF_MICRON | {"Channel": channel}
    assert_is_the_image(write_ome(tmp_path / "a.ome.tif", "CYX", order, xml))


def test_xml_that_lists_neither_channels_nor_pages_will_do(tmp_path):
    path = write_ome(tmp_path / "a.ome.tif", "CYX")
    xml = re.sub("<Channel.*(?=</Pixels>)", "", tifffile.tiffcomment(path))
    assert "TiffData" not in xml
    tifffile.tiffcomment(path, xml.encode())
    assert_is_the_image(path)


def test_a_pyramid_among_the_main_pages_is_used(tmp_path):
    options = {"tile": (256, 256), "photometric": "rgb"}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", IMAGE, metadata=HALF_MICRON, **options)
    tifffile.imwrite(path, SMALL, append="force", ome=False, subfiletype=1, **options)
    assert_is_the_image(path)


@pytest.mark.parametrize(
    ("axes", "shape", "dtype", "names", "cause"),
    [
        ("CYX", (3,), "u1", ["DAPI", "FITC", "Texas Red"], "DAPI, FITC, Texas Red.*fluorescence"),
        ("CYX", (3,), "u1", ["CD3", "CD4", "CD8"], "CD3, CD4, CD8"),
        ("CYX", (5,), "u1", None, "5 colour planes"),
        ("YX", (), "u1", None, "1 colour plane,"),
        ("CYX", (3,), "f4", ["Red", "Green", "Blue"], r"\(Red, Green, Blue\) of 32 bits"),
        ("ZYX", (3,), "u1", None, "3 focal planes"),
        ("ZCYX", (2, 3), "u1", None, "2 focal planes, each of 3 colour planes"),
        ("TYX", (3,), "u1", None, "3 time points"),
    ],
)
def test_what_is_not_brightfield_rgb_is_refused_with_its_planes(
    tmp_path, axes, shape, dtype, names, cause
):
    xml = {"axes": axes, **HALF_MICRON} | ({"Channel": {"Name": names}} if names else {})
    pixels, path = np.ones((*shape, 64, 64), dtype), tmp_path / "a.ome.tif"
    tifffile.imwrite(path, pixels, tile=(32, 32), photometric="minisblack", metadata=xml)
    with pytest.raises(SlideError, match=f"{cause}.*brightfield RGB"):
        Slide(path)


def test_a_label_is_passed_over_and_a_second_region_is_not(tmp_path):
    def write(name, other):
        with tifffile.TiffWriter(path := tmp_path / f"{name}.ome.tif") as tiff:
            tiff.write(other, metadata={"Name": name, **HALF_MICRON})
            tiff.write(IMAGE, tile=(256, 256), metadata={"Name": "Scene 1", **HALF_MICRON})
        return path

    for path in (write("label", np.zeros((900, 900, 3), "u1")), write("level", SMALL)):
        with Slide(path) as slide:
            assert (slide.read(0, 0, 0, 1000, 700) == IMAGE).all()
    with pytest.raises(SlideError, match="2 scanned regions: Scene 0, Scene 1"):
        Slide(write("Scene 0", IMAGE[:300]))


@pytest.mark.parametrize("present", [True, False])
def test_planes_in_other_files_are_refused(tmp_path, present):
    planes = "".join(
        f'<TiffData FirstC="{i}" IFD="0" PlaneCount="1"><UUID FileName="{i}.ome.tif">urn:uuid:{i}'
        "</UUID></TiffData>"
        for i in range(3)
    )
    for i in range(3 if present else 1):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{i}"><Image ID="0">'
            '<Pixels DimensionOrder="XYCZT" '
            f'Type="uint8" SizeX="1000" SizeY="700" SizeC="3" SizeZ="1" SizeT="1">{planes}'
            "</Pixels></Image></OME>"
        )
        tifffile.imwrite(tmp_path / f"{i}.ome.tif", IMAGE[..., i], description=xml, ome=False)
    with pytest.raises(SlideError, match="Export the scan as one file"):
        Slide(tmp_path / "0.ome.tif", 0.5)


@pytest.mark.parametrize(
    ("size", "unit"),
    [
        *[(0.5, "µm"), (0.5, "um"), (500, "nm"), (5e5, "pm"), (5e-4, "mm"), (5e-5, "cm")],
        *[(5e-7, "m"), (5e-10, "km"), (5000, "Å"), (0.5 / 25.4, "thou"), (0.5 / 25400, "in")],
    ],
)
def test_the_resolution_may_be_in_any_unit(tmp_path, size, unit):
    xml = {
        f"PhysicalSize{axis}{part}": value
        for axis in "XY"
        for part, value in (("", size), ("Unit", unit))
    }
    dpi = {"resolution": (72, 72), "resolutionunit": "INCH"}
    assert Slide(write_ome(tmp_path / "a.ome.tif", xml=xml, **dpi)).mpp == 0.5


def test_the_tags_serve_where_the_xml_is_silent_and_may_not_contradict_it(tmp_path):
    path, tags = tmp_path / "a.ome.tif", {"resolution": (4e4, 4e4), "resolutionunit": "CENTIMETER"}
    assert Slide(write_ome(path, xml={}, **tags)).mpp == 0.25
    with pytest.raises(SlideError, match=r"0\.5 in its metadata, and 0\.25 in its TIFF"):
        Slide(write_ome(path, **tags))
    assert Slide(path, 0.25).mpp == 0.25
    with pytest.raises(SlideError, match="does not state"):
        Slide(write_ome(path, xml={"PhysicalSizeX": 1, "PhysicalSizeXUnit": "pixel"}))


def test_a_cohorts_mpp_that_the_xml_confirms_stays_in_the_key(tmp_path):
    path = write_ome(tmp_path / "a.ome.tif")
    assert takes_mpp(path, 0.5) and not takes_mpp(path, 0.25)
    assert not takes_mpp(write_ome(path, resolution=(2e4, 2e4), resolutionunit="CENTIMETER"), 0.5)


def test_a_corrupt_tile_spoils_only_itself_and_a_cut_file_is_named_so(tmp_path):
    corrupt_tile(path := write_ome(tmp_path / "a.ome.tif", "CYX"), 5)
    with Slide(path) as slide:
        with pytest.raises(UnreadableRegion):
            slide.read(256, 256, 0, 256, 256)
        assert (slide.read(512, 256, 0, 256, 256) == IMAGE[256:512, 512:768]).all()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SlideError, match="truncated"):
        Slide(path)


def test_planes_without_ome_xml_are_read_or_named(here):
    planes, tile = IMAGE.transpose(2, 0, 1), (256, 256)
    tifffile.imwrite("planar.tif", planes, tile=tile, photometric="rgb", planarconfig="separate")
    tifffile.imwrite("pages.tif", planes[::-1], tile=tile, photometric="minisblack")
    (here / "t.csv").write_text("slide_id,case_id\nplanar,1\npages,2\n")
    study = rl.open_study({"name": "n", "table": "t.csv", "slides": ".", "mpp": 0.5})
    log = pipeline.grids(study).table
    assert log["patches"].tolist() == [2, 0] and "one grey plane" in log["reason"][1]


@pytest.mark.parametrize(
    ("case", "slides"),
    [
        ("07-ome-tiff-three-planes", 2),
        ("08-ome-tiff-mpp-in-xml", 3),
        ("09-dicom-folder-with-extras", 4),
    ],
)
def test_the_cases_give_what_their_controls_give(real_data, here, case, slides):
    if not (folder := real_data.parent / "cases" / case).is_dir():
        pytest.skip("the folder `cases` is not beside RECAP_TEST_DATA")
    shutil.copytree(folder, here, dirs_exist_ok=True)
    log = pipeline.grids(study := rl.open_study("params.yaml")).table
    columns = ["status", "patches", "mpp", "width_px", "height_px", "levels", "note"]
    assert log[columns].to_numpy().tolist() == [["ok", 6, 0.5, 1280, 1024, 2, ""]] * slides
    pixels = {
        pipeline.pixels(study).open(name).read(0, 0, 0, 1280, 1024).tobytes()
        for name in log["slide_id"]
    }
    assert len(pixels) == 1
