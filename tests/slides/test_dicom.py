"""Folders of DICOM files, with whatever else lies in them."""

import numpy as np
import pipeline
import pydicom
import pytest
from making import tissue_image
from PIL import Image

import recap_lib as rl
from recap_lib.core.errors import SlideError
from recap_lib.slides.dicom import WHOLE_SLIDE
from recap_lib.slides.reader import Slide, slide_files

IMAGE = tissue_image(1024, 1024, (256, 256, 768, 512))
ANNOTATIONS, DIRECTORY = "1.2.840.10008.5.1.4.1.1.91.1", "1.2.840.10008.1.3.10"


def write_dicom(path, step=1, series="1.2.3", flavour="VOLUME", sop_class=WHOLE_SLIDE):
    image = IMAGE[::step, ::step]
    tiles = len(image) // 256
    data, group, measures = (pydicom.Dataset() for _ in range(3))
    measures.PixelSpacing = [0.0005 * step] * 2
    group.PixelMeasuresSequence = [measures]
    data.SOPClassUID, data.SeriesInstanceUID = sop_class, series
    data.ImageType = ["ORIGINAL", "PRIMARY", flavour, "NONE"]
    data.SharedFunctionalGroupsSequence = [group]
    data.DimensionOrganizationType = "TILED_FULL"
    data.TotalPixelMatrixRows = data.TotalPixelMatrixColumns = len(image)
    frames = image.reshape(tiles, 256, tiles, 256, 3).swapaxes(1, 2).reshape(-1, 256, 256, 3)
    data.set_pixel_data(np.ascontiguousarray(frames), "RGB", 8)
    data.NumberOfFrames = len(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)


def write_series(folder, name="level{}.dcm", series="1.2.3"):
    for step in (1, 4):
        write_dicom(folder / name.format(step), step, series)
    return folder


def segmented(here, table):
    (here / "t.csv").write_text(table)
    return pipeline.grids(rl.open_study({"name": "n", "table": "t.csv", "slides": "s"})).table


@pytest.mark.parametrize("name", ["b{}.dcm", "B{}.DCM", "b{}.dicom", "IM00000{}", "1.2.840.{}"])
@pytest.mark.parametrize("table", ["slide_id,case_id\nP1,P1\n", "case_id,label\nP1,x\n"])
def test_a_series_is_one_slide_whatever_lies_beside_it(here, name, table):
    folder = write_series(here / "s/P1", name)
    write_dicom(folder / "0annotation.dcm", 4, "1.2.4", sop_class=ANNOTATIONS)
    write_dicom(folder / "DICOMDIR", 4, sop_class=DIRECTORY)
    write_dicom(folder / "0label.dcm", 4, "1.2.5", "LABEL")
    write_dicom(folder / "0overview", 4, flavour="OVERVIEW")
    for other in ("._b1.dcm", ".DS_Store", "README", "../P1.xml"):
        (folder / other).write_bytes(b"\0\5\x16\7")
    Image.fromarray(IMAGE).save(here / "s/P1.jpg")
    log = segmented(here, table)[["patches", "mpp", "width_px", "levels"]]
    assert log.to_numpy().tolist() == [[2, 0.5, 1024, 2]]
    with Slide(folder) as slide:
        assert (slide.read(0, 0, 0, 1024, 1024) == IMAGE).all()
    assert folder / name.format(1) in slide_files(folder)


def test_an_export_is_named_by_the_folder_of_its_dicomdir(here):
    write_dicom(here / "s/a/DICOMDIR", 4, sop_class=DIRECTORY)
    write_series(here / "s/a/DICOM/ST000/SE000", "IM{}")
    assert segmented(here, "slide_id,case_id\na,1\n")["patches"].tolist() == [2]


def test_two_series_in_a_folder_are_never_taken_for_one(here):
    write_series(here / "s/both", "he{}.dcm")
    write_dicom(here / "s/both/ihc.dcm", 2, "1.2.4")
    log = segmented(here, "slide_id,case_id\nboth,1\nhe1.dcm,2\nihc.dcm,3\n")
    assert "2 DICOM series, which begin with he1.dcm, ihc.dcm" in log["reason"][0]
    assert log["mpp"].tolist()[1:] == [0.5, 1]


def test_a_folder_without_a_scan_says_so(tmp_path):
    write_dicom(tmp_path / "label.dcm", 4, flavour="LABEL")
    with pytest.raises(SlideError, match="no whole-slide image"):
        Slide(tmp_path)


@pytest.mark.parametrize("length", [0, 200, 400])
def test_a_coarser_level_never_stands_in_for_a_damaged_one(tmp_path, length):
    finest = write_series(tmp_path) / "level1.dcm"
    finest.write_bytes(finest.read_bytes()[:length])
    with pytest.raises(SlideError, match=r"level1\.dcm cannot be read"):
        Slide(tmp_path)


def test_a_folders_key_is_still_that_of_its_dcm_files(tmp_path):
    write_dicom(write_series(tmp_path) / "marks.dcm", 4, sop_class=ANNOTATIONS)
    (tmp_path / "notes.txt").touch()
    assert [file.stem for file in slide_files(tmp_path)] == ["level1", "level4", "marks"]
