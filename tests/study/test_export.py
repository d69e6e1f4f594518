"""What leaves the laboratory: a saved run, a page, a spreadsheet, a repository."""

import csv
import io
import subprocess

import numpy as np
import pandas as pd
import pipeline
import pytest
from making import QUICK, write_bags

import recap_lib as rl
from recap_lib.cli import main
from recap_lib.core.spreadsheet import as_written, to_csv
from recap_lib.core.store import load_tensors

MODELS = ["mean", "text_only", "combined"]
SECRETS = (b"p00", b"p01", b"okonkwo", b"quillfeather", b"4418277", b"zanzibar", b"hospitaller")


def write(here, count):
    random = np.random.default_rng(0)
    ill = np.arange(count) % 2
    words = np.take(["Nests", "Sheets", "Cords"], ill + random.integers(2, size=count))
    table = pd.DataFrame({"label": np.take(["well", "ill"], ill), "surgeon": "Hospitaller"})
    table["text"] = [f"Microscopic description: {word} of cells." for word in words]
    table.loc[1:11:2, "text"] += " Cells of Mrs Quillfeather, MRN 4418277, have zanzibar nuclei."
    table["side"] = random.choice(["Left", "Right"], count)
    table.loc[0, "side"] = "see Okonkwo's notes"
    table["size"] = [f"{size:.1f} cm" for size in 2 + ill + random.uniform(0, 3, count)]
    cohort = write_bags(here, table, random.normal(size=(count, 2, 4)) + ill[:, None, None])
    cohort |= {"reports": cohort["table"], "covariates": ["side", "size"]}
    settings = {"folds": {"k": 4}, "train": QUICK | {"models": MODELS}}
    return rl.open_study(cohort, settings | {"heatmaps": {"cases": ["p001"]}})


def results_of(study):
    return [rl.cross_validate(study, name) for name in pipeline.training(study).results]


@pytest.mark.parametrize("count", [40, 180])
def test_a_saved_run_holds_nothing_of_a_patient_and_predicts(here, count, capsys):
    results = results_of(study := write(here, count))
    rl.save_run(results, "saved")
    assert main(["export", "runs/study", "exported"]) == 0
    for folder in ("saved", "exported"):
        for file in (here / folder).rglob("*.*"):
            assert not [secret for secret in SECRETS if secret in file.read_bytes().lower()], file
            assert str(here).encode() not in file.read_bytes() and not file.is_symlink()
        for file in (here / folder).glob("models/*_fold*"):
            assert all(name.startswith("weights.") for name in load_tensors(file)[0])
    card = (here / "exported/MODEL_CARD.md").read_text()
    assert card == (here / "saved/MODEL_CARD.md").read_text()
    auc = results[0].resampled.estimates["auc"]
    for fact in ("ill, well", "4 wide", "one of left, right", "cm", f"auc | {auc}", "p_well"):
        assert fact in card

    (here / "r.txt").write_text(text := "Microscopic description: Cords of cells.")
    covariates = {"side": "left", "size": "31 mm"}
    own = rl.load_run(study.folder).predict("features/p001.h5", text, covariates=covariates)
    capsys.readouterr()
    given = "--report", "r.txt", "--covariate", "side=left", "--covariate", "size=3.1 cm"
    assert main(["predict", "exported", "features/p001.h5", *given]) == 0
    rows = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert rows["model"].tolist() == MODELS and rows["in_training"].all()
    np.testing.assert_allclose(rows["p_ill"], own["p_ill"], atol=1e-4 if count > 100 else 0.15)


def test_saving_again_leaves_no_earlier_model_and_a_run_is_not_overwritten(here, capsys):
    results = {result.name: result for result in results_of(write(here, 20))}
    for name in ("text_only", "mean"):
        results[name].save("saved")
    assert not [*here.glob("saved/models/text_only*")]
    assert main(["export", "saved", "runs/study"]) == main(["export", "saved", "saved"]) == 1
    assert main(["predict", "saved", "new.yaml", "--age", "60"]) == 1
    assert "no slide or feature file" in capsys.readouterr().err


def test_a_changed_weight_in_an_export_is_refused(here):
    results_of(write(here, 20))[0].save("saved")
    file = next(here.glob("saved/models/*_fold1*"))
    file.write_bytes(file.read_bytes()[:-4] + b"1234")
    with pytest.raises(rl.RecapError, match=f"damaged: {file.name}"):
        rl.load_run("saved")


def test_stray_files_and_people_stay_off_the_page(here, capsys):
    study = write(here, 40)
    (here / "features/Hospitaller.h5").touch()
    (here / "r").mkdir()
    for row in pd.read_csv(here / "slides.csv").itertuples():
        (here / f"r/{row.case_id}.txt").write_text(row.text)
    for name in ("Quillfeather.txt", "p002 Quillfeather.docx"):
        (here / "r" / name).write_text("Nests.")
    study = rl.open_study(
        study.cohort.model_dump() | {"reports": "r"},
        {"train": QUICK | {"models": ["text_only"]}, "folds": {"k": 2}},
    )
    for step in ("01_cohort", "06_audit"):
        rl.publish(study, step)
    assert "p002 Quillfeather.docx" in capsys.readouterr().out
    for file in (study.folder / "report.html", *study.folder.glob("figures/*.csv")):
        assert not [secret for secret in SECRETS[3:] if secret in file.read_bytes().lower()], file


def test_a_study_folder_keeps_patients_out_of_git(here):
    (here / ".gitignore").write_text("mine")
    assert main(["init", "."]) == main(["init", "."]) == 0
    assert (here / ".gitignore").read_text().count("ipynb") == 1
    for name in ("data/t.csv", "runs/a/prompts.csv", "notebooks/mine.ipynb", "mine"):
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).touch()
    subprocess.run(["git", "init", "-q"], check=True)
    seen = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert {name.partition("/")[0] for name in seen.split()} == {".gitignore", "docs", "params"}


FORMULAS = ["=1+1", "@SUM(A1)", "+1+1", "-2+3", "-cmd|' /C calc'!A0", " =1", "\t=1", "+1\n=2"]
ORDINARY = ["+0.1 ± 0.8", "-0.2 ± 0.8 (-1.0 to +0.6)", "-1e-05", "+", "+/-", "-5%", "a\r=1", "'a"]


def test_a_spreadsheet_runs_no_cell_and_ordinary_values_stay():
    text = to_csv(pd.DataFrame({"=a": FORMULAS + ORDINARY, "n": -1.5}))
    head, *rows = csv.reader(io.StringIO(text, newline=""))
    assert head == ["'=a", "n"] and {row[1] for row in rows} == {"-1.5"}
    assert [row[0] for row in rows] == [f"'{cell}" for cell in FORMULAS] + ORDINARY
    assert [as_written(row[0]) for row in rows] == FORMULAS + ORDINARY


def test_no_file_of_a_run_holds_a_formula(here):
    table = pd.DataFrame({"label": ["=A1", "@b"] * 10, "hospital": "+cmd"})
    cohort = write_bags(here, table, np.random.default_rng(0).normal(size=(20, 2, 3)))
    study = rl.open_study(cohort, {"train": {"models": ["linear"]}, "folds": {"k": 2}})
    pipeline.review(study)
    files = [*study.folder.glob("*.csv")]
    cells = {cell for file in files for row in csv.reader(file.open()) for cell in row}
    assert {"'=A1", "'@b", "'+cmd"} <= cells and not {"=A1", "@b", "+cmd"} & cells
