"""`recap run` on small studies of their own, and the notebooks as they are committed."""

import os
import re
import signal
import subprocess
import sys
import time

import nbformat
import pytest
import yaml
from commands import NOTEBOOKS, RECAP, run
from making import (
    read_csv,
    tissue_image,
    write_feature_cohort,
    write_slide,
)

import recap_lib as rl
from recap_lib import steps
from recap_lib.batch import choose_steps
from recap_lib.cli import main
from recap_lib.paper.collection import collections_in


@pytest.mark.slow
def test_survival_runs_from_a_table_to_its_figures(here):
    cohort = write_feature_cohort(here, 40) | {"task": "survival", "select": {"label": "a1"}}
    table = read_csv(here / "slides.csv").assign(patient_name="Jane Quillfeather")
    table.assign(time_days=60 * table.index, event=table.index // 2 % 2).to_csv("slides.csv")
    train = {"models": ["abmil", "mi_zero"], "steps": 5, "width": 4}
    settings = {"train": train, "folds": {"k": 2}}
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": cohort, "settings": settings}))
    log = run(here, *RECAP, "run", "p.yaml", "heatmaps", "train", "cohort")
    collections_in("runs")[0].write_all()
    assert not any("Quillfeather" in file.read_text() for file in here.glob("runs/*/*/*.ipynb"))
    assert "There are no heatmaps" in log and "20 of 20 patients were scored" in log
    cells = read_csv(here / "figures/study/survival_horizons.csv").groupby("Method")["study: AUC"]
    assert cells.get_group("Patients / deaths").tolist() == ["18 / 2", "16 / 3", "12 / 8"]
    assert (cells.get_group("ABMIL") == "none").tolist() == [True, True, False]
    assert "subtypes only" in (here / "figures/study/table1.md").read_text()
    assert (here / "figures/study/survival_curves.pdf").exists()


def test_one_slide_needs_no_labels_folds_or_reports(here, tiny_clip, monkeypatch):
    monkeypatch.setattr("torch.onnx.export", None)  # eager torch is quicker for so few patches
    write_slide(here / "s/007.svs", tissue_image(512, 512, (0, 0, 256, 256)))
    (here / "t.csv").write_text("slide_id,case_id\n007,NA\n")
    (here / "p.yaml").write_text("cohort: {name: 007, table: t.csv, slides: s}")
    study = rl.open_study("p.yaml", {"encoder": {"image": str(tiny_clip)}})
    study.check([steps.tissue, steps.embed])
    assert steps.embed(study).table["patches"].tolist() == [1]
    assert study.example_patient() == "NA"


@pytest.mark.parametrize(
    ("header", "words", "about"),
    [
        ("slide,who,label,age", [], "slide_id"),
        ("slide_id,case_id,kind,age", ["embed", "train"], "two classes"),
        ("slide_id,case_id,label,age", ["--set", "cohort.covariates=stage"], "no column 'stage'"),
        ("slide_id,case_id,label,age", ["--set", "folds.group_by=site"], "folds.group_by"),
    ],
)
def test_a_wrong_table_is_found_before_any_kernel_starts(
    here, monkeypatch, capsys, header, words, about
):
    monkeypatch.setattr("recap_lib.executing._started_kernel", None)
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": write_feature_cohort(here)}))
    (table := here / "slides.csv").write_text(re.sub(".*", header, table.read_text(), count=1))
    assert main(["run", "p.yaml", *words]) == 1 and about in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "named", "runs"),
    [({}, [], False), ({}, ["ablations"], True), ({"ablations": {"tables": [2]}}, [], True)],
)
def test_ablations_run_only_when_they_are_asked_for(here, settings, named, runs):
    cohort = write_feature_cohort(here) | {"reports": "r.csv"}
    (here / "r.csv").write_text("case_id,text\n001,Nests of cells.\n")
    assert ("ablations" in choose_steps(rl.open_study(cohort, settings), named)) == runs


SLOW_MODEL = """
import pathlib, time, torch, recap_lib as rl

class Mine(rl.Model):
    def __init__(self, features, outputs):
        super().__init__()
        self.score = torch.nn.Linear(features, outputs)

    def forward(self, batch):
        {}
"""


def users_study(here, line):
    (here / "slow.py").write_text(SLOW_MODEL.format(line))
    settings = {"train": {"models": ["slow.Mine"]}, "compute": {"workers": 2}}
    params = {"cohort": write_feature_cohort(here), "settings": settings}
    (here / "p.yaml").write_text(yaml.safe_dump(params))


@pytest.mark.slow
def test_stop_ends_the_workers_fits_and_says_what_is_kept(here):
    users_study(here, "pathlib.Path('started').touch(); time.sleep(3600)")
    code = (
        "import signal; signal.signal(2, signal.default_int_handler)\n"  # also in a background job
    )
    code += "import recap_lib as rl\ntry: rl.steps.train(rl.open_study('p.yaml'))\n"
    code += "except KeyboardInterrupt as stop: print(stop)"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **options)
    while not (here / "started").exists() and process.poll() is None:
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGINT)  # as Jupyter and a terminal do
    log = process.communicate(timeout=120)[0]
    assert "Traceback" not in log and "is kept" in log.splitlines()[-1]


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_an_error_in_a_users_forward_shows_their_line(here, workers):
    users_study(here, line := "return self.score(batch.features.mean(1) @ batch.features)")
    with pytest.raises(rl.RecapError, match=r"slow\.py, line 10") as caught:
        steps.train(rl.open_study("p.yaml", {"compute": {"workers": workers}}))
    assert line in str(caught.value) and "RuntimeError" in str(caught.value)


@pytest.mark.slow
def test_a_line_from_a_worker_process_is_logged_once(here):
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": write_feature_cohort(here, 20)}))
    cell = nbformat.v4.new_code_cell("import os, time; os.system('echo worked'); time.sleep(1)")
    language = {"kernelspec": {"name": "python3", "display_name": "", "language": "python"}}
    (here / "notebooks").mkdir()
    nbformat.write(
        nbformat.v4.new_notebook(cells=[cell], metadata=language), "notebooks/01_cohort.ipynb"
    )
    assert run(here, *RECAP, "run", "p.yaml", "cohort").count("worked") == 1


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.name)
def test_notebooks_are_committed_clean(file):
    code = [cell for cell in nbformat.read(file, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    tagged = [cell.source for cell in code if "parameters" in cell.metadata.get("tags", [])]
    others = {"11": "demo_new", "14": "demo_survival"}
    demo = "arch_demo" if file.name[0] == "2" else others.get(file.name[:2], "demo")
    assert tagged == [f'cohort = "params/{demo}.yaml"\nsettings = {{}}']
