"""The record of what each step was run with: settings, versions and commit."""

import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import recap_lib
from recap_lib.files import resolve
from recap_lib.steps.arch.data import checked
from recap_lib.steps.cohort import is_synthetic, reports, source_folder
from recap_lib.steps.masks import mask_files
from recap_lib.steps.study import CaptionStudy, Study, Workspace
from recap_lib.store import load_json, make_key, save_json

PACKAGES = (
    *("torch", "transformers", "numpy", "pandas", "scikit-learn", "h5py"),
    *("openslide-python", "openslide-bin", "opencv-python-headless", "papermill"),
    *("onnxruntime", "simplejpeg", "umap-learn", "tokenizers", "pillow"),
)


def record_step(study: Workspace, step: str, title: str, items: list[dict[str, Any]]) -> None:
    """Save a step's section, and write provenance.json.

    Its top level describes the latest step; `steps` keeps the same for each step of the folder.
    """
    run = {
        **study.params.model_dump(mode="json"),
        "synthetic": is_synthetic(study),
        "inputs": inputs_key(study),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": _commit(),
        "versions": _versions(),
    }
    save_json(
        study.folder / "sections" / f"{step}.json", {"title": title, "items": items, "run": run}
    )
    steps = {name: section["run"] for name, section in sections(study).items()}
    save_json(study.folder / "provenance.json", {**run, "steps": steps})


def inputs_key(study: Workspace) -> str:
    """Changes when the tables, masks or reports do, or the slide files' names or sizes."""
    if isinstance(study, CaptionStudy):
        return make_key("inputs", 1, [own.key for own in checked(study).values()])
    assert isinstance(study, Study)
    folder = source_folder(study)
    files = [(own.name, own.stat().st_size) for own in folder.files if own.exists()]
    tables = [resolve(own) for own in (study.cohort.table, study.cohort.clinical) if own]
    tables += mask_files(study).values()
    texts = [study.store.digest(*tables), reports(study)]
    return make_key("inputs", 1, texts, files)


def sections(study: Workspace) -> dict[str, dict[str, Any]]:
    """The saved sections by step, in the notebooks' order."""
    return {file.stem: load_json(file) for file in sorted(study.folder.glob("sections/*.json"))}


def _versions() -> dict[str, str]:
    versions = {"recap": recap_lib.__version__, "python": platform.python_version()}
    for package in PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:  # provided under another name
            versions[package] = "unknown"
    return versions


def _commit() -> str | None:
    """The library's commit, with `-dirty` if it has changes; None outside a git checkout."""
    root = Path(recap_lib.__file__).parent.parent
    if not (root / ".git").exists():
        return None
    command = [
        "git",
        "-C",
        str(root),
        "describe",
        "--always",
        "--dirty",
        "--abbrev=40",
        "--exclude=*",
    ]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
