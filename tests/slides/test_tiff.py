"""TIFF that OpenSlide would misread, and scans that are black where nothing was scanned."""

import shutil

import cv2
import h5py
import numpy as np
import pipeline
import pytest
import tifffile
from making import GLASS, tissue_image, write_slide

import recap_lib as rl
from recap_lib.core.errors import SlideError
from recap_lib.slides.overview import read_overview
from recap_lib.slides.reader import Slide, takes_mpp, was_misread
from recap_lib.slides.tissue import is_dark_field
from recap_lib.steps.data import segmenting

IMAGE = tissue_image(1000, 700, (256, 256, 768, 512))
TILES = [None, (256, 256)]


def assert_is_the_image(path, mpp=None):
    with Slide(path, mpp) as slide:
        assert (slide.width, slide.mpp) == (1000, 0.5)
        assert (slide.read(0, 0, 0, 1000, 700) == IMAGE).all()


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize("marked", [0, 1])
@pytest.mark.parametrize("step", [2, 7])
def test_a_thumbnail_on_the_first_page_is_passed_over(tmp_path, tile, marked, step):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        tiff.write(IMAGE[::step, ::step], subfiletype=marked, tile=tile, metadata=None)
        tiff.write(IMAGE, tile=tile, metadata=None)
    assert_is_the_image(path, 0.5)
    assert was_misread(path)


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize("name", ["a.btf", "a.ome.btf"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_any_depth_gives_the_same_pixels(tmp_path, tile, name, bits):
    pixels = IMAGE.astype("u2") << (bits - 8) if bits > 8 else IMAGE
    tifffile.imwrite(path := tmp_path / name, pixels, tile=tile, bigtiff=True, byteorder=">")
    assert_is_the_image(path, 0.5)
    assert was_misread(path) == (8 < bits < 16)


@pytest.mark.parametrize(("unit", "dots"), [("micron", 2), ("um", 2), (r"\u00B5m", 2), ("mm", 2e3)])
@pytest.mark.parametrize("axes", ["YXS", "CYX"])
def test_imagej_states_its_resolution(tmp_path, unit, dots, axes):
    pixels, path = IMAGE if axes == "YXS" else IMAGE.transpose(2, 0, 1), tmp_path / "a.tif"
    metadata = {"unit": unit, "axes": axes}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(dots, dots), metadata=metadata)
    assert_is_the_image(path)
    assert takes_mpp(path, 0.5) and not takes_mpp(path, 0.25) and not was_misread(path)


def test_imagejs_inches_are_a_printers(tmp_path):
    options = {"imagej": True, "resolution": (300, 300), "metadata": {"unit": "inch"}}
    tifffile.imwrite(path := tmp_path / "a.tif", IMAGE, **options)
    with pytest.raises(SlideError, match="mpp column"):
        Slide(path)
    assert takes_mpp(path, 0.5)


@pytest.mark.parametrize("name", ["macrophages", "CD68 labelled", "Macro-dissected 20x"])
@pytest.mark.parametrize("other", ["macro image", "a.vsi [SlideLabel]", "Overview_1"])
def test_an_ome_scan_may_have_macro_in_its_name(tmp_path, name, other):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as tiff:
        tiff.write(np.zeros((900, 900, 3), "u1"), metadata={"Name": other})
        tiff.write(IMAGE, metadata={"Name": name})
    assert_is_the_image(path, 0.5)
    assert was_misread(path)


def study_of(here, image, **settings):
    write_slide(here / "s/a.svs", image, mpp=2)
    (here / "t.csv").write_text("slide_id,case_id\na,1\n")
    settings["patches"] = {"size": 64, "mpp": 2}
    return rl.open_study({"name": "n", "table": "t.csv", "slides": "s"}, settings)


@pytest.mark.parametrize(
    "black", [np.s_[:, :253], np.s_[771:], np.s_[100:250, 300:900]], ids=["left", "below", "inside"]
)
def test_black_beside_tissue_is_no_ink(here, black):
    image = tissue_image()
    image[black] = 0
    row = pipeline.grids(study_of(here, image)).table.iloc[0]
    assert row[["patches", "pen_mm2", "note"]].tolist() == [128, 0, ""]


def test_a_pure_black_stroke_is_still_ink_and_fluorescence_still_dark(here):
    image = cv2.circle(tissue_image(), (768, 512), 530, (0, 0, 0), 60)
    assert pipeline.grids(study_of(here, image)).table["pen_mm2"][0] > 0.5
    image = np.zeros_like(image)
    image[300:700, 300:700] = 10, 60, 200
    with Slide(write_slide(here / "b.svs", image)) as slide:
        assert is_dark_field(read_overview(slide, 8))


def test_what_was_stored_when_black_was_ink_is_replaced(here, tiny_clip, monkeypatch):
    image, encoder = tissue_image(), {"image": str(tiny_clip)}
    image[(image == GLASS).all(2)] = 0
    image[:100] = GLASS
    with monkeypatch.context() as earlier:
        earlier.setattr("torch.onnx.export", None)
        earlier.setattr("recap_lib.slides.overview._unscanned", lambda rgb: rgb[..., 0] > 255)
        study = study_of(here, image, encoder=encoder)
        wrong, key = pipeline.features(study).table.iloc[0], pipeline.grids(study).table["key"][0]
    with h5py.File(path := segmenting.tissue_path(study.store, key), "r+") as file:
        del file.attrs["revised"]
    path.with_name(f".{path.name}.sha256").unlink()
    monkeypatch.setattr("torch.onnx.export", None)
    right = pipeline.features(rl.Study(study.params)).table.iloc[0]
    assert wrong["patches"] < right["patches"] == 128 and wrong["key"] != right["key"]


@pytest.mark.parametrize(
    ("file", "patches"),
    [
        ("14-artefact-classes-in-a-mask/params.yaml", [20] * 6 + [24]),
        ("23-black-unscanned-area/params.yaml", [24] * 4),
        ("26-xml-outlines/params.yaml", [4] * 3),
        ("26-xml-outlines/params_xml_only.yaml", [4, 4, 24]),
        ("29-kinds-of-tiff/params.yaml", [24] * 6),
    ],
)
def test_the_cases_give_what_their_controls_give(real_data, here, file, patches):
    if not (path := real_data.parent / "cases" / file).is_file():
        pytest.skip("the folder `cases` is not beside RECAP_TEST_DATA")
    shutil.copytree(path.parent, here, dirs_exist_ok=True)
    log = pipeline.grids(rl.open_study(path.name)).table
    assert sorted(log["patches"]) == patches and {*log["mpp"]} == {2} and not any(log["note"])
