"""`cohort.recode`, and a folder of TCGA files without a table."""

import numpy as np
import pandas as pd
import pipeline
import pytest
import yaml
from making import QUICK, write_bags

import recap_lib as rl
from recap_lib.cli import main
from recap_lib.cohort.table import recode
from recap_lib.core.errors import RecapError
from recap_lib.params import load_params

MERGED = {"Label": {"ALPHOMA": "etoma", "betoma": "Etoma", "gammoma": "zetoma", "deltoma": None}}


@pytest.fixture
def cohort(here):
    table = pd.DataFrame({"label": ["alphoma", "betoma", "gammoma", "gammoma", "deltoma"] * 6})
    table = table.assign(side=["L", "left", "right"] * 10, hospital="Zanzibar", age=50)
    bags = np.random.default_rng(0).normal(size=(30, 2, 4))
    return write_bags(here, table, bags) | {"recode": MERGED | {"side": {"l": "left"}}}


def test_it_comes_before_select_and_covariates(cohort):
    labels = pipeline.patients(rl.open_study(cohort)).table["label"]
    assert labels.tolist() == ["Etoma", "Etoma", "zetoma", "zetoma", ""] * 6
    study = rl.open_study(cohort | {"select": {"label": "etoma"}, "covariates": ["side"]})
    sides = pipeline.covariates(study).table["side"]
    assert sides.value_counts().to_dict() == {"left": 8, "right": 4}


def test_old_and_new_names_are_both_known(cohort):
    read = pipeline.slide_table(rl.open_study(cohort)).read
    assert read.names_in("label") == {
        "alphoma",
        "betoma",
        "gammoma",
        "deltoma",
        "Etoma",
        "zetoma",
        "",
    }


def test_old_and_new_names_are_both_redacted(cohort):
    cohort["recode"] |= {"hospital": {"Zanzibar": "south"}}
    redact = pipeline.prompts(rl.open_study(cohort)).redact
    for name in ("alphoma", "deltoma", "zetoma", "Zanzibar"):
        assert name not in redact(f"Sections show {name} cells with necrosis.")


@pytest.mark.parametrize("loader", [yaml.SafeLoader, yaml.BaseLoader])
def test_numbers_and_booleans_are_replaced_once(loader):
    given = yaml.load("{g: {1: 2, 2: 3.5}, er: {yes: 1, false: ''}, age: {90: '', 50: 51}}", loader)
    recoding = load_params({"name": "n", "features": "f", "recode": given}).cohort.recode
    table = pd.DataFrame({"g": ["1.0", "2", "3"], "er": ["Yes", "FALSE", ""], "age": [90.0, 50, 7]})
    expected = {"g": ["2", "3.5", "3"], "er": ["1", "", ""], "age": [np.nan, 51, 7]}
    pd.testing.assert_frame_equal(recode(table, recoding), pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("recoding", "message"),
    [
        ({"lable": {"a": "b"}}, "no column 'lable'. Did you mean 'label'"),
        ({"label": {"alfoma": "b"}}, "no row has the label 'alfoma'. Did you mean 'alphoma'"),
        ({"label": {"a": "b", "A": "c"}}, "'A' is given twice"),
        ({"label": {"etoma": ["alphoma", "betoma"]}}, "each old value with its new one"),
        ({"age": {50: "old"}}, "age holds numbers"),
        ({"Case ID": {"p000": "p001"}}, "cannot change case_id"),
    ],
)
def test_a_wrong_recoding(cohort, recoding, message):
    with pytest.raises(RecapError, match=message):
        pipeline.patients(rl.open_study(cohort | {"recode": recoding}))


def test_new_patients_get_the_recoding_of_a_run_and_of_its_export(cohort, here, capsys):
    settings = {"folds": {"k": 2}, "train": QUICK | {"models": ["clinical"]}}
    pipeline.training(rl.open_study(cohort | {"covariates": ["side"]}, settings))
    assert main(["export", "runs/study", "exported"]) == 0
    assert "deltoma as unknown" in (here / "exported/MODEL_CARD.md").read_text()
    table = pd.DataFrame({"label": ["betoma", "other"], "side": "L"})
    new = write_bags(here / "new", table, np.ones((2, 2, 4)))
    new |= {"name": "new", "recode": {"label": {"other": "zetoma", "betoma": "zetoma"}}}
    for run in ("runs/study", "exported"):
        study = rl.open_prediction(new, {"predict": {"run": run}})
        assert study.slides[["label", "side"]].to_numpy().tolist() == [
            ["Etoma", "left"],
            ["zetoma", "left"],
        ]
        capsys.readouterr()
        rl.load_run(run).predict("features/p000.h5", covariates={"side": "L"})
        assert "side" not in capsys.readouterr().out  # an unknown value would get a warning


@pytest.fixture
def tcga(here):
    write_bags(here, pd.DataFrame(index=range(3)), np.ones((3, 2, 4)))
    names = "TCGA-A3-0001-01Z-00-DX1", "TCGA-A3-0001-01Z-00-DX2", "TCGA-BP-0002-01Z-00-DX1"
    for file, name in zip(sorted(here.glob("features/*")), names, strict=True):
        file.rename(file.with_stem(name))
    (here / "c.csv").write_text(
        "case_id,label,os_days,event\nTCGA-A3-0001,a,5,1\nTCGA-BP-0002,b,9,0"
    )
    (here / "r.csv").write_text("case_id,text\nTCGA-BP-0002,Diagnosis: papillary carcinoma.")
    return {"name": "tcga", "features": "features"}


@pytest.mark.parametrize(
    ("given", "labels"),
    [
        ({"table": None}, ["", ""]),
        ({"clinical": "c.csv"}, ["a", "b"]),
        ({"clinical": "c.csv", "task": "survival"}, ["died", "censored"]),
        ({"reports": "r.csv", "classes": {"PRCC": ["papillary"]}}, ["", "PRCC"]),
    ],
)
def test_tcga_files_need_no_table(tcga, given, labels):
    table = pipeline.patients(rl.open_study(tcga | given)).table
    assert table["slides"].to_dict() == {"TCGA-A3-0001": 2, "TCGA-BP-0002": 1}
    assert table["label"].tolist() == labels


def test_other_files_need_one(tcga, here):
    (here / "features/S1.h5").touch()
    with pytest.raises(RecapError, match=r"cohort.table is missing.*These are not: S1.h5\. Give"):
        pipeline.patients(rl.open_study(tcga))
