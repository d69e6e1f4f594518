"""ARCH's datasets as they lie on disk, and new bags from figures."""

import io
import json
import shutil
import tarfile
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from recap_lib import arch, steps
from recap_lib.arch.data import checked, require
from recap_lib.arch.pretraining import plan
from recap_lib.captioning.building.panels import histology_score, split_panels
from recap_lib.captioning.building.sources import find_figures, tidy_caption
from recap_lib.captioning.data.labelled import instances
from recap_lib.captioning.data.pictures import Picture
from recap_lib.demo.textures import texture
from recap_lib.errors import RecapError


def study_of(settings=None, **cohort):
    return steps.open_caption_study({"name": "s", "task": "captioning", **cohort}, settings)


def picture(path, value=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 30), (value * 5 % 256, value // 50, 0)).save(path)
    return path


def write_release(folder):
    rows = [("10", "Nests."), ("10", "Nests."), ("010", "Glands."), ("11", " "), ("12", "Lost.")]
    rows += [(f"2{i}", f"Caption {i // 2}") for i in range(20)]
    listed = {}
    for i, (figure, caption) in enumerate(rows):
        listed[str(i)] = {"figure_id": figure, "letter": "A", "caption": caption, "uuid": f"u{i}"}
        if figure != "12":
            picture(folder / f"books_set/images/u{i}.{'png' if i % 2 else 'jpg'}", i)
    (folder / "books_set/captions.json").write_text(json.dumps(listed))
    (folder / "__MACOSX/books_set").mkdir(parents=True)
    (folder / "__MACOSX/books_set/captions.json").write_bytes(b"\0\5")


def test_the_release_reads_the_same_zipped_and_unpacked(here):
    write_release(here / "a")
    shutil.make_archive("books_set", "zip", "a")
    found = []
    for path in ("a", "a/books_set", "a/books_set/captions.json", "books_set.zip"):
        study = study_of(captions={"books": path})
        row = arch.inventory(study).iloc[0]
        assert list(row["listed":"empty caption or label"]) == [24, 25, 1, 0, 1]
        bags = checked(study)["books"].data.examples
        found.append(
            [(b.name, b.captions, b.role, [p.rgb().sum() for p in b.pictures]) for b in bags]
        )
    assert all(own == found[0] for own in found)
    assert [(own[0], len(own[3])) for own in found[0][:2]] == [
        ("books_set/10", 2),
        ("books_set/010", 1),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_caption_never_lies_on_both_sides(here, seed):
    write_release(here / "a")
    rows = [f"{picture(here / f'{i}.png', 30 + i).name},CAPTION  {i}." for i in range(10)]
    (here / "t.csv").write_text("\n".join(["image,caption", *rows]))
    sets = checked(study_of({"seed": seed}, captions={"books": "a", "table": "t.csv"})).values()
    bags = pd.DataFrame(
        [
            (b.captions[0].lower().strip(".")[-1], b.role)
            for s in sets
            for b in s.data.examples
            if "aption" in b.captions[0].lower()
        ]
    )
    assert len(bags) == 30 and (bags.groupby(0)[1].nunique() == 1).all()
    assert {*bags[1]} == {"train", "validation"}


def test_the_real_caption_files(here, real_data):
    paths = {own: str(real_data / f"captions/arch/{own}_set") for own in ("books", "pubmed")}
    study = study_of(captions=paths)
    table = arch.inventory(study).set_index("dataset")
    assert list(table.loc["books", ["listed", "images", "empty caption or label"]]) == [
        3321,
        4305,
        4,
    ]
    assert list(table.loc["pubmed", ["listed", "images"]]) == [3285, 3309]
    assert arch.bag_statistics(study)["images"].max() == 9
    with pytest.raises(RecapError, match="7614 of its images are missing"):
        arch.encoders(study)


def test_a_table_with_other_column_names_and_a_broken_image(here):
    for i in range(4):
        picture(here / f"pictures/{i}.png", i)
    (here / "pictures/3.png").write_bytes(b"not an image")
    text = "File;Title;Case\n0;Nests.;007\n1.png;Glands.;007\n2.png;Cords.;7\n3.png;Fat.;8\n"
    (here / "t.csv").write_text(text, encoding="utf-16")
    source = {"path": "t.csv", "images": "pictures", "columns": {"caption": "title", "bag": "case"}}
    study = study_of(captions={"t": source})
    bags = [
        (own.name, own.captions, len(own.pictures)) for own in checked(study)["t"].data.examples
    ]
    assert bags == [("007", ("Nests. Glands.",), 2), ("7", ("Cords.",), 1)]
    assert arch.data_warnings(study) == ["t: 1 images are unreadable, and left out: 3.png."]


def test_coco_keeps_every_reference(here):
    picture(here / "val/a.jpg")
    notes = [{"image_id": 5, "caption": own} for own in ("A dog.", "A  hound.\n")]
    (here / "c.json").write_text(
        json.dumps({"images": [{"id": 5, "file_name": "a.jpg"}], "annotations": notes})
    )
    (bag,) = checked(study_of(captions={"c": {"path": "c.json", "images": "val"}}))[
        "c"
    ].data.examples
    assert bag.captions == ("A dog.", "A hound.")


def test_class_folders_keep_their_split_and_tables_their_groups(here):
    for i in range(40):
        picture(here / "f" / ("test" if i < 8 else "train") / "ab"[i % 2] / f"{i}.png", i)
    rows = [
        f"{own.relative_to(here)},{'x|Y' if i % 3 else 'y'},p{i // 4}"
        for i, own in enumerate(sorted(here.rglob("*.png")))
    ]
    (here / "t.csv").write_text("\n".join(["path,label,patient", *rows]))
    sets = checked(study_of(classes={"f": "f", "t": "t.csv"}))
    folder, table = sets["f"].data, sets["t"].data
    assert folder.classes == ["a", "b"] and not folder.multi_label
    assert sorted(int(own.pictures[0].file.stem) for own in folder.having("test")) == [*range(8)]
    assert sorted(own.labels[0] for own in folder.having("validation")) == [*"aabb"]
    assert table.classes == ["Y", "x"] and table.multi_label
    assert len({(own.group, own.role) for own in table.examples}) == 10
    assert {own.role for own in table.examples} == {"train", "validation", "test"}
    alone = replace(
        sets["f"], data=folder.holding(e for e in folder.examples if e.labels == ("a",))
    )
    with pytest.raises(RecapError, match="has one class"):
        require(alone)


def test_folders_that_could_be_read_two_ways(here):
    for i, name in enumerate(("a/train/1", "a/test/2", "b/train/3", "test/4")):
        picture(here / f"f/{name}.png", i)
    found = [
        (own.labels, own.role) for own in checked(study_of(classes={"f": "f"}))["f"].listed.examples
    ]
    assert found == [(("a",), "test"), (("a",), "train"), (("b",), "train"), ((), "test")]
    for name in ("big/a", "big/b", "small/a", "small/b"):
        picture(here / f"g/{name}/1.png")
    with pytest.raises(RecapError, match="big, small each hold a, b"):
        checked(study_of(classes={"g": "g"}))


@pytest.mark.parametrize("seed", range(4))
def test_a_large_patient_trains_and_copies_stay_together(here, seed):
    slides = [0] * 30 + [1, 1, 2, 2, 3, 3, 4, 4]
    rows = [f"{picture(here / f'{i}.png', i).name},-,s{own}" for i, own in enumerate(slides)]
    rows += [f"{picture(here / f'c{i}.png', 100 + i // 2).name},+," for i in range(20)]
    (here / "t.csv").write_text("\n".join(["image,label,slide_id", *rows]))
    data = checked(study_of({"seed": seed}, classes={"t": "t.csv"}))["t"].data
    assert data.classes == ["+", "-"] and {
        own.role for own in data.examples if own.group == "s0"
    } == {"train"}
    roles = {own.name: own.role for own in data.examples}
    assert all(roles[f"c{i}.png"] == roles[f"c{i + 1}.png"] for i in range(0, 20, 2))


def test_an_evaluated_sets_images_leave_the_other_sets_too(here):
    for i in range(40):
        picture(here / "p" / "ab"[i % 2] / f"{i}.png", i)
        picture(here / "q" / "ab"[i % 2] / f"{i}.png", i + 30)
    (other,) = plan(study_of(classes={"p": "p", "q": "q"}), "mtl", "p").recipe.classes
    assert sorted(int(own.file.stem) for own in other.pictures()) == [*range(10, 40)]


def test_a_caption_tables_own_split_is_kept(here):
    rows = [
        f"{picture(here / f'{i}.png', i).name},c{i},{own}"
        for i, own in enumerate(("train", "val", "test"))
    ]
    (here / "t.csv").write_text("\n".join(["image,caption,split", *rows]))
    bags = checked(study_of(captions={"t": "t.csv"}))["t"].data.examples
    assert [own.role for own in bags] == ["train", "validation", "test"]


def test_a_key_follows_the_pixels_and_not_the_place(here):
    for i in range(8):
        picture(here / "f" / "ab"[i % 2] / f"{i}.png", i)
    shutil.copytree("f", "g")
    keys = [checked(study_of(classes={"n": path}))["n"].key for path in "fg"]
    picture(here / "g/a/0.png", 200)
    assert keys[0] == keys[1] != checked(study_of(classes={"n": "g"}))["n"].key


def test_masks_pair_by_name_and_become_objects(here):
    mask = np.zeros((8, 8), np.uint16)
    mask[:2, :2] = mask[6:, 6:] = 300
    mask[:2, 2:4] = 7
    picture(here / "m/train/images/a.jpg")
    (here / "m/train/masks").mkdir()
    Image.fromarray(mask).save(here / "m/train/masks/a_mask.png")
    (own,) = checked(study_of(masks={"m": "m"}))["m"].data.examples
    assert np.bincount(instances(own.mask, 16).ravel()).tolist() == [208, 16, 16, 16]


def test_transparent_and_16_bit_images(here):
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save("a.png")
    Image.fromarray(np.array([[0, 30_000, 60_000]], np.uint16)).save("b.png")
    assert Picture(here / "a.png").rgb().min() == 255
    assert Picture(here / "b.png").rgb()[0, :, 0].tolist() == [0, 127, 255]


@pytest.mark.parametrize(
    ("cohort", "message"),
    [
        ({"captions": {"a": "nowhere"}}, "The dataset 'a' is not at"),
        ({"captions": {"a": "cut.zip"}}, "not a whole zip archive"),
        ({"captions": {"a": "."}}, "cut.zip is not a whole"),
        ({"captions": {"a": {"path": "x", "colums": {}}}}, "Did you mean 'columns'"),
        ({"captions": {"a": "x"}, "masks": {"a": "y"}}, "two datasets have one name"),
        ({"classes": {"a": "x", "b": "x"}}, "neither could be left out"),
        ({}, "give either `synthetic`"),
    ],
)
def test_refusals(here, cohort, message):
    with zipfile.ZipFile("cut.zip", "w") as archive:
        archive.writestr("captions.json", "{}" * 100)
    (here / "cut.zip").write_bytes((here / "cut.zip").read_bytes()[:100])
    with pytest.raises(RecapError, match=message):
        checked(study_of(**cohort))


def test_each_track_refuses_the_others_params():
    with pytest.raises(RecapError, match="notebooks 21 to 25"):
        steps.open_study({"name": "a", "task": "captioning", "synthetic": {}})
    with pytest.raises(RecapError, match="is a cohort of slides"):
        steps.open_caption_study({"name": "a", "table": "t", "slides": "s"})


def figure():
    """Two micrographs that touch, a third across a gutter with a leader line, and a flat chart."""
    page = np.full((330, 520, 3), 255, np.uint8)
    page[10:160, 10:160] = texture("sheets", "oncocytic")[:600:4, :600:4]
    page[10:160, 160:310] = texture("sheets", "clear")[:600:4, :600:4]
    page[10:160, 350:500] = texture("glands", "oncocytic")[:600:4, :600:4]
    page[80, 300:360] = 0
    page[180:320, 10:200] = (70, 180, 90)
    return page


def encoded(rgb, kind="png"):
    Image.fromarray(rgb).save(data := io.BytesIO(), kind)
    return data.getvalue()


def test_the_splitter_finds_each_panel_and_its_kind():
    boxes = split_panels(page := figure(), 64)
    wanted = [(10, 10, 160, 160), (160, 10, 310, 160), (350, 10, 500, 160), (10, 180, 200, 320)]
    np.testing.assert_allclose(boxes, wanted, atol=3)
    assert [histology_score(page[t:b, x:r]) >= 0.5 for x, t, r, b in boxes] == [True] * 3 + [False]


def test_the_splitter_on_real_textbook_figures(here, real_data):
    review = arch.build_bags(study_of(figures=str(real_data / "captions/openstax_histology")))
    kept = review.panels.query("keep == 'yes'")["bag"].str[:-7].value_counts()
    assert review.problems == [] and review.panels["bag"].nunique() == 51
    assert kept["01-01ab-Gross-and-Microscopic-Anatomy"] == 1  # beside a photograph of a brain
    assert kept["1021-Smooth-Muscle-new"] == 1  # under two drawings
    assert 55 <= kept.sum() <= 75  # they hold 61 light micrographs


ARTICLE = """<article xmlns:xlink="http://www.w3.org/1999/xlink"><front>
<journal-meta><journal-title>Diagnostic Pathology</journal-title></journal-meta>
<article-meta><article-id pub-id-type="pmc">42</article-id></article-meta></front><body>
<fig id="F1"><caption><title>Nests.</title>
<p><bold>(<italic>A</italic>)</bold> Clear cells.</p></caption>
<graphic id="g" position="float" xlink:href="a.g001"/></fig>
<fig id="F2"><graphic xlink:href="a.g001"/></fig>
<fig><caption><p>Lost.</p></caption><graphic xlink:href="a.g003"/></fig></body></article>"""


def test_pubmed_packages_packed_unpacked_and_damaged(here):
    (folder := here / "PMC42").mkdir()
    (folder / "a.nxml").write_text(ARTICLE)
    (folder / "a.g001.jpg").write_bytes(image := encoded(figure(), "jpeg"))
    (folder / "a.g001.gif").write_bytes(encoded(figure()[::9, ::9], "gif"))
    (here / "packed").mkdir()
    with tarfile.open("packed/PMC42.tar.gz", "w:gz") as archive:
        archive.add("PMC42")
    (here / "packed/PMC1.tar.gz").write_bytes(b"cut short")
    damaged, *found = find_figures(here / "packed", ["pathology"])
    assert "cannot be read" in damaged.problem and found == list(find_figures(folder))
    assert (found[0].name, found[0].caption, found[0].image) == (
        "PMC42-F1",
        "Nests. (A) Clear cells.",
        image,
    )
    assert [own.problem for own in found] == ["", "no caption", "no image file"]
    assert "journal" in next(find_figures(folder, ["histology"])).problem


def test_a_reviewed_table_is_kept_and_becomes_bags(here):
    (here / "out/figures").mkdir(parents=True)
    (here / "out/figures/b-Figure1-1.png").write_bytes(encoded(figure()))
    entry = {
        "figType": "Figure",
        "caption": "Fig. 2.1 =Nests",
        "renderURL": "/far/figures/b-Figure1-1.png",
    }
    (here / "out/b.json").write_text(json.dumps([entry, entry | {"figType": "Table"}]))
    arch.build_bags(study_of(figures="out"))
    table = here / "runs/s/review/panels.csv"
    assert ",'=Nests," in table.read_text()
    table.write_text(edited := table.read_text().replace(",yes,", ",No,", 1))
    study = study_of(figures="out", captions={"mine": str(table)})
    assert "has your edits" in arch.review_summary(study, arch.build_bags(study))
    (bag,) = checked(study)["mine"].data.examples
    assert table.read_text() == edited and (bag.captions, len(bag.pictures)) == (("=Nests",), 2)


def test_a_captions_number_and_credit_are_dropped():
    assert (
        tidy_caption("(a) Skin (credit: J. Doe). (b) Colon (H&E).") == "(a) Skin. (b) Colon (H&E)."
    )
    assert (
        tidy_caption("FIGURE 3.12: Fig-like  nests (H&E). (credit: a (b))")
        == "Fig-like nests (H&E)."
    )
