"""Fat and pale stroma: measured, reported, and kept unless the params say otherwise."""

import json
from pathlib import Path

import cv2
import h5py
import numpy as np
import pipeline
import pytest
from making import GLASS, PINK, stored, write_slide

import recap_lib as rl
from recap_lib import publish
from recap_lib.params import Tissue, load_params
from recap_lib.slides.overview import Overview, read_overview
from recap_lib.slides.reader import Slide
from recap_lib.slides.tissue import segment
from recap_lib.steps.data.tissue import pale_warnings

SQUARE_MM2 = 1.024**2
PAPERS = {"tissue": {"keep_pale": False}}


def section(stained=True, fat=True, wall=(226, 212, 224)):
    """At 2 mpp: a square of stained tissue, and one of fat cells 80 µm wide."""
    image = np.full((1024, 1536, 3), GLASS, np.uint8)
    if fat:
        on_wall = np.arange(512) % 40 < 2
        image[256:768, 768:1280][on_wall[:, None] | on_wall] = wall
    if stained:
        image[256:768, 256:768] = PINK
    return image


def at(mpp, image):
    rgb = cv2.resize(image, None, fx=2 / mpp, fy=2 / mpp, interpolation=cv2.INTER_AREA)
    return Overview(rgb, mpp / 2, mpp)


def study_of(here, slides, settings=None, **cohort):
    for name, image in slides.items():
        write_slide(here / f"s/{name}.svs", image, mpp=2)
    (here / "t.csv").write_text("slide_id,case_id\n" + "".join(f"{s},{s}\n" for s in slides))
    settings = {"patches": {"size": 128, "mpp": 2}} | (PAPERS if settings is None else settings)
    return rl.open_study({"name": "n", "table": "t.csv", "slides": "s", **cohort}, settings)


@pytest.mark.parametrize("mpp", [4, 8])
@pytest.mark.parametrize("kind", ["fat", "stroma"])
def test_it_is_kept_or_measured(kind, mpp):
    image = section(fat=kind == "fat", wall=(232, 222, 231))
    if kind == "stroma":
        image[256:768, 768:1280] = 236, 231, 236
    left, kept = (segment(at(mpp, image), Tissue(keep_pale=keep)) for keep in (False, True))
    assert left.area_mm2 == pytest.approx(SQUARE_MM2, rel=0.05)
    assert left.pale.sum() * (mpp / 1000) ** 2 == pytest.approx(SQUARE_MM2, rel=0.12)
    assert kept.area_mm2 == pytest.approx(2 * SQUARE_MM2, rel=0.06)
    assert (kept.fragments, kept.holes, kept.pale.sum()) == (1, 0, 0)


@pytest.mark.parametrize(
    ("colour", "is_tissue"),
    [
        ((231, 231, 234), True),
        ((228, 231, 235), True),
        ((236, 232, 229), True),
        ((230,) * 3, False),
    ],
)
def test_a_pale_immunostain_is_kept_and_a_shadow_is_not(colour, is_tissue):
    image = section(stained=False, fat=False)
    image[256:768, 256:768] = colour
    area = segment(at(8, image), Tissue()).area_mm2
    assert area == pytest.approx(SQUARE_MM2 * is_tissue, rel=0.06)


def test_the_papers_params_keep_the_papers_rule():
    files = (Path(__file__).parents[2] / "params").glob("tcga_*.yaml")
    embedding = [params for params in map(load_params, files) if params.cohort.embeds]
    assert embedding and not any(params.settings.tissue.keep_pale for params in embedding)


@pytest.mark.parametrize("glass", ["clean", "noisy", "shaded", "grey mesh", "unscanned", "eosin"])
def test_glass_is_not_pale_tissue(glass):
    rgb = at(8, section(fat=glass == "grey mesh", wall=(200, 200, 200))).rgb.astype(float)
    if glass == "noisy":
        rgb += np.random.default_rng(0).normal(0, 2.5, rgb.shape)
    elif glass == "shaded":
        rgb -= (np.arange(384) % 96 / 8)[:, None]
    elif glass == "unscanned":
        rgb[..., 1] -= 5
        rgb[:, 220:] = 255
    elif glass == "eosin":
        rgb[64:192, 192:320, 1] -= 6
    assert not segment(Overview(rgb.astype(np.uint8), 4, 8), Tissue(keep_pale=False)).pale.any()


def test_the_slide_and_the_report_say_how_much_and_the_default_keeps_it(here, capsys):
    slides = {"half": section(), "lean": section(fat=False), "lipoma": section(stained=False)}
    log = pipeline.grids(study := study_of(here, slides)).table.set_index("slide_id")
    assert log["patches"].tolist() == [16, 16, 0] and log.at["lean", "note"] == ""
    np.testing.assert_allclose(log["pale_mm2"], [SQUARE_MM2, 0, SQUARE_MM2], rtol=0.15)
    assert "100% of its likely tissue" in log.at["lipoma", "note"]
    assert "tissue.keep_pale" in log.at["half", "note"]
    publish(study, "02_tissue")
    for text in (capsys.readouterr().out, (study.folder / "report.html").read_text()):
        assert "2 of 3 slides lose 5% or more" in text and "lipoma (100%), half (4" in text

    log = pipeline.grids(study_of(here, slides, {})).table
    assert log["patches"].tolist() == [32, 16, 16] and not any(log["note"])
    assert pale_warnings(log) == []


def test_what_the_user_drew_or_cut_out_is_not_reported(here):
    (here / "m").mkdir()
    for name, left, right in (("tumour", 256, 768), ("ignore", 760, 1300)):
        ring = [[left, 200], [right, 200], [right, 800], [left, 800], [left, 200]]
        shape = {"type": "Polygon", "coordinates": [ring]}
        feature = {"type": "Feature", "geometry": shape, "properties": {"name": name}}
        (here / f"m/{name}.geojson").write_text(json.dumps(feature))
    study = study_of(here, {"tumour": section(), "ignore": section()}, masks="m")
    assert pipeline.grids(study).table["pale_mm2"].tolist() == [0, 0]


def test_a_mask_stored_without_the_measure_stays_unless_it_is_empty(here):
    slides = {"half": section(), "lipoma": section(stained=False)}
    key = pipeline.grids(study := study_of(here, slides)).table["key"][0]
    for path in here.glob("runs/_store/tissue/*/*.h5"):
        with h5py.File(path, "r+") as file:
            del file.attrs["pale_mm2"], file.attrs["revised"]
        path.with_name(f".{path.name}.sha256").unlink()  # that version wrote none
    before = stored(here, "tissue")[f"{key}.h5"]
    log = pipeline.grids(rl.Study(study.params)).table
    assert stored(here, "tissue")[f"{key}.h5"] == before
    assert log["pale_mm2"].isna().tolist() == [True, False]
    assert "1 of 2 masks were stored without" in pale_warnings(log)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("fat-necrosis", 0.4, 0.6),
        ("insidious-lymph-node-metastasis", 0.45, 0.65),  # no glass is in view
        ("acute-appendicitis", 0.15, 0.3),
        ("glycogenstorage", 0, 0.01),  # eosin has bled onto its glass
        ("eosinophilic-esophagitis", 0, 0.02),  # the coverslip's edge is in view
    ],
)
def test_real_fat_is_found_and_real_glass_is_not(real_data, name, least, most):
    (path,) = real_data.glob(f"atlas_cohort/slides/{name}.*")
    with Slide(path) as slide:
        segmentation = segment(read_overview(slide, 8), Tissue(keep_pale=False))
    assert least <= segmentation.pale.sum() / (segmentation.pale | segmentation.mask).sum() <= most
