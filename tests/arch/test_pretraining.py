"""Pre-training: gradients, resuming, early stopping, and what each method is given."""

import pytest
import torch

from recap_lib import arch
from recap_lib.arch import pretraining
from recap_lib.captioning import training
from recap_lib.captioning.batches import Loader, mix
from recap_lib.captioning.methods import build, load_model
from recap_lib.core.store import load_json


@pytest.mark.slow
def test_accumulated_gradients_equal_those_of_one_large_batch(caption_study):
    model = build(pretraining.plan(caption_study(), "mtl_mic").recipe, 0).eval()
    model.train = lambda *_: model  # batch norm alone depends on how a batch is divided
    loader, batches = Loader(64), [task.data.having("train")[:6] for task in model.tasks]
    gradients = []
    for parts in (mix(batches), [batches]):
        model.zero_grad()
        step = [(part, [loader(batch) if batch else None for batch in part]) for part in parts]
        training.accumulate(model, step)
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]))
    assert len(mix(batches)) == 4
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_weights(caption_study, monkeypatch, capsys):
    schedule = {"steps": 6, "validate_every": 2, "batch_images": 8}
    job = pretraining.plan(caption_study(pretrain=schedule, captioner={"width": 16}), "mtl_mic")
    uninterrupted = build(job.recipe, job.seed)
    training.pretrain(uninterrupted, *job.training, job.seed)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    accumulate, calls = training.accumulate, iter(range(99))

    def stopping(*args):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return accumulate(*args)

    monkeypatch.setattr(training, "accumulate", stopping)
    with pytest.raises(KeyboardInterrupt):
        pretraining.pretrain_and_store(job)
    assert job.checkpoint.exists() and not job.folder.exists()
    pretraining.pretrain_and_store(job)
    assert "Resuming at step 3" in capsys.readouterr().out and not job.checkpoint.exists()
    torch.testing.assert_close(
        load_model(job.recipe, job.folder).state_dict(), uninterrupted.state_dict(), atol=0, rtol=0
    )


def test_patience_stops_training_and_keeps_the_best_check(caption_study, monkeypatch):
    job = pretraining.plan(
        caption_study(pretrain={"validate_every": 1, "patience": 3, "batch_images": 4}), "mic"
    )
    model, weights, validation_losses = build(job.recipe, 0), [], iter([5, 3, 4, 2, 2, 3, 3])

    def validate(model, *_):
        weights.append(model.encoder.conv1.weight.clone())
        return [next(validation_losses)]

    monkeypatch.setattr(training, "validate", validate)
    record = training.pretrain(model, *job.training, 0)
    assert (record.best_step, record.step) == (4, 7)
    assert torch.equal(model.encoder.conv1.weight, weights[3])


@pytest.mark.parametrize("native", [False, True])
def test_bfloat16_is_never_emulated(caption_study, monkeypatch, native):
    for module in ("captioning.model", "arch.pretraining"):
        monkeypatch.setattr(f"recap_lib.{module}.has_bfloat16", lambda: native)
    study = caption_study(
        network={"image_px": 32, "channels": 4, "precision": "bf16"},
        pretrain={"methods": ["mic"], "steps": 1},
    )
    model = build(pretraining.plan(study, "mic").recipe, 0)
    [(_, maps)] = model.look(model.tasks[0].data.examples[:1], Loader(32), 32)
    assert torch.equal(maps[0], maps[0].bfloat16().float()) == native
    warnings = pretraining.pretraining_warnings(study)
    assert any("no bfloat16" in message for message in warnings) != native


def test_the_evaluated_dataset_is_left_out_and_keys_follow_what_is_used(caption_study):
    study, other = caption_study(), caption_study(captioner={"width": 16})
    for method in ("ss", "mtl", "mtl_mic"):
        tasks = build(pretraining.plan(study, method, "stroma").recipe, 0).tasks
        used = {picture.file.parts[-3] for task in tasks for picture in task.data.pictures()}
        assert used - {"bags"} == {"architecture", "mixtures"}
    assert pretraining.plan(study, "mic", "stroma").key == pretraining.plan(study, "mic").key
    same = [
        pretraining.plan(study, method).key == pretraining.plan(other, method).key
        for method in ("mtl", "mic")
    ]
    assert same == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize(("method", "count"), [("ss", 500), ("mtl", 200)])
def test_the_baselines_learn(caption_study, method, count):
    study = caption_study(
        pretrain={"methods": [method], "steps": count, "batch_images": 16, "validate_every": 50}
    )
    job = arch.encoders(study)[method]
    untrained = sum(training.validate(build(job.recipe, 0), Loader(64), 16))
    assert load_json(job.folder / "training.json")["best_loss"] < 0.9 * untrained


@pytest.mark.slow
def test_pretraining_runs_on_a_gpu(caption_study):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    job = pretraining.plan(caption_study(pretrain={"steps": 40, "validate_every": 10}), "mtl_mic")
    record = training.pretrain(model := build(job.recipe, 0), *job.training, 0)
    assert model.encoder.conv1.weight.is_cuda
    assert record.history[-4]["train"] < record.history[0]["train"]
