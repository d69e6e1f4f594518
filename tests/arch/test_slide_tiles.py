"""Bags of tiles from whole slides, and the slides that pre-training must not see."""

import shutil

import numpy as np
import pytest
import yaml
from captioned import checked
from making import GLASS, tissue_image, write_slide

import recap_lib as rl
from recap_lib.arch.data import tiles
from recap_lib.arch.models.batches import Loader
from recap_lib.core.errors import RecapError
from recap_lib.params.captioning import Augment

TITLES = ["Nests", "Glands", "Sheets", "Cords"]


@pytest.fixture
def slides(here):
    for number in range(4):
        image = np.roll(tissue_image(), 20 * number, 1)  # or the slides would share their tiles
        write_slide(here / f"slides/s{number}.svs", image, mpp=1)
    rows = [f"s{number},p{number},{title}" for number, title in enumerate(TITLES)]
    (here / "titles.csv").write_text("\n".join(["Slide ID,case_id,title", *rows, ""]))
    return here


def study_of(cohort=(), **settings):
    source = {"path": "titles.csv", "slides": "slides", "columns": {"caption": "title"}}
    given = {"name": "t", "task": "captioning", "captions": {"atlas": source}} | dict(cohort)
    cut = {"size": 64, "mpp": 2, "per_slide": 10, "per_bag": 4}
    return rl.open_caption_study(given, {"tiles": cut} | settings)


def groups(study):
    return {bag.group for bag in checked(study)["atlas"].data.examples}


def test_a_slides_tiles_are_bags_of_tissue_with_its_title_on_one_side_of_the_split(
    slides, monkeypatch
):
    bags = checked(study_of())["atlas"].data.examples
    assert [len(bag.pictures) for bag in bags] == [4, 3, 3] * 4
    assert [bag.captions for bag in bags] == [(title,) for title in TITLES for _ in range(3)]
    assert len({picture for bag in bags for picture in bag.pictures}) == 40
    assert len({(bag.group, bag.role) for bag in bags}) == 4
    assert {bag.role for bag in bags} == {"train", "validation"}
    pixels = Loader(64)(bags)
    assert (pixels[..., 1] < 200).mean((1, 2)).min() > 0.4
    monkeypatch.setattr(tiles, "Slide", None)  # they are stored
    assert checked(study_of())["atlas"].data.examples == bags


def test_tiles_are_cropped_since_they_have_no_letters(slides, monkeypatch):
    monkeypatch.setattr(
        "recap_lib.arch.models.batches.augment", lambda rgb, side, settings, keep, random: [keep]
    )
    bag = checked(study_of())["atlas"].data.examples[0]
    assert Loader(64, Augment())([bag], np.random.default_rng(0)).tolist() == [[None]] * 4


def test_a_bad_slide_fails_alone(slides):
    write_slide(slides / "slides/s0.svs", np.full((1024, 1024, 3), GLASS, np.uint8))
    (slides / "slides/s1.svs").write_text("not a slide")
    warnings = checked(study := study_of()).warnings()
    assert groups(study) == {"p2", "p3"}
    assert warnings[0].startswith("atlas: s0 gave no tiles. No tissue was found")
    assert warnings[1].startswith("atlas: s1 gave no tiles.")
    shutil.rmtree("slides")
    with pytest.raises(RecapError, match=r"not at .*slides"):
        checked(study_of())


def test_what_the_bridge_scores_is_left_out_by_patient_and_by_content(slides):
    (slides / "cohort").mkdir()
    shutil.copy("slides/s0.svs", "cohort/renamed.svs")
    write_slide(slides / "cohort/other.svs", tissue_image())
    (slides / "cohort.csv").write_text("slide_id,case_id,label\nrenamed,x,a\nother,p1,b\n")
    cohort = {"name": "c", "table": "cohort.csv", "slides": "cohort"}
    (slides / "c.yaml").write_text(yaml.safe_dump({"cohort": cohort}))
    study = study_of(bridge={"params": "c.yaml"})
    assert groups(study) == {"p2", "p3"}
    (warning,) = checked(study).warnings()
    assert "p0" in warning and "p1" in warning and "are evaluated" in warning
    assert len(groups(study_of(bridge={"params": "absent.yaml"}))) == 4


def test_slides_of_one_diagnosis_are_split_and_the_table_gives_mpp_and_keep(slides):
    write_slide(slides / "slides/s0.svs", tissue_image(), mpp=None)
    rows = ["slide_id,title,mpp,keep", "s0,LUAD,1,yes", "s1,LUAD,,yes", "s2,LUAD,,no"]
    (slides / "titles.csv").write_text("\n".join(rows))
    bags = checked(study_of())["atlas"].data.examples
    assert {bag.group for bag in bags} == {"s0", "s1"}
    assert {bag.role for bag in bags} == {"train", "validation"}


@pytest.mark.parametrize(
    ("column", "name", "evaluate", "kept"),
    [("patient", "p3", True, 3), ("wsi", "S3.svs", True, 3), ("patient", "p3", False, 4)],
)
def test_a_patient_of_an_evaluated_patch_set_is_left_out(slides, column, name, evaluate, kept):
    tile = checked(study_of())["atlas"].data.examples[0].pictures[0]
    (slides / "labels.csv").write_text(f"image,label,{column}\n{tile.file},a,{name}\n")
    patches = {"path": "labels.csv", "pretrain": False, "evaluate": evaluate}
    assert len(groups(study_of({"classes": {"patches": patches}}))) == kept
