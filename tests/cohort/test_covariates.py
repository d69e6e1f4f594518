"""Clinical columns as people write them."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from recap_lib.cohort.columns import read_named
from recap_lib.cohort.covariates import read_covariate
from recap_lib.cohort.known_values import KnownValues
from recap_lib.core.errors import RecapError


def read(name, *cells):
    index = [f"p{i // 2}" for i in range(len(cells))]  # a patient may have several slides
    return read_covariate(name, pd.Series(cells, index, dtype=object))


@pytest.mark.parametrize(
    "cell",
    [
        *("Stage IIIA", "3a", "IIIa", "stage iiic1", "III", "3", "3.0", 3.0, "Stage 3B", " III  B"),
        *("pIIIA", "ypIII", "AJCC Stage III", "St. III", "STAGE_III", "Stage III, NOS", "\u2162"),
    ],
)
def test_a_stage_in_any_spelling(cell):
    column = read("stage", "Stage I", "IV", cell)
    assert column.kind == "stage" and column.values.tolist() == [1, 4, 3]


@pytest.mark.parametrize(
    "cell", ["[Not Available]", "[Discrepancy]", "Stage X", "X", "'--", "", None, "not reported"]
)
def test_an_unknown_stage(cell):
    column = read("stage", "I", "II", cell)
    np.testing.assert_array_equal(column.values, [1, 2, np.nan])
    assert not column.unread


def test_a_stage_that_names_two_levels_is_unknown_and_named():
    column = read("figo", *["Stage IS", "Stage 0", "IIB", "IVA"] * 2, "I/II NOS")
    np.testing.assert_array_equal(column.values, [1, 0, 2, 4] * 2 + [np.nan])
    assert column.unread == ["i/ii nos"]


def test_tnm_and_grades():
    assert read("t", "pT1b", "T2", "Tis", "ypT4a").values.tolist() == [1, 2, 0, 4]
    np.testing.assert_array_equal(
        read("n", "N0 (i-)", "N1mi", "NX", "pN3a").values, [0, 1, np.nan, 3]
    )
    assert read("fuhrman", "G1", "Grade 4", "g2").values.tolist() == [1, 4, 2]
    assert read("figo", "1", "2", "3a", "3b").values.tolist() == [1, 2, 3, 3]


def test_numbers():
    column = read("size", "1,5", "2.25 cm", ">10", "\u22123", "#DIV/0!", 0, "1e-3")
    assert column.kind == "number"
    np.testing.assert_array_equal(column.values, [1.5, 2.25, 10, -3, np.nan, 0, 0.001])
    assert read("ki67", "12%", "5 %", "90+").values.tolist() == [12, 5, 90]


def test_categories():
    column = read("smoker", "Never", "never ", "Former  smoker", "None", "Unknown")
    assert column.kind == "category"
    assert column.values.fillna("").tolist() == ["never", "never", "former smoker", "none", ""]
    assert read("er", "+", "-", "+").values.tolist() == ["+", "-", "+"]
    assert read("necrosis", "Y", "yes", "N", "FALSE").values.tolist() == ["yes"] * 2 + ["no"] * 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*"12345678", "large"], "is 'large' for p4"),
        (["2 cm", "25 mm"], "numbers in cm, mm"),
        (["1,200", "900"], "a fraction or over a thousand"),
        ([f"2020-01-{day:02d}" for day in range(1, 29)], "Ids, dates and free text"),
    ],
)
def test_what_is_ambiguous_names_its_cause(cells, message):
    with pytest.raises(RecapError, match=message):
        read("size", *cells)


@pytest.mark.slow
@pytest.mark.parametrize(
    "file",
    [
        "cbioportal_BRCA_data_clinical_patient.txt",
        "gdc_2025_dotted_COADREAD_clinical.cohort.tar.gz",
        "gdc_old_two_rows_LUSC_clinical.tsv",
    ],
)
def test_the_public_tables_have_a_stage(real_data, file):
    column = read_covariate("stage", read_named(real_data / "clinical" / file, {}).table["stage"])
    assert {1, 2, 3, 4} <= {*column.values} and column.values.notna().mean() > 0.6
    assert {*column.unread} <= {"i/ii nos"}


def test_fractions_beside_per_cent_stop_and_a_workbook_is_read_as_shown(tmp_path):
    with pytest.raises(RecapError, match=r"two scales: fractions such as 0\.3 .*'<5%'"):
        read("ki67", "0.3", "<5%", "0.6", "0")
    assert read("ki67", "30", "<5%", "1").values.tolist() == [30, 5, 1]
    sheet = (book := openpyxl.Workbook()).active
    for row in (["case_id", "ki67"], ["a", 0.35], ["b", "<5%"], ["c", 1], ["d", 0.07]):
        sheet.append(row)
        sheet.cell(sheet.max_row, 2).number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    cells = read_named(tmp_path / "t.xlsx", {}).table["ki67"]
    assert read_covariate("ki67", cells).values.tolist() == [35, 5, 100, 7]


TRAINED = {
    "lvi": ("Y", "N", "Suspected"),
    "er": ("+", "-"),
    "side": ("Left", "Right"),
    "grade_of": ("G1", "G2", "I/II", "G3", "G4", "G1"),
    "size": ("1.2 cm", "8 cm"),
    "size_cm": ("1.2", "8"),
    "depth": ("12", "80"),
    "ki67": ("5%", "60%"),
    "flag": ("0", "1"),
    "score": ("5", "30", "90"),
    "share": ("0.05", "0.6"),
}


def as_trained(name, cell):
    known = KnownValues.of(name, read(name, *TRAINED[name]))
    known = KnownValues(**json.loads(json.dumps(vars(known))))
    return known.read(name, pd.Series([cell], ["new"])).values.item()


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        *(("lvi", cell, "yes") for cell in ("Y", "yes", "TRUE", "1")),
        ("er", "-", "-"),
        ("side", " RIGHT", "right"),
        ("grade_of", "III", 3),
        *(("size", cell, 3.1) for cell in ("3.1", "3,1 cm", "31 mm")),
        ("size", "40 cm", 40),
        ("size_cm", "31mm", 3.1),
        ("depth", "95", 95),
        ("lvi", "1.0", "yes"),
        ("flag", "yes", 1),
        ("score", "1", 1),
        ("ki67", "20", 20),
        ("share", "20%", 0.2),
        *((name, "N/A", np.nan) for name in TRAINED),
        ("grade_of", "I/II", np.nan),
        ("grade_of", "GX", np.nan),
    ],
)
def test_a_new_cell_is_read_as_the_run_read_its_own(name, cell, value):
    assert as_trained(name, cell) == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("side", "R", "one of left, right"),
        ("grade_of", "poor", "a stage or grade"),
        ("size", "31", "far out of range"),
        ("size", "3 g", "cannot be converted"),
        ("size", "large", "no number"),
        ("depth", "3.1", "far out of range"),
        ("depth", "3.1 cm", "its own unit"),
        ("ki67", "0.3", "a fraction or per cent"),
        ("score", "0.3", "far out of range"),
        ("share", "30", "far out of range"),
    ],
)
def test_a_new_cell_that_cannot_be_converted_stops(name, cell, message):
    with pytest.raises(RecapError, match=f"{name} is '{cell.lower()}' for new.*{message}"):
        as_trained(name, cell)


def test_a_new_table_in_another_unit_stops_though_each_cell_could_be_right():
    known = KnownValues.of("size", read("size", "5", "30", "40", "150"))
    with pytest.raises(RecapError, match="size is typically 4"):
        known.read("size", pd.Series(["2", "3", "4", "5", "9"]))
