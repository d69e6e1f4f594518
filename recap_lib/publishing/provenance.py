"""The record of what each step was run with: settings, versions and commit."""

import platform
import subprocess
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import recap_lib
from recap_lib.arch.data import checked
from recap_lib.core.devices import describe_processor
from recap_lib.core.threads import cores
from recap_lib.study.cohort import is_synthetic, present
from recap_lib.study.per_slide import sources
from recap_lib.study.workspace import (
    CaptionStudy,
    Study,
    Workspace,
    is_stored,
    load_json,
    save_json,
)

PACKAGES = (
    *("torch", "transformers", "numpy", "pandas", "scikit-learn", "h5py"),
    *("openslide-python", "openslide-bin", "opencv-python-headless", "papermill"),
    *("onnxruntime", "simplejpeg", "umap-learn", "tokenizers", "pillow"),
)


def record_step(
    study: Workspace, step: str, title: str, items: list[dict[str, Any]], seconds: float = 0
) -> None:
    """Save a step's section, and write provenance.json.

    A step that only found its results in the store keeps the time that computing them took.
    """
    path, params = study.folder / "sections" / f"{step}.json", study.params.model_dump(mode="json")
    before = load_json(path) if is_stored(path) else {"items": [], "run": {}}
    _read_inputs(study, step)
    run = params | {"synthetic": is_synthetic(study), "inputs": study.inputs_key}
    timing = {"seconds": round(seconds, 1), "machine": f"{describe_processor()}, {cores()} cores"}
    if run.items() <= before["run"].items() and before["run"].get("seconds", 0) > seconds:
        timing = {name: before["run"][name] for name in timing}
    run |= {
        "read": study.read,
        **timing,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": _commit(),
        "versions": _versions(),
    }
    save_json(path, {"title": title, "items": items, "run": run})
    if "read" not in before["run"]:  # an earlier version's figures are listed here alone
        study.remove({*files_of(before["items"])} - {*files_of(items)})
    write_provenance(study, run)


def write_provenance(study: Workspace, latest: Mapping[str, Any] | None = None) -> None:
    """Its top level describes the latest step; `steps` keeps the same for each of the folder."""
    steps = {name: section["run"] for name, section in sections(study).items()}
    latest = latest or max(reversed(steps.values()), key=lambda run: run["finished"], default={})
    save_json(study.folder / "provenance.json", {**latest, "steps": steps})


def files_of(items: Iterable[Mapping[str, Any]]) -> list[str]:
    """The files that a section's figures and tables were saved as."""
    files = []
    for item in items:
        if "image" in item:
            files += [item["image"], item["image"].removesuffix("png") + "pdf"]
        if "table" in item:
            files += [f"{item['table']}.{suffix}" for suffix in ("csv", "md", "tex")]
    return files


def _read_inputs(study: Workspace, step: str) -> None:
    """What a step rests on, whether or not its cells asked for it."""
    if isinstance(study, CaptionStudy):
        checked(study)
    elif isinstance(study, Study) and not step.startswith("08"):
        present(study)
        if not step.startswith(("01", "03")):  # they read no slide, and hashing takes long
            sources(study)


def sections(study: Workspace) -> dict[str, dict[str, Any]]:
    """The saved sections by step, in the notebooks' order."""
    files = sorted(study.folder.glob("sections/*.json"))
    return {file.stem: load_json(file) for file in files if is_stored(file)}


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
