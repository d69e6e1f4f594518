"""The finished runs that the paper's figures are made from."""

import math

from making import QUICK, write_feature_cohort
from recap_lib.publishing.paper.runs import Run, finished_runs

from recap_lib import steps


def test_a_caption_follows_the_table_when_a_later_step_rewrites_it(here):
    cohort = write_feature_cohort(here)
    first = steps.open_study(cohort, {"train": QUICK | {"models": "mean"}})
    steps.predictions(first)
    for step in ("05_train", "07_ablations"):
        steps.Section(first, step, "").finish()
    assert not finished_runs(first)["study"][0].is_stale("07_ablations")
    steps.predictions(
        steps.open_study(cohort, {"train": QUICK | {"models": "mean", "grid": {"width": 4}}})
    )
    (run,) = finished_runs(first)["study"]
    assert run.params["settings"]["train"]["grid"] == {"width": [4]} and run.is_stale(
        "07_ablations"
    )


def test_a_runs_text_stays_text_and_its_blank_numbers_are_missing(tmp_path):
    rows = "table,row,metric,value,reason\n2,NA,auc,0.5,\n3,007,,,None\n"
    (tmp_path / "ablations.csv").write_text(rows)
    table = Run(tmp_path, {"07_ablations": {}}).table("ablations")
    assert table.drop(columns="value").to_numpy().tolist() == [
        ["2", "NA", "auc", ""],
        ["3", "007", "", "None"],
    ]
    assert table["value"][0] == 0.5 and math.isnan(table["value"][1])
