"""Local workers, and a real Dask scheduler with two worker processes on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
import worker_tasks
from conftest import ROOT
from making import QUICK, stored, tissue_image, write_feature_cohort, write_slide

import recap_lib as rl
from recap_lib.core import parallel
from recap_lib.core.devices import device_in_use
from recap_lib.core.errors import RecapError
from recap_lib.core.parallel import cluster, run_all
from recap_lib.mil import training
from recap_lib.params import Compute

pytestmark = pytest.mark.slow

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SLIDES = 16


def test_each_gpu_gets_one_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "gpus", lambda: ["4", "6"])
    jobs = [partial(worker_tasks.meet, tmp_path, 2)] * 6
    placements = set(run_all(jobs, Compute(workers=5), "", tmp_path, on_gpu=True))
    assert sorted(gpu for _, gpu in placements) == ["4", "6"]
    monkeypatch.setattr(parallel, "gpus", lambda: ["4"])
    assert (
        run_all([os.getpid] * 2, Compute(workers=5), "", tmp_path, on_gpu=True) == [os.getpid()] * 2
    )


def test_a_dead_local_worker_is_explained(tmp_path):
    with pytest.raises(RecapError, match=r"smaller compute\.workers"):
        run_all([worker_tasks.die] * 2, Compute(workers=2), "", tmp_path)


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start(self, *words):
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
        environment = os.environ | {
            "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}",
            "OMP_NUM_THREADS": "1",
        }
        return subprocess.Popen(command, cwd=self.folder, env=environment)

    def add_worker(self, *options):
        words = "worker", self.address, "--no-nanny", "--nthreads", "2", *options
        self.workers.append(self.start(*words))

    def stop(self):
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    local_cluster = Cluster(tmp_path_factory.mktemp("dask"))
    local_cluster.add_worker()
    local_cluster.add_worker()
    yield local_cluster
    local_cluster.stop()


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_clip):
    """A function that takes one cohort from slides to predictions, and one that checks them."""
    folder = tmp_path_factory.mktemp("cohort")
    for i in range(SLIDES):
        image = tissue_image(2048, 2048, (0, 0, 2048, 1024 + 64 * i))
        write_slide(folder / f"s/{i}.svs", image[..., :: 1 - 2 * (i % 2)])
    rows = "".join(f"{i},{i},c{i % 2}\n" for i in range(SLIDES))
    (folder / "t.csv").write_text(f"slide_id,case_id,label\n{rows}")
    cohort = {"name": "study", "table": str(folder / "t.csv"), "slides": str(folder / "s")}
    train = {"models": ["mean", "abmil"], "steps": 30, "batch_size": 4, "width": 8, "dropout": 0.2}
    exports = folder / "serial/runs/_store/exports"

    def running(output, scheduler=None):
        if exports.exists():  # exporting again would only cost time
            shutil.copytree(exports, output / "runs/_store/exports", dirs_exist_ok=True)
        settings = {
            "output": str(output / "runs"),
            "encoder": {"image": str(tiny_clip)},
            "folds": {"k": 2},
            "train": train,
            "compute": {"scheduler": scheduler},
        }
        return pipeline.training(rl.open_study(cohort, settings)).predictions

    def equals_serial(output, predictions):
        pd.testing.assert_frame_equal(predictions, serial, check_exact=True)
        for i in range(SLIDES):
            name = f"runs/study/features/{i}.h5"
            with h5py.File(output / name) as ours, h5py.File(folder / "serial" / name) as theirs:
                np.testing.assert_array_equal(ours["features"], theirs["features"])
        for kind in ("tissue", "features", "fits"):
            assert stored(output, kind).keys() == stored(folder / "serial", kind).keys()

    serial = running(folder / "serial")
    return running, equals_serial


def test_two_runs_that_share_a_store_both_get_the_serial_results(dask, run, tmp_path):
    running, equals_serial = run
    with ThreadPoolExecutor(2) as pool:
        for predictions in list(pool.map(running, [tmp_path] * 2, [dask.address] * 2)):
            equals_serial(tmp_path, predictions)
    assert list(tmp_path.rglob("*.partial")) == []


def test_a_worker_killed_midway_loses_nothing(dask, run, tmp_path):
    running, equals_serial = run

    def midway():
        """Both workers are writing a slide, or if they never overlap, a third are done."""
        writing = list(tmp_path.glob("runs/_store/features/*/*.partial"))
        return len(writing) == 2 or len(stored(tmp_path, "features")) > SLIDES / 3

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(running, tmp_path, dask.address)
        wait_for(lambda: future.done() or midway())
        dask.workers[0].kill()
        assert len(stored(tmp_path, "features")) < SLIDES
        equals_serial(tmp_path, future.result())


def test_a_workers_error_arrives_and_a_stale_worker_is_refused(dask, tmp_path, monkeypatch):
    compute = Compute(scheduler=dask.address)
    with pytest.raises(RecapError, match=r"absent\.yaml"):
        run_all([partial(rl.open_study, "absent.yaml")], compute, "", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "make_folder", lambda path: None)
        with pytest.raises(RecapError, match="cannot see"):
            run_all([os.getpid], compute, "", tmp_path / "elsewhere")
    monkeypatch.setattr(cluster, "library_key", lambda: "other")
    with pytest.raises(RecapError, match="another version"):
        run_all([os.getpid], compute, "", tmp_path)


def test_the_workers_device_is_printed_once(dask, tmp_path, capsys):
    run_all([os.getpid] * 4, Compute(scheduler=dask.address), "Probing", tmp_path, on_gpu=True)
    assert capsys.readouterr().out.count(f"Probing on {device_in_use()}") == 1


def test_a_run_whose_workers_have_ended_says_so_stops_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "SECONDS_BETWEEN_CHECKS", 0.05)
    tasks = [partial(worker_tasks.outlast_walltime, tmp_path, number) for number in range(3)]
    ending = Cluster(tmp_path)
    patient = Compute(scheduler=ending.address, wait_minutes=None)
    try:
        ending.add_worker()
        assert run_all(tasks[:1], patient, "", tmp_path) == [0]
        capsys.readouterr()
        with pytest.raises(RecapError, match=r"no workers for 0\.01 minutes.*walltime.*run again"):
            run_all(tasks, Compute(scheduler=ending.address, wait_minutes=0.01), "", tmp_path)
        assert re.search(r"Waiting for workers.* of 3 tasks left", capsys.readouterr().out)
        ending.add_worker()
        assert run_all(tasks, patient, "", tmp_path) == [0, 1, 2]
    finally:
        ending.stop()


def test_a_run_whose_worker_is_paused_for_memory_stops_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SECONDS_BETWEEN_CHECKS", 0.05)
    full = Cluster(tmp_path)
    try:
        full.add_worker("--memory-limit", "10MB")
        patient = Compute(scheduler=full.address, wait_minutes=None)
        with cluster.connect(full.address, tmp_path) as connected:
            wait_for(lambda: connected._stall() == cluster.PAUSED)
        with pytest.raises(RecapError, match=r"paused worker.*1 of 1 tasks.*more memory"):
            run_all([int], Compute(scheduler=full.address, wait_minutes=0.01), "", tmp_path)
        full.add_worker()
        assert run_all([int], patient, "", tmp_path) == [0]
        hasty = Compute(scheduler=full.address, wait_minutes=0.05)  # a long task is no stall
        assert run_all([partial(time.sleep, 5)], hasty, "", tmp_path) == [None]
    finally:
        full.stop()


def test_a_full_gpu_is_explained_and_finished_fits_are_kept(here, monkeypatch):
    settings = {"train": QUICK | {"models": ["mean"]}, "folds": {"k": 3}}
    study, real = rl.open_study(write_feature_cohort(here), settings), training.build

    def build(*given):
        if stored(here, "fits"):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return real(*given)

    lineup = pipeline.lineup(study)  # the fits get their keys before the mock
    with monkeypatch.context() as patch:
        patch.setattr(training, "build", build)
        with pytest.raises(RecapError, match=r"mean ran out of GPU memory.*train\.patches"):
            assert lineup.results
    kept = stored(here, "fits")
    pipeline.training(study)
    assert len(kept) == 1 and kept.items() < stored(here, "fits").items()
    assert len(stored(here, "fits")) == 3


RECAP = """
import sys, worker_tasks
from functools import partial
from pathlib import Path
from recap_lib.core.parallel import run_all
from recap_lib.params import Compute

compute = Compute(scheduler=sys.argv[-1].partition("=")[2], wait_minutes=3)
assert compute.scheduler.startswith("tls://")
tasks = [partial(worker_tasks.outlast_walltime, Path.cwd(), number) for number in range(3)]
sys.exit(run_all(tasks, compute, "", Path.cwd()) != [0, 1, 2])
"""


def test_the_slurm_recipe_replaces_a_job_that_has_ended(here, monkeypatch):
    jobqueue = pytest.importorskip("dask_jobqueue", reason="the cluster extra is not installed")
    from dask import config

    programs = {
        "sbatch": '#!/bin/sh\necho >>jobs\nsh -c "$(cat "$1")" >>log 2>&1 &\necho $!\n',
        "scancel": "#!/bin/sh\n",  # a worker leaves when its scheduler closes
        "recap": f"#!{sys.executable}{RECAP}",
    }
    for name, script in programs.items():
        (here / name).write_text(script)
        (here / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(here), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}{os.pathsep}{ROOT / 'tests'}")

    def on_loopback(slurm=jobqueue.SLURMCluster, **options):
        scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        return slurm(**options | {"scheduler_options": scheduler, "worker_extra_args": LOOPBACK})

    monkeypatch.setattr(jobqueue, "SLURMCluster", on_loopback)
    page = (ROOT / "docs/performance.md").read_text()
    recipe = re.search(r"For Slurm:\s+```python\n(.*?)```", page, re.DOTALL)[1]
    with (
        config.set({"distributed.deploy.lost-worker-timeout": "100ms"}),
        pytest.raises(SystemExit) as ended,
    ):
        exec(recipe.replace("jobs=20", "jobs=1").replace("sleep(30)", "sleep(0.1)"), {})
    assert ended.value.code == 0 and len((here / "jobs").read_text()) == 2


def test_a_scheduler_that_dies_or_is_absent_is_explained(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    idle_cluster, printed = Cluster(tmp_path), []
    call = partial(run_all, [os.getpid], Compute(scheduler=idle_cluster.address), "", tmp_path)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(call)
        try:
            wait_for(
                lambda: printed.append(capsys.readouterr().out) or "Waiting for" in printed[-1]
            )
        finally:
            idle_cluster.stop()
        with pytest.raises(RecapError, match="has gone"):
            waiting.result()
    with pytest.raises(RecapError, match="No Dask scheduler answers"):
        call()
