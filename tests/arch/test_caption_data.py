"""ARCH's datasets as they lie on disk, read and split through a study."""

import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from captioned import checked, save_picture, study_of
from PIL import Image

import recap_lib as rl
from recap_lib import arch
from recap_lib.arch.data.labelled import instances
from recap_lib.arch.steps.trainer import trainer
from recap_lib.core.errors import RecapError


def write_release(folder):
    rows = [("10", "Nests."), ("10", "Nests."), ("010", "Glands."), ("11", " "), ("12", "Lost.")]
    rows += [(f"2{i}", f"Caption {i // 2}") for i in range(20)]
    listed = {}
    for i, (figure, caption) in enumerate(rows):
        listed[str(i)] = {"figure_id": figure, "letter": "A", "caption": caption, "uuid": f"u{i}"}
        if figure != "12":
            save_picture(folder / f"books_set/images/u{i}.{'png' if i % 2 else 'jpg'}", i)
    (folder / "books_set/captions.json").write_text(json.dumps(listed))
    (folder / "__MACOSX/books_set").mkdir(parents=True)
    (folder / "__MACOSX/books_set/captions.json").write_bytes(b"\0\5")


def test_the_release_reads_the_same_zipped_and_unpacked(here):
    write_release(here / "a")
    shutil.make_archive("books_set", "zip", "a")
    readings = []
    for path in ("a", "a/books_set", "a/books_set/captions.json", "books_set.zip"):
        study = study_of(captions={"books": path})
        row = checked(study).inventory().iloc[0]
        assert list(row["listed":"empty caption or label"]) == [24, 25, 1, 0, 1]
        bags = checked(study)["books"].data.examples
        readings.append(
            [
                (bag.name, bag.captions, bag.role, [image.rgb().sum() for image in bag.pictures])
                for bag in bags
            ]
        )
    assert all(reading == readings[0] for reading in readings)
    sizes = [(name, len(pixel_sums)) for name, _, _, pixel_sums in readings[0][:2]]
    assert sizes == [("books_set/10", 2), ("books_set/010", 1)]


@pytest.mark.parametrize("seed", range(5))
def test_a_caption_never_lies_on_both_sides(here, seed):
    write_release(here / "a")
    rows = [f"{save_picture(here / f'{i}.png', 30 + i).name},CAPTION  {i}." for i in range(10)]
    (here / "t.csv").write_text("\n".join(["image,caption", *rows]))
    sets = checked(study_of({"seed": seed}, captions={"books": "a", "table": "t.csv"}))
    bags = pd.DataFrame(
        [
            (bag.captions[0].lower().strip(".")[-1], bag.role)
            for dataset in sets
            for bag in dataset.data.examples
            if "aption" in bag.captions[0].lower()
        ]
    )
    assert len(bags) == 30 and (bags.groupby(0)[1].nunique() == 1).all()
    assert {*bags[1]} == {"train", "validation"}


@pytest.mark.slow
def test_the_real_caption_files(here, real_data):
    paths = {name: str(real_data / f"captions/arch/{name}_set") for name in ("books", "pubmed")}
    study = study_of(captions=paths)
    table = checked(study).inventory().set_index("dataset")
    books = table.loc["books", ["listed", "images", "empty caption or label"]]
    assert list(books) == [3321, 4305, 4]
    assert list(table.loc["pubmed", ["listed", "images"]]) == [3285, 3309]
    assert checked(study).bag_statistics()["images"].max() == 9
    with pytest.raises(RecapError, match="7614 of its images are missing"):
        arch.pretrain(study)


def test_a_table_with_other_column_names_and_a_broken_image(here):
    for i in range(4):
        save_picture(here / f"pictures/{i}.png", i)
    (here / "pictures/3.png").write_bytes(b"not an image")
    text = "File;Title;Case\n0;Nests.;007\n1.png;Glands.;007\n2.png;Cords.;7\n3.png;Fat.;8\n"
    (here / "t.csv").write_text(text, encoding="utf-16")
    source = {"path": "t.csv", "images": "pictures", "columns": {"caption": "title", "bag": "case"}}
    study = study_of(captions={"t": source})
    bags = [
        (bag.name, bag.captions, len(bag.pictures)) for bag in checked(study)["t"].data.examples
    ]
    assert bags == [("007", ("Nests. Glands.",), 2), ("7", ("Cords.",), 1)]
    assert checked(study).warnings() == ["t: 1 images are unreadable, and left out: 3.png."]


def test_coco_keeps_every_reference(here):
    save_picture(here / "val/a.jpg")
    annotations = [{"image_id": 5, "caption": caption} for caption in ("A dog.", "A  hound.\n")]
    (here / "c.json").write_text(
        json.dumps({"images": [{"id": 5, "file_name": "a.jpg"}], "annotations": annotations})
    )
    study = study_of(captions={"c": {"path": "c.json", "images": "val"}})
    (bag,) = checked(study)["c"].data.examples
    assert bag.captions == ("A dog.", "A hound.")


def test_class_folders_keep_their_split_and_tables_their_groups(here):
    for i in range(40):
        save_picture(here / "f" / ("test" if i < 8 else "train") / "ab"[i % 2] / f"{i}.png", i)
    rows = [
        f"{file.relative_to(here)},{'x|Y' if i % 3 else 'y'},p{i // 4}"
        for i, file in enumerate(sorted(here.rglob("*.png")))
    ]
    (here / "t.csv").write_text("\n".join(["path,label,patient", *rows]))
    sets = checked(study_of(classes={"f": "f", "t": "t.csv"}))
    folder, table = sets["f"].data, sets["t"].data
    assert folder.classes == ["a", "b"] and not folder.multi_label
    assert sorted(int(patch.pictures[0].file.stem) for patch in folder.having("test")) == [
        *range(8)
    ]
    assert sorted(patch.labels[0] for patch in folder.having("validation")) == [*"aabb"]
    assert table.classes == ["Y", "x"] and table.multi_label
    assert len({(patch.group, patch.role) for patch in table.examples}) == 10
    assert {patch.role for patch in table.examples} == {"train", "validation", "test"}
    one_class = replace(
        sets["f"], data=folder.holding(patch for patch in folder.examples if patch.labels == ("a",))
    )
    with pytest.raises(RecapError, match="has one class"):
        one_class.required()


def test_folders_that_could_be_read_two_ways(here):
    for i, name in enumerate(("a/train/1", "a/test/2", "b/train/3", "test/4")):
        save_picture(here / f"f/{name}.png", i)
    patches = checked(study_of(classes={"f": "f"}))["f"].listed.examples
    read = [(patch.labels, patch.role) for patch in patches]
    assert read == [(("a",), "test"), (("a",), "train"), (("b",), "train"), ((), "test")]
    for name in ("big/a", "big/b", "small/a", "small/b"):
        save_picture(here / f"g/{name}/1.png")
    with pytest.raises(RecapError, match="big, small each hold a, b"):
        checked(study_of(classes={"g": "g"}))


@pytest.mark.parametrize("seed", range(4))
def test_a_large_patient_trains_and_copies_stay_together(here, seed):
    slides = [0] * 30 + [1, 1, 2, 2, 3, 3, 4, 4]
    rows = [
        f"{save_picture(here / f'{i}.png', i).name},-,s{slide}" for i, slide in enumerate(slides)
    ]
    rows += [f"{save_picture(here / f'c{i}.png', 100 + i // 2).name},+," for i in range(20)]
    (here / "t.csv").write_text("\n".join(["image,label,slide_id", *rows]))
    data = checked(study_of({"seed": seed}, classes={"t": "t.csv"}))["t"].data
    assert data.classes == ["+", "-"]
    assert {patch.role for patch in data.examples if patch.group == "s0"} == {"train"}
    roles = {patch.name: patch.role for patch in data.examples}
    assert all(roles[f"c{i}.png"] == roles[f"c{i + 1}.png"] for i in range(0, 20, 2))


def test_an_evaluated_sets_images_leave_the_other_sets_too(here):
    for i in range(40):
        save_picture(here / "p" / "ab"[i % 2] / f"{i}.png", i)
        save_picture(here / "q" / "ab"[i % 2] / f"{i}.png", i + 30)
    study = study_of(classes={"p": "p", "q": "q"})
    (other,) = study[trainer].plan("mtl", checked(study)["p"]).spec.classes
    assert sorted(int(image.file.stem) for image in other.pictures()) == [*range(10, 40)]


def test_a_caption_tables_own_split_is_kept(here):
    rows = [
        f"{save_picture(here / f'{i}.png', i).name},c{i},{role}"
        for i, role in enumerate(("train", "val", "test"))
    ]
    (here / "t.csv").write_text("\n".join(["image,caption,split", *rows]))
    bags = checked(study_of(captions={"t": "t.csv"}))["t"].data.examples
    assert [bag.role for bag in bags] == ["train", "validation", "test"]


def test_a_key_follows_the_pixels_and_not_the_place(here):
    for i in range(8):
        save_picture(here / "f" / "ab"[i % 2] / f"{i}.png", i)
    shutil.copytree("f", "g")
    keys = [checked(study_of(classes={"n": path}))["n"].key for path in "fg"]
    save_picture(here / "g/a/0.png", 200)
    assert keys[0] == keys[1] != checked(study_of(classes={"n": "g"}))["n"].key


def test_masks_pair_by_name_and_become_objects(here):
    mask = np.zeros((8, 8), np.uint16)
    mask[:2, :2] = mask[6:, 6:] = 300
    mask[:2, 2:4] = 7
    save_picture(here / "m/train/images/a.jpg")
    (here / "m/train/masks").mkdir()
    Image.fromarray(mask).save(here / "m/train/masks/a_mask.png")
    (example,) = checked(study_of(masks={"m": "m"}))["m"].data.examples
    assert np.bincount(instances(example.mask, 16).ravel()).tolist() == [208, 16, 16, 16]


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
        rl.open_study({"name": "a", "task": "captioning", "synthetic": {}})
    with pytest.raises(RecapError, match="is a cohort of slides"):
        rl.open_caption_study({"name": "a", "table": "t", "slides": "s"})
