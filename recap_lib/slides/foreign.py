"""Patch features that another tool made."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recap_lib.errors import SlideError

LAYOUT = "Save a [patches, width] array: an .h5 dataset named `features`, or a bare tensor in .pt."


def read_features(path: Path) -> tuple[np.ndarray, np.ndarray | None, dict[str, Any]]:
    """`features` [N, D]; `coords` [N, 2] if the file has them; and the attributes of `coords`."""
    try:
        features, coords, about = _read_pt(path) if path.suffix.lower() == ".pt" else _read_h5(path)
    except SlideError:
        raise
    except Exception as error:  # torch and h5py raise many kinds for a damaged file
        raise SlideError(
            f"{path.name} cannot be read as features ({type(error).__name__}): it is damaged, or "
            f"holds more than arrays. {LAYOUT}"
        ) from error
    if features.ndim != 2 or features.size == 0 or features.dtype.kind not in "fiu":
        raise SlideError(f"{path.name} holds {features.dtype} of shape {features.shape}. {LAYOUT}")
    if features.dtype != np.float16:
        with np.errstate(over="ignore"):
            features = features.astype(np.float32)
    if bad := int((~np.isfinite(features)).any(1).sum()):
        raise SlideError(f"{path.name} has NaN or infinite values in {bad} rows. Extract it again.")
    if coords is not None and coords.shape != (len(features), 2):
        raise SlideError(
            f"{path.name} has {len(features)} feature rows but coords of shape {coords.shape}. "
            "Extract it again."
        )
    return features, coords, about


def _read_h5(path: Path) -> tuple[np.ndarray, np.ndarray | None, dict[str, Any]]:
    with h5py.File(path, "r", locking=False) as file:
        if "features" not in file:
            raise SlideError(f"{path.name} has no `features`, only {', '.join(file)}. {LAYOUT}")
        if "coords" not in file:
            return file["features"][()], None, {}
        return file["features"][()], file["coords"][()], dict(file["coords"].attrs)


def _read_pt(path: Path) -> tuple[np.ndarray, None, dict[str, Any]]:
    import torch

    tensor = torch.load(path, map_location="cpu", weights_only=True)
    if not isinstance(tensor, torch.Tensor):
        raise SlideError(f"{path.name} holds a {type(tensor).__name__}. {LAYOUT}")
    tensor = tensor.detach()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(), None, {}
