"""Labels that belong to slides: each slide is a case, and a patient's cases stay together."""

import json
import re

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import QUICK, read_csv

import recap_lib as rl
from recap_lib.cli import main
from recap_lib.cohort.folds import Split
from recap_lib.report.wording import as_cases
from recap_lib.stats.resampling import grouped_wilson, wilson

LINEAR = {"train": {"models": ["linear"]}, "folds": {"k": 3}}
BY_SLIDE = {"labels_by": "slide"}
AS_CASE = {"columns": {"case_id": "slide_id"}}
HEADING = "MICROSCOPIC DESCRIPTION: "
PEOPLE = pd.Series({f"s{i:02d}": f"P{i // 3:02d}" for i in range(72)})


def write(here, patient="case_id", **columns):
    """24 patients with 3 slides each, and with both labels."""
    random, labels = np.random.default_rng(0), np.arange(72) % 2
    (here / "features").mkdir(exist_ok=True)
    for slide, label in zip(PEOPLE.index, labels, strict=True):
        np.save(here / f"features/{slide}.npy", random.normal(label / 2, 1, (4, 8)))
    table = {"slide_id": PEOPLE.index, patient: PEOPLE, "label": np.array([*"ab"])[labels]}
    pd.DataFrame(table | columns).to_csv(here / "t.csv", index=False)
    return {"name": "study", "table": "t.csv", "features": "features"}


def assert_whole(folds):
    whose = folds["case_id"].map(PEOPLE)
    assert folds.groupby(["fold", whose])["role"].nunique().max() == 1
    assert folds.groupby("fold")["role"].nunique().min() == 3


@pytest.mark.parametrize(
    ("patient", "cohort", "group_by"),
    [
        ("case_id", BY_SLIDE, "case_id"),
        ("case_id", BY_SLIDE, "slide_id"),
        ("case_id", AS_CASE, "case_id"),
        ("Patient Id", AS_CASE, "case_id"),
        ("Patient Id", AS_CASE, "Patient Id"),
        ("pat_id", AS_CASE, "case_id"),
        ("Patient Id", {"columns": {"case_id": "block"}}, "case_id"),
        ("Nr", BY_SLIDE | {"columns": {"case_id": "Nr"}}, "hospital"),
    ],
)
def test_no_setting_splits_a_patient(here, patient, cohort, group_by):
    given = write(here, patient, block=PEOPLE.index, hospital=np.arange(72) // 12) | cohort
    folds = rl.open_study(given, {"folds": {"k": 3, "group_by": group_by}}).folds
    assert sorted(folds["case_id"][folds["role"] == "test"]) == [*PEOPLE.index]
    assert_whole(folds)


@pytest.mark.parametrize(
    ("cohort", "folds", "message"),
    [
        ({}, {}, "'P00' has more than one label.*set cohort.labels_by to slide"),
        (BY_SLIDE, {"group_by": "stain"}, "'P00' has more than one stain"),
        (BY_SLIDE, {"k": 25}, "as many labelled patients, and there are 24"),
        (BY_SLIDE | {"task": "survival"}, {}, "Follow-up belongs to a patient"),
    ],
)
def test_what_would_split_a_patient_stops(here, cohort, folds, message):
    given = write(here, stain=np.arange(72) % 7) | cohort
    with pytest.raises(rl.RecapError, match=message):
        pipeline.drawn_folds(rl.open_study(given, {"folds": folds}))


def test_tcga_barcodes_give_the_patient_of_each_slide(here):
    cohort = write(here) | BY_SLIDE
    slides = [f"TCGA-AA-000{i // 2}-{i % 2}1A-01-TS1" for i in range(12)]
    pd.DataFrame({"slide_id": slides, "label": [*"ab"] * 6}).to_csv("t.csv", index=False)
    patients = pipeline.patients(rl.open_study(cohort | {"normal_slides": True}))
    assert patients.people.to_dict() == {slide: slide[:12] for slide in slides}


def test_a_patient_who_must_validate_brings_all_their_slides():
    split = Split(0, ("s00", "s03", "s04"), ("s06",), ("s09",))
    kept = split.among({"s00", "s03", "s04", "s09"}, PEOPLE)
    assert (kept.train, kept.validation) == (("s00",), ("s03", "s04"))


@pytest.mark.parametrize("ids", ["slide_id", "case_id", "patient"])
def test_published_splits_keep_a_patient_on_one_side(here, ids):
    cohort = write(here) | BY_SLIDE
    listed = PEOPLE if ids == "patient" else PEOPLE.index
    roles = pd.DataFrame({ids: listed, "split": ["test"] * 10 + ["train"] * 62})
    roles.to_csv("split.csv", index=False)
    drawn = pipeline.drawn_folds(rl.open_study(cohort, {"folds": {"file": "split.csv"}}))
    assert drawn.splits[0].test == (*PEOPLE.index[:12],) and len(drawn.table) == 72
    assert "split: P03." in drawn.notes[0]
    assert_whole(drawn.table)


@pytest.mark.parametrize("cohort", [BY_SLIDE, AS_CASE])
@pytest.mark.parametrize("reports", ["r.csv", "r"])
def test_a_patients_report_and_clinical_row_reach_each_slide(here, cohort, reports):
    given = write(here) | cohort | {"clinical": "c.csv", "reports": reports}
    ids = PEOPLE.unique()
    pd.DataFrame({"patient": ids, "age": range(40, 64)}).to_csv("c.csv", index=False)
    nests, cords, fat = (f"Sections show {what}." for what in ("nests", "cords", "fat"))
    texts = {"P00": HEADING + nests, "P01": HEADING + cords, "s06": HEADING + fat}
    pd.DataFrame(texts.items(), columns=["case_id", "text"]).to_csv("r.csv", index=False)
    (here / "r/P01").mkdir(parents=True)
    for name, text in zip(("P00", "P01/s03", "s06"), texts.values(), strict=True):
        (here / f"r/{name}.txt").write_text(text)
    study = rl.open_study(given)
    assert study.patients["age"].tolist() == np.repeat(range(40, 64), 3).tolist()
    found = pipeline.prompts(study).table["description"][:8].tolist()
    assert found == [nests] * 3 + [cords] * 3 + [fat, ""]


def test_a_report_whose_id_is_a_slides_and_another_patients_stops_the_run(here):
    cohort = write(here, case_id=PEOPLE.replace("P05", "s00")) | BY_SLIDE | {"reports": "r.csv"}
    (here / "r.csv").write_text("case_id,text\ns00,Nests.\ns01,Cords.\n")
    with pytest.raises(rl.RecapError, match="ids s00 each name a patient, and also another"):
        pipeline.patients(rl.open_study(cohort))


def test_twins_join_their_whole_patients(here):
    cohort = write(here) | BY_SLIDE
    for copy in ("s10", "s20", "s31"):
        np.save(f"features/{copy}.npy", np.load("features/s00.npy"))
    folds = pipeline.folds(rl.open_study(cohort, LINEAR))
    assert folds.twins == [["P00", "P03", "P06", "P10"]] and folds.groups.nunique() == 21
    assert_whole(folds.table)


def test_intervals_are_no_narrower_for_more_slides_of_the_same_patients(here):
    cohort = write(here, label=np.array([*"ab"])[np.arange(72) // 3 % 2]) | BY_SLIDE
    evaluation = pipeline.training(rl.open_study(cohort, LINEAR))
    assert evaluation.groups.to_dict() == PEOPLE.to_dict()
    ones = pd.Series(1, PEOPLE.index)
    right = ones * (np.arange(72) < 54)
    assert grouped_wilson(right, ones, PEOPLE) == pytest.approx(wilson(18, 24))


def test_a_new_slide_of_a_training_patient_is_not_scored(here):
    part = np.where((np.arange(72) < 48) & (PEOPLE.index != "s02"), "old", "new")
    cohort = write(here, part=part)
    old = rl.open_study(cohort | BY_SLIDE | {"select": {"part": "old"}}, LINEAR)
    pipeline.training(old)
    new = cohort | {"name": "new", "select": {"part": "new"}}
    ensemble = pipeline.ensemble(rl.open_prediction(new, {"predict": {"run": "runs/study"}}))
    assert ensemble.predictions["case_id"].tolist() == ["s02", *PEOPLE.index[48:]]
    assert ensemble.evaluation.rows["case_id"].tolist() == [*PEOPLE.index[48:]]
    assert ensemble.evaluation.groups["s50"] == "P16"
    assert "trained on 16 different patients" in ensemble.what_is_applied()
    assert len(rl.load_run("runs/study").predict(["features/s70.npy", "features/s71.npy"])) == 2


def test_an_export_counts_a_patient_once_however_many_slides_they_have(here):
    job = ["zanzibar"] * 12 + ["clerk", "smith"] * 30
    patients = ["P00"] * 12 + [*PEOPLE[12:]]
    cohort = write(here, case_id=patients, job=job) | BY_SLIDE
    texts = [HEADING + "There are nests of cells."] * 21
    texts[0] = HEADING + "There are nests of foamy cells."
    pd.DataFrame({"case_id": sorted({*patients}), "text": texts}).to_csv("r.csv", index=False)
    settings = {"train": {"models": ["clinical", "text_only"]}}
    pipeline.training(rl.open_study(cohort | {"covariates": "job", "reports": "r.csv"}, settings))
    assert main(["export", "runs/study", "shared"]) == 0
    before, after = (
        b"".join(file.read_bytes() for file in here.glob(f"{folder}/**/*.*"))
        for folder in ("runs/study/models", "shared")
    )
    assert b"zanzibar" in before and b"foamy" in before
    assert b"zanzibar" not in after and b"foamy" not in after and b"nests" in after


@pytest.mark.slow
def test_the_page_and_the_methods_never_count_slides_as_patients(here):
    cohort = write(here, hospital=np.arange(72) // 24) | BY_SLIDE
    settings = {"train": QUICK | {"models": ["linear"]}, "threshold": {"positive": "b"}}
    study = rl.open_study(cohort, LINEAR | settings)
    for step in ("01_cohort", "05_train", "06_audit", "14_review"):
        rl.publish(study, step)
    assert_whole(read_csv(study.folder / "folds.csv"))
    for group_by in ("case_id", "hospital"):  # the audit's other folds
        assert_whole(pipeline.folds(study.variant({"folds": {"group_by": group_by}})).table)
    methods = (study.folder / "methods.txt").read_text()
    assert "The 72 cases are from 24 different patients." in methods
    assert "split by patient" in methods and "resamples of whole patients" in methods
    page = re.sub(
        r"<img.*?>|<pre.*</pre>", "", (study.folder / "report.html").read_text(), flags=re.S
    )
    assert "72 of 72 cases were scored" in page
    assert {*re.findall(r"(\w+)\W+patients?\b", page)} <= {"by", "whole", "different"}
    assert json.loads((study.folder / "trained.json").read_text())["patient_count"] == 24
    assert read_csv(study.folder / "flow.csv")["cases"].tolist() == [72, 72]


def test_an_id_keeps_its_spelling():
    assert as_cases("Patients: patient-7, patient 8.") == "Cases: patient-7, patient 8."
