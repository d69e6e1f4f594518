"""Fields of the reports as columns of a study's table."""

from pathlib import Path

import pandas as pd
import pipeline
import pytest
import yaml
from commands import RECAP, run
from making import read_csv, write_feature_cohort

import recap_lib as rl
from recap_lib import steps
from recap_lib.cohort.delimited import read_delimited
from recap_lib.core.step import Pipeline

QUICK = {"folds": {"k": 2}, "train": {"models": ["linear"]}}


def report(i):
    stage = f" Stage p{('T1a', 'T3b', 'T1b', 'T3a')[i % 4]}." * (i > 0)
    return f"DIAGNOSIS: Zanzibar carcinoma, grade {1 + i % 3}, {2 + i % 7} cm.{stage}"


@pytest.fixture
def cohort(here):
    cohort = write_feature_cohort(here)
    cases = read_csv(here / "slides.csv")[["case_id"]]
    cases.assign(text=[*map(report, range(len(cases)))]).to_csv("reports.csv", index=False)
    return cohort | {"reports": "reports.csv"}


def check(field, column, cells):
    sheet = read_delimited(file := Path(f"runs/study/fields/{field}.csv"), ["case_id"])
    sheet = sheet.set_index("case_id")
    for case, cell in cells.items():
        sheet.loc[case, column] = cell
    sheet.to_csv(file, sep=";")


def test_a_field_is_a_label_that_no_model_may_read(cohort):
    merged = {"T1a": "early", "T1b": "early", "T3a": "late", "T3b": "late"}
    cohort |= {"columns": {"label": "report.t"}, "recode": {"label": merged}}
    study = rl.open_study(cohort, QUICK | {"train": {"models": ["linear", "text_only"]}})
    assert study.patients["label"].tolist() == ["", *(["early", "late"] * 15)[1:]]
    trained = pipeline.training(study)
    assert [*trained.results] == ["linear"] and trained.scores["against"].all()
    with pytest.raises(rl.RecapError, match="reads the reports"):
        rl.cross_validate(study, "text_only")


def test_fields_select_and_are_covariates_also_of_a_new_patient(cohort):
    cohort |= {"covariates": ["report.size_mm", "Report.G"], "select": {"report.t": {"not": "T3a"}}}
    cohort |= {"fields": {"g": {"number": "grade"}}}
    study = rl.open_study(cohort, QUICK | {"train": {"models": ["clinical"]}})
    assert len(study.patients) == 23
    assert study.bag("005").covariates == {"report.size_mm": 70, "report.g": 3}
    assert "G was read from the reports by rule for 23 of 23" in steps.review(study).methods
    run, slide = rl.load_run(study.folder), "features/005.1.h5"
    given = run.predict(slide, covariates={"report.size_mm": 70, "report.g": 3})
    pd.testing.assert_frame_equal(run.predict(slide, report(5)), given)
    assert not run.predict(slide, report(0)).equals(given)


def test_two_patients_in_one_batch_kernel_get_their_own_predictions(cohort, monkeypatch):
    pipeline.training(study := rl.open_study(cohort, QUICK))
    monkeypatch.setattr(Pipeline, "shared", {})
    rows = [rl.load_run(study.folder).predict(f"features/00{i}.1.h5") for i in (0, 1)]
    assert rows[0]["predicted"].item() != rows[1]["predicted"].item()


def test_every_field_has_a_sheet_whose_corrections_are_used_and_kept(cohort, capsys):
    cohort |= {"covariates": ["report.t"], "columns": {"label": "report.grade"}}
    study = rl.open_study(cohort, QUICK)
    steps.fields(study)
    assert "Zanzibar" in read_csv(study.folder / "fields/grade.csv")["evidence"][0]
    check("t", "checked", {"000": "t2", "001": "none"})
    check("size_mm", "read", {"002": "4,5"})
    first = read_csv(study.folder / "fields/grade.csv").head(10)
    check("grade", "checked", dict(zip(first["case_id"], first["read"], strict=True)))
    for _ in range(2):
        steps.fields(study)
        table = read_csv(study.folder / "fields.csv").set_index("case_id")
        assert table["t"][:3].tolist() == ["T2", "", "T1b"] and table.at["002", "size_mm"] == 4.5
    assert study.bag("000").covariates == {"report.t": 2}
    steps.cohort(study)
    assert "2 labels are used as corrected in fields/t.csv" in capsys.readouterr().out
    page = (study.folder / "report.html").read_text()
    assert "of 10" in page and "zanzibar" not in page.lower()
    for field, cell in {"t": "T7", "size_mm": "4 cm"}.items():
        check(field, "checked", {"003": cell})
        with pytest.raises(rl.RecapError, match=f"line .*'{cell}' is not"):
            steps.fields(study)
        check(field, "checked", {"003": ""})


def test_for_survival_an_addendum_gives_no_field(cohort):
    table, reports = read_csv("slides.csv"), read_csv("reports.csv")
    table.assign(time_days=100 + table.index, event=table.index % 2).to_csv("slides.csv")
    reports["text"] += "\nADDENDUM: Liver metastasis two years later, pM1."
    reports.to_csv("reports.csv")
    assert {*steps.fields(rl.open_study(cohort)).table["m"]} == {"M1"}
    assert {*steps.fields(rl.open_study(cohort | {"task": "survival"})).table["m"]} == {""}


@pytest.mark.parametrize(
    ("change", "about"),
    [
        ({"covariates": ["report.grde"]}, "Did you mean 'grade'"),
        ({"covariates": ["report.t"], "reports": None}, "cohort.reports"),
        ({"covariates": ["report.t"], "columns": {"label": "report.t"}}, "what is predicted"),
        ({"columns": {"age": "report.t"}}, "cannot read age"),
        ({"columns": {"label": "report.t"}, "classes": {"a": "b"}}, "both read the label"),
        ({"fields": {"Ki 67": {"number": "Ki-67"}}}, "lower-case"),
        ({"fields": {"x": {"present": "a", "number": "b"}}}, "one of"),
    ],
)
def test_a_wrong_field_is_named(cohort, change, about):
    with pytest.raises(rl.RecapError, match=about):
        steps.cohort(rl.open_study(cohort | change, QUICK))


@pytest.mark.slow
def test_the_notebook_reads_a_cohort_and_logs_no_text(cohort, here):
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": cohort}))
    log = run(here, *RECAP, "run", "p.yaml", "fields")
    assert "30 reports were read" in log and "zanzibar" not in log.lower()
    shown = (here / "runs/study/notebooks/15_fields.ipynb").read_text()
    assert all(text in shown for text in ("N1b", "ki67", "Stage pT3b", "probability"))
    assert read_csv(here / "runs/study/fields.csv").at[0, "t"] == ""  # though one was inferred
