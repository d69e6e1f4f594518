"""Which folders hold a DICOM series, and so are one slide each."""

import os
from collections.abc import Sequence
from pathlib import Path


def series_folders(files: Sequence[Path], root: Path) -> dict[Path, list[str]]:
    """Each folder with its names: its own, and that of the export that it lies deep inside.

    An export is a folder with a DICOMDIR.
    """
    exports = {file.parent for file in files if file.name.upper() == "DICOMDIR"} - {root}
    folders: dict[Path, list[str]] = {}
    for file in files:
        if file.parent not in folders and file.parent != root and _is_dicom(file):
            around = (folder.name for folder in file.parent.parents if folder in exports)
            folders[file.parent] = [*{file.parent.name, *around}]
    return folders


def _is_dicom(file: Path) -> bool:
    """An archive names its files IM000001, or by a UID, which ends in digits."""
    if (suffix := file.suffix.lower()) in (".dcm", ".dicom"):
        return True
    if (suffix and not suffix[1:].isdigit()) or file.name.upper() == "DICOMDIR":
        return False
    from pydicom.misc import is_dicom

    return file.is_file() and os.access(file, os.R_OK) and is_dicom(file)
