"""A folder of DICOM files: which of them hold the scan."""

import warnings
from contextlib import suppress
from pathlib import Path

from recap_lib.core.errors import SlideError, format_list

WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"  # the SOP class; annotations and DICOMDIR differ
SERIES_TAG = 0x0020000E
ASSOCIATED_IMAGES = {"LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER"}


def dicom_files(folder: Path) -> list[Path]:
    """Those that identify the slide: the .dcm files, or all if the scan is not among them."""
    files = _visible(folder)
    named = [file for file in files if file.suffix.lower() == ".dcm"]
    with suppress(SlideError):  # `scan_file` reports it
        if any(_series_of(file) is not None for file in named):
            return named
    return files


def scan_file(folder: Path) -> Path:
    """A level of the folder's one scan. From it, OpenSlide finds the others."""
    series: dict[str, Path] = {}
    for file in _visible(folder):
        if (uid := _series_of(file)) is not None:
            series.setdefault(uid, file)
    if not series:
        raise SlideError(
            "The folder has no whole-slide image, only other files, such as a label or "
            "annotations. Copy the whole series into it."
        )
    if len(series) > 1:
        raise SlideError(
            f"The folder holds {len(series)} DICOM series, which begin with "
            f"{format_list(file.name for file in series.values())}. Give each a folder of its "
            "own, or give one of those files as slide_id."
        )
    return series.popitem()[1]


def _visible(folder: Path) -> list[Path]:
    """Without hidden files, such as the ._ twin that macOS gives each file on a foreign disk."""
    return sorted(file for file in folder.iterdir() if file.name[0] != "." and not file.is_dir())


def _series_of(file: Path) -> str | None:
    """None if it is no level of a scan. A damaged file is an error: it may be the finest level."""
    from pydicom.filereader import read_partial
    from pydicom.misc import is_dicom

    try:
        if file.suffix.lower() != ".dcm" and not is_dicom(file):
            return None
        with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # of long UIDs
            header = read_partial(stream, lambda tag, *_: tag > SERIES_TAG)
            if header.file_meta.MediaStorageSOPClassUID != WHOLE_SLIDE:
                return None
            beside = ASSOCIATED_IMAGES & {*header.get("ImageType", ())}
            return None if beside else str(header.SeriesInstanceUID)
    except Exception as error:  # pydicom raises many kinds
        raise SlideError(
            f"{file.name} cannot be read as DICOM. Copy it again, or remove it from the folder."
        ) from error
