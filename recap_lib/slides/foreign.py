"""Features of patches or of a slide, as CLAM, TRIDENT or STAMP made them, or as a bare array."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from recap_lib.core import limits
from recap_lib.core.errors import SlideError, format_list
from recap_lib.core.rows import RowLayout

LAYOUT = (
    "Save a [patches, width] array, or one vector: named `features` in an .h5 or .npz file, or "
    "bare in a .pt or .npy file."
)
BARE_SUFFIXES = (".pt", ".pth", ".npy", ".npz")  # in the order of preference; others are HDF5
NAMES = ("features", "feats")  # the second is STAMP's


@dataclass(frozen=True)
class Foreign:
    features: np.ndarray  # [N, D]
    coords: np.ndarray | None = None  # [N, 2]
    attributes: dict[str, Any] = field(default_factory=dict)  # of `coords`
    encoder: str = ""  # and its resolution, as the file names them
    in_place: str = ""  # the name of an HDF5 array that can be read where it lies


def rank(path: Path) -> int:
    """CLAM writes three files of one name. Features with coordinates come first, then a tensor,
    and last a file of coordinates alone.
    """
    if (suffix := path.suffix.lower()) in BARE_SUFFIXES:
        return 1 + BARE_SUFFIXES.index(suffix)
    try:
        with h5py.File(path, "r", locking=False) as file:
            return 0 if any(name in file for name in NAMES) else 1 + len(BARE_SUFFIXES)
    except OSError:
        return 0  # so that the damage is reported


def grid_beside(path: Path) -> list[Path]:
    """CLAM and TRIDENT keep the grid in patches/, beside the folder of their features."""
    folder, grids = path.parent.name, path.parent.parent / "patches"
    if folder in {"h5_files", "pt_files"}:
        grid = grids / f"{path.stem}.h5"
    elif folder.startswith("features_") and path.suffix.lower() in BARE_SUFFIXES:
        grid = grids / f"{path.stem}_patches.h5"
    else:
        return []
    return [grid] if grid.is_file() else []


def read_features(path: Path) -> Foreign:
    """Coordinates are in level-0 pixels, unless `attributes` has the `unit` um.

    A slide's one vector is a bag of one. Coordinates beside it are its patches', and are dropped.
    """
    readers = {".pt": _read_torch, ".pth": _read_torch, ".npy": _read_npy, ".npz": _read_npz}
    try:
        raw = readers.get(path.suffix.lower(), _read_h5)(path)
        features, attributes = _without_batch_axis(raw.features), raw.attributes
        coords = None if raw.coords is None else _without_batch_axis(raw.coords)
        for grid in grid_beside(path):
            coords, attributes = _with_grid(grid, len(features), coords, attributes)
        if features.ndim == 1:
            features, coords = features[None], None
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
    checked_norms(features, path.name)
    if coords is not None and coords.shape != (len(features), 2):
        raise SlideError(
            f"{path.name} has {len(features)} feature rows but coords of shape {coords.shape}. "
            "Extract it again."
        )
    if coords is not None and not (coords.dtype.kind in "fiu" and np.isfinite(coords).all()):
        raise SlideError(f"{path.name} has coords that are not numbers. Extract it again.")
    return Foreign(features, coords, attributes, raw.encoder, raw.in_place)


def checked_norms(features: np.ndarray | h5py.Dataset, name: str) -> np.ndarray:
    """Each patch's Euclidean norm. It is an error if one cannot be computed with."""
    blocks = (features[start : start + 4096] for start in range(0, len(features), 4096))
    norms = np.sqrt(np.concatenate([np.einsum("nd,nd->n", x, x, dtype=float) for x in blocks]))
    if len(broken := np.flatnonzero(~(norms < limits.FEATURE_NORM))):
        raise SlideError(
            f"{name} has NaN, infinite or huge values (a norm over {limits.FEATURE_NORM:.0e}) in "
            f"row {format_list(broken)}. Extract it again."
        )
    return norms


def _without_batch_axis(array: np.ndarray) -> np.ndarray:
    """A batch of one slide [1, N, D], or N batches of one patch [N, 1, D], as [N, D]."""
    if array.ndim == 3 and 1 in array.shape[:2]:
        return array.squeeze(array.shape.index(1))
    return array


def _check_size(path: Path, shape: Sequence[int]) -> None:
    remedy = "Extract it with larger patches, or without overlap."
    for amount, limit, what in (
        (max(shape[:-1], default=0), limits.PATCHES, "patches"),
        (int(np.prod(shape, dtype=object)), limits.FEATURE_VALUES, "values"),
    ):
        limits.check(amount, limit, f"{path.name} has too many {what}", remedy, SlideError)


def _read_h5(path: Path) -> Foreign:
    with h5py.File(path, "r", locking=False) as file:
        name = _name_in(path, file)
        for dataset in {name, "coords"} & {*file}:
            _check_size(path, file[dataset].shape)
        array = file[name]
        encoder = str(array.attrs.get("encoder", file.attrs.get("extractor", "")))
        encoder = encoder or (_slide_encoder(file, array) if array.ndim == 1 else "")
        encoder += _scale(file) if encoder else ""
        is_plain = array.ndim == 2 and array.dtype in ("f2", "f4") and array.file == file
        in_place = name if is_plain and array.size and RowLayout.of(array) else ""
        # A STAMP file that states no unit could be in any of several, so its coords are unusable.
        if "coords" not in file or (name == "feats" and file.attrs.get("unit") != "um"):
            return Foreign(array[()], encoder=encoder, in_place=in_place)
        attributes = dict(file["coords"].attrs)
        if file.attrs.get("unit") == "um":
            side = file.attrs.get("tile_size_um", file.attrs.get("tile_size", 0))
            attributes = {"unit": "um", "patch_size_um": float(side)}
        return Foreign(array[()], file["coords"][()], attributes, encoder, in_place)


def _slide_encoder(file: h5py.File, vector: h5py.Dataset) -> str:
    """STAMP names it in the file, and TRIDENT only in the folder that it saved to."""
    folder = Path(str(vector.attrs.get("savetodir", ""))).name
    return str(file.attrs.get("encoder", folder.partition("slide_features_")[2]))


def _scale(file: h5py.File) -> str:
    """One network at two resolutions makes two kinds of features."""
    grid = file["coords"].attrs if "coords" in file else {}
    if {"target_magnification", "patch_size"} <= {*grid}:
        return f" on {grid['patch_size']} px at {float(grid['target_magnification']):g}x"
    return f" on {float(file.attrs['tile_size_um']):g} µm" if "tile_size_um" in file.attrs else ""


def _with_grid(
    grid: Path, patches: int, coords: np.ndarray | None, attributes: dict[str, Any]
) -> tuple[np.ndarray | None, dict[str, Any]]:
    """A grid of another length is from another run, and says nothing about these features."""
    with h5py.File(grid, "r", locking=False) as file:
        if len(grid_coords := file["coords"]) != patches:
            return coords, attributes
        stated = grid_coords.attrs
        side = stated["patch_size"] * np.ravel(stated.get("downsample", 1))[0]
        side = stated.get("patch_size_level0", side)
        if coords is None:
            coords = grid_coords[()]
        return coords, attributes | {"patch_size_level0": round(side)}


def _name_in(path: Path, arrays: Mapping[str, Any]) -> str:
    if name := next((key for key in NAMES if key in arrays), ""):
        return name
    raise SlideError(f"{path.name} has no `features`, only {format_list(arrays)}. {LAYOUT}")


def _read_npy(path: Path) -> Foreign:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    _check_size(path, array.shape)
    return Foreign(np.array(array))


def _read_npz(path: Path) -> Foreign:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, (1, sum(part.file_size for part in archive.infolist()) // 4))
    with np.load(path, allow_pickle=False) as arrays:
        features = arrays["arr_0" if arrays.files == ["arr_0"] else _name_in(path, arrays)]
        _check_size(path, features.shape)
        return Foreign(features, arrays.get("coords"))


def _read_torch(path: Path) -> Foreign:
    import torch

    _check_size(path, (1, path.stat().st_size // 4))
    with torch.serialization.safe_globals(_numpy_parts()):
        saved = torch.load(path, map_location="cpu", weights_only=True)
    arrays = saved if isinstance(saved, dict) else {"features": saved}

    def as_array(value: Any) -> np.ndarray:
        if not isinstance(value, torch.Tensor | np.ndarray):
            raise SlideError(f"{path.name} holds a {type(value).__name__}. {LAYOUT}")
        _check_size(path, value.shape)
        if isinstance(value, np.ndarray):
            return value
        return (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()

    features, coords = as_array(arrays[_name_in(path, arrays)]), arrays.get("coords")
    return Foreign(features, None if coords is None else as_array(np.asarray(coords)))


def _numpy_parts() -> list[Any]:
    """All that a pickled array of numbers or text names, under NumPy 1's names and NumPy 2's."""
    builders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.int8().__reduce__()[0]}
    return [
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in np.typecodes["AllInteger"] + "efdg?SU"},
        *(
            (builder, f"numpy.{core}.multiarray.{name}")
            for name, builder in builders.items()
            for core in ("core", "_core")
        ),
    ]
