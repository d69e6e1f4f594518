"""The files and folders that a params file names."""

import json
import re
from pathlib import Path

from recap_lib.core.errors import RecapError
from recap_lib.core.files import read_text, resolve
from recap_lib.params.model import Params

KEYS = ("table", "clinical", "slides", "features", "masks", "annotations", "reports")


def check_inputs(params: Params, file: str = "") -> None:
    """`file` is the params file, if it is known."""
    cohort = params.cohort
    paths = [(f"cohort.{key}", path) for key in KEYS for path in cohort.paths(key)]
    for key, path in [*paths * (not cohort.synthetic), ("folds.file", params.settings.folds.file)]:
        if path and not resolve(path).exists():
            remedy = "Correct the path, or put the data there."
            if cohort.tcga:
                remedy = f"Download it with `recap fetch {file or f'params/{cohort.name}.yaml'}`."
            raise RecapError(f"{key}: {resolve(path)} does not exist. {remedy}")


def prediction_folder(params: Params) -> Path:
    """The cohort's own, unless a cross-validation's or another run's predictions are there."""
    folder = resolve(params.settings.output) / params.cohort.name
    run = _run_name(params.settings.predict.run or "")
    taken = (folder / "models").exists()
    if (record := folder / "sections" / "11_predict.json").exists():
        taken |= (
            _run_name(json.loads(read_text(record))["run"]["settings"]["predict"]["run"]) != run
        )
    return folder.with_name(f"{folder.name}_by_{run}") if taken else folder


def _run_name(run: str) -> str:
    name = re.sub(r"\.ya?ml$", "", resolve(run).resolve().name)
    return re.sub(r"[^\w .+()-]", "_", name)
