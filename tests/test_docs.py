"""The docs' examples, run as they are written."""

import json
import re
import shutil
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pipeline
import pytest
import torch
import yaml
from conftest import ROOT
from making import tissue_image, write_bags, write_slide

import recap_lib as rl
from recap_lib import names
from recap_lib.scaffold import digest


def run_examples(page, namespace):
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(code, namespace)
    return namespace


def test_the_architecture_page():
    assert run_examples("docs/architecture.md", {})["fitted"].details["best_step"] == 40


@pytest.mark.slow
def test_the_python_page(here, tiny_clip, monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", None)  # eager torch is quicker for so few patches
    shutil.copytree(tiny_clip, "facebook/dinov2-small")
    tissue = tissue_image(512, 256, (0, 0, 512, 256))
    for i in range(12):
        write_slide(here / f"s/{i}.svs", tissue // (1 + i % 2) + i)
    write_slide(here / "a.svs", tissue // 2)
    table = pd.DataFrame(
        {"slide_id": range(12), "case_id": range(12), "label": ["pale", "dark"] * 6}
    )
    table.assign(text="Microscopic description: Nests of cells.").to_csv("t.csv", index=False)
    cohort = {"name": "kidney", "table": "t.csv", "slides": "s", "reports": "t.csv"}
    train = {
        "models": ["mean"],
        "width": 8,
        "patience": 1,
        "validate_every": 5,
        "learning_rate": 0.1,
    }
    encoder = dict.fromkeys(("image", "text"), "facebook/dinov2-small")
    params = {"cohort": cohort, "settings": {"encoder": encoder, "folds": {"k": 2}, "train": train}}
    (here / "params").mkdir()
    (here / "params/kidney.yaml").write_text(yaml.safe_dump(params))
    pipeline.training(rl.open_study("params/kidney.yaml"))

    shown = run_examples("docs/python.md", {"__name__": "__main__"})
    assert shown["mine"].scores.set_index("metric").at["auc", "value"] == 1
    assert shown["mine"].predict("a.svs")["predicted"].item() == "dark"
    assert {*shown["other"].predictions["seed"]} == {0, 1}


def test_a_new_task_is_one_file_and_one_line(here, monkeypatch):
    monkeypatch.setitem(sys.modules, "amount", module := ModuleType("amount"))
    run_examples("CONTRIBUTING.md", vars(module))
    monkeypatch.setitem(names.TASKS, "amount", "amount:Amount")

    random = np.random.default_rng(0)
    amounts = random.normal(5, 1, 60)
    bags = random.normal(0, 0.2, (60, 3, 4)) + amounts[:, None, None]
    table = pd.DataFrame({"label": amounts, "hospital": np.arange(60) % 3})
    cohort = write_bags(here, table, bags) | {"task": "amount"}
    train = {"models": ["linear", "abmil"], "steps": 60, "width": 8, "learning_rate": 0.02}
    study = rl.open_study(cohort, {"folds": {"k": 2}, "train": train})
    for step in ("01_cohort", "05_train", "06_audit"):
        rl.publish(study, step)
    r2 = pipeline.training(study).scores.set_index("model")["value"]
    assert min(r2["linear"], r2["abmil"]) > 0.9 and r2["majority"] == pytest.approx(0, abs=1e-6)
    page = (study.folder / "report.html").read_text()
    assert "scores highest, with R2 0.9" in page and "Clearly better than chance" in page
    assert "AUC" not in re.sub(r"<img.*?>", "", page)
    predicted = rl.load_run(study.folder).predict("features/p007.h5")["predicted"]
    np.testing.assert_allclose(predicted, amounts[7], atol=0.5)


@pytest.mark.parametrize("notebook", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda n: n.stem)
def test_the_tour_has_todays_cells(notebook):
    page = (ROOT / f"docs/tour/{notebook.stem}.md").read_text()
    assert digest(notebook) in page, f"./run tour {notebook.name[:2]}"
    for cell in json.loads(notebook.read_text())["cells"][1:]:
        assert "".join(cell["source"]) in page
    assert f"docs/tour/{notebook.stem}.md" in (ROOT / "README.md").read_text()


def test_every_link_of_the_docs_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("[bf]*/README.md")]:
        text = re.sub(r"(?s)```.*?```", "", page.read_text())
        for file, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', text):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, (page, file, anchor)
