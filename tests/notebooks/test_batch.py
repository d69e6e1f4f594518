"""`recap run` on small studies of their own, and the notebooks as they are committed."""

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


@pytest.mark.slow
def test_survival_runs_from_a_table_to_its_figures(here):
    cohort = write_feature_cohort(here, 40) | {"task": "survival", "select": {"label": "a1"}}
    table = read_csv(here / "slides.csv").assign(patient_name="Jane Quillfeather")
    table.assign(time_days=60 * table.index, event=table.index // 2 % 2).to_csv("slides.csv")
    train = {"models": ["abmil", "mi_zero"], "steps": 5, "width": 4}
    settings = {"train": train, "folds": {"k": 2}}
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": cohort, "settings": settings}))
    log = run(here, *RECAP, "run", "p.yaml", "heatmaps", "train", "cohort")
    log += run(here, *RECAP, "figures")
    assert not any("Quillfeather" in file.read_text() for file in here.glob("runs/*/*/*.ipynb"))
    assert "There are no heatmaps" in log and "20 of 20 patients were scored" in log
    cells = read_csv(here / "figures/study/survival_horizons.csv").groupby("Method")["study: AUC"]
    assert cells.get_group("Patients / deaths").tolist() == ["18 / 2", "16 / 3", "12 / 8"]
    assert (cells.get_group("ABMIL") == "none").tolist() == [True, True, False]
    assert "subtypes only" in (here / "figures/study/table1.md").read_text()
    assert (here / "figures/study/survival_curves.pdf").exists()


@pytest.mark.slow
def test_one_slide_needs_no_labels_folds_or_reports(here, tiny_clip):
    write_slide(here / "s/007.svs", tissue_image(512, 512, (0, 0, 256, 256)))
    (here / "t.csv").write_text("slide_id,case_id\n007,NA\n")
    (here / "p.yaml").write_text("cohort: {name: 007, table: t.csv, slides: s}")
    log = run(
        here,
        *RECAP,
        "run",
        "p.yaml",
        "tissue",
        "embed",
        "train",
        "--set",
        f"encoder.image={tiny_clip}",
        succeeds=False,
    )
    assert "1 of 1 slides have features, 1 patches" in log
    assert "recap: Training needs two classes" in log and "Traceback" not in log


@pytest.mark.slow
def test_a_line_from_a_worker_process_is_logged_once(here):
    (here / "p.yaml").write_text(yaml.safe_dump({"cohort": write_feature_cohort(here, 4)}))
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
    demo = "arch_demo" if file.name[0] == "2" else "demo_new" if "predict" in file.name else "demo"
    assert tagged == [f'cohort = "params/{demo}.yaml"\nsettings = {{}}']
