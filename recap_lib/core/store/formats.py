"""The three kinds of stored file. Each is written atomically and carries a format version."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import safetensors
import safetensors.numpy

from recap_lib.core.errors import RecapError
from recap_lib.core.store.checksums import checksummed

FORMAT_VERSION = 1


class Damaged(RecapError):
    """A stored file can be read, and is not what was written."""


class _FailsOnClose(io.FileIO):
    """Keeps a failed write from HDF5, which would crash the process as it cleans up."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self._error else super().truncate(size)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._error:
            raise self._error


@contextmanager
def create_h5(path: Path) -> Iterator[h5py.File]:
    with (
        checksummed(path) as temporary,
        _FailsOnClose(temporary, "w+") as raw,
        h5py.File(raw, "w") as file,
    ):
        file.attrs["format_version"] = FORMAT_VERSION
        yield file


@contextmanager
def open_h5(path: Path) -> Iterator[h5py.File]:
    with reading(path):
        try:  # HDF5's own locks fail on network storage, and a renamed file needs none
            file = h5py.File(path, "r", locking=False)
        except OSError:  # the user has it open in this process, and the flags must then agree
            file = h5py.File(path, "r")
        with file:
            _check_version(path, file.attrs["format_version"])
            yield file


def save_tensors(path: Path, tensors: Mapping[str, np.ndarray], about: Mapping[str, Any]) -> None:
    """Write arrays as safetensors, with JSON data `about` them."""
    metadata = {"format_version": str(FORMAT_VERSION), "about": json.dumps(about)}
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    with checksummed(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, metadata))


def load_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
        _check_version(path, int(metadata["format_version"]))
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, json.loads(metadata["about"])


def save_json(path: Path, data: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **data}, indent=1) + "\n"
    with checksummed(path) as temporary:
        temporary.write_bytes(text.encode())


def load_json(path: Path) -> dict[str, Any]:
    with reading(path):
        data = json.loads(path.read_text(encoding="utf-8"))
        _check_version(path, data.pop("format_version"))
        return data


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        if isinstance(error, OSError) and error.errno:  # the file itself may be sound
            raise RecapError(
                f"Cannot read the stored result {path}: {os.strerror(error.errno)}. Check the "
                "disk and your access to it, and run again."
            ) from error
        raise Damaged(
            f"The stored result {path} cannot be read ({error}). "
            "Delete that file and run again: it will be recomputed."
        ) from error


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise RecapError(
            f"{path} has format version {version}, and this ReCAP reads up to {FORMAT_VERSION}. "
            "Update ReCAP, or set `output` to another folder."
        )
