"""Tables in every container, from the public portals, and joined to each other."""

import gzip
import io
import tarfile
import zipfile
from pathlib import PurePath

import numpy as np
import openpyxl
import pandas as pd
import pipeline
import pytest

import recap_lib as rl
from recap_lib.cohort.covariates import read_covariate
from recap_lib.cohort.ids import FEATURE_SUFFIXES, SLIDE_SUFFIXES, owner
from recap_lib.cohort.joining import read_cohort
from recap_lib.cohort.sources import Folder
from recap_lib.core import limits
from recap_lib.core.errors import RecapError

CLEAN = "slide_id,case_id,label,age,time_days,event\na.1,007,IDC,61,30,1\nb,12,ILC,,365,0\n"
OURS = ["slide_id", "case_id", "label", "age", "sex", "time_days", "status"]


def read(folder, content, name="t.csv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_cohort(folder / name, survival=True, **options).slides[OURS]


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes on this cohort"])
    sheet = book.create_sheet("Slides")
    header = [" Slide ID", "Patient", "LABEL", "Age", "Time days", "Event"]
    for row in (
        ["Patient"],
        [],
        header,
        ["a.1", 7, "IDC ", 61.0, 30, True],
        [],
        ["b", 12, "ILC", "#N/A", 365, False],
    ):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(data := io.BytesIO())
    return data.getvalue()


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return data.getvalue()


def tarred(**members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in members.items():
            (info := tarfile.TarInfo(f"{name}.tsv")).size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return data.getvalue()


SAVED = {
    "xlsx": workbook(),
    "zip": zipped(t_csv=CLEAN.encode("utf-16"), readme_txt="About this cohort."),
    "zipped xlsx": zipped(t_xlsx=workbook()),
    "gz": gzip.compress(CLEAN.encode()),
    "tar": tarred(t=CLEAN.replace(",", "\t")),
    "group header": "Patient,,Slide,,,\n" + CLEAN,
    "unused twins": CLEAN.replace("\n", ",Note,Note\n"),
    "extensions": CLEAN.replace("a.1,", "a.1.SVS,").replace("b,", "D:\\scans\\b.ome.tif,"),
    "months": CLEAN.replace("time_days", "OS Months")
    .replace("30,1", "0.99,1:DECEASED")
    .replace("365,0", "12,0:LIVING"),
    "censorship": CLEAN.replace("event", "censorship")
    .replace("30,1", "30,0.0")
    .replace("5,0", "5,1.0"),
}


@pytest.mark.parametrize("kind", SAVED)
def test_each_form_gives_the_clean_cohort(tmp_path, kind):
    pd.testing.assert_frame_equal(read(tmp_path, SAVED[kind]), read(tmp_path, CLEAN))


def test_a_mapping_and_a_second_table(tmp_path):
    (tmp_path / "c.csv").write_text(
        "Nr;Befund;Alter;Jahre;lebt\n007;IDC;61;0,082;no\n007;;61;;\n12;ILC;;1;yes\n99;x;1;1;no\n"
    )
    columns = {"case_id": "Nr", "slide_id": "Scan", "label": "befund", "age": "Alter"}
    columns |= {"time_years": "Jahre", "censored": "lebt"}
    slides = read(
        tmp_path, "Scan,Nr\na.1,007\nb,12\n", clinical=[tmp_path / "c.csv"], columns=columns
    )
    readings = read_cohort(
        tmp_path / "t.csv", [tmp_path / "c.csv"], columns, survival=True
    ).readings
    pd.testing.assert_frame_equal(slides, read(tmp_path, CLEAN), check_dtype=False)
    event = readings.set_index("column").loc["event"]
    assert list(event[["read from", "file", "slides without"]]) == [
        "lebt, where 1 means alive",
        "c.csv",
        0,
    ]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (zipped(a_csv=CLEAN, b_csv=CLEAN), {}, "several tables: a.csv, b.csv"),
        (zipped(a_csv=CLEAN)[:60], {}, "is damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), {}, "Save it as .xlsx or CSV"),
        (CLEAN, {"label": "lable"}, "no column 'lable' to read label from. Did you mean 'label'"),
        (CLEAN, {"event": "censorship"}, "Give it as censored"),
        (CLEAN, {"time_days": "os_months"}, "Give it as time_months"),
        ("slide_id,case_id,event\na,1,1\n", {}, "no column named time_days, which survival"),
        (CLEAN, {"event": "Alive"}, "Give it as censored"),
        (CLEAN, {"time_months": "OS (days)"}, "Give it as time_days"),
        (CLEAN, {"time_months": "PFS_MONTHS"}, "name both its time and its event"),
        (
            CLEAN.replace(",30,", ",1.200,").replace("365", "1500"),
            {},
            "line 2: time_days is '1.200'",
        ),
        (CLEAN.replace("007", "p1").replace("12", "P1"), {}, "lines 2, 3: the patients p1, P1"),
        (CLEAN.replace("007", "#N/A"), {}, "line 2: case_id is empty"),
        (CLEAN.replace("IDC", '"big').replace("ILC", '5"'), {}, "line 2: a stray quote"),
        ("slide,Case ID,Patient ID\na,S1,P1\nb,S2,P1\n", {}, "group the rows differently"),
    ],
    ids=range(15),
)
def test_an_ambiguous_table_is_refused(tmp_path, content, columns, message):
    with pytest.raises(RecapError, match=message):
        read(tmp_path, content, columns=columns)


def test_repeated_rows_of_a_patient_must_agree(tmp_path):
    (tmp_path / "c.csv").write_text("case_id,label\n007,IDC\n12,ILC\n007,ILC\n")
    with pytest.raises(
        RecapError, match=r"c\.csv, lines 2, 4: patient '007' has more than one label"
    ):
        read(tmp_path, CLEAN.replace("label", "other"), clinical=[tmp_path / "c.csv"])
    assert read(tmp_path, CLEAN, clinical=[tmp_path / "c.csv"])["label"].tolist() == ["IDC", "ILC"]


def test_a_minus_among_pluses_is_a_class(tmp_path):
    assert read(tmp_path, CLEAN.replace("IDC", "-").replace("ILC", "++"))["label"].tolist() == [
        "-",
        "++",
    ]
    assert read(tmp_path, CLEAN.replace("IDC", "-").replace("ILC", "#REF!"))["label"].tolist() == [
        "",
        "",
    ]


def test_a_file_never_goes_to_another_patient(here):
    with pytest.raises(RecapError, match="named after patient '2', and lies in the folder of '1'"):
        owner(PurePath("1/2.svs"), {"1": "1", "2": "2"})
    (here / "s/2021").mkdir(parents=True)
    (here / "s/2021/A.svs").touch()
    (here / "t.csv").write_text("slide_id,case_id\n2021/A.svs,1\n2022/A.svs,2\n")
    missing = pipeline.patients(
        rl.open_study({"name": "n", "table": "t.csv", "slides": "s"})
    ).whats_missing()
    assert missing["for example"][0] == "2022_A.svs"


def test_limits_on_rows_and_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_ROWS", 1)
    with pytest.raises(RecapError, match="too many rows: the limit is 1"):
        read(tmp_path, CLEAN)
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    for packed in (zipped(a_csv=CLEAN * 99), gzip.compress(CLEAN.encode() * 99)):
        with pytest.raises(RecapError, match="unpacks to too many bytes"):
            read(tmp_path, packed)


def test_a_later_follow_up_record_wins_for_the_living(tmp_path):
    clinical = (
        "case_id\tcase_submitter_id\tvital_status\tdays_to_death\tdays_to_last_follow_up\n"
        "u1\tTCGA-AA-0001\tAlive\t'--\t0\nu2\tTCGA-AA-0002\tDead\t50\t10\n"
        "u3\tTCGA-AA-0003\tDead\t'--\t10\nu4\tTCGA-AA-0004\tAlive\t'--\t-7\n"
    )
    visits = "case_submitter_id\tdays_to_follow_up\nTCGA-AA-0001\t602\nTCGA-AA-0002\t70\n"
    files = [PurePath(f"uuid/TCGA-AA-000{i}-01Z-00-DX1.abc.svs") for i in range(1, 5)]
    slides = read(tmp_path, tarred(clinical=clinical, follow_up=visits), files=lambda: files)
    np.testing.assert_array_equal(slides["time_days"], [602, 50, np.nan, np.nan])
    assert slides["status"].tolist() == ["censored", "died", "", ""]


@pytest.mark.parametrize(
    ("file", "patient"),
    [
        ("1.txt", "1"),
        ("12_b.pdf", "12"),
        ("1_2.txt", "1_2"),
        ("1_2 (copy).txt", "1_2"),
        ("12/1_a.txt", "12"),
        ("123.txt", ""),
        ("s.txt", "1"),
        ("12/s.txt", "12"),
        ("tcga.aa.0001.x.pdf", "TCGA-AA-0001"),
    ],
)
def test_whose_a_file_is(file, patient):
    assert (
        owner(
            PurePath(file), {case: case for case in ("1", "12", "1_2", "TCGA-AA-0001")} | {"s": "1"}
        )
        == patient
    )


def test_slides_of_one_name_in_patients_folders(here):
    for name in ("P1/HE.svs", "P2/HE.svs", "P2/other.svs", "P3/x.svs"):
        (here / "s" / name).parent.mkdir(parents=True, exist_ok=True)
        (here / "s" / name).touch()
    (here / "t.csv").write_text("patient,label\nP1,a\nP2,b\n")
    table = pipeline.patients(rl.open_study({"name": "n", "table": "t.csv", "slides": "s"})).slides
    assert table["slide_id"].tolist() == ["P1_HE.svs", "P2_HE.svs", "other"]
    folder = Folder(here / "s", SLIDE_SUFFIXES)
    assert [folder.find(file).parent.name for file in table["slide_file"]] == ["P1", "P2", "P2"]


def truth(real_data, name):
    return read_cohort(real_data / f"tcga/{name}_slides.csv", survival=True).slides.set_index(
        "slide_id"
    )


@pytest.mark.parametrize(
    ("file", "cohort", "slides", "same_time", "same_status"),
    [
        ("TCGA-CDR-SupplementalTableS1.xlsx", "brca", 875, 1, 1),
        ("cbioportal_BRCA_data_clinical_patient.txt", "brca", 860, 0.99, 0.99),
        ("clam_style_tcga_lung.csv.zip", "nsclc", 958, 0.9, 0.97),
        ("gdc_old_two_rows_LUSC_clinical.tsv", "nsclc", 450, 0.97, 0.97),
        ("xena_old_TCGA-LUAD.survival.tsv", "nsclc", 460, 0.95, 0.97),
    ],
)
@pytest.mark.slow
def test_the_portals_agree_with_the_clean_cohort(
    real_data, file, cohort, slides, same_time, same_status
):
    """The portals are of different dates, so a few patients differ."""
    folder = Folder(real_data / f"tcga/{cohort}_features", FEATURE_SUFFIXES)
    portal = read_cohort(real_data / "clinical" / file, files=folder.slides, survival=True).slides
    clean = truth(real_data, cohort).loc[portal["slide_id"]].reset_index()
    both = (portal["status"] != "") & (clean["status"] != "")
    assert len(portal) >= slides and both.mean() > 0.95
    assert (portal["case_id"] == clean["case_id"]).all()
    assert ((portal["time_days"] - clean["time_days"]).abs()[both] <= 1).mean() >= same_time
    assert (portal["status"] == clean["status"])[both].mean() >= same_status
    assert ((portal["sex"] == "") | (portal["sex"] == clean["sex"])).all()
    if file.startswith("TCGA-CDR"):  # here, since the workbook is slow to read
        assert {1, 2, 3, 4} == {*read_covariate("stage", portal["stage"]).values.dropna()}


@pytest.mark.slow
def test_stamps_two_tables(real_data):
    files = (
        real_data / f"clinical/stamp_TCGA-BRCA-DX_{name}" for name in ("SLIDE.csv", "CLINI.xlsx")
    )
    slides = read_cohort(next(files), [*files], {"label": "TP53_driver"}).slides
    assert {*slides["label"]} - {""} == {"DRIVER", "NODRIVER"}
    assert len({*slides["slide_id"]} & {*truth(real_data, "brca").index}) > 850


@pytest.mark.slow
def test_the_gdcs_archive_of_2025(real_data):
    file = real_data / "clinical/gdc_2025_dotted_COADREAD_clinical.cohort.tar.gz"
    with tarfile.open(file) as archive:
        raw = pd.read_csv(archive.extractfile("clinical.tsv"), sep="\t", dtype=str)
    people = raw.groupby("cases.submitter_id")["demographic.vital_status"].first()
    files = [PurePath(f"{case}-01Z-00-DX1.svs") for case in people.index]
    slides = read_cohort(file, files=lambda: files, survival=True).slides
    assert (
        len(slides) == 625 and (slides["status"] == "died").sum() == 129 <= (people == "Dead").sum()
    )
    assert slides["label"].mode()[0] == "Adenocarcinoma, NOS"
