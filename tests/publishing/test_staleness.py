"""After a change of input, every file of a run folder is current, gone, or marked."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from making import read_csv, write_feature_cohort
from recap_lib.publishing import housekeeping

from recap_lib import steps
from recap_lib.core.store import load_tensors

COHORT = {"name": "study", "table": "slides.csv", "features": "features", "annotations": "m.csv"}
TRAIN = {"models": ["linear", "abmil"], "steps": 2, "batch_size": 4, "width": 4}
RUN = Path("runs/study")


def write_bag(number, seed=0):
    """Every such file has the same size."""
    features = np.random.default_rng([number, seed]).normal(size=(4, 8))
    features[:, number % 2] += 1
    with h5py.File(f"features/{number:03d}.1.h5", "w") as file:
        file["features"], file["coords"] = features.astype("f4"), [[9 * x, 0] for x in range(4)]


def write_inputs(folder):
    write_feature_cohort(folder, 16)
    for number in range(16):
        write_bag(number)
    table = read_csv("slides.csv")
    table[["case_id"]].assign(fold=table.index // 2 % 2).to_csv("folds.csv", index=False)
    table[["slide_id"]].assign(x=1, y=1).to_csv("m.csv", index=False)
    return {"folds": {"file": "folds.csv"}, "train": TRAIN}


def edit_table(path, change):
    change(read_csv(path)).to_csv(path, index=False)


def edit_cell(path, row, column, change):
    table = read_csv(path)
    table.loc[row % len(table), column] = change(table.at[row % len(table), column])
    table.to_csv(path, index=False)


EDITS = {
    "features": lambda i, _: write_bag(i, seed=1),
    "folds": lambda i, _: edit_cell("folds.csv", i, "fold", lambda fold: 1 - fold),
    "label": lambda i, _: edit_cell("slides.csv", i, "label", {"a1": "b2", "b2": "a1"}.get),
    "patient": lambda i, _: edit_table("slides.csv", lambda table: table.drop(i % len(table))),
    "lost file": lambda i, _: Path(f"features/{i:03d}.1.h5").unlink(missing_ok=True),
    "marks": lambda i, _: edit_cell("m.csv", i, "x", lambda x: x % 27 + 9),
    "steps": lambda i, given: given.update(train=TRAIN | {"steps": 3 + i}),
    "models": lambda _, given: given.update(train=TRAIN | {"models": ["abmil"]}),
}


def cohort_step(study):
    page = steps.Section(study, "01_cohort", "Cohort")
    page.table(steps.folds(study), "folds", "")
    page.finish()


def train_step(study):
    page = steps.Section(study, "05_train", "Training")
    page.table(steps.scores(study), "scores", "")
    page.finish()


def heatmap_step(study):
    page = steps.Section(study, "10_heatmaps", "Heatmaps")
    page.table(steps.heatmap_scores(study), "marks", "")
    for case in steps.heatmap_cases(study):
        steps.export_heatmap(study, steps.heatmap(study, case))
    page.finish()


STEPS = (cohort_step, train_step, heatmap_step)


def run(chosen, given_settings):
    for step in chosen:
        step(steps.open_study(COHORT, given_settings))


def content(file):
    if file.suffix == ".h5":  # it may point into either copy of the study's features
        with h5py.File(file) as opened:
            return {name: array[()].tolist() for name, array in opened.items()}
    if file.suffix != ".safetensors":
        return file.read_bytes()
    tensors, details = load_tensors(file)  # the order of its header's fields varies
    return {name: array.tolist() for name, array in tensors.items()}, details


def contents(folder):
    """The run's results. The page and the records also hold times."""
    files = {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}
    records = ("sections/", "report.html", "provenance.json", "OUT_OF_DATE.txt")
    return {name: content(file) for name, file in files.items() if not name.startswith(records)}


def marked():
    marker = RUN / "OUT_OF_DATE.txt"
    lines = marker.read_text().splitlines() if marker.exists() else []
    assert bool(lines) == ("Out of date" in (RUN / "report.html").read_text())
    return {line.strip() for line in lines if line.startswith("  ")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("finished"))
        run(STEPS, given_settings := write_inputs(folder))
        assert marked() == set()
    return folder, given_settings


@pytest.mark.slow
@settings(max_examples=8, phases=[Phase.generate])
@given(
    edits=st.lists(st.tuples(st.sampled_from(list(EDITS)), st.integers(0, 15)), max_size=2),
    first=st.sampled_from(STEPS),
)
def test_rerunning_after_any_edit_gives_what_a_fresh_run_gives(
    finished, tmp_path_factory, edits, first
):
    folder, given_settings = tmp_path_factory.mktemp("edited") / "copy", dict(finished[1])
    shutil.copytree(finished[0], folder, symlinks=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, number in edits:
            EDITS[name](number, given_settings)
        Path("runs").rename("earlier")
        run(STEPS, given_settings)
        fresh = contents(RUN)
        shutil.rmtree("runs")
        Path("earlier").rename("runs")
        run([first], given_settings)
        assert {name for name, data in contents(RUN).items() if data != fresh.get(name)} <= marked()
        run(STEPS, given_settings)
        assert contents(RUN) == fresh and marked() == set()


@pytest.fixture
def copied(finished, here):
    shutil.copytree(finished[0], here, symlinks=True, dirs_exist_ok=True)
    return dict(finished[1])


@pytest.mark.parametrize("edit", EDITS)
def test_each_kind_of_edit_marks_what_rests_on_it(copied, edit):
    EDITS[edit](0, copied)
    run([cohort_step], copied)
    assert {"heatmap_scores.csv", "heatmaps/000.1.geojson"} <= marked()
    assert ("metrics.csv" in marked()) == (edit != "marks")
    assert "figures/01_cohort_folds.csv" not in marked()


def test_a_removed_patients_heatmap_goes_and_the_users_own_file_stays(copied):
    (RUN / "heatmaps/notes.txt").write_text("mine")
    EDITS["patient"](0, copied)
    run([heatmap_step], copied)
    names = {file.name for file in (RUN / "heatmaps").iterdir()}
    assert names == {"001.1.geojson", "002.1.geojson", "notes.txt"}


def test_a_whole_batch_run_deletes_what_its_steps_no_longer_make(copied):
    EDITS["label"](0, copied)
    run(STEPS[:2], copied)
    params = steps.open_study(COHORT, copied).params
    housekeeping.settle(params, ["01_cohort", "05_train"], tidy=True)
    assert marked() == set() and not [*RUN.glob("heatmap*")] and (RUN / "metrics.csv").exists()
    assert "Heatmaps" not in (RUN / "report.html").read_text()


@pytest.mark.parametrize(
    "name", ["slide_table", "patients", "folds", "embed_slides", "predictions", "scores"]
)
def test_changing_a_table_in_place_changes_no_later_result(copied, name):
    study, before = steps.open_study(COHORT, copied), contents(RUN)
    table = getattr(steps, name)(study)
    untouched = table.copy()
    table.iloc[:] = table.iloc[::-1].to_numpy()
    del table[table.columns[0]]
    pd.testing.assert_frame_equal(getattr(steps, name)(study), untouched)
    for step in STEPS:
        step(study)
    assert contents(RUN) == before
