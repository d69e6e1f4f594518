"""Both promises, held against what each release recorded: see released/record.py."""

import inspect
import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from making import read_csv, stored
from pydantic import BaseModel

from recap_lib import params, steps
from recap_lib.cli import main

RELEASE = Path(__file__).parent / "released" / "c5b4854"
AS_RELEASED = {"recap": {"scale": "printed"}}  # the one default that has changed since
COMMANDS = {
    "run": ["--set"],
    "predict": ["--set"],
    "figures": ["--set"],
    "fetch": ["--limit", "--manifest", "--dry-run", "--yes"],
    "init": [],
}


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
    for model, keys in json.loads((RELEASE / "params_keys.json").read_text()).items():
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
        slides = steps.embed_slides(steps.open_study(f"{name}.yaml"))
        assert slides["status"].tolist() == ["ok"] * 16
    assert len(steps.embed_prompts(steps.open_study("subtype.yaml"))) == 16
    assert [stored(study, kind) for kind in ("tissue", "features", "tokens")] == before


@pytest.mark.parametrize(("file", "run"), [("subtype", "old"), ("survival", "survival")])
def test_its_settings_give_the_same_predictions_out_of_fold(study, file, run):
    expected = read_csv(study / "runs" / run / "predictions.csv")
    steps.predictions(steps.open_study(f"{file}.yaml", AS_RELEASED))
    pd.testing.assert_frame_equal(
        read_csv(study / "runs" / run / "predictions.csv"), expected, atol=1e-3
    )


@pytest.mark.parametrize("run", ["old", "survival"])
def test_its_models_predict_the_same_numbers_for_new_patients(study, run):
    expected = pd.read_csv(f"expected/{run}.csv", index_col=0)
    table = steps.ensemble(steps.open_prediction("new.yaml", {"predict": {"run": f"runs/{run}"}}))
    pd.testing.assert_frame_equal(table[list(expected)], expected, check_dtype=False, atol=1e-4)


def test_its_captioning_checkpoint_gives_the_same_features(study):
    opened = steps.open_study("subtype.yaml", {"encoder": {"image": "mic"}})
    features = steps.read_slide_features(opened, "s1")[0]
    np.testing.assert_allclose(features, np.load("expected/mic.npy"), atol=1e-4)
