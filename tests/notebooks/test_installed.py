"""The package as those without a checkout get it."""

import os
import subprocess
import sys
import tarfile

import pytest
import yaml
from conftest import ROOT

from recap_lib.cli import main
from recap_lib.scaffold import find_notebook, is_unedited


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_starts_a_study_and_runs_its_notebooks(here, source):
    """Only the package itself is installed afresh; its dependencies are this environment's."""

    def run(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pip = [sys.executable, "-m", "pip"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "-w", "dist", ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(
        *pip,
        "install",
        "--no-deps",
        "--target",
        "site",
        next(here.glob("dist/*"), f"git+{ROOT.as_uri()}"),
    )
    env = os.environ | {"PYTHONPATH": str(here / "site")}
    assert run(
        sys.executable, "-c", "import recap_lib.scaffold as s; print(s.shipped())", env=env
    ).startswith(str(here))
    run(here / "site/bin/recap", "init", "my study", env=env)
    params = here / "my study/params/demo.yaml"
    params.write_text(params.read_text().replace("patients: 120", "patients: 20"))
    log = run(here / "site/bin/recap", "run", "params/demo.yaml", "cohort", env=env, cwd="my study")
    assert (
        "20 slides from 20 patients" in log and (here / "my study/runs/demo/report.html").exists()
    )


def test_init_keeps_what_the_user_has_changed(here, capsys):
    assert main(["init", "s"]) == 0
    assert {file.name for file in (here / "s/notebooks").iterdir()} == {
        file.name for file in ROOT.glob("notebooks/*.ipynb")
    }
    (here / "s/params/demo.yaml").write_text("mine")
    (here / "s/params/arch.yaml").unlink()
    assert main(["init", "s"]) == 0 and (here / "s/params/demo.yaml").read_text() == "mine"
    said = capsys.readouterr().out
    assert "Copied 1 " in said and "left alone: s/params/demo.yaml." in said


def test_an_earlier_releases_notebooks_are_passed_over_or_brought_up_to_date(here, capsys):
    with tarfile.open(ROOT / "tests/released/c5b4854/study.tar.xz") as archive:
        archive.extractall(here, filter="tar")
    (here / "shipped/notebooks").rename(copies := here / "notebooks")
    edited = copies / "01_cohort.ipynb"
    edited.write_text(mine := edited.read_text().replace("params/demo.yaml", "mine.yaml"))
    assert find_notebook("02_tissue.ipynb") == ROOT / "notebooks/02_tissue.ipynb"
    assert not capsys.readouterr().out
    assert find_notebook(edited.name) == ROOT / "notebooks" / edited.name
    assert "without your edits" in capsys.readouterr().out

    assert main(["init", "."]) == 0 and edited.read_text() == mine
    assert [file for file in copies.iterdir() if not is_unedited(file)] == [edited]
    (own := copies / "02_tissue.ipynb").write_text(own.read_text().replace("glass", "Glass"))
    assert find_notebook(own.name) == own


def test_the_citation_credits_both_papers():
    cited = yaml.safe_load((ROOT / "CITATION.cff").read_text())["references"]
    assert [paper["authors"][0]["family-names"] for paper in cited] == ["Rahman", "Gamper"]
