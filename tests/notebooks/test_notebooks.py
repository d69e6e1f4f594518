"""The notebooks, executed as users execute them."""

import base64
import json
import re
import subprocess
import sys
import time

import h5py
import nbformat
import pandas as pd
import pipeline
import pytest
import yaml
from commands import NOTEBOOKS, PAPERMILL, RECAP, kill_with_children, run
from conftest import ROOT
from making import (
    auc_within_folds,
    read_csv,
    stored,
)
from sklearn.metrics import accuracy_score

import recap_lib as rl
from recap_lib.paper.collection import collections_in


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_clip):
    """Generated slides, one of them truncated, through `recap run`, killed once on the way."""
    folder = tmp_path_factory.mktemp("study") / "a {b} c"
    folder.mkdir()
    params = {
        "cohort": {
            "name": "small",
            "title": "TCGA-RCC",
            "table": "t.csv",
            "slides": "s",
            "reports": "r.csv",
            "synthetic": {"patients": 24},
        },
        "settings": {
            "encoder": {"image": str(tiny_clip), "text": str(tiny_clip)},
            "folds": {"k": 2},
            "ablations": {"tables": [2]},
            "efficiency": {"patches": 256, "width": 16},
            "train": {
                "models": ["abmil", "recap", "recap_plus", "mi_zero"],
                "steps": 60,
                "batch_size": 8,
                "width": 16,
                "learning_rate": 0.01,
            },
        },
    }
    (folder / "p.yaml").write_text(yaml.safe_dump(params))
    killed = subprocess.Popen(
        [*RECAP, "run", "p.yaml", "embed"], cwd=folder, start_new_session=True
    )
    while len(stored(folder, "features")) < 3 and killed.poll() is None:
        time.sleep(0.01)
    kill_with_children(killed)
    survivors = stored(folder, "features")
    (folder / "s/demo-000.1.svs").write_bytes((folder / "s/demo-000.1.svs").read_bytes()[:50_000])
    log = run(folder, *RECAP, "run", "p.yaml")
    assert "08_efficiency" not in log
    run(folder, *RECAP, "run", "p.yaml", "efficiency")
    return folder, log, survivors


@pytest.mark.slow
def test_a_killed_run_keeps_what_it_had_finished(study):
    folder, _, survivors = study
    assert len(survivors) >= 3
    assert survivors.items() <= stored(folder, "features").items()


@pytest.mark.slow
def test_the_run_folder_holds_the_right_numbers(study):
    folder, log, _ = study
    out = folder / "runs/small"
    slides = read_csv(out / "slides.csv")
    assert slides["status"].tolist() == ["failed"] + ["ok"] * 23
    assert "These slides failed, and report.html says why: demo-000.1." in log
    assert slides["patches"][1:].between(24, 38).all()
    assert set(slides["mpp"][1:].astype(float)) == {0.25, 0.5}
    with h5py.File(out / "features/demo-003.1.h5") as file:
        assert file["features"].shape == (slides["patches"][3], 12)
        assert not (file["coords"][()] % 512).any()

    prompts = read_csv(out / "prompts.csv")["prompt"]
    assert prompts.str.contains("index lesion").sum() == 22
    assert not prompts.str.contains("carcinoma|clear|oncocytic|pT|North|South|formalin").any()
    assert "2 of 24 patients have no usable section" in log

    predictions = read_csv(out / "predictions.csv")
    assert list(predictions) == ["model", "fold", "case_id", "label", "p_clear", "p_oncocytic"]
    metrics = read_csv(out / "metrics.csv").set_index(["model", "metric"])
    for model, rows in predictions.groupby("model"):
        assert rows["case_id"].tolist() == [f"demo-{i:03d}" for i in range(1, 24)]
        positive = rows["label"] == "oncocytic"
        assert metrics.at[(model, "auc"), "value"] == pytest.approx(
            auc_within_folds(rows, "oncocytic")
        )
        assert metrics.at[(model, "accuracy"), "value"] == pytest.approx(
            accuracy_score(positive, rows["p_oncocytic"] > 0.5)
        )
    assert metrics.at[("majority", "accuracy"), "value"] == pytest.approx(12 / 23)
    assert metrics.at[("abmil", "auc"), "value"] > 0.65
    audit = read_csv(out / "audit.csv").set_index(["check", "model", "metric"])["value"]
    assert audit["intact", "recap", "auc"] == pytest.approx(metrics.at[("recap", "auc"), "value"])
    assert audit["text_whole_report", "text_only", "auc"] > 0.9


@pytest.mark.slow
def test_the_log_page_and_provenance(study):
    folder, log, _ = study
    out = folder / "runs/small"
    assert "synthetic" in log and log.strip().endswith("report.html")
    assert "index lesion" not in log  # report text
    assert "\r" not in log and len(log.splitlines()) < 150
    page = (out / "report.html").read_text()
    assert "23 of 24 patients were scored; 1 left out" in page
    assert "synthetic" in page and "truncated" in page and "index lesion" not in page
    assert (
        page.count("<img")
        == len(list(out.glob("figures/*.png")))
        == len(list(out.glob("figures/*.pdf")))
    )
    provenance = json.loads((out / "provenance.json").read_text())
    assert provenance["settings"]["recap"]["top_k"] == 0.7
    ran = [*NOTEBOOKS[:10], ROOT / "notebooks/14_review.ipynb"]
    assert list(provenance["steps"]) == [file.stem for file in ran]
    for file in ran:
        cells = nbformat.read(out / "notebooks" / file.name, 4).cells
        assert [
            output.text
            for cell in cells
            for output in cell.get("outputs", [])
            if output.get("name") == "stderr"
        ] == []


@pytest.mark.slow
def test_each_notebook_shows_the_pictures_of_the_page(study):
    out = study[0] / "runs/small"
    for name in ("01_cohort", "05_train", "06_audit", "07_ablations", "09_umap", "14_review"):
        executed = (out / f"notebooks/{name}.ipynb").read_text()
        for picture in out.glob(f"figures/{name}_*.png"):
            assert base64.b64encode(picture.read_bytes()).decode() in executed, picture.name


@pytest.mark.slow
def test_an_unchanged_run_starts_no_kernel_and_imports_no_torch(study):
    folder, before = study[0], (study[0] / "runs/small/metrics.csv").stat().st_mtime_ns
    check = "assert not {'torch', 'papermill', 'matplotlib'} & {*sys.modules}"
    code = f"import sys, recap_lib.cli as cli; assert not cli.main(); {check}"
    log = run(folder, sys.executable, "-c", code, "run", "p.yaml", "--set", "cohort.credit=Ours")
    assert log.count("is up to date") == 10 and "These slides failed" in log
    page = (folder / "runs/small/report.html").read_text()
    assert "Ours" in page and "Out of date" not in page
    assert (folder / "runs/small/metrics.csv").stat().st_mtime_ns == before


@pytest.mark.slow
def test_figures_sets_the_papers_numbers_beside_ours_and_trains_nothing(study):
    folder, before = study[0], stored(study[0], "fits")
    run(folder, *RECAP, "figures")
    assert stored(folder, "fits") == before
    out, ran = folder / "figures/small", folder / "runs/small"
    auc = read_csv(ran / "metrics.csv").set_index(["model", "metric"]).loc["recap", "auc"] * 100
    cells = read_csv(out / "table1.csv").set_index(["Metric", "Method"])["TCGA-RCC"]
    assert cells["AUC", "ReCAP"] == f"{auc.value:.1f} ({auc.low:.1f}-{auc.high:.1f}) [97.84]"
    assert cells["Accuracy", "TransMIL"] == "not run (1) [91.92]"
    page = (out / "table1.md").read_text()
    assert "(1) The params file does not ask for it. Synthetic data. Features: clip" in page
    assert r"\caption{Models compared." in (out / "table1.tex").read_text()
    assert read_csv(out / "table2.csv")["TCGA-RCC"][1].endswith("[93.45]")
    assert read_csv(out / "table6.csv")["Speed-up"][5] == "1.00 [1.0]"
    made = {file.stem for file in out.glob("*.pdf")}
    assert made >= {"fig3_1", "fig4_subtype", "fig5_1", "audit", "ablations", "table6_curves"}
    assert all(f"{name}.png" in (out / "README.md").read_text() for name in made)
    points = read_csv(ran / "umap.csv").query("view == 'ReCAP'")
    assert {*points["method"]} == {"UMAP"} and points[["x", "y"]].std().min() > 0
    with pytest.raises(rl.RecapError, match="no finished run"):
        collections_in(folder / "none")


@pytest.mark.slow
def test_a_map_and_a_projection_are_the_first_seeds(study, monkeypatch):
    monkeypatch.chdir(study[0])
    train = {"seeds": 2, "models": ["abmil", "recap"]}
    one, two = (rl.open_study("p.yaml", {"train": train | {"seeds": n}}) for n in (1, 2))
    pd.testing.assert_frame_equal(two[pipeline.projections], one[pipeline.projections])
    first, second = (s[pipeline.chosen_maps].of("demo-003").scores for s in (one, two))
    assert first.tolist() == second.tolist()


@pytest.mark.slow
def test_the_lesson_on_models_compares_and_audits_one_from_a_cell(study):
    folder, before = study[0], (study[0] / "runs/small/report.html").read_text()
    run(folder, *PAPERMILL, ROOT / "notebooks/12_your_own_model.ipynb", "o.ipynb", "-f", "p.yaml")
    executed = (folder / "o.ipynb").read_text()
    assert " abmil (AUC " in executed and executed.count('"image/png"') == 4
    assert (folder / "runs/small/report.html").read_text() == before


@pytest.mark.slow
def test_the_equations_by_hand_give_the_models_logits(study):
    cells = nbformat.read(study[0] / "runs/small/notebooks/05_train.ipynb", 4).cells
    shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    text = "".join(data.get("text/html", "") for data in shown)
    numbers = re.findall(r"(?:By hand|The model): \[?([-\d. e]+\d)", text)
    logits, called, alignment, its_own = ([*map(float, found.split())] for found in numbers)
    assert logits + alignment == pytest.approx(called + its_own, abs=2e-4)
    differences = re.findall(r"differ by at most (\S+)\.", text)
    assert len(differences) == 2 and max(map(float, differences)) < 1e-4


@pytest.mark.slow
def test_predict_applies_the_run_to_new_slides(study):
    folder = study[0]
    cohort = {"name": "new", "table": "n/t.csv", "slides": "n/s", "reports": "n/r.csv"}
    cohort |= {"synthetic": {"patients": 4, "seed": 1}}
    settings = {"patches": {"size": 64}}  # the run's own must win
    (folder / "n.yaml").write_text(yaml.safe_dump({"cohort": cohort, "settings": settings}))
    log = run(folder, *RECAP, "predict", "runs/small", "n.yaml")
    assert "not for diagnosis" in log and "256 px patches" in log and "trained on," not in log
    out = folder / "runs/new"
    table = read_csv(out / "predictions.csv")
    assert table.groupby("model").size().to_dict() == dict.fromkeys(
        ["abmil", "mi_zero", "recap", "recap_plus"], 4
    )
    assert (table["p_clear"] + table["p_oncocytic"]).round(5).eq(1).all()
    assert len([*out.glob("heatmaps/*.png")]) == len([*out.glob("heatmaps/*.geojson")]) == 4
    assert "auc" in {*read_csv(out / "metrics.csv")["metric"]}
    assert "not a finished run" in run(
        folder, *RECAP, "predict", "runs/new", "n.yaml", succeeds=False
    )


@pytest.mark.slow
def test_papermill_refuses_an_unknown_parameter(study):
    log = run(
        study[0],
        *PAPERMILL,
        NOTEBOOKS[0],
        "o.ipynb",
        "-f",
        "p.yaml",
        "-p",
        "steps",
        "3",
        succeeds=False,
    )
    assert "papermill was given steps" in log
