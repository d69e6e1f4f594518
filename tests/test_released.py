"""Both promises, held against what each release recorded: see released/record.py."""

import inspect
import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import read_csv, stored
from pydantic import BaseModel

import recap_lib as rl
from recap_lib import params
from recap_lib.cli import main
from recap_lib.steps.data.encoding import Encoding

RELEASE = Path(__file__).parent / "released" / "c5b4854"
AS_RELEASED = {"recap": {"scale": "printed"}, "tissue": {"keep_pale": False}}  # the old defaults
COMMANDS = {
    "run": ["--set"],
    "predict": ["--set"],
    "figures": ["--set"],
    "fetch": ["--limit", "--manifest", "--dry-run", "--yes"],
    "init": [],
}


@pytest.fixture
def clinical(here):
    with tarfile.open(RELEASE.with_name("6da83b8") / "study.tar.xz") as archive:
        archive.extractall(here, filter="tar")
    return pd.read_csv("expected.csv").set_index(["model", "case_id"])["p_ill"]


@pytest.fixture
def study(here):
    """The working directory, as the release left it on another machine."""
    with tarfile.open(RELEASE / "study.tar.xz") as archive:
        archive.extractall(here, filter="tar")
    return here


def accepts(model, key):
    name, _, rest = key.removeprefix("*.").partition(".")
    if name not in model.model_fields:
        return False
    annotation = model.model_fields[name].annotation
    kinds = (annotation, *getattr(annotation, "__args__", ()))
    inner = [kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, BaseModel)]
    return not rest or any(accepts(kind, rest) for kind in inner)


def test_every_params_key_and_params_file_is_accepted(study):
    for file in RELEASE.parent.glob("*/params_keys.json"):
        for model, keys in json.loads(file.read_text()).items():
            assert [key for key in keys if not accepts(getattr(params, model), key)] == []
    files = list(study.glob("shipped/params/*.yaml"))
    assert files and all(params.load_either(file).cohort.name == file.stem for file in files)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_keeps_its_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    usage = capsys.readouterr().out
    assert all(flag in usage for flag in COMMANDS[command])


def test_its_features_are_not_computed_again(study):
    before = [stored(study, kind) for kind in ("tissue", "features", "tokens")]
    for name in ("subtype", "imported"):
        slides = pipeline.features(rl.open_study(f"{name}.yaml", AS_RELEASED)).table
        assert slides["status"].tolist() == ["ok"] * 16
    assert len(pipeline.tokens(rl.open_study("subtype.yaml")).table) == 16
    assert [stored(study, kind) for kind in ("tissue", "features", "tokens")] == before


def test_its_patches_are_not_embedded_again_under_todays_defaults(study, monkeypatch):
    monkeypatch.delattr(Encoding, "_encode")
    slides = pipeline.features(rl.open_study("subtype.yaml")).table
    assert slides["status"].tolist() == ["ok"] * 16


def test_its_run_keeps_its_rule_for_tissue(study):
    new = rl.open_prediction("new.yaml", {"predict": {"run": "runs/old"}})
    assert not new.settings.tissue.keep_pale


@pytest.mark.parametrize(("file", "run"), [("subtype", "old"), ("survival", "survival")])
def test_its_settings_give_the_same_predictions_out_of_fold(study, file, run):
    expected = read_csv(study / "runs" / run / "predictions.csv")
    pipeline.training(rl.open_study(f"{file}.yaml", AS_RELEASED))
    pd.testing.assert_frame_equal(
        read_csv(study / "runs" / run / "predictions.csv"), expected, atol=1e-3
    )


@pytest.mark.parametrize("run", ["old", "survival"])
def test_its_models_predict_the_same_numbers_for_new_patients(study, run):
    expected = pd.read_csv(f"expected/{run}.csv", index_col=0)
    table = pipeline.ensemble(
        rl.open_prediction("new.yaml", {"predict": {"run": f"runs/{run}"}})
    ).predictions
    pd.testing.assert_frame_equal(table[list(expected)], expected, check_dtype=False, atol=1e-4)


def test_its_captioning_checkpoint_gives_the_same_features(study):
    opened = rl.open_study("subtype.yaml", {"encoder": {"image": "mic"}})
    features = pipeline.features(opened).read("s1")
    np.testing.assert_allclose(features, np.load("expected/mic.npy"), atol=1e-4)


def test_its_covariate_models_predict_the_same_in_any_company(clinical):
    table = pd.read_csv("new.csv")
    table[table["invasion"] != "Suspected"].to_csv("new.csv", index=False)
    rows = pipeline.ensemble(
        rl.open_prediction("new.yaml", {"predict": {"run": "runs/clinical"}})
    ).predictions
    found = rows.set_index(["model", "case_id"])["p_ill"]
    np.testing.assert_allclose(found, clinical[found.index], atol=1e-6)
    with pytest.raises(rl.RecapError, match="size is '31'"):
        rl.load_run("runs/clinical").predict("features/p060.h5", covariates={"size": 31})


def test_its_covariate_models_are_exported_without_rare_words(clinical, here):
    assert main(["export", "runs/clinical", "shared/clinical"]) == 0
    files = b"".join(file.read_bytes() for file in here.glob("shared/**/*.*"))
    assert b"zanzibar" not in files and b"p001" not in files and b"sheets" in files
    patient = pd.read_csv("new.csv").iloc[0]
    rows = rl.load_run("shared/clinical").predict(
        "features/p060.h5", patient["text"], covariates=patient[["invasion", "size"]].to_dict()
    )
    assert rows["p_ill"][0] == pytest.approx(clinical["clinical", "p060"])


def test_its_networks_are_exported_and_predict_the_same(study):
    assert main(["export", "runs/old", "shared/old"]) == 0
    expected = pd.read_csv("expected/old.csv").query("model == 'recap' and case_id == 'p16'")
    table = pipeline.ensemble(
        rl.open_prediction("new.yaml", {"predict": {"run": "shared/old"}})
    ).predictions
    assert table.query("model == 'recap'")["p_dark"].iloc[0] == pytest.approx(
        expected["p_dark"].item(), abs=1e-4
    )
