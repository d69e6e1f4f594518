"""A cohort whose labels are read from its reports, or checked against them."""

import pandas as pd
import pipeline
import pytest
import yaml
from commands import RECAP, run
from making import read_csv, write_feature_cohort

import recap_lib as rl
from recap_lib.batch import choose_steps
from recap_lib.steps.analysis.labels import commonest_diagnoses, describe_labels
from recap_lib.steps.data.prompts import prompts

CLASSES = {"Alpha": ["alphoid"], "Beta": ["betoid", "type B"]}
QUICK = {"folds": {"k": 2}, "train": {"steps": 40, "width": 8, "learning_rate": 0.02}}
SHEET = "runs/study/labels.csv"


@pytest.fixture
def cohort(here):
    """Even patients are Alpha. 000 has another tumour, 001 two, and 002 no report."""
    cohort = write_feature_cohort(here, classes=tuple(CLASSES))
    table = read_csv(here / "slides.csv")
    texts = "DIAGNOSIS: Zanzibar " + table["label"].str.lower().str[:-1] + "oid carcinoma."
    texts[0], texts[1] = "DIAGNOSIS: Oncocytoma.", "DIAGNOSIS: Alphoid carcinoma. Betoid carcinoma."
    table[["case_id"]].assign(text=texts).drop(index=2).to_csv("reports.csv", index=False)
    table.to_csv("labelled.csv", index=False)
    table.drop(columns="label").to_csv("slides.csv", index=False)
    return cohort | {"reports": "reports.csv", "classes": CLASSES}


def opened(cohort):
    pipeline.drawn_folds(study := rl.open_study(cohort, QUICK))
    return study


def edit(column, cells, file=SHEET):
    sheet = read_csv(SHEET).set_index("case_id")
    for case, cell in cells.items():
        sheet.loc[case, column] = cell
    sheet.index = sheet.index.astype(int)  # as a spreadsheet does
    sheet.to_excel(file) if file.endswith("xlsx") else sheet.to_csv(file, sep=";")


def test_labels_csv_has_every_patient_and_why_some_are_unread(cohort):
    study, sheet = opened(cohort), read_csv(SHEET).set_index("case_id").sort_index()
    assert list(sheet.columns[:4]) == ["read", "given", "status", "evidence"]
    assert (
        list(sheet["read"]) == list(study.patients["label"]) == ["", "", "", *([*CLASSES] * 15)[3:]]
    )
    assert list(sheet["status"][:4]) == [
        "no class is named",
        "several classes",
        "no report",
        "read",
    ]
    assert sheet.at["003", "evidence"] == "Zanzibar betoid carcinoma."
    assert {*commonest_diagnoses(pipeline.labels(study))["diagnosis"]} == {
        *("oncocytoma", "alphoid carcinoma", "betoid carcinoma")
    }
    selected = rl.open_study(cohort | {"select": {"label": "beta"}})
    assert len(selected.patients) == 14


def test_without_classes_the_archives_diagnoses_are_listed(cohort):
    study = rl.open_study(cohort | {"classes": None})
    first = commonest_diagnoses(pipeline.labels(study)).iloc[0]
    assert list(first) == ["zanzibar betoid carcinoma", 14]
    with pytest.raises(rl.RecapError, match=r"cohort\.classes takes each class's phrases"):
        pipeline.drawn_folds(study)


def test_corrections_are_used_and_outlive_new_phrases_and_tables(cohort):
    opened(cohort)
    edit("checked", {"000": " alpha", "003": "None"})
    opened(cohort)
    edit("read", {"004": "Beta", "005": ""})
    opened(cohort)
    edit("my note", {"006": "ask again"})
    read_csv("slides.csv").drop(index=0).to_csv("fewer.csv", index=False)
    fewer = opened(cohort | {"table": "fewer.csv", "classes": CLASSES | {"Beta": ["betoid"]}})
    assert "not in the table. By name: 0" in pipeline.labels(fewer).warnings()[0]
    labels = opened(cohort).patients["label"]
    assert list(labels[["000", "003", "004", "005", "006"]]) == ["Alpha", "", "Beta", "", "Alpha"]
    sheet = read_csv(SHEET).set_index("case_id")
    assert sheet.at["006", "my_note"] == "ask again" and sheet.at["004", "read"] == "Alpha"
    assert len(sheet) == 30


def test_a_workbook_is_read_too_and_a_wrong_verdict_loses_nothing(cohort, here):
    opened(cohort)
    edit("checked", {"003": "Alpha"}, SHEET.replace("csv", "xlsx"))
    assert opened(cohort).patients.at["003", "label"] == "Alpha"
    for verdict, message in (("Beta", "003 is checked as two"), ("Alpah", "Did you mean 'Alpha'")):
        (here / SHEET).write_text(text := f"case_id,checked\n003,{verdict}\n")
        with pytest.raises(rl.RecapError, match=message):
            opened(cohort)
        assert (here / SHEET).read_text() == text


def test_a_sheet_that_stayed_open_during_a_run_corrects_nothing(cohort, here):
    opened(cohort)
    older = (here / SHEET).read_text()
    opened(cohort := cohort | {"classes": CLASSES | {"Alpha": ["alphoid", "oncocytoma"]}})
    (here / SHEET).write_text(older)
    assert opened(cohort).patients.at["000", "label"] == "Alpha"
    assert not read_csv(SHEET)["checked"].any()


def test_accuracy_comes_from_the_unbroken_random_sample_alone(cohort):
    assert pipeline.labels(opened(cohort)).accuracy() == (0, None)
    sheet = read_csv(SHEET).set_index("case_id")
    assert list(sheet.index[:10]) != sorted(sheet.index[:10])
    picked = dict.fromkeys(sheet.index[[4, 15, 16]], "none")
    edit("checked", sheet["read"][:10].to_dict() | picked)
    size, accuracy = pipeline.labels(opened(cohort)).accuracy()
    assert (size, *accuracy) == pytest.approx((10, 0.9, 0.5958, 0.9821), abs=1e-4)


def test_no_model_may_read_the_report_that_gave_its_label(cohort):
    study = opened(cohort)
    for model in ("recap", "text_only", "recap_fused"):
        with pytest.raises(rl.RecapError, match="reports that the labels were read from"):
            rl.cross_validate(study, model)
    result = rl.cross_validate(study, "abmil")
    assert {*result.scores["against"]} == {"labels read from reports"}
    assert result.scores.set_index("metric").at["auc", "value"] > 0.9
    assert "text_only" not in {*rl.audit(result)["model"]}


def test_new_patients_read_labels_never_score_a_model_that_reads_them(cohort):
    models = {"train": QUICK["train"] | {"models": ["mean", "text_only"]}}
    old = {"table": "labelled.csv", "select": {"age": [40, 41, 42, 43]}}
    pipeline.training(rl.open_study(cohort | old, QUICK | models))
    new = rl.open_prediction(cohort | {"name": "new"}, {"predict": {"run": "runs/study"}})
    assert {*pipeline.ensemble(new).predictions["model"]} == {"mean", "text_only"}
    scores = pipeline.ensemble(new).scores
    assert {*scores["model"]} == {"mean", "majority"}
    assert {*scores["against"]} == {"labels read from reports"}
    assert any("text_only is not scored" in line for line in pipeline.ensemble(new).warnings())


def test_the_tables_labels_are_used_and_the_image_gives_a_third_opinion(cohort):
    table = read_csv("labelled.csv")
    table.loc[[4, 6], "label"] = "Beta", ""
    table.assign(label=table["label"].str.upper()).to_csv("labelled.csv", index=False)
    study = opened(cohort := cohort | {"table": "labelled.csv"})
    assert list(study.patients["label"][["000", "004", "006"]]) == ["ALPHA", "BETA", ""]
    (row,) = pipeline.third_opinion(study).itertuples()
    assert (study.folder / "disagreements.csv").exists() and not study.stale()
    assert (row.case_id, row.given, row.read, row.image) == ("004", "BETA", "ALPHA", "ALPHA")
    assert "against" not in rl.cross_validate(study, "text_only").scores
    with pytest.raises(rl.RecapError, match="Name the classes as the table does"):
        opened(cohort | {"classes": {"A": ["alphoid"], "B": ["betoid"]}})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reports": None}, "Give `reports` too"),
        ({"classes": {"A": ["x"], "B": ["X"]}}, "phrase of A and of B"),
        ({"classes": {"A": ["?"]}}, "no phrase"),
        ({"classes": {"A": []}}, "classes"),
        ({"classes": {"A": ["nowhere"], "B": ["never"]}}, "Add phrases to cohort.classes"),
    ],
)
def test_classes_that_cannot_work_are_explained(cohort, changes, message):
    with pytest.raises(rl.RecapError, match=message):
        opened(cohort | changes)


@pytest.mark.slow
def test_a_run_needs_no_labels_and_publishes_no_evidence(cohort, here):
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": cohort, "settings": QUICK}))
    assert not {"reports", "ablations"} & {*choose_steps(rl.open_study("p.yaml"), [])}
    log = run(here, *RECAP, "run", "p.yaml", "labels_from_reports", "train", "audit")
    assert "27 of 29 reports gave a label" in log and "recap was not run: it reads" in log
    folder = here / "runs/study"
    assert {*pd.read_csv(folder / "metrics.csv")["model"]} == {"mean", "abmil", "majority"}
    assert "against labels read from reports" in (folder / "report.html").read_text()
    assert not (folder / "OUT_OF_DATE.txt").exists()
    published = [folder / "report.html", *(folder / "figures").iterdir()]
    assert not any(b"zanzibar" in file.read_bytes().lower() for file in published)
    assert "zanzibar" not in log.lower()

    edit("checked", {"003": "none"})
    rl.steps.labels_from_reports(rl.open_study("p.yaml"))
    assert "the labels" in (folder / "OUT_OF_DATE.txt").read_text()


def test_a_correction_is_named_where_it_is_used_and_where_it_has_gone(cohort, here):
    cohort, settings = cohort | {"table": "labelled.csv"}, QUICK | {"train": {"models": ["linear"]}}
    opened(cohort)
    edit("checked", {"004": "Beta", "005": "Beta"})
    for changes in ({}, {"classes": {}}):
        study = rl.open_study(cohort | changes, settings)
        assert study.patients.at["004", "label"] == "Beta"
        assert "corrected in labels.csv: 004 (Beta)." in pipeline.training(study).warnings()[0]
        assert "checked 2 of the labels, and corrected 1" in pipeline.review(study).methods
    (here / SHEET).unlink()
    study = rl.open_study(cohort, settings)
    assert "not used now: 004 (Beta)" in pipeline.training(study).warnings()[0]
    assert "corrected" not in pipeline.review(study).methods


def test_running_a_step_again_sees_a_correction_without_opening_the_study_again(cohort, here):
    study = rl.open_study(cohort, QUICK)
    assert (
        pipeline.labels(study).table.at["004", "label"] == study.patients.at["004", "label"] != ""
    )
    edit("checked", {"004": "none"})
    assert (
        pipeline.labels(study).table.at["004", "label"] == study.patients.at["004", "label"] == ""
    )


def test_a_report_in_another_language_gives_no_label_and_no_prompt(cohort):
    reports = read_csv("reports.csv").set_index("case_id")
    reports.loc["003", "text"] = "Biópsia: ausência de betoid carcinoma."
    reports.to_csv("reports.csv")
    study = rl.open_study(cohort | {"table": "labelled.csv"}, {"prompt": {"source": "whole"}})
    labels, texts = pipeline.labels(study), study[prompts]
    assert labels.table.at["003", "status"] == "not in English"
    assert "not in English" in describe_labels(labels)[1]
    assert list(texts.table.loc[["003", "004"], "description"] != "") == [False, True]
    assert "not in English" in texts.warnings()[-1]
