"""JPEG, PNG and untiled TIFF as slides."""

import numpy as np
import pipeline
import pytest
from making import PINK, tissue_image, write_slide
from PIL import Image

import recap_lib as rl
from recap_lib.core import limits
from recap_lib.core.errors import SlideError
from recap_lib.slides.patches import read_patches
from recap_lib.slides.reader import Slide

ALL_TISSUE = tissue_image(512, 256, (0, 0, 512, 256))


def segmented(folder, table, **cohort):
    (folder / "t.csv").write_text(table)
    study = rl.open_study({"name": "x", "table": "t.csv", "slides": ".", **cohort})
    return pipeline.grids(study).table.set_index("slide_id")


@pytest.mark.parametrize("name", ["a.jpg", "a.JPEG", "a.png", "a.tif"])
def test_an_image_that_is_all_tissue_is_a_slide_without_fault(here, name):
    Image.fromarray(ALL_TISSUE).save(name, dpi=(300, 300))
    row = segmented(here, f"slide_id,case_id\n{name},1\n", mpp=0.5).loc["a"]
    assert row[["status", "patches", "mpp", "note"]].tolist() == ["ok", 2, 0.5, ""]
    with Slide(here / name, 0.5) as slide:
        (patch,) = read_patches(slide, np.array([[256, 0]]), 256, 256)[1]
    assert np.abs(patch - ALL_TISSUE[:, 256:].astype(int)).mean() < (
        2 if "j" in name.lower() else 1e-9
    )


def test_the_tables_resolution_comes_first_then_the_files_and_then_the_cohorts(here):
    for name in ("listed", "plain"):
        Image.fromarray(tissue_image()).save(f"{name}.png")
    write_slide(here / "scan.svs", tissue_image(), mpp=0.25)
    table = "slide_id,case_id,mpp\nlisted,1,0.4\nplain,2,\nscan,3,\n"
    assert segmented(here, table, mpp=1)["mpp"].tolist() == [0.4, 1, 0.25]
    without = segmented(here, table)
    assert without["status"].tolist() == ["ok", "failed", "ok"]
    assert "mpp column, or in cohort.mpp" in without.at["plain", "reason"]


def test_a_thumbnail_never_stands_in_for_its_scan(here):
    for name in ("a", "lost"):
        Image.fromarray(ALL_TISSUE).save(f"{name}.jpg")
    write_slide(here / "a.svs", tissue_image())
    rows = segmented(here, "slide_id,case_id\na,1\nlost.svs,2\n", mpp=0.5)
    assert rows["status"].tolist() == ["ok", "failed"] and rows.at["a", "width_px"] == 1536
    assert list(segmented(here, "case_id,label\na,x\nlost,y\n", mpp=0.5).index) == ["a"]


def test_what_is_transparent_is_glass(here):
    pixels = np.zeros((256, 512, 4), np.uint8)
    pixels[:, :256] = (*PINK, 255)
    Image.fromarray(pixels).save("core.png")
    assert segmented(here, "slide_id,case_id\ncore,1\n", mpp=0.5).at["core", "patches"] == 1


def test_a_bad_image_fails_alone_with_its_cause(here):
    Image.fromarray(ALL_TISSUE).save("good.jpg")
    Image.fromarray(ALL_TISSUE[..., 0]).save("grey.png")
    (here / "cut.jpg").write_bytes((here / "good.jpg").read_bytes()[:2000])
    (here / "text.png").write_text("not an image")
    rows = segmented(here, "slide_id,case_id\ngood,1\ngrey,2\ncut,3\ntext,4\n", mpp=0.5)
    assert rows.at["good", "status"] == "ok"
    for name, cause in {"grey": "no colour", "cut": "truncated", "text": "unknown"}.items():
        assert cause in rows.at[name, "reason"]


def test_an_image_too_large_for_memory_is_refused(here, monkeypatch):
    Image.fromarray(ALL_TISSUE).save("a.png")
    monkeypatch.setattr(limits, "PLAIN_PIXELS", 1000)
    with pytest.raises(SlideError, match="pyramidal TIFF"):
        Slide(here / "a.png", 0.5)
