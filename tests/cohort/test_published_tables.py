"""Tables and split files as other groups publish them."""

from pathlib import PurePath

import pandas as pd
import pytest

from recap_lib.cohort.ids import FEATURE_SUFFIXES, tcga_hospital
from recap_lib.cohort.joining import read_cohort
from recap_lib.cohort.published import read_splits, split_notes
from recap_lib.cohort.sources import Folder
from recap_lib.core.errors import RecapError, SlideError

UUID, OTHER_UUID = "466E5ED8-8F61-42EA-8B17-4FDCE8356915", "abc74328-3919-4e4e-b14d-c6bb825ebd32"
BARCODE = "TCGA-ZZ-Z001-01Z-00-DX1"


def read(folder, columns, files=(), chosen=None):
    pd.DataFrame(columns).to_csv(folder / "t.csv", index=False)
    return read_cohort(folder / "t.csv", (), chosen, lambda: [*map(PurePath, files)])


def with_column(folder, name, cells):
    ids = [f"{number:02}" for number in range(len(cells))]
    return read(folder, {"slide_id": ids, "case_id": ids, name: cells})


@pytest.mark.parametrize(
    "cell",
    [
        *("a.pt;b.pt", "x/y/a.svs; x/y/b.svs;", "a.pt b.pt", "a.pt\nb.pt", r"C:\x\a.pt,C:\x\b.pt"),
        *("a;b", "a, b", "a|b", "x/a;x/b", "['a', 'b']", '["x/a.pt","x/b.pt"]', "['a.pt' 'b.pt']"),
    ],
)
def test_a_cell_may_list_several_slides(tmp_path, cell):
    table = {"case_id": ["P1", "P2"], "slide_id": [cell, "c"], "label": ["x", "y"]}
    slides = read(tmp_path, table, ["a.pt", "b.pt", "c.pt"]).slides
    assert slides[["case_id", "slide_id", "label"]].to_numpy().tolist() == [
        ["P1", "a", "x"],
        ["P1", "b", "x"],
        ["P2", "c", "y"],
    ]


def test_a_listed_slide_without_a_file_is_kept_so_that_it_is_missed(tmp_path):
    table = {"case_id": ["P1", "P2", "P3"], "slide_id": ["a;b", "lost;c", "['d']"]}
    slides = read(tmp_path, table, ["a.pt", "b.pt", "c.pt", "d.pt"]).slides
    assert list(slides["slide_id"]) == ["a", "b", "c", "lost", "d"]


def test_a_name_with_separators_in_it_is_one_slide(tmp_path):
    names = ["S1;A;HE", "S1;B;HE.svs", "S2;A;lost", "Doe, J/S3.svs", "S4, 1.svs;S4, 2.svs"]
    files = ["S1;A;HE.svs", "S1;B;HE.svs", "Doe, J/S3.svs", "S4, 1.svs", "S4, 2.svs"]
    slides = read(tmp_path, {"case_id": list("12345"), "slide_id": names}, files).slides
    assert list(slides["slide_id"]) == ["S1;A;HE", "S1;B;HE", "S2;A;lost", "S3", "S4, 1", "S4, 2"]


@pytest.mark.parametrize("name", ["patient", "Patient ID"])
def test_the_column_of_slides_is_not_taken_for_the_patients(tmp_path, name):
    table, chosen = {name: ["a1.tif", "a2.tif", "b1.tif"]}, {"slide_id": name}
    slides = read(tmp_path, table | {"case": list("aab")}, chosen=chosen).slides
    assert list(slides["case_id"]) == list("aab")
    with pytest.raises(RecapError, match=r"Which column is the patient.*\{case_id: slide_id\}"):
        read(tmp_path, table, chosen=chosen)
    slides = read(tmp_path, table, chosen=chosen | {"case_id": "slide_id"}).slides
    assert slides["case_id"].nunique() == 3


def test_a_column_that_groups_the_patients_stops_the_run_unless_it_marks_controls(tmp_path):
    table = {"slide_id": list("123456"), "patient": list("uvwxyz")}
    with pytest.raises(RecapError, match=r"group the rows differently.*\{case_id: case\}"):
        read(tmp_path, table | {"case": list("aabbcc")})
    assert read(tmp_path, table | {"case": list("000111")}).slides["case_id"].nunique() == 6


def test_bands_of_ages_give_no_age_and_a_note(tmp_path):
    bands = ["60-70", "40 \u2013 49", "50 to 59 years", "[60,70)", "(60.0, 70.0]", "60s", "<40"]
    bands += [">65", "70+", "\u226440", "Under 30"]
    exact = {">=90": 90, ">89": 89, "90+": 90, "90 or older": 90, "57": 57, "057Y": 57}
    exact |= {"57,5": 57.5, "61 years": 61}
    table = with_column(tmp_path, "age", [*bands, "Not Reported", *exact])
    assert list(table.slides["age"].fillna(-1)) == [-1] * 12 + [*exact.values()]
    assert (
        "11 rows give a band of ages, such as '60-70'"
        in table.notes({*table.slides["case_id"]})["age"]
    )
    with pytest.raises(RecapError, match=r"line 3: age is '21000'.*age_days"):
        with_column(tmp_path, "age", ["57", "21000"])


@pytest.mark.parametrize(
    ("classes", "unknown"),
    [
        (["G1", "G3"], ["GX", "[Not Available]", "[Discrepancy]"]),
        (["Positive", "Indeterminate"], ["Not Performed", "Performed but Not Available", "N.D."]),
        (["pT1a", "T2"], ["TX", "pTx", "not_reported", "<NA>", "cannot be assessed"]),
        (["Stage IIA"], ["Stage X", "'--", "Unknown"]),
        (["None", "TX", "MX", "NOS", "not amplified", "-1", "-", "+"], []),
    ],
)
def test_spellings_of_unknown_are_no_classes(tmp_path, classes, unknown):
    table = with_column(tmp_path, "label", classes + unknown)
    assert list(table.slides["label"]) == classes + [""] * len(unknown)
    assert all(
        f"'{cell}' (1)" in table.notes({*table.slides["case_id"]})["label"] for cell in unknown
    )
    assert bool(table.notes({*table.slides["case_id"]})) == bool(unknown)


def test_ages_in_days_are_read_where_years_are_lacking(tmp_path):
    gdc = {"submitter_id": ["P1", "P2", "P2"], "days_to_death": "--", "days_to_last_follow_up": "9"}
    files, days = ["P1.svs", "P2.svs"], {"age_at_diagnosis": ["27154", "14700", "14609"]}

    def ages(table, chosen=None):
        return list(read(tmp_path, table, files, chosen).slides["age"])

    assert ages(gdc | days) == [74, 39]
    assert ages(gdc | {"days_to_birth": ["-27154", "-14610", "-14610"]}) == [74, 40]
    assert ages(gdc | days | {"age_at_index": ["70", "'--", "'--"]}) == [70, 39]
    assert ages(gdc | days | {"age_at_index": "1"}, {"age": "age_at_diagnosis"}) == [74, 39]
    in_years = {"case_id": ["P1", "P2"], "age_at_diagnosis": ["74", "39"]}
    assert ages(in_years, {"age": "age_at_diagnosis"}) == [74, 39]


def test_barcodes_tell_the_hospital_unless_the_table_does(tmp_path):
    cases = ["TCGA-22-0001", "TCGA-37-0001", "TCGA-AR-0001", "TCGA-ZZ-0001", "other"]
    table = {"slide_id": list("abcde"), "case_id": cases}
    hospitals = [*read(tmp_path, table).slides["hospital"]]
    assert hospitals[:3] == ["Mayo", "Cureline", "Mayo"]
    assert hospitals[4] == "" and tcga_hospital("TCGA-NA-0001") == "Duke"
    assert tcga_hospital("TCGA-00-0001") == "TCGA site 00"
    assert {*read(tmp_path, table | {"hospital": "Ours"}).slides["hospital"]} == {"Ours"}


def test_barcodes_group_real_patients_as_their_hospitals_do(real_data):
    slides = read_cohort(real_data / "tcga/nsclc_slides.csv").slides
    told = slides["case_id"].map(tcga_hospital)
    assert (told == slides["hospital"]).mean() > 0.85
    assert told.groupby(slides["hospital"]).nunique().le(1).mean() > 0.95


def test_a_barcode_finds_its_file_with_or_without_the_uuid(tmp_path):
    long, short = tmp_path / f"{BARCODE}.{UUID}.pt", tmp_path / f"{BARCODE[:-1]}2.pt"
    long.touch(), short.touch()
    folder = Folder(tmp_path, FEATURE_SUFFIXES)
    assert folder.find(BARCODE) == folder.find(f"{BARCODE}.svs") == long
    assert folder.find(f"{short.stem}.{OTHER_UUID}.svs") == short
    assert folder.unlisted([BARCODE, f"{short.stem}.{UUID}"]) == []
    with pytest.raises(SlideError, match="No file named"):
        folder.find(f"{BARCODE}.{OTHER_UUID}")
    (tmp_path / f"{BARCODE}.{OTHER_UUID}.pt").touch()
    with pytest.raises(SlideError, match="Several files match"):
        Folder(tmp_path, FEATURE_SUFFIXES).find(BARCODE)


SLIDES = pd.DataFrame(
    {"slide_id": ["007", "8", "9", "10", "11", "12"], "case_id": list("ABCDEE"), "label": "x"}
)


def splits_of(folder, files, slides=SLIDES):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    path = folder / next(iter(files)) if len(files) == 1 else folder
    splits = read_splits(path, slides, 0.2, 0)
    roles = [" ".join(map("".join, (s.train, s.validation, s.test))) for s in splits]
    return roles, split_notes(path, slides)


@pytest.mark.parametrize(
    "text",
    [
        ",train,val,test\n0,007,9,11\n1,8,,12\n2,,,10\n",
        ",train,val,test\n0,7.0,9.0,11\n1,8.0,,12\n2,,,10\n",
        '"","train","val","test"\n"1","007.svs","9.svs","11.svs"\n"2","8.svs",NA,"10.svs"\n',
        ",train,train_label,val,val_label,test,test_label\n0,A,0,C,1.0,D,0\n1,B,1,,,E,1\n",
        "Test;Validation;Train\nD;C;A\nE;;B\n",
        ",train,val,test\n007,True,False,False\n8,True,False,False\n9,False,True,False\n"
        "10,False,False,True\n11,False,False,True\n",
        "slide_id,train,val,test\n007,1,0,0\n8,1,0,0\n9,0,1,0\n10,0,0,1\n12,0,0,1\n",
        "train,,val,test\n1,A,0,0\n1,B,0,0\n0,C,1,0\n0,D,0,1\n0,E,0,1\n",
        "patient,split\nA,train\nB,train\nC,val\nD,test\nE,test\n",
    ],
)
def test_the_split_files_of_other_tools(tmp_path, text):
    assert splits_of(tmp_path, {"s.csv": text}) == (["AB C DE"], [])


def test_a_folder_has_a_file_or_a_folder_for_each_fold(tmp_path):
    files = {
        "splits_10.csv": "train,val,test\nC,B,A\nD\nE",
        "splits_2.csv": "train,val,test\nA,B,C\nD\nE",
        "splits_2_bool.csv": ",train,val,test\nA,True,False,False\nC,False,False,True",
        "splits_2_descriptor.csv": ",train,val,test\n0,8,9,10",
        "README.md": "Five folds",
    }
    assert splits_of(tmp_path, files) == (["ADE B C", "CDE B A"], [])
    (nested := tmp_path / "nested").mkdir()
    roles = [(0, "train", "A\nB"), (0, "val", "C"), (0, "test", "D\nE")]
    roles += [(1, "train", "D\nE"), (1, "val", "C"), (1, "test", "A\nB")]
    files = {f"k={fold}/{role}.csv": f"case_id\n{ids}" for fold, role, ids in roles}
    assert splits_of(nested, files) == (["AB C DE", "DE C AB"], [])


def test_without_a_test_column_val_is_tested_and_never_chooses_the_checkpoint(tmp_path):
    (split,), notes = splits_of(tmp_path, {"s.csv": ",train,val\n0,A,D\n1,B,Z\n2,C,\n3,D,"})
    train, validation, test = split.split()
    assert test == "D" and sorted(train + validation) == list("ABC") and len(validation) == 1
    for note, words in zip(notes, ("are tested", "name: Z", "file: E", "split: D"), strict=True):
        assert words in note


def test_ids_that_could_be_patients_or_slides_stop_the_run(tmp_path):
    slides = pd.DataFrame({"slide_id": list("123"), "case_id": list("231"), "label": "x"})
    with pytest.raises(RecapError, match="both patients and other patients' slides"):
        splits_of(tmp_path, {"s.csv": "train,val,test\n1,2,3"}, slides)
    named = "slide_id,split\n1,train\n2,val\n3,test"
    assert splits_of(tmp_path, {"s.csv": named}, slides)[0] == ["2 3 1"]


ONE_SPLIT, TWO_SPLITS = ["AB C DE"], ["AB C DE", "AC B DE"]


@pytest.mark.parametrize(
    ("files", "roles"),
    [
        ({"study_train": "AB", "study_val": "C", "study_test": "DE"}, ONE_SPLIT),
        ({"TrainSet": "AB", "Validation cohort": "C", "testset-v2": "DE"}, ONE_SPLIT),
        ({"test_run.train": "AB", "test_run.valid": "C", "test_run.test": "DE"}, ONE_SPLIT),
        ({"trainval": "ABC", "val": "C", "test": "DE"}, ONE_SPLIT),
        ({"train_0": "AB", "val_0": "C", "train_1": "AC", "val_1": "B", "test": "DE"}, TWO_SPLITS),
        (
            {"a/train": "AB", "a/val": "C", "b/train": "AC", "b/val": "B", "test": "DE"},
            TWO_SPLITS,
        ),
    ],
)
def test_a_files_name_gives_its_role_and_its_split(tmp_path, files, roles):
    texts = {f"{name}.csv": "\n".join(["case_id", *ids]) for name, ids in files.items()}
    assert splits_of(tmp_path, texts)[0] == roles


def test_one_splits_test_file_never_stands_in_for_a_missing_one(tmp_path):
    files = {
        "train0.csv": "case_id\nA\nB",
        "train1.csv": "case_id\nC\nD",
        "test0.csv": "case_id\nC",
    }
    with pytest.raises(RecapError, match=r"split '1' has no labelled patient .* to test on"):
        splits_of(tmp_path, files)


def test_columns_of_roles_count_for_more_than_a_name(tmp_path):
    files = {"train_val_0.csv": "train,val\nA,C\nB,", "train_val_1.csv": "train,val\nA,B\nC,"}
    assert splits_of(tmp_path, files | {"test.csv": "case_id\nD\nE"})[0] == TWO_SPLITS
