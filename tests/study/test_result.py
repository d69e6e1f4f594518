"""A user's own model, through the public interface."""

import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
from user_model import SETTINGS, SOURCE, in_a_cell

import recap_lib as rl


@pytest.mark.parametrize("task", ["subtype", "survival"])
def test_a_model_from_a_cell_gets_everything_for_every_task(cohort, task):
    study, model = rl.open_study(cohort | {"task": task}, SETTINGS), in_a_cell()
    mine, abmil = rl.cross_validate(study, model), rl.cross_validate(study, "abmil")
    assert not study.folder.exists()
    metric, column = ("auc", "ill") if task == "subtype" else ("c_index", "risk")
    value = mine.scores.set_index("metric").at[metric, "value"]
    assert value > 0.9 and f"{value:.3f}" in repr(mine)
    assert list(mine.predictions) == list(pipeline.training(study).predictions)
    assert list(mine.scores) == list(pipeline.training(study).scores)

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


def test_a_bag_changed_in_place_is_predicted_as_changed_and_changes_no_other(study):
    result, bag = rl.cross_validate(study, "linear"), study.bag("p001")
    bag.features[:, 0] = 100
    assert result.predict_bag(bag)["ill"] < 0.5 < result.predict_bag(study.bag("p001"))["ill"]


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
