"""Splits that are read from a file."""

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
from making import IDS, QUICK, write_feature_cohort
from sklearn.metrics import roc_auc_score

import recap_lib as rl
from recap_lib.core.errors import RecapError


def splits(study):
    return study[pipeline.drawn_folds].splits


def test_repeated_draws_are_kept_apart_and_averaged(here):
    cohort = write_feature_cohort(here)
    for name in IDS[:12]:  # so that the scores are not all 1
        with h5py.File(here / f"features/{name}.1.h5", "w") as file:
            file["features"] = np.random.default_rng(int(name)).normal(size=(3, 8))
    with (here / "slides.csv").open("a") as file:
        file.write("000.2,000,a1,40\n")
    first = ["test"] * 8 + ["val"] * 4 + ["train"] * 18
    second = ["train"] * 4 + ["Test"] * 12 + [""] * 2 + ["train"] * 12
    rows = [*zip([f"{name}.1" for name in IDS], first, second, strict=True), ("000.2", "train", "")]
    pd.DataFrame(rows, columns=["slide_id", "fold0", "fold1"]).to_csv("s.csv", index=False)
    study = rl.open_study(cohort, {"folds": {"file": "s.csv"}, "train": QUICK | {"models": "mean"}})

    one, two = splits(study)
    assert (one.test, one.validation, one.train) == (*map(tuple, (IDS[:8], IDS[8:12], IDS[12:])),)
    assert two.validation and sorted(two.train + two.validation) == IDS[:4] + IDS[18:]
    by_fold = pipeline.training(study).predictions.groupby("fold")
    aucs = [roc_auc_score(fold_rows["label"], fold_rows["p_b2"]) for _, fold_rows in by_fold]
    mean_auc = (
        pipeline.training(study).scores.set_index(["model", "metric"]).at[("mean", "auc"), "value"]
    )
    assert aucs[0] != aucs[1] and mean_auc == pytest.approx(np.mean(aucs))
    assert "mean over its splits" in " ".join(pipeline.training(study).warnings())
    assert "test some patients more than once" in pipeline.review(study).methods
    assert (
        pipeline.training(study)
        .who_was_scored()
        .startswith("16 of 30 patients were scored; 14 left out: 14 in")
    )
    audit = pipeline.audit_table(study).set_index(["check", "model", "metric"])["value"]
    assert audit["intact", "mean", "auc"] == pytest.approx(mean_auc)


def test_a_runs_own_folds_and_a_fold_column_read_back(here):
    cohort = write_feature_cohort(here)
    table = pipeline.drawn_folds(study := rl.open_study(cohort)).table
    table.query("role == 'test'")[["case_id", "fold"]].to_csv("tested.csv", index=False)
    for file in ("runs/study/folds.csv", "tested.csv"):
        assert splits(rl.open_study(cohort, {"folds": {"file": file}})) == splits(study)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case_id,a\nP1,train\n", "ids such as P1"),
        ("case_id,a\n000,train\n001,tset\n", "line 3: 'tset' is not a role"),
        ("case_id,a\n000,train\n", "no labelled patient of the table to test on"),
        ("case_id,a\n000,x\n", "holds no splits"),
        ("case_id,fold\n000,0\n001,1\n002,test\n", "line 2: '0' is not a role"),
    ],
)
def test_a_bad_file_of_splits_is_explained(here, text, message):
    (here / "s.csv").write_text(text)
    with pytest.raises(RecapError, match=message):
        splits(rl.open_study(write_feature_cohort(here), {"folds": {"file": "s.csv"}}))


def test_a_fold_column_of_roles_is_one_split(here):
    roles = ["train"] * 20 + ["val"] * 4 + ["test"] * 6
    pd.DataFrame({"case_id": IDS, "fold": roles}).to_csv("s.csv", index=False)
    (split,) = splits(rl.open_study(write_feature_cohort(here), {"folds": {"file": "s.csv"}}))
    assert (split.train, split.test) == (tuple(IDS[:20]), tuple(IDS[24:]))
