"""Drawing folds of patients."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap_lib.cohort.folds import make_splits, missing_classes, splits_table
from recap_lib.core.errors import RecapError
from recap_lib.params import Folds


def cohort(sizes, hospitals=1):
    labels = [f"c{number}" for number, size in enumerate(sizes) for _ in range(size)]
    rows = [
        (f"{i}.{slide}", f"p{i}", label, f"h{i % hospitals}")
        for i, label in enumerate(labels)
        for slide in range(1 + i % 2)
    ]
    return pd.DataFrame(rows, columns=["slide_id", "case_id", "label", "hospital"])


@given(st.lists(st.integers(3, 25), min_size=2, max_size=4), st.integers(2, 5), st.integers(0, 99))
@pytest.mark.slow
def test_folds_partition_patients_and_spread_each_class(sizes, k, seed):
    slides = cohort(sizes)
    splits = make_splits(slides, Folds(k=k), seed)
    everyone = sorted({*slides["case_id"]})
    assert sorted(case for split in splits for case in split.test) == everyone
    for split in splits:
        assert sorted(split.train + split.validation + split.test) == everyone
    table = splits_table(splits, slides.groupby("case_id")["label"].first())
    tested = table[table["role"] == "test"]
    counts = pd.crosstab(tested["fold"], tested["label"])
    assert (counts.max() - counts.min()).max() <= 1
    assert make_splits(slides[::-1], Folds(k=k), seed) == splits


def test_folds_by_hospital_hold_out_whole_hospitals():
    slides = cohort([30, 30], hospitals=7)
    hospital = slides.groupby("case_id")["hospital"].first()
    for split in make_splits(slides, Folds(group_by="hospital"), 0):
        assert split.test
        assert {*hospital[[*split.test]]}.isdisjoint(hospital[[*split.train, *split.validation]])


def test_a_class_missing_from_a_fold_is_reported():
    slides = cohort([20, 2])
    table = splits_table(
        make_splits(slides, Folds(), 0), slides.groupby("case_id")["label"].first()
    )
    (sentence,) = missing_classes(table)
    assert "c1 has 2 of the patients, fewer than the 5 folds" in sentence


@pytest.mark.parametrize(
    ("sizes", "folds", "message"),
    [
        ([2, 2], Folds(), "Lower folds.k"),
        ([9, 9], Folds(group_by="hospitl"), "Did you mean 'hospital'"),
    ],
)
def test_impossible_folds_are_refused(sizes, folds, message):
    with pytest.raises(RecapError, match=message):
        make_splits(cohort(sizes), folds, 0)
