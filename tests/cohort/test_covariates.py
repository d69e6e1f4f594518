"""Clinical columns as people write them."""

import numpy as np
import pandas as pd
import pytest

from recap_lib.cohort.columns import read_named
from recap_lib.cohort.covariates import read_covariate
from recap_lib.errors import RecapError


def read(name, *cells, kind=None):
    index = [f"p{i // 2}" for i in range(len(cells))]  # a patient may have several slides
    return read_covariate(name, pd.Series(cells, index, dtype=object), kind)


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
    column = read("size", "1,5", "2.25 cm", ">10", "\u22123", "n/a", 0, "1e-3")
    assert column.kind == "number"
    np.testing.assert_array_equal(column.values, [1.5, 2.25, 10, -3, np.nan, 0, 0.001])
    assert read("ki67", "12%", "5 %", "90+").values.tolist() == [12, 5, 90]


def test_categories():
    column = read("smoker", "Never", "never ", "Former  smoker", "None", "Unknown")
    assert column.kind == "category"
    assert column.values.fillna("").tolist() == ["never", "never", "former smoker", "none", ""]
    assert read("er", "+", "-", "+").values.tolist() == ["+", "-", "+"]
    assert read("necrosis", "Y", "yes", "N", "FALSE").values.tolist() == ["yes"] * 2 + ["no"] * 2


def test_a_new_patient_is_read_as_the_run_read_its_own():
    assert read("figo", "3").kind == "number"
    assert read("site", "3", kind="category").values.tolist() == ["3"]
    assert read("figo", "", kind="number").values.isna().all()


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
        "TCGA-CDR-SupplementalTableS1.xlsx",
        "cbioportal_BRCA_data_clinical_patient.txt",
        "gdc_2025_dotted_COADREAD_clinical.cohort.tar.gz",
        "gdc_old_two_rows_LUSC_clinical.tsv",
    ],
)
def test_the_public_tables_have_a_stage(real_data, file):
    column = read_covariate("stage", read_named(real_data / "clinical" / file, {}).table["stage"])
    assert {1, 2, 3, 4} <= {*column.values} and column.values.notna().mean() > 0.6
    assert {*column.unread} <= {"i/ii nos"}
