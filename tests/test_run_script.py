"""A copy of ./run, among stand-ins for Python and uname."""

import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from conftest import ROOT
from packaging.requirements import Requirement

PYTHON = """#!/bin/sh
[ "$1" = -c ] && exec {real} -c "import sys; sys.version_info = {version}; $2"
mkdir -p "$3/bin"
{makes_venv} || exit 1
printf '#!/bin/sh\\n' > "$3/bin/python"
printf '#!/bin/sh\\necho made by {name}\\n' > "$3/bin/recap"
chmod +x "$3"/bin/*
"""


@pytest.fixture
def run(here):
    (tools := here / "bin").mkdir()
    for name in ("bash", "cat", "chmod", "cksum", "dirname", "mkdir", "rm", "tail"):
        (tools / name).symlink_to(shutil.which(name))
    for name in ("run", "pyproject.toml", "constraints.txt", "environment.yml"):
        shutil.copy(ROOT / name, here)

    def running(pythons, system="Linux", processor="arm64", macos="", makes_venv="true"):
        scripts = {
            name: PYTHON.format(
                real=sys.executable, name=name, version=version, makes_venv=makes_venv
            )
            for name, version in pythons.items()
        }
        scripts["uname"] = f'#!/bin/sh\n[ "$1" = -s ] && echo {system} || echo {processor}\n'
        scripts["sw_vers"] = f"#!/bin/sh\necho {macos}\n"
        for name, script in scripts.items():
            (tools / name).write_text(script)
            (tools / name).chmod(0o755)
        environment = os.environ | {"PATH": str(tools)}
        done = subprocess.run(["./run", "-h"], env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return running


@pytest.mark.parametrize(
    ("pythons", "chosen"),
    [
        ({"python3": (3, 11, 2)}, "python3"),
        ({"python3": (3, 9, 2), "python3.12": (3, 12, 3)}, "python3.12"),
        ({"python3": (3, 14, 0), "python3.13": (3, 13, 9)}, "python3.13"),
    ],
)
def test_any_supported_python_is_found(run, pythons, chosen):
    code, output = run(pythons)
    assert code == 0 and output.startswith(f"made by {chosen}\n")


def test_other_pythons_are_refused(run):
    code, output = run({"python": (3, 10, 12), "python3": (3, 14, 0)})
    assert code == 1 and "Found no usable Python 3.11, 3.12 or 3.13" in output


def test_a_python_without_venv_leaves_nothing_in_the_way(run):
    code, output = run({"python3": (3, 11, 2)}, makes_venv="false")
    assert code == 1 and "install python3-venv" in output
    assert run({"python3": (3, 11, 2)})[1].startswith("made by python3\n")


def test_a_mac_that_the_pins_have_no_wheels_for_is_told_so(run):
    python = {"python3": (3, 12, 0)}
    assert "need macOS 15, and this is 14.7" in run(python, "Darwin", macos="14.7")[1]
    assert "no build for Intel Macs" in run(python, "Darwin", "x86_64", "15.1")[1]
    assert run(python, "Darwin", macos="26.0")[0] == 0


@pytest.mark.parametrize(("python", "version"), [("3.11.2", "==2.10"), ("3.13.0", "==4.1.6")])
def test_debian_12_gets_a_soupsieve_that_it_can_install(python, version):
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if line.startswith("soupsieve")]
    applying = [pin for pin in pins if pin.marker.evaluate({"python_full_version": python})]
    assert [str(pin.specifier) for pin in applying] == [version]


@pytest.mark.slow
def test_after_lab_git_takes_a_notebook_without_its_outputs(here):
    for name in ("run", ".gitattributes", "pyproject.toml", "constraints.txt", "environment.yml"):
        shutil.copy(ROOT / name, here)
    (here / ".venv/bin").mkdir(parents=True)
    real = f'[ "$1" = lab ] || exec {sys.executable} -m "$@"'
    for name, script in (("python", ""), ("jupyter", real)):
        (tool := here / ".venv/bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        tool.chmod(0o755)
    cell = nbformat.v4.new_code_cell(
        "report", outputs=[nbformat.v4.new_output("stream", text="Jane")]
    )
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "a.ipynb")
    command = "git init -q && ./run lab && git add a.ipynb && git show :a.ipynb"
    staged = subprocess.check_output(command, shell=True, text=True)
    assert "report" in staged and "Jane" not in staged
