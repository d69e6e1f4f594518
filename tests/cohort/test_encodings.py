"""Text is read correctly or refused with its line, never garbled."""

import zipfile

import pytest

from recap_lib.cohort.joining import read_cohort
from recap_lib.cohort.points import read_points
from recap_lib.cohort.published import read_splits
from recap_lib.cohort.report_files import read_reports
from recap_lib.core.errors import RecapError
from recap_lib.core.files import read_text

TABLE = "slide_id,case_id,label\na,1,normal\nb,2,sévère\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.csv"


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stray_byte_is_refused_with_its_line(path, encoding, newline):
    path.write_bytes(TABLE.replace("\n", newline).encode(encoding) + b"\xb5")
    with pytest.raises(RecapError, match=r"t\.csv, line 4: byte 0xB5.*UTF-8.*cohort\.encoding"):
        read_cohort(path)


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "sévère"), ("cp1251", "опухоль")])
def test_every_reader_needs_and_takes_the_name_of_a_legacy_encoding(path, encoding, word):
    rows = f"a,{word},{word},{word},1,2,train\nb,2,x,x,1,2,val\nc,3,x,x,1,2,test\n"
    path.write_text(f"slide_id,case_id,label,text,x,y,split\n{rows}", encoding)
    slides = read_cohort(path, encoding=encoding).slides
    assert word in {*slides["label"]}
    assert read_reports(path, encoding=encoding).texts[word] == word
    assert read_points(path, encoding=encoding)["kind"].iloc[0] == word
    assert read_splits(path, slides, 0.2, 0, encoding=encoding)[0].train == (word,)
    for read in (read_cohort, read_reports, read_points, read_text):
        with pytest.raises(RecapError, match="line 2: byte"):
            read(path)
    with pytest.raises(RecapError, match="line 2: byte"):
        read_splits(path, slides, 0.2, 0)


def test_a_folder_of_reports_in_a_legacy_encoding(tmp_path):
    (tmp_path / "1.txt").write_text("12 µm", "cp1252")
    (tmp_path / "2.txt").write_text("ASCII")
    assert read_reports(tmp_path, encoding="cp1252").texts == {"1": "12 µm", "2": "ASCII"}


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_named_encoding_never_garbles_unicode(path, saved_as):
    path.write_text(TABLE, saved_as)
    with pytest.raises(RecapError, match=r"t\.csv is Unicode.*, but cohort\.encoding is cp1252"):
        read_cohort(path, encoding="cp1252")


def test_naming_utf8_allows_a_bom(path):
    path.write_text(TABLE, "utf-8-sig")
    assert read_text(path, encoding="utf-8") == TABLE


def test_an_undecodable_header_is_not_reported_as_a_missing_column(path):
    path.write_text("Präparat,Nr\na,1\n", "cp1252")
    with pytest.raises(RecapError, match="line 1: byte 0xE4"):
        read_cohort(path, columns={"slide_id": "Präparat"})


def test_only_the_wanted_member_of_an_archive_must_decode(path):
    write_zip(path, {"readme.txt": "© us".encode("cp1252"), "a.csv": TABLE})
    assert read_cohort(path).slides["label"].tolist() == ["normal", "sévère"]
    write_zip(path, {"readme.txt": "© us", "a.csv": TABLE.encode("cp1252")})
    assert read_cohort(path, encoding="cp1252").slides["label"].tolist() == ["normal", "sévère"]
    with pytest.raises(RecapError, match=r"\(a\.csv\), line 3"):
        read_cohort(path)
    write_zip(path, {"a.csv": TABLE.encode("cp1252"), "b.csv": TABLE})
    with pytest.raises(RecapError, match="several tables"):
        read_cohort(path)


def test_one_row_in_another_encoding_never_splits_a_class(path):
    path.write_bytes(TABLE.encode() + "c,3,sévère\n".encode("cp1252"))
    with pytest.raises(RecapError, match=r"line 4: byte 0xE9.*save the file as UTF-8"):
        read_cohort(path)
    with pytest.raises(RecapError, match="is Unicode on line 3"):
        read_cohort(path, encoding="cp1252")
