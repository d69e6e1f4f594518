"""The finished runs that the paper's figures are made from."""

import math

import pipeline
from making import QUICK, write_feature_cohort

import recap_lib as rl
from recap_lib import steps
from recap_lib.paper.collection import collections_in
from recap_lib.paper.runs import RunFolder, finished_runs


def test_a_caption_follows_the_table_when_a_later_step_rewrites_it(here):
    cohort = write_feature_cohort(here)
    first = rl.open_study(cohort, {"train": QUICK | {"models": "mean"}})
    steps.review(first)
    (run,) = finished_runs(here / "runs")["study"]
    assert not run.warning("subgroups.csv")
    changed = {"train": QUICK | {"models": "mean", "grid": {"width": 4}}}
    pipeline.training(rl.open_study(cohort | {"title": "New"}, changed))
    (run,) = finished_runs(here / "runs")["study"]
    assert run.params["settings"]["train"]["grid"] == {"width": [4]} and run.title == "New"
    assert "different data or settings" in run.warning("subgroups.csv")


def test_a_runs_text_stays_text_and_its_blank_numbers_are_missing(tmp_path):
    rows = "table,row,metric,value,reason\n2,NA,auc,0.5,\n3,007,,,None\n"
    (tmp_path / "ablations.csv").write_text(rows)
    table = RunFolder(tmp_path, {}, {"ablations.csv": None}).table("ablations")
    assert table.drop(columns="value").to_numpy().tolist() == [
        ["2", "NA", "auc", ""],
        ["3", "007", "", "None"],
    ]
    assert table["value"][0] == 0.5 and math.isnan(table["value"][1])


def test_a_renamed_model_keeps_its_row_and_its_published_figure(here):
    cohort = write_feature_cohort(here) | {"title": "TCGA-RCC"}

    def row(display, title):
        settings = {"train": QUICK | {"models": "abmil"}, "display": display}
        steps.train(rl.open_study(cohort, settings))
        (collection,) = collections_in(here / "runs")
        cells = collection.tables()[0].cells
        return cells.loc[cells["Method"] == title, "TCGA-RCC"].tolist()

    plain = row({}, "ABMIL")
    assert plain and all("[" in cell for cell in plain)
    assert row({"abmil": "Attention"}, "Attention") == plain
    assert row({"abmil": "Attention"}, "ABMIL") == []
