"""After a change of input, every file of a run folder is current, gone, or marked."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pipeline
import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from making import read_csv, write_feature_cohort

import recap_lib as rl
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


STEPS = (pipeline.drawn_folds, pipeline.training, pipeline.chosen_maps)


def run(chosen, given_settings):
    for step in chosen:
        step(study := rl.open_study(COHORT, given_settings))
    study.write_page()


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
@settings(max_examples=6, phases=[Phase.generate])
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
def test_each_kind_of_edit_marks_what_rests_on_it_and_nothing_else(copied, edit):
    EDITS[edit](0, copied)
    run([pipeline.drawn_folds], copied)
    assert "heatmap_scores.csv" in marked()
    assert ("metrics.csv" in marked()) == (edit != "marks")
    assert ("features/001.1.h5" in marked()) == (edit in ("features", "patient", "lost file"))


@pytest.mark.parametrize(
    ("cohort", "given"),
    [
        ({"title": "Kidney", "collection": "all", "credit": "Ours"}, {}),
        ({"features": "./features", "table": "./slides.csv"}, {"compute": {"workers": 2}}),
        ({}, {"ablations": {"tables": [2]}, "efficiency": {"patches": 99}}),
    ],
)
def test_what_changes_no_result_marks_nothing_and_writes_nothing(copied, cohort, given):
    before = {file: file.stat().st_mtime_ns for file in RUN.glob("*.csv")}
    pipeline.chosen_maps(study := rl.open_study(COHORT | cohort, copied | given))
    pipeline.training(study)
    assert marked() == set()
    assert {file: file.stat().st_mtime_ns for file in RUN.glob("*.csv")} == before


def test_the_reason_is_the_part_of_the_key_that_differs(copied):
    EDITS["steps"](0, copied)
    run([pipeline.drawn_folds], copied)
    reasons = (RUN / "OUT_OF_DATE.txt").read_text()
    assert "train.steps was 2" in reasons and "data has changed" not in reasons
    EDITS["label"](0, copied)
    run([pipeline.drawn_folds], copied)
    assert "cohort.table" in (RUN / "OUT_OF_DATE.txt").read_text()


def test_a_removed_patients_heatmap_goes_and_the_users_own_file_stays(copied):
    run([steps.heatmaps], copied)
    (RUN / "heatmaps/notes.txt").write_text("mine")
    EDITS["patient"](0, copied)
    run([steps.heatmaps], copied)
    names = {file.name for file in (RUN / "heatmaps").iterdir()}
    assert names == {"001.1.geojson", "002.1.geojson", "notes.txt"}


def test_stale_files_can_be_deleted_and_no_others_go(copied):
    EDITS["label"](0, copied)
    run(STEPS[:2], copied)
    assert rl.open_study(COHORT, copied).remove_stale() == ["heatmap_scores.csv"]
    assert not (RUN / "heatmap_scores.csv").exists() and (RUN / "metrics.csv").exists()


@pytest.mark.parametrize("name", ["metrics.csv", "folds.csv", "features/003.1.h5"])
def test_a_deleted_file_is_written_again(copied, name):
    before = contents(RUN)
    (RUN / name).unlink()
    run(STEPS, copied)
    assert contents(RUN) == before


def test_changing_a_table_in_place_changes_no_later_result(copied):
    study, train = (opened := rl.open_study(COHORT, copied)), steps.train(opened)
    for owner, name in [
        (study, "slides"),
        (study, "patients"),
        (study, "folds"),
        (train, "scores"),
    ]:
        untouched = (table := getattr(owner, name)).copy()
        table.iloc[:] = table.iloc[::-1].to_numpy()
        pd.testing.assert_frame_equal(getattr(owner, name), untouched)
    assert rl.compare(*train.results.values())["metric"].tolist()[0] == "accuracy"


def test_an_unchanged_step_draws_nothing_and_computes_nothing(copied, monkeypatch):
    names = steps.train(rl.open_study(COHORT, copied)).names
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", None)
    monkeypatch.setattr("recap_lib.steps.training.experiment.Experiment.plan", None)
    assert steps.train(rl.open_study(COHORT, copied)).names == names and "roc" in names


def test_a_later_notebook_does_not_undo_an_earlier_ones_settings(copied, capsys):
    Path("p.yaml").write_text(yaml.safe_dump({"cohort": COHORT, "settings": copied}))
    steps.train(rl.open_study("p.yaml", mine := {"train": {"steps": 3}}))
    assert "Replacing" in (said := capsys.readouterr().out) and "train.steps was 2" in said
    before = contents(RUN)
    with pytest.raises(rl.RecapError, match=r"05_train was run with train\.steps = 3"):
        steps.audit(rl.open_study("p.yaml"))
    assert contents(RUN) == before
    pipeline.review(rl.open_study("p.yaml", mine))
    assert "Replacing" not in capsys.readouterr().out
    steps.train(rl.open_study("p.yaml"))
    assert "train.steps was 3" in capsys.readouterr().out


@pytest.mark.parametrize("edit", [None, "label", "steps"])
def test_predicting_from_a_run_that_is_out_of_date_says_so(copied, capsys, edit):
    if edit:
        EDITS[edit](0, copied)
    if edit == "steps":  # the folder learns of a setting when any step runs
        run([pipeline.drawn_folds], copied)
    rl.load_run(RUN).predict("features/000.1.h5")
    assert ("out of date" in capsys.readouterr().out) == bool(edit)
