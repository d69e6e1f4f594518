"""When, where and with which versions a step was run."""

import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import recap_lib
from recap_lib.core.devices import describe_processor
from recap_lib.core.threads import cores

PACKAGES = (
    *("torch", "transformers", "numpy", "pandas", "scikit-learn", "h5py"),
    *("openslide-python", "openslide-bin", "opencv-python-headless", "papermill"),
    *("onnxruntime", "simplejpeg", "umap-learn", "tokenizers", "pillow", "statsmodels"),
)


def of_step(seconds: float) -> dict[str, Any]:
    return {
        "seconds": round(seconds, 1),
        "machine": f"{describe_processor()}, {cores()} cores",
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": _commit(),
        "versions": _versions(),
    }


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
    options = "--always", "--dirty", "--abbrev=40", "--exclude=*"
    command = ["git", "-C", str(root), "describe", *options]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
