"""A user's own model, through the public interface."""

import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from making import stored, write_bags

import recap_lib as rl
from recap_lib import steps

SETTINGS = {
    "folds": {"k": 2},
    "train": {"steps": 60, "batch_size": 8, "width": 8, "learning_rate": 0.05, "models": "mean"},
}
SOURCE = '''
import torch
import recap_lib as rl

class MaxPool(rl.Model):
    """The best patch decides."""

    def __init__(self, features: int, outputs: int):
        super().__init__()
        self.score = torch.nn.Linear(features, outputs)

    def forward(self, batch):
        scores = self.score(batch.features).masked_fill(~batch.mask[..., None], -torch.inf)
        return rl.Output(scores.amax(1), attention=scores.amax(2))
'''


def in_a_cell(source=SOURCE):
    """Its class has no file, as in a notebook."""
    exec(source, namespace := {"__name__": "__main__"})
    return namespace["MaxPool"]


@pytest.fixture
def cohort(here):
    """An ill patient's first patch is unlike any other, and they die early."""
    random, ill = np.random.default_rng(0), np.arange(32) % 2
    bags = [random.normal(100, 1, (3 + i % 4, 4)) for i in range(32)]
    for bag in bags[1::2]:
        bag[0, 0] += 8
    table = pd.DataFrame({"label": np.where(ill, "ill", "well"), "hospital": np.arange(32) // 8})
    cohort = write_bags(here, table.assign(time_days=2000 - 1800 * ill, event=ill), bags)
    for path in here.glob("features/*.h5"):
        with h5py.File(path, "a") as file:
            file["coords"] = [[256 * x, 0] for x in range(len(file["features"]))]
    return cohort


@pytest.fixture
def study(cohort):
    return rl.open_study(cohort, SETTINGS)


@pytest.mark.parametrize("task", ["subtype", "survival"])
def test_a_model_from_a_cell_gets_everything_for_every_task(cohort, task):
    study, model = rl.open_study(cohort | {"task": task}, SETTINGS), in_a_cell()
    mine, abmil = rl.cross_validate(study, model), rl.cross_validate(study, "abmil")
    assert not study.folder.exists()
    metric, column = ("auc", "ill") if task == "subtype" else ("c_index", "risk")
    value = mine.scores.set_index("metric").at[metric, "value"]
    assert value > 0.9 and f"{value:.3f}" in repr(mine)
    assert list(mine.predictions) == list(steps.predictions(study))
    assert list(mine.scores) == list(steps.scores(study))

    difference = rl.compare(mine, abmil).set_index("metric").at[metric, "value"]
    assert difference == pytest.approx(value - abmil.scores.set_index("metric").at[metric, "value"])
    audit = rl.audit(mine).set_index(["check", "model", "metric"])["value"]
    assert audit["intact", "MaxPool", metric] == pytest.approx(value)
    assert audit["vs_abmil", "MaxPool", f"{metric}_difference"] == pytest.approx(difference)
    assert audit["folds_by_hospital", "MaxPool", metric] > 0.9

    module, bag = mine.model(mine.fold_of("p001")), study.bag("p001")
    assert isinstance(module, model) and bag.features.shape == (4, 4) and bag.tokens is None
    np.testing.assert_allclose(module(bag).attention[0].detach(), mine.attention("p001"))
    assert mine.evidence("p001")[column].idxmax() == 0
    assert rl.heatmap(mine, "p001").evidence[column].idxmax() == 0
    assert list(mine.embeddings.index) == list(mine.predictions["case_id"])
    new = mine.predict("features/p001.h5")
    whole = [study.task.predict(mine.model(k)(bag).logits.detach().numpy()) for k in (0, 1)]
    np.testing.assert_allclose(new.filter(regex="^p_"), np.mean(whole, 0), atol=1e-6)


def test_a_models_patients_are_laid_out(cohort):
    study = rl.open_study(cohort, SETTINGS | {"folds": {"k": 4}})
    points = rl.umap(rl.cross_validate(study, in_a_cell()))
    assert len(points) == 8 and points["separation_all"][0] > 0.5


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


def test_seeds_repeat_the_training_on_the_same_folds(study):
    once, thrice = (rl.cross_validate(study, in_a_cell(), seeds=n) for n in (1, 3))
    by_seed = thrice.predictions.groupby("seed")
    first = by_seed.get_group(0).drop(columns="seed")
    pd.testing.assert_frame_equal(first, once.predictions)
    assert by_seed["p_ill"].mean().nunique() == 3
    assert by_seed["fold"].agg(tuple).nunique() == 1
    alone = [rl.cross_validate(study, in_a_cell(), seeds=[n]).scores["value"] for n in range(3)]
    np.testing.assert_allclose(thrice.scores["value"], np.mean(alone, 0))


def test_a_model_that_asks_for_tokens_is_audited_with_swapped_reports(cohort, tiny_clip):
    class Reader(rl.Model):
        def __init__(self, features, outputs, tokens):
            super().__init__()
            self.score = torch.nn.Linear(tokens, outputs)

        def forward(self, batch):
            return self.score(batch.tokens.sum(1) / batch.token_mask.sum(1, keepdim=True))

    table = pd.read_csv(cohort["table"])
    words = table["label"].map({"ill": "bizarre", "well": "bland"})
    table.assign(text="Microscopic description: The nuclei are " + words).to_csv("r.csv")
    settings = SETTINGS | {"encoder": {"text": str(tiny_clip)}}
    study = rl.open_study(cohort | {"reports": "r.csv"}, settings)
    assert "bizarre" in study.bag("p001").prompt and study.bag("p001").tokens.shape[1] == 12
    result = rl.cross_validate(study, Reader)
    audit = rl.audit(result).query("model == 'Reader' and metric == 'auc_difference'")
    parts = audit.set_index("check")["value"]
    assert (parts["from_image"], parts["from_content"]) == pytest.approx((0, 0.5), abs=0.02)
    with pytest.raises(rl.RecapError, match="gives no attention"):
        result.attention("p001")
    report = "Microscopic description: The nuclei are bizarre"
    assert result.predict("features/p000.h5", report)["predicted"].item() == "ill"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scores.amax(1),", "scores,", r"logits of shape \[1, 3, 2\].*here \[1, 2\]"),
        ("scores.amax(2)", "scores", r"attention of shape.*\[bags, patches\]"),
        ("scores.amax(1)", "scores.mean(1)", "NaN or infinite logits.*batch.mask"),
        ("scores.amax(1)", "(0 * scores.amax(1)).sqrt()", "gradients.*score.weight"),
        ("scores.amax(1)", "scores.amax(1).detach()", "cannot learn"),
        ("rl.Output(scores.amax(1), attention=scores.amax(2))", "scores, scores", "a tuple"),
        ("batch.features)", "batch.tokens)", 'reads = \\("patches", "tokens"\\)'),
        ("scores.amax(1)", "scores.amax(1).squeeze()", r"logits of shape \[2\]"),
        ("self.score", "self.patch_scale", "sets self.patch_scale"),
        ("outputs: int)", "outputs: int, depth)", "needs depth"),
        ("(rl.Model)", "(torch.nn.Module)", "subclass of recap_lib.Model"),
    ],
)
def test_a_broken_model_is_told_so_at_its_first_step(study, old, new, message):
    with pytest.raises(rl.RecapError, match=message):
        rl.cross_validate(study, in_a_cell(SOURCE.replace(old, new)))


def test_a_model_that_forgets_the_mask_is_warned(study, capsys):
    assert rl.cross_validate(study, in_a_cell()).notes == []
    unmasked = SOURCE.replace("scores.amax(1)", "self.score(batch.features).mean(1)")
    rl.cross_validate(study, in_a_cell(unmasked))
    assert capsys.readouterr().out.count("other logits in a batch than alone") == 1


def test_a_value_changed_after_training_is_warned_of_and_spoils_no_stored_fit(study):
    model = in_a_cell("SIGN = 1" + SOURCE.replace("Output(", "Output(SIGN * "))
    first, namespace = rl.cross_validate(study, model), model.forward.__globals__
    namespace["SIGN"] = 0
    with pytest.warns(UserWarning, match="has changed since it was cross-validated"):
        rl.audit(first)
    namespace["SIGN"] = 1
    audit = rl.audit(first).set_index(["check", "model", "metric"])["value"]
    assert audit["folds_by_hospital", "MaxPool", "auc"] > 0.9


def test_a_bag_changed_in_place_is_predicted_as_changed_and_changes_no_other(study):
    result, bag = rl.cross_validate(study, "linear"), study.bag("p001")
    bag.features[:, 0] = 100
    assert result.predict_bag(bag)["ill"] < 0.5 < result.predict_bag(study.bag("p001"))["ill"]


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


def test_a_model_is_never_shown_the_targets_that_it_is_scored_on(study):
    seen = set()

    def record(module, batch):
        seen.add((module.training, batch.target is not None))

    model = in_a_cell(
        SOURCE.replace("        scores = ", "        self.record(batch)\n        scores = ")
    )
    model.record = record
    rl.cross_validate(study, model)
    assert seen == {(True, True), (False, False)}


def test_a_wrong_id_or_name_gets_the_nearest_right_ones(study):
    result = rl.cross_validate(study, "linear")
    for call, nearest in (
        (lambda: study.bag("P031"), "p031"),
        (lambda: result.evidence("p31"), "p031"),
        (lambda: result.model(7), r"\[0, 1\]"),
        (lambda: rl.cross_validate(study, "ABMIL"), "'abmil'"),
        (lambda: result.predict("features/p31.h5"), "p031.h5"),
    ):
        with pytest.raises(rl.RecapError, match=nearest):
            call()


def test_objects_describe_themselves_and_users_text_stays_text(cohort):
    table = pd.read_csv(cohort["table"])
    table.replace("ill", "<b>").to_csv(cohort["table"])
    study = rl.open_study(cohort, SETTINGS)
    run = rl.cross_validate(study, "linear").save("kept")
    assert "32 (16 well, 16 <b>)" in repr(study) and "features: [3, 4]" in repr(study.bag("p000"))
    for described in (study, study.task, run):
        assert "&lt;b&gt;" in described._repr_html_() and "<b>" not in described._repr_html_()


def test_a_class_in_the_study_folder_is_read_afresh_and_imported_only_when_named(cohort, here):
    def scores():
        train = SETTINGS["train"] | {"models": ["mean", "my_models.MaxPool"]}
        study = rl.open_study(cohort, SETTINGS | {"train": train})
        rl.publish(study, "05_train")
        return steps.predictions(study).query("model == 'my_models.MaxPool'")["p_ill"]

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
    assert "never imports code" in steps.prediction_warnings(study)[0]
    assert not (here / "imported").exists()

    named = rl.open_prediction(new[0], new[1] | {"train": {"models": "my_models.MaxPool"}})
    assert {*steps.ensemble(named)["model"]} == {"mean", "my_models.MaxPool"}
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
