"""A user's own code: how it is found, and when an edit to it trains the model again."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from making import stored
from user_model import SETTINGS, SOURCE, in_a_cell

import recap_lib as rl


def test_an_edited_model_or_loss_is_trained_again_and_nothing_else_is(study, here):
    def newly_trained(source=SOURCE, **options):
        before = stored(here, "fits")
        result = rl.cross_validate(study, in_a_cell(source), **options)
        return len(stored(here, "fits").items() - before.items()), result.predictions["p_ill"]

    count, first = newly_trained()
    assert count == 2
    assert newly_trained("# a comment\n" + SOURCE.replace("decides", "wins"))[0] == 0
    count, edited = newly_trained(SOURCE.replace("scores.amax(1)", "scores.logsumexp(1)"))
    assert count == 2 and not np.allclose(first, edited)
    for loss in (torch.nn.functional.cross_entropy, torch.nn.CrossEntropyLoss(torch.ones(2))):
        assert [newly_trained(loss=loss)[0] for _ in range(2)] == [2, 0]
    weighted = newly_trained(loss=torch.nn.CrossEntropyLoss(torch.tensor([50.0, 1])))
    assert weighted[0] == 2 and weighted[1].mean() > first.mean()


def test_a_value_changed_after_training_is_warned_of_and_spoils_no_stored_fit(study):
    model = in_a_cell("SIGN = 1" + SOURCE.replace("Output(", "Output(SIGN * "))
    first, namespace = rl.cross_validate(study, model), model.forward.__globals__
    namespace["SIGN"] = 0
    with pytest.warns(UserWarning, match="has changed since it was cross-validated"):
        rl.audit(first)
    namespace["SIGN"] = 1
    audit = rl.audit(first).set_index(["check", "model", "metric"])["value"]
    assert audit["folds_by_hospital", "MaxPool", "auc"] > 0.9


@pytest.mark.parametrize("where", ["", "        "])
def test_an_edited_helper_in_a_subfolder_is_seen_wherever_it_is_imported(study, here, where):
    source = SOURCE.replace("Output(", "Output(helpers.SCALE * ")
    line = "        scores = " if where else "class MaxPool"
    (here / "my_models.py").write_text(
        source.replace(line, f"{where}from mine import helpers\n{line}")
    )
    (here / "mine").mkdir()
    predictions = []
    for scale in (1, 0):
        (here / "mine/helpers.py").write_text(f"SCALE = {scale}")
        predictions.append(rl.cross_validate(study, "my_models.MaxPool").predictions["p_ill"])
    assert predictions[0].std() > 0.2 and (predictions[1] == 0.5).all()


@pytest.mark.slow
def test_a_class_in_the_study_folder_is_read_afresh_and_imported_only_when_named(cohort, here):
    def scores():
        train = SETTINGS["train"] | {"models": ["mean", "my_models.MaxPool"]}
        study = rl.open_study(cohort, SETTINGS | {"train": train})
        rl.publish(study, "05_train")
        return pipeline.training(study).predictions.query("model == 'my_models.MaxPool'")["p_ill"]

    (here / "pooling.py").write_text("SCALE = 1")
    source = "from pooling import SCALE\nopen('imported', 'w').close()\n"
    (here / "my_models.py").write_text(source + SOURCE.replace("Output(", "Output(SCALE * "))
    first = scores()
    (here / "pooling.py").write_text("SCALE = 2")
    assert not np.allclose(first, scores())
    assert "The best patch decides." in (here / "runs/study/report.html").read_text()

    (here / "imported").unlink()
    assert rl.load_run("runs/study").predict("features/p001.h5")["model"].tolist() == ["mean"]
    new = cohort | {"name": "new"}, {"predict": {"run": "runs/study"}}
    rl.publish(study := rl.open_prediction(*new), "11_predict")
    assert "never imports code" in pipeline.ensemble(study).warnings()[0]
    assert not (here / "imported").exists()

    named = rl.open_prediction(new[0], new[1] | {"train": {"models": "my_models.MaxPool"}})
    assert {*pipeline.ensemble(named).predictions["model"]} == {"mean", "my_models.MaxPool"}
    table = rl.load_run("runs/study", "my_models.MaxPool").predict("features/p001.h5")
    assert table["predicted"].tolist() == ["ill", "ill"]
    (here / "pooling.py").write_text("SCALE = 3")
    with pytest.raises(rl.RecapError, match="has been edited since"):
        rl.load_run("runs/study", "my_models.MaxPool")
    with pytest.raises(rl.RecapError, match="Did you mean 'MaxPool'"):
        rl.cross_validate(study, "my_models.MaxPol")


@pytest.mark.slow
def test_workers_train_a_class_from_a_cell_and_another_process_finds_its_fits(cohort, study, here):
    parallel = rl.open_study(cohort, SETTINGS | {"output": "other", "compute": {"workers": 2}})
    keeps_classes = SOURCE.replace("self.score = ", "self.classes = outputs; self.score = ")
    rl.cross_validate(study, in_a_cell())
    results = [rl.cross_validate(s, in_a_cell(keeps_classes)) for s in (study, parallel)]
    predictions = [result.predictions for result in results]
    pd.testing.assert_frame_equal(*predictions)
    rl.cross_validate(study, "abmil")
    before, call = stored(here, "fits"), f"rl.cross_validate(rl.open_study({cohort}, {SETTINGS}), "
    subprocess.run([sys.executable, "-c", f"{SOURCE}\n{call}MaxPool)\n{call}'abmil')"], check=True)
    assert stored(here, "fits") == before


def test_under_another_python_a_class_is_known_by_its_source(study, here):
    (file := here / "my_models.py").write_text(SOURCE)
    rl.cross_validate(study, "my_models.MaxPool").save("kept")
    record = json.loads((trained := here / "kept/trained.json").read_text())
    (code := record["code"]["my_models.MaxPool"]).update(python="3.99", fingerprint="other")
    trained.write_text(json.dumps(record))
    file.write_text("# a comment\n" + SOURCE.replace("decides", "wins"))
    assert len(rl.load_run("kept", "my_models.MaxPool").predict("features/p001.h5")) == 1
    file.write_text(SOURCE.replace("scores.amax(1)", "scores.logsumexp(1)"))
    with pytest.raises(rl.RecapError, match="has been edited since"):
        rl.load_run("kept", "my_models.MaxPool")
    del code["source"]
    trained.write_text(json.dumps(record))
    with pytest.raises(rl.RecapError, match=r"Use Python 3\.99"):
        rl.load_run("kept", "my_models.MaxPool")
