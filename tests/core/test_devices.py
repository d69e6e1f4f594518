"""The choice of device, on mocks of other machines. No GPU is needed."""

import os
import threading

import numpy as np
import pytest
import torch
from making import QUICK, write_feature_cohort

import recap_lib as rl
from recap_lib.core import devices
from recap_lib.core.errors import RecapError
from recap_lib.mil import checks, training
from recap_lib.mil.baselines import Abmil
from recap_lib.params import Fit, Recap
from recap_lib.tasks.subtype import Subtype

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]  # as torch 2.13.0 lists them
V100, A100, L4, B200 = (7, 0), (8, 0), (8, 9), (10, 0)
BAGS = [rl.Bag.of(np.full((3, 4), i % 2 + i / 9), target=i % 2) for i in range(8)]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def forget():
        devices.best_device.cache_clear()
        devices.device_in_use.cache_clear()

    def having(*cards, driver=580, cuda="13.0", built=CUDA_13, mps=False, **environment):
        starts = bool(cards and cuda) and driver >= 580 and not environment.pop("broken", False)
        monkeypatch.setattr(torch, "__version__", "2.13.0+any")
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))  # NVML counts them
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda card: cards[card])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: f"card {device.index}")
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        if cards:
            (tmp_path / "nvidia-smi").write_text(
                f'#!/bin/sh\ncase "$1" in *driver*) echo "Tesla, {driver}.54.03";; '
                f"*) echo {cards[0][0]}.{cards[0][1]};; esac\n"
            )
            (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path if cards else tmp_path / "nothing"))
        for name in ("RECAP_DEVICE", "CUDA_VISIBLE_DEVICES"):
            monkeypatch.setenv(name, environment.get(name, ""))
            if name not in environment:
                monkeypatch.delenv(name)
        forget()
        return devices.best_device().type, devices.gpus()

    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(0)
    yield having
    torch.set_deterministic_debug_mode(mode)
    forget()


def test_the_device_is_chosen_in_order_unless_it_is_named(machine):
    assert machine(A100, L4, mps=True) == ("cuda", ["0", "1"])
    assert devices.device_in_use() == "the GPU (card 0)."
    assert machine(A100, L4, CUDA_VISIBLE_DEVICES="5,GPU-7") == ("cuda", ["5", "GPU-7"])
    assert machine(mps=True) == ("mps", [""])
    assert machine() == ("cpu", [])
    assert devices.device_in_use() == f"the CPU ({devices.describe_processor()})."
    with pytest.raises(RecapError, match="torch finds only cpu"):
        machine(RECAP_DEVICE="cuda")


def test_a_gpu_is_held_to_repeatable_sums_and_the_cpu_is_left_alone(machine):
    machine()
    assert not torch.are_deterministic_algorithms_enabled()
    machine(A100)
    assert torch.are_deterministic_algorithms_enabled()
    assert torch.is_deterministic_algorithms_warn_only_enabled()  # a user's own layers still run


def test_naming_the_cpu_hides_the_gpu_from_torchs_optimisers(machine):
    assert machine(A100, RECAP_DEVICE="CPU", CUDA_VISIBLE_DEVICES="3") == ("cpu", [])
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "" and "GPU" not in devices.device_in_use()


def test_only_cards_that_the_build_has_code_for_are_used(machine):
    assert machine(V100, L4) == ("cuda", ["1"])
    assert devices.device_in_use() == "the GPU (card 1)."
    assert machine(A100, built=["sm_86"]) == machine(B200, built=["sm_90a"]) == ("cpu", [])
    assert machine(B200, built=["sm_90", "compute_90"]) == ("cuda", ["0"])


CU126 = "pip install torch==2.13.0+cu126 --index-url https://download.pytorch.org/whl/cu126"


@pytest.mark.parametrize(
    ("card", "state", "cause", "remedy"),
    [
        (V100, {}, "no code for compute capability 7.0", CU126),
        (A100, {"driver": 535}, "driver is 535, and this build of torch (CUDA 13.0) needs", CU126),
        (A100, {"driver": 470}, "driver is 470", "Update the driver to 525"),
        (B200, {"driver": 570}, "driver is 570", "Update the driver to 580"),
        (A100, {"cuda": None}, "for the CPU alone", CU126),
        (B200, {"cuda": None}, "for the CPU alone", "torch==2.13.0+cu130"),
        (A100, {"broken": True}, "CUDA does not start", "was given the GPU"),
    ],
)
def test_an_unusable_gpu_is_explained(machine, card, state, cause, remedy):
    assert machine(card, **state) == ("cpu", [])
    line = devices.device_in_use()
    assert line.startswith("the CPU") and "The GPU (Tesla) is not used" in line
    assert cause in line and remedy in line
    with pytest.raises(RecapError) as refusal:
        machine(card, **state, RECAP_DEVICE="cuda")
    assert cause in str(refusal.value)


def test_training_on_the_cpu_never_starts_cuda(machine, monkeypatch):
    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    machine(A100, driver=535)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", start)
    state, task = torch.get_rng_state(), Subtype(["a", "b"])
    fitted = training.train(Abmil, task, BAGS, BAGS, Fit(**QUICK), Recap(), seed=0)
    assert fitted.predict(BAGS).argmax(1).tolist() == [0, 1] * 4
    assert checks.check_alone(fitted.network, BAGS, 2) == []
    assert torch.equal(state, torch.get_rng_state())


def test_only_the_callers_thread_makes_tensors_on_the_device(monkeypatch):
    threads, move = set(), torch.Tensor.to

    def to(tensor, device):
        if str(device) == "meta":
            threads.add(threading.current_thread())
        return move(tensor, device)

    monkeypatch.setattr(torch.Tensor, "to", to)
    with_tokens = [rl.Bag.of(np.ones((3, 4)), 1, np.ones((2, 5)))] * 2
    batches = list(training._read_ahead([with_tokens] * 3, "meta", targets=True))
    assert threads == {threading.current_thread()} and len(batches) == 3
    last = batches[-1]
    rows = [vars(ragged).values() for ragged in (last.patches, last.token_rows)]
    tensors = [t for t in (*rows[0], *rows[1], last.target, last.labels) if torch.is_tensor(t)]
    assert [tensor.is_meta for tensor in tensors] == [True] * 8


def test_training_and_prediction_print_the_device(machine, here, capsys):
    machine(A100, driver=535)
    study = rl.open_study(write_feature_cohort(here), {"folds": {"k": 2}, "train": QUICK})
    result = rl.cross_validate(study, "abmil")
    assert f"Training (model, fold) pairs on {devices.device_in_use()}" in capsys.readouterr().out
    result.predict("features/000.1.h5")
    assert f"Predicting on {devices.device_in_use()}" in capsys.readouterr().out
