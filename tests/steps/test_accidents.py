"""A full disk, a read-only folder and a damaged store, and the run after each."""

import errno
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pipeline
import pytest
import safetensors.numpy
import yaml
from commands import run
from making import QUICK, read_csv, stored, tissue_image, write_feature_cohort, write_slide
from matplotlib.figure import Figure

import recap_lib as rl
from recap_lib.cli import main
from recap_lib.core.files import atomic, atomic_folder
from recap_lib.core.store import create_h5, is_stored, save_json, save_tensors

SETTINGS = {"train": QUICK | {"models": ["linear", "mean"]}, "folds": {"k": 2}}
NOISE = np.random.default_rng(0).random((200, 200))
DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: np.random.default_rng(0).bytes(len(content)),
    "zeros": lambda content: bytes(len(content)),
}


@contextmanager
def room_for(size):
    """The system then refuses a longer file, as a full disk does, whoever the user is."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def refusal(code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    return refuse


@pytest.mark.parametrize(
    "write",
    [
        lambda path: safetensors.numpy.save_file({"a": NOISE}, path),
        lambda path: Figure().savefig(path, format="pdf"),
        lambda path: Figure().savefig(path, format="png"),
        lambda path: pd.DataFrame(NOISE).to_csv(path),
    ],
)
@pytest.mark.parametrize("whole", [atomic, atomic_folder])
def test_any_librarys_failed_write_names_the_folder_and_leaves_nothing(here, whole, write):
    message = f"Cannot write to {re.escape(str(here))}: .*Free some space"
    with pytest.raises(rl.RecapError, match=message), room_for(500), whole(here / "a") as path:
        write(path / "b" if path.is_dir() else path)
    assert not [*here.iterdir()]


def test_hdf5_survives_a_write_that_fails_at_any_point(here):
    """In a process of its own, since HDF5 can crash as late as the exit."""
    script = """
import pathlib, resource, numpy as np
from recap_lib.core.errors import RecapError
from recap_lib.core.store import create_h5
for room in (0, 100, 3000, 9000, 500_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        with create_h5(pathlib.Path("a.h5")) as file:
            file.create_dataset("small", data=np.ones(500)).attrs["encoder"] = "a"
            file.create_dataset("chunked", data=np.ones((512, 512)), chunks=(256, 512))
    except RecapError as error:
        print(error)
"""
    log = run(here, sys.executable, "-c", script)
    assert log.count("Free some space") == 5 and "Traceback" not in log and not [*here.iterdir()]


@pytest.mark.parametrize("call", ["mkdir", "write_text", "replace"])
@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        (errno.ENOSPC, "Free some space"),
        (errno.EDQUOT, "Free some space"),
        (errno.EROFS, "Get write access"),
        (errno.EACCES, "Get write access"),
    ],
)
def test_each_refusal_has_its_remedy(here, monkeypatch, call, code, remedy):
    study = rl.open_study(write_feature_cohort(here, 4))
    monkeypatch.setattr(Path, call, refusal(code))
    with pytest.raises(rl.RecapError, match=f"Cannot write to .*runs.*{remedy}"):
        pipeline.features(study)


def test_an_input_that_may_not_be_read_is_not_blamed_on_the_output(here):
    with pytest.raises(PermissionError), atomic(here / "runs/a"):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(here / "slide.svs"))


@pytest.mark.parametrize("code", [errno.EPERM, errno.EACCES])
def test_where_links_are_refused_files_are_copied(here, monkeypatch, code):
    monkeypatch.setattr(Path, "symlink_to", refusal(code))
    pipeline.features(study := rl.open_study(write_feature_cohort(here, 4)))
    assert [file.is_symlink() for file in study.folder.glob("features/*.h5")] == [False] * 4


@pytest.mark.parametrize("step", [pipeline.grids, pipeline.features])
def test_a_full_disk_fails_no_slide(here, tiny_clip, monkeypatch, capsys, step):
    monkeypatch.setattr("torch.onnx.export", None)  # eager torch is quicker for so few patches
    write_slide(here / "s/a.svs", tissue_image())
    (here / "t.csv").write_text("slide_id,case_id\na,1\n")
    given = {"name": "n", "table": "t.csv", "slides": "s"}, {"encoder": {"image": str(tiny_clip)}}
    study = rl.open_study(*given)
    if step is pipeline.features:
        pipeline.grids(study)
    with pytest.raises(rl.RecapError, match=r"Cannot write to .*_store") as caught, room_for(1000):
        step(study)
    assert caught.type is rl.RecapError and not [*here.rglob("*.partial")]
    assert step(rl.open_study(*given)).table[["status", "patches"]].to_numpy().tolist() == [
        ["ok", 8]
    ]


@pytest.mark.parametrize(
    ("call", "code"),
    [("pathlib.Path.unlink", errno.EROFS), ("papermill.execute_notebook", errno.EDQUOT)],
)
def test_the_command_names_the_folder_that_it_cannot_write(here, monkeypatch, capsys, call, code):
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": write_feature_cohort(here, 20)}))
    monkeypatch.setattr(call, refusal(code))
    assert main(["run", "p.yaml", "cohort"]) == 1
    assert capsys.readouterr().err.startswith(f"recap: Cannot write to {here / 'runs'}")


@pytest.mark.parametrize("damage", DAMAGE)
def test_one_run_mends_a_store_whose_every_file_is_damaged(here, tiny_clip, capsys, damage):
    cohort = write_feature_cohort(here, 12)
    settings = SETTINGS | {"encoder": {"text": str(tiny_clip)}}

    def everything():
        pipeline.tokens(study := rl.open_study(cohort, settings))
        pipeline.training(study)
        return read_csv(study.folder / "predictions.csv")

    expected, kinds = everything(), ("features", "fits", "tokens", "prompts")
    names = [name for kind in kinds for name in stored(here, kind)]
    for file in [*here.glob("runs/_store/*/*/*"), *here.glob("runs/study/sections/*/*.json")]:
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    pd.testing.assert_frame_equal(everything(), expected)
    assert sorted(name for kind in kinds for name in stored(here, kind)) == sorted(names)
    log = capsys.readouterr().out
    assert all(
        log.count(f"{name} is damaged, so its step computes it again") == 1 for name in names
    )


@pytest.mark.parametrize("suffix", ["h5", "jpg", "geojson"])
def test_any_damaged_file_of_a_segmentation_is_made_again(here, suffix):
    write_slide(here / "s/a.svs", tissue_image())
    (here / "t.csv").write_text("slide_id,case_id\na,1\n")
    cohort = {"name": "n", "table": "t.csv", "slides": "s"}
    pipeline.grids(rl.open_study(cohort))
    (file,) = here.glob(f"runs/_store/tissue/*/*.{suffix}")
    file.write_bytes((whole := file.read_bytes())[:-9])
    pipeline.grids(rl.open_study(cohort))
    assert file.read_bytes() == whole


def test_a_folder_with_a_damaged_file_is_set_aside_and_not_deleted(here):
    save_tensors(here / "result/model.safetensors", {"a": NOISE}, {})
    save_json(here / "result/training.json", {})
    assert is_stored(here / "result")
    (here / "result/training.json").write_text("{")
    assert not is_stored(here / "result") and len([*here.glob(".*.damaged/model.*")]) == 1


def test_a_failing_disk_is_not_taken_for_damage(here, monkeypatch):
    with create_h5(here / "_store/a.h5"):
        pass
    monkeypatch.setattr("hashlib.file_digest", refusal(errno.EIO))
    with pytest.raises(rl.RecapError, match="Check the disk"):
        is_stored(here / "_store/a.h5")
    assert (here / "_store/a.h5").exists()


def test_a_runs_damaged_models_are_listed_at_once_and_training_mends_them(here):
    cohort = write_feature_cohort(here, 12)
    pipeline.training(study := rl.open_study(cohort, SETTINGS))
    (study.folder / "models/linear_fold0.safetensors").write_text("")
    (study.folder / "models/mean_fold1.safetensors").resolve().unlink()
    with pytest.raises(
        rl.RecapError, match=r"linear_fold0\.safetensors, mean_fold1\.safetensors\."
    ):
        rl.load_run(study.folder)
    pipeline.training(rl.open_study(cohort, SETTINGS))
    predicted = rl.load_run(study.folder).predict("features/000.1.h5")
    assert predicted["predicted"].tolist() == ["a1", "a1"]
