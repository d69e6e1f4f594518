"""Features as CLAM, TRIDENT and STAMP write them, through to a heatmap on the slide."""

import json
import shutil

import h5py
import numpy as np
import pipeline
import pytest
from making import tissue_image, write_slide

import recap_lib as rl
from recap_lib.core import limits


def study_of(here, rows="slide_id,case_id\na,1\n", **cohort):
    (here / "t.csv").write_text(rows)
    return rl.open_study({"name": "n", "table": "t.csv", "features": "f", **cohort})


def write_h5(path, attrs=(), **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(attrs)
        file.update(arrays)


def mapped(study, slide):
    count = pipeline.features(study).table.set_index("slide_id").at[slide, "patches"]
    return study[pipeline.canvas].draw(
        "1", slide, "", np.arange(count, dtype=float), np.ones(count, bool)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "count"),
    [("clam", 50), ("clam/h5_files", 50), ("clam/pt_files", 50), ("trident", 58)],
)
def test_the_real_outputs_lie_on_the_real_slides_tissue(here, real_data, folder, count):
    (here / "s").mkdir()
    shutil.copy(real_data / "slides/CMU-1-Small-Region.svs", "s/cmu_small_region.svs")
    study = study_of(
        here,
        "slide_id,case_id\ncmu_small_region.svs,1\n",
        features=str(real_data / "peer_outputs" / folder),
        slides="s",
    )
    heatmap = mapped(study, "cmu_small_region")
    assert (len(heatmap.coords), heatmap.side, heatmap.note) == (count, 256, "")
    boxes = (
        np.hstack([heatmap.coords, heatmap.coords + 256]) / heatmap.overview.downsample
    ).astype(int)
    stained = np.ptp(heatmap.overview.rgb, axis=2) > 20
    assert sum(stained[t:b, x:r].sum() for x, t, r, b in boxes) > 0.9 * stained.sum()


def test_clams_patch_size_comes_from_its_grid(here):
    coords = np.array([[0, 0], [512, 0], [1024, 0]])
    write_h5(here / "f/h5_files/a.h5", features=np.ones((3, 4)), coords=coords)
    write_h5(here / "f/patches/a.h5", coords=coords)
    with h5py.File(here / "f/patches/a.h5", "a") as file:
        file["coords"].attrs.update(patch_size=256, patch_level=1, downsample=[4.0001, 4.0002])
    assert mapped(study_of(here), "a").side == 1024


def test_stamps_micrometres_become_the_slides_pixels(here):
    attributes = {
        "unit": "um",
        "tile_size_um": 256.0,
        "tile_size_px": 224,
        "extractor": "ctranspath",
    }
    write_h5(
        here / "f/ctranspath-0a/a.h5",
        attributes,
        feats=np.ones((2, 4), np.float16),
        coords=np.float32([[0, 0], [256, 128]]),
    )
    write_slide(here / "s/a.svs", tissue_image(), mpp=0.5)
    rows = "PATIENT,FILENAME\n1,a.h5\n"
    for study in (study_of(here, "PATIENT,FILENAME,mpp\n1,a.h5,0.5\n"), None):
        heatmap = mapped(study or study_of(here, rows, slides="s"), "a")
        assert (heatmap.coords.tolist(), heatmap.side) == ([[0, 0], [512, 256]], 512)
    study = study_of(here, rows)
    tiles = json.loads(heatmap.geojson())["features"]
    assert tiles[1]["geometry"]["coordinates"][0][2] == [1024, 768]
    assert mapped(study, "a").origin is None  # so it gets no GeoJSON


def test_features_of_another_slide_are_not_drawn_on_this_one(here):
    write_h5(here / "f/a.h5", features=np.ones((2, 4)), coords=[[0, 0], [90_000, 0]])
    write_slide(here / "s/a.svs", tissue_image())
    heatmap = mapped(study_of(here, slides="s"), "a")
    assert heatmap.overview is None and "lie outside it" in heatmap.note


def test_odd_features_are_refused_by_name(here):
    for name, encoder in zip("abc", ("uni", "uni", "conch"), strict=True):
        write_h5(here / f"f/{name}.h5", {"extractor": encoder}, feats=np.ones((2, 4)))
    write_h5(here / "f/d.h5", features=np.ones((1, 4)), coords=[[np.nan, 0]])
    with h5py.File(here / "f/e.h5", "w") as file:
        file.create_dataset("features", (limits.PATCHES + 1, 10**6), "f4", chunks=(1, 4))
    rows = "slide_id,case_id\n" + "".join(f"{name},{name}\n" for name in "abcde")
    reasons = pipeline.features(study_of(here, rows)).table["reason"].tolist()
    assert reasons[:2] == ["", ""] and "from 'conch', and the cohort's uni" in reasons[2]
    assert "coords that are not numbers" in reasons[3] and "too many patches" in reasons[4]
