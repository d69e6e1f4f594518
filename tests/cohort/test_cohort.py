import pandas as pd
import pytest

from recap_lib.cohort.ids import SLIDE_SUFFIXES
from recap_lib.cohort.joining import read_cohort
from recap_lib.cohort.sources import Folder
from recap_lib.cohort.table import to_patients
from recap_lib.core.errors import RecapError, SlideError

CLEAN = (
    "slide_id,case_id,label,age,sex,mpp\na.1,José,IDC,61,female,0.25\n"
    "b,2,ILC,,male,\nc,3,IDC,90,,\n"
)


def read(folder, content):
    (folder / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_cohort(folder / "t.csv").slides


def test_ids_stay_text(tmp_path):
    ids = ["007", "7", "1.10", "1.1", "1e3", "NA", "null", "a.b.c"]
    table = read(tmp_path, "slide_id,case_id,label\n" + "".join(f"{i},{i},0\n" for i in ids))
    assert list(table["slide_id"]) == list(table["case_id"]) == sorted(ids)
    assert set(table["label"]) == {"0"}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("0.25", "0,25").replace("\n", "\r\n"),
        "My cohort,,\n\n" + CLEAN + ",,,,,\n\n",
        CLEAN.replace("slide_id,case_id", "Slide ID , Case-ID").replace(",", " , "),
        CLEAN.replace("3,IDC,90,,", "3,idc,90+,NA,n/a").replace("female", "F"),
        CLEAN.replace("90,,", "90,1,Unknown").replace("ILC,,", "ILC,[Not Applicable],"),
        CLEAN + "b,2,ILC,,male,\n",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    pd.testing.assert_frame_equal(read(tmp_path, saved), read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("scan,case_id\na,1\n", "no column named slide_id, and no file is named after"),
        ("slide_id,person\na,1\n", "no column named case_id.*it has: slide_id, person"),
        ("", "no column named slide_id"),
        ("Scan,Nr\na,1\n", "it has: scan, nr. Or name yours in cohort.columns"),
        ("slide_id,case_id\n", "no rows"),
        ("slide_id,case_id\na,1\nb,\n", "line 3: case_id is empty"),
        ("slide_id,case_id\na,1\na,2\n", "slide 'a' has rows that differ, on lines 2, 3"),
        ("slide_id,case_id,age\na,1,old\n", "line 2: age is 'old'"),
        ("slide_id,case_id,age\na,1,22000\n", "years, from 0 to 120"),
        ("slide_id,case_id\na,1,x\n", "line 2: 3 values under 2 columns"),
        ('slide_id,case_id\na,"1\nb,2\n', "line 2: a quote opens and never closes"),
        ("slide_id,case_id,label\na,1,x\nb,1,y\n", "Patient '1' has more than one label: x, y"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(RecapError, match=message):
        to_patients(read(tmp_path, content))


def test_slides_are_found_by_name(tmp_path):
    for name in (
        "a.1.svs",
        "a.2.SVS",
        "a.1.xml",
        "p/b.ndpi",
        "c.vsi",
        "d.svs",
        "d.tif",
        "e/1.dcm",
        "f.ome.tif",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    folder = Folder(tmp_path, SLIDE_SUFFIXES)
    names = [folder.find(slide).name for slide in ("a.1", "a.2", "b", "c", "d.tif", "e", "f")]
    assert names == ["a.1.svs", "a.2.SVS", "b.ndpi", "c.vsi", "d.tif", "e", "f.ome.tif"]
    assert [file.name for file in folder.unlisted(["a.1", "a.2", "b", "d", "e", "f"])] == ["c.vsi"]
    with pytest.raises(SlideError, match="Several files match"):
        folder.find("d")
    with pytest.raises(SlideError, match="No file named a "):
        folder.find("a")


def test_slides_of_one_name_are_told_apart_by_their_folders(tmp_path):
    names = ["north/P1/HE.svs", "north/P2/HE.svs", "south/P1/HE.svs"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    folder = Folder(tmp_path, SLIDE_SUFFIXES)
    asked = [*names, "P2/HE", "D:\\scans\\south\\moved\\HE.svs"]
    expected = [*names, names[1], names[2]]
    assert [folder.find(name) for name in asked] == [tmp_path / name for name in expected]
    assert folder.matches("P1/HE.svs") == [tmp_path / names[0], tmp_path / names[2]]


def test_a_label_takes_its_commonest_spelling_and_then_the_first_in_order(tmp_path):
    labels = ["idc", "Idc", "idc", "ilc", "ILC"]
    rows = "".join(f"{number},{number},{label}\n" for number, label in enumerate(labels))
    table = read(tmp_path, f"slide_id,case_id,label\n{rows}")
    assert table["label"].tolist() == ["idc"] * 3 + ["ILC"] * 2
