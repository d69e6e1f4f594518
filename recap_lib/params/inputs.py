"""The files and folders that a params file names."""

from pathlib import Path

from recap_lib.errors import RecapError
from recap_lib.files import resolve
from recap_lib.params.captioning import CaptionParams
from recap_lib.params.model import Params

KEYS = ("table", "clinical", "slides", "features", "masks", "reports")


def check_inputs(params: Params, file: str = "") -> None:
    """`file` is the params file, if it is known."""
    own = params.cohort
    paths = {f"cohort.{key}": getattr(own, key) for key in KEYS if not own.synthetic}
    for key, path in (paths | {"folds.file": params.settings.folds.file}).items():
        if path and not resolve(path).exists():
            remedy = "Correct the path, or put the data there."
            if own.tcga:
                remedy = f"Download it with `recap fetch {file or f'params/{own.name}.yaml'}`."
            raise RecapError(f"{key}: {resolve(path)} does not exist. {remedy}")


def prediction_folder(params: Params | CaptionParams) -> Path:
    """The cohort's own, unless the predictions of a cross-validation would be lost there."""
    folder = resolve(params.settings.output) / params.cohort.name
    return folder.with_name(f"{folder.name}_predicted") if (folder / "models").exists() else folder
