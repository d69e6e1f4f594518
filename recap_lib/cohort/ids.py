"""The names of patients and slides, in one spelling."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path, PurePath, PurePosixPath

import pandas as pd
import yaml

from recap_lib.core.errors import RecapError

SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif"),
    *(".vms", ".vmu", ".svslide", ".czi", ".avs", ".dcm", ".btf", ".tf2", ".tf8"),
)
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")  # slides, but also the thumbnails beside slides
FEATURE_SUFFIXES = (".h5", ".hdf5", ".pt", ".pth", ".npy", ".npz")
ENDINGS = "|".join(map(re.escape, SLIDE_SUFFIXES + PICTURE_SUFFIXES + FEATURE_SUFFIXES))
_SUFFIX = re.compile(rf"(?<=.)(\.ome)?({ENDINGS})$", re.IGNORECASE)
_BARCODE = re.compile(r"TCGA[-._]([A-Z0-9]{2})[-._]([A-Z0-9]{4})(?![A-Z0-9])", re.IGNORECASE)


def barcode(name: str) -> str:
    """The TCGA patient barcode that starts a name, or "". R's TCGA.AA.0001 counts too."""
    return f"TCGA-{match[1]}-{match[2]}".upper() if (match := _BARCODE.match(name)) else ""


def tcga_hospital(name: str) -> str:
    """The hospital that a TCGA barcode tells, or "" for any other name."""
    site = barcode(name)[5:7]
    return site and _hospitals().get(site, f"TCGA site {site}")


@cache
def _hospitals() -> dict[str, str]:
    text = Path(__file__).with_name("tcga_hospitals.yaml").read_text(encoding="utf-8")
    listed = yaml.load(text, yaml.BaseLoader)
    return {site: hospital for hospital, sites in listed.items() for site in sites.split()}


def without_uuid(name: str) -> str:
    """The GDC ends a slide's name with a UUID, which many tables and tools drop."""
    return re.sub(r"(?i)(?<=.)[._][0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", "", name)


def patient_id(name: str) -> str:
    return barcode(name) or unicodedata.normalize("NFC", name)


def bare_name(file: str) -> str:
    """Without folders, and without a slide's or feature file's extension. Other dots stay."""
    return _SUFFIX.sub("", PurePosixPath(file.replace("\\", "/")).name)


def slide_ids(files: Iterable[str]) -> list[str]:
    """Bare names, except where two files would share one: `a/HE.svs` is then `a_HE.svs`.

    A name that is listed both with and without its extension is one slide.
    """
    files, sharing = list(files), dict[str, set[str]]()
    for file in files:
        sharing.setdefault(bare_name(file), set()).update({file} - {bare_name(file)})
    return [
        bare_name(file)
        if len(sharing[bare_name(file)]) < 2
        else re.sub(r"[/\\:]+", "_", file).lstrip("._")
        for file in files
    ]


def look_up(ids: pd.Series, names: pd.Series, cases: pd.Series) -> pd.Series:
    """The patient of each id. It may lack its UUID, or be the number that was made of `007`."""

    def loosely(name: str) -> str:
        return without_uuid(re.sub(r"^0*(\d+)(\.0)?$", r"\1", name)).casefold()

    loose = pd.DataFrame({"name": names.map(loosely), "case": cases}).drop_duplicates()
    unique = loose.drop_duplicates("name", keep=False).set_index("name")["case"]
    exact = dict(zip(names, cases, strict=True))
    return pd.Series([exact.get(name) or unique.get(loosely(name)) for name in ids], dtype=object)


def owner(file: PurePath, patients: Mapping[str, str]) -> str:
    """A file's patient, or "". `patients` maps slide and patient ids to patients.

    In order of preference: the nearest folder named after a patient, the file's whole name, and
    the longest id that starts its name and is followed by a space or punctuation.
    """
    stem, *folders = (patient_id(part) for part in (file.stem, *file.parts[-2::-1]))
    folder = next((name for name in folders if patients.get(name) == name), "")
    if folder and stem != folder and patients.get(stem) == stem:
        raise RecapError(
            f"{file} is named after patient '{stem}', and lies in the folder of '{folder}'. "
            "Rename it or its folder; or for slides, list them in a table."
        )
    starts = [stem[: gap.start()] for gap in re.finditer(r"[\W_]", stem)]
    return folder or next(
        (patients[name] for name in (stem, *starts[::-1]) if name in patients), ""
    )
