"""Pre-training from the weights of another encoder."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from captioned import checked

import recap_lib as rl
from recap_lib.arch.models import training
from recap_lib.arch.models.methods import build, load_model
from recap_lib.arch.steps.datasets import generated
from recap_lib.arch.steps.pretraining import encoders
from recap_lib.arch.steps.trainer import trainer
from recap_lib.arch.steps.transfer import transfer_scores
from recap_lib.core.errors import RecapError
from recap_lib.encoders.image_models import load_image_model
from recap_lib.encoders.weights import read_weights

PIXELS = torch.from_numpy(np.random.default_rng(0).integers(256, size=(3, 80, 80, 3), dtype="u1"))


@pytest.fixture
def started(caption_study, imagenet):
    def open_study(pretrain=(), **start):
        start = {"encoder": str(imagenet), "frozen_steps": 3} | start
        return caption_study(start=start, pretrain=dict(pretrain))

    return open_study


def features(folder):
    model = load_image_model(folder)
    return model.network(model.preprocess(PIXELS))


def judged(monkeypatch, errors):
    """The error of each (step, share); any other is worse."""

    def judge(_, model, step):
        return [(s, errors.get((step, s), 9)) for s in model.start.settings.shares_at(step)]

    monkeypatch.setattr(training.Judge, "__call__", judge)


@pytest.mark.slow
def test_if_training_does_not_help_the_start_is_handed_back(started, imagenet, monkeypatch):
    judged(monkeypatch, {(3, 0): 1})
    study = started(rate=0.11)
    job = study[encoders].jobs["mic"]
    torch.testing.assert_close(features(job.folder), features(imagenet), atol=1e-5, rtol=1e-4)
    assert any("MIC did not improve on its start" in w for w in study[encoders].warnings())
    checks = study[encoders].start_checks
    assert checks[["step", "share", "chosen"]].to_numpy().tolist() == [
        [3, 0, True],
        *([step, share, False] for step in (4, 6) for share in (0.5, 1)),
    ]
    assert (
        study[transfer_scores].handed_back() == "Validation preferred the start in 1 of 1 for MIC."
    )


@pytest.mark.slow
def test_the_encoder_is_the_chosen_average_and_the_captioner_keeps_its_own(
    started, imagenet, monkeypatch
):
    judged(monkeypatch, {(3, 0): 2, (4, 0.25): 1})
    study = started(shares=[0.25, 1])
    job = study[encoders].jobs["mic"]
    start, saved = (read_weights(folder)["conv1.weight"] for folder in (imagenet, job.folder))
    trained = load_model(job.spec, job.folder).encoder.conv1.weight
    assert not torch.equal(trained, start)
    torch.testing.assert_close(saved, 0.75 * start + 0.25 * trained, atol=1e-7, rtol=0)
    assert load_image_model(job.folder).preprocess.resize_px == 64
    assert not any("its start" in warning for warning in study[encoders].warnings())


@pytest.mark.parametrize("freeze_norms", [True, False])
def test_the_encoder_waits_and_then_moves_at_its_own_rate(started, monkeypatch, freeze_norms):
    job = started({"steps": 4}, rate=0.01, freeze_norms=freeze_norms)[trainer].plan("mic")
    model, states = build(job.spec, 0), []
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}

    def validate(model, *_):
        states.append({n: (t - before[n]).abs().max() for n, t in model.state_dict().items()})
        return [1]

    monkeypatch.setattr(training, "validate", validate)
    judged(monkeypatch, {})
    training.pretrain(model, *job.training, 0)
    warmed, moved = states
    assert not any(change for name, change in warmed.items() if name.startswith("encoder"))
    assert warmed["heads.0.head.bias"] > 0.002
    assert moved["encoder.conv1.weight"] == pytest.approx(1e-5, rel=0.01)  # Adam's first step
    assert (moved["encoder.bn1.running_mean"] == 0) == freeze_norms


def test_the_judge_reads_no_test_image_and_only_the_set_that_was_left_out(started, monkeypatch):
    study = started()
    job = study[trainer].plan("mtl_mic", checked(study)["stroma"])
    (data,) = job.spec.start.judges
    assert data.name == "stroma" and "stroma" not in [other.name for other in job.spec.classes]
    model, seen = build(job.spec, 0), set()
    look = type(model).look

    def noting(self, examples, *args):
        seen.update(example.role for example in examples)
        return look(self, examples, *args)

    monkeypatch.setattr(type(model), "look", noting)
    [(share, error)] = training.Judge(job.spec.start)(model, 3)
    assert share == 0 and seen == {"train", "validation"}
    labels = np.random.default_rng(0).permutation([patch.labels for patch in data.examples])
    shuffled = data.holding(
        replace(patch, labels=tuple(label))
        for patch, label in zip(data.examples, labels, strict=True)
    )
    assert error < training.probe_error(model, shuffled, training.Loader(64))


def test_an_image_that_another_set_tests_on_judges_nothing(caption_study, imagenet, here):
    stroma = caption_study()[generated] / "stroma"
    patches = checked(caption_study())["stroma"].data.examples
    rows = [f"{patch.pictures[0]},{patch.labels[0]}" for patch in patches[1:]]
    (here / "labels.csv").write_text("\n".join(["image,label", *rows]))
    cohort = {"name": "c", "task": "captioning", "classes": {"a": str(stroma), "b": "labels.csv"}}
    study = rl.open_caption_study(cohort, {"start": {"encoder": str(imagenet)}})
    tested = {p.pictures for d in checked(study).evaluated() for p in d.data.having("test")}
    judges = study[trainer].plan("mtl").spec.start.judges
    judging = {patch.pictures for data in judges for patch in data.examples}
    assert judging == {patch.pictures for patch in patches} - tested


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_encoder(started, monkeypatch):
    job = started(rate=0.2)[trainer].plan("mic")
    judged(monkeypatch, {(6, 1): 1})
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    whole, saved = build(job.spec, 0), []

    def save(arrays, record):
        saved.append(({name: array.copy() for name, array in arrays.items()}, record))

    training.pretrain(whole, *job.training, 0, save=save)
    for checkpoint in (saved[1], saved[3]):  # in the warm-up, and after it
        training.pretrain(resumed := build(job.spec, 0), *job.training, 0, checkpoint)
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


@pytest.mark.slow
def test_an_earlier_runs_encoder_is_a_start_and_seeds_are_averaged(caption_study, started):
    earlier = caption_study()[encoders].jobs["mic"].folder
    study = started({"seeds": 2}, encoder=str(earlier))
    scores, grid = study[transfer_scores].scores, study[transfer_scores].grid.query("hidden == 0")
    assert [*scores["method"].unique()] == ["I-L", "I-L-O", "I-B", "Start", "MIC"]
    by_seed = grid.query("features == 'MIC'").groupby("dataset", sort=False)["accuracy"]
    ours = scores.query("method == 'MIC' and metric == 'accuracy'")
    assert by_seed.size().tolist() == [2, 2, 2]
    np.testing.assert_allclose(ours["value"], by_seed.mean(), atol=1e-6)
    np.testing.assert_allclose(ours["seed_sd"], by_seed.std(), atol=1e-6)
    gain = scores.query("method == 'MIC' and metric == 'difference'")["value"].mean()
    (name, cell), (last, _) = study[transfer_scores].mean_gains().to_numpy()
    assert last == "MIC minus Start"
    assert name == "MIC minus I-L" and cell.startswith(f"{100 * gain:+.1f} ± ")


@pytest.mark.slow
def test_without_patch_sets_the_loss_chooses_and_the_notebook_says_so(
    caption_study, imagenet, tmp_path
):
    bags = caption_study()[generated] / "bags"
    cohort = {"name": "c", "task": "captioning", "captions": {"bags": str(bags)}}
    settings = caption_study().settings.model_dump() | {"output": str(tmp_path)}
    settings["start"] = {"encoder": str(imagenet), "frozen_steps": 3}
    study = rl.open_caption_study(cohort, settings)
    assert any("the caption loss chose its" in warning for warning in study[encoders].warnings())
    curves = study[encoders].curves
    assert curves["validation"].idxmin() == curves["chosen"].idxmax()


@pytest.mark.slow
def test_a_start_that_cannot_serve_is_refused(started, caption_study, imagenet, tiny_clip):
    with pytest.raises(RecapError, match="frozen for all 6 steps"):
        started(frozen_steps=6)
    with pytest.raises(RecapError, match="not a ResNet-18"):
        encoders(started(encoder=str(tiny_clip)))
    study = caption_study()
    encoders(study)
    with pytest.raises(RecapError, match="would replace"):
        encoders(started(encoder=str(study.folder / "encoders/mic")))
    with pytest.raises(RecapError, match="Set that to 4"):
        encoders(
            caption_study(
                start={"encoder": str(imagenet), "frozen_steps": 3}, network={"channels": 16}
            )
        )


def test_settings_of_a_start_change_no_key_of_training_from_scratch(caption_study, started):
    plain, other = caption_study(), caption_study(start={"rate": 0.5}, pretrain={"seeds": 3})
    assert plain[trainer].plan("mic").key == other[trainer].plan("mic").key
    keys = {started(rate=rate)[trainer].plan("mic").key for rate in (0.1, 0.2)}
    assert len(keys) == 2
