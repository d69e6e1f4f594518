"""Reading some rows of an HDF5 array. h5py takes whole chunks for that, and is slow to pick."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def stamp(path: Path) -> tuple[int, ...]:
    """It changes when the file does. Empty if there is none."""
    try:
        stat = path.stat()
    except OSError:
        return ()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@dataclass(frozen=True)
class RowLayout:
    """Where in its file each row of an uncompressed array [N, D] lies."""

    path: Path
    stamp: tuple[int, ...]  # the layout holds while the file has this
    starts: np.ndarray  # [chunks], in bytes
    chunk_rows: int
    shape: tuple[int, int]
    dtype: np.dtype

    @classmethod
    def of(cls, array: h5py.Dataset) -> Self | None:
        """None if its rows are compressed, cut into parts, or not all written."""
        count, width = array.shape
        chunk_rows, chunk_width = array.chunks or array.shape
        creation = array.id.get_create_plist()
        if creation.get_nfilters() or chunk_width != width or array.file.userblock_size:
            return None
        starts = np.full(-(-count // chunk_rows), -1)

        def place(chunk: h5py.h5d.StoreInfo) -> None:
            starts[chunk.chunk_offset[0] // chunk_rows] = chunk.byte_offset

        if array.chunks:
            array.id.chunk_iter(place)
        else:
            starts[0] = array.id.get_offset() or -1
        path = Path(array.file.filename)
        layout = cls(path, stamp(path), starts, chunk_rows, array.shape, array.dtype)
        return layout if starts.min() > 0 else None

    def read(self, rows: np.ndarray | None = None) -> np.ndarray:
        """float32 [rows, D]; by default all. The disk is asked for no others."""
        size, wanted = self.shape[1] * self.dtype.itemsize, np.arange(self.shape[0])
        chunk, within = np.divmod(wanted if rows is None else rows, self.chunk_rows)
        starts = self.starts[chunk] + within * size
        with self.path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if rows is not None and hasattr(mapped, "madvise"):
            mapped.madvise(mmap.MADV_RANDOM)  # or each row would bring its neighbours
            for start in starts.tolist():  # so that the disk fetches them all at once
                mapped.madvise(
                    mmap.MADV_WILLNEED, start - (lead := start % mmap.PAGESIZE), lead + size
                )
        picked = sliding_window_view(np.frombuffer(mapped, np.uint8), size)[starts]
        return picked.view(self.dtype).astype(np.float32, copy=False)
