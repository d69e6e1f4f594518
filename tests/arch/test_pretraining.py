"""Pre-training: gradients, resuming, early stopping, and what each method is given."""

import pytest
import torch
from captioned import checked

from recap_lib.arch.models import training
from recap_lib.arch.models.batches import Loader, mix
from recap_lib.arch.models.methods import build, load_model
from recap_lib.arch.steps.pretraining import encoders
from recap_lib.arch.steps.trainer import pretrain_and_store, trainer


def test_accumulated_gradients_equal_those_of_one_large_batch(caption_study):
    model = build(caption_study()[trainer].plan("mtl_mic").spec, 0).eval()
    model.train = lambda *_: model  # batch norm alone depends on how a batch is divided
    loader, batches = Loader(32), [task.data.having("train")[:6] for task in model.tasks]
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
    job = caption_study(seed=5, pretrain={"steps": 5, "batch_images": 4})[trainer].plan("mtl_mic")
    uninterrupted = build(job.spec, job.seed)
    training.pretrain(uninterrupted, *job.training, job.seed)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    accumulate, calls = training.accumulate, iter(range(99))

    def stopping(*args):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return accumulate(*args)

    monkeypatch.setattr(training, "accumulate", stopping)
    with pytest.raises(KeyboardInterrupt):
        pretrain_and_store(job)
    assert job.checkpoint.exists() and not job.folder.exists()
    pretrain_and_store(job)
    assert "Resuming at step 3" in capsys.readouterr().out and not job.checkpoint.exists()
    torch.testing.assert_close(
        load_model(job.spec, job.folder).state_dict(), uninterrupted.state_dict(), atol=0, rtol=0
    )


def test_patience_stops_training_and_keeps_the_best_check(caption_study, monkeypatch):
    job = caption_study(pretrain={"steps": 99, "validate_every": 1, "patience": 3})[trainer].plan(
        "mic"
    )
    model, weights, validation_losses = build(job.spec, 0), [], iter([5, 3, 4, 2, 2, 3, 3])

    def validate(model, *_):
        weights.append(model.encoder.conv1.weight.clone())
        return [next(validation_losses)]

    monkeypatch.setattr(training, "validate", validate)
    log = training.pretrain(model, *job.training, 0)
    assert (log.best_step, log.step) == (4, 7)
    assert torch.equal(model.encoder.conv1.weight, weights[3])


@pytest.mark.parametrize("native", [False, True])
def test_bfloat16_is_never_emulated(caption_study, monkeypatch, native):
    for module in ("arch.models.model", "arch.steps.pretraining"):
        monkeypatch.setattr(f"recap_lib.{module}.has_bfloat16", lambda: native)
    study = caption_study(network={"precision": "bf16"}, pretrain={"steps": 1})
    model = build(study[trainer].plan("mic").spec, 0)
    [(_, maps)] = model.look(model.tasks[0].data.examples[:1], Loader(32), 32)
    assert torch.equal(maps[0], maps[0].bfloat16().float()) == native
    warnings = study[encoders].warnings()
    assert any("no bfloat16" in message for message in warnings) != native


def test_the_evaluated_dataset_is_left_out_and_keys_follow_what_is_used(caption_study):
    study, other = caption_study(), caption_study(captioner={"width": 8})
    stroma = checked(study)["stroma"]
    for method in ("ss", "mtl", "mtl_mic"):
        tasks = build(study[trainer].plan(method, stroma).spec, 0).tasks
        used = {picture.file.parts[-3] for task in tasks for picture in task.data.pictures()}
        assert used - {"bags"} == {"architecture", "mixtures"}
    assert study[trainer].plan("mic", stroma).key == study[trainer].plan("mic").key
    same = [
        study[trainer].plan(method).key == other[trainer].plan(method).key
        for method in ("mtl", "mic")
    ]
    assert same == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ss", "mtl", "mic"])
def test_each_method_learns(caption_study, method):
    """benchmarks/arch_learning.py shows that what they learn is of use."""
    schedule = {"methods": [method], "steps": 30, "validate_every": 10, "learning_rate": 0.005}
    losses = caption_study(pretrain=schedule)[encoders].curves.groupby("step")["train"].sum()
    assert losses[30] < 0.9 * losses[10]


@pytest.mark.slow
def test_pretraining_runs_on_a_gpu(caption_study):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    job = caption_study(pretrain={"steps": 40, "validate_every": 10})[trainer].plan("mtl_mic")
    log = training.pretrain(model := build(job.spec, 0), *job.training, 0)
    assert model.encoder.conv1.weight.is_cuda
    assert log.history[-4]["train"] < log.history[0]["train"]
