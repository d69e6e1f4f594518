"""Which file belongs to which slide."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath

from recap_lib.cohort.ids import bare_name, without_uuid
from recap_lib.core.errors import RecapError, SlideError, with_names
from recap_lib.core.files import walk

# A file's name, and then its folders from the inside out, where None is any folder.
Key = tuple[str | None, ...]
COORDS_ALONE = re.compile(r"(\.index\.npz|[._]coords\.(np[yz]|pth))$")  # the first is Slideflow's


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.replace("\\", "/")).parts or ("",)


class Folder:
    """The files under a folder, by name with or without the extension.

    A subfolder of DICOM files also matches by its name, since a series is one slide. Where
    several files match a name, `rank` may prefer one: the lowest wins.

    A file with a suffix of `pictures` may be a scan's thumbnail. So it matches a name only if no
    scan does and the name has no scan's extension, and `slides` lists it only
    if the folder has no scans.
    """

    def __init__(
        self,
        root: Path,
        suffixes: Sequence[str],
        rank: Callable[[Path], int] = lambda _: 0,
        pictures: Sequence[str] = (),
        output: Path | None = None,
    ) -> None:
        if not root.is_dir():
            raise RecapError(f"{root} is not a folder. Correct its path in the params file.")
        self.root, self.suffixes, self._rank = root, suffixes, rank
        self._pictures = pictures
        self.files = sorted(file for file in walk(root) if not COORDS_ALONE.search(file.name))
        if output and root in output.parents:  # a run's masks and features are no slides
            self.files = [file for file in self.files if output not in file.parents]
        self._named: dict[str, list[Path]] = defaultdict(list)
        series = _series_folders(self.files, root)
        names = [
            (name, file)
            for file in self.files
            for name in {file.name, file.stem, bare_name(file.name)}
        ]
        taken = {name for name, file in names if file.suffix.lower() in suffixes}
        self._series = {at: series[at] for at in sorted(series) if at.name not in taken}
        names += [(name, folder) for folder, own in self._series.items() for name in own]
        for name, path in names:
            self._named[_normal(name).casefold()].append(path)
        self._matched: dict[Key, list[Path]] = {}
        self._best: dict[Key, list[str]] = {}  # of those matches, relative to the root
        self._shortened: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            self._shortened[without_uuid(bare_name(file.name)).casefold()].append(file)

    def _with_name(self, file: str) -> list[Path]:
        """Either side may lack the UUID, but two different UUIDs are two different scans."""
        file = file.casefold()
        bare = bare_name(file)
        exact = self._named.get(file) or self._named.get(bare)
        return exact or self._shortened.get(bare) or self._named.get(without_uuid(bare), [])

    def matches(self, name: str) -> list[Path]:
        """`name` may have folders, another letter case, or another kind of file's extension."""
        return self._matched[self._key(name)]

    def _key(self, name: str) -> Key:
        *folders, file = _parts(name)
        key: Key = (file,)
        if key not in self._matched:
            self._matched[key] = self._best_with_name(file)
        for folder in reversed(folders):
            if (*key, None) not in self._matched:
                self._index_by_folder(key)
            key = (*key, folder if (*key, folder) in self._matched else None)
        return key

    def _index_by_folder(self, key: Key) -> None:
        """Split these matches by their next folder once, since every slide may be an HE.svs."""
        groups: dict[Key, list[Path]] = defaultdict(list)
        for path in self._matched[key]:
            groups[*key, _normal(path.parts[-len(key) - 1 :][0])].append(path)
        self._matched |= {**groups, (*key, None): self._matched[key]}

    def _best_with_name(self, file: str) -> list[Path]:
        paths = self._with_name(file)
        if PurePosixPath(file).suffix.lower() in self.suffixes:
            paths = [path for path in paths if path.suffix.lower() not in self._pictures]
        paths = self._of_a_known_kind(paths) or paths
        return [path for path in paths if _normal(path.name).startswith(bare_name(file))] or paths

    def _of_a_known_kind(self, files: list[Path]) -> list[Path]:
        scans = [
            path for path in files if path.suffix.lower() in self.suffixes or path in self._series
        ]
        return scans or [path for path in files if path.suffix.lower() in self._pictures]

    def find(self, name: str) -> Path:
        if not (paths := self._matched[key := self._key(name)]):
            raise SlideError(
                f"No file named {name} is in {self.root}. Add it, or correct slide_id."
            )
        if key not in self._best:
            self._best[key] = [str(path.relative_to(self.root)) for path in self._preferred(paths)]
        if len(best := self._best[key]) > 1:
            message = (
                "Several files match. Give slide_id with its extension and folder, or keep only "
                "one of them."
            )
            raise SlideError(with_names(message, best))
        return self.root / best[0]

    def _preferred(self, files: list[Path]) -> list[Path]:
        ranks = [self._rank(file) if len(files) > 1 else 0 for file in files]
        best = min(ranks)
        return [file for file, rank in zip(files, ranks, strict=True) if rank == best]

    def slides(self) -> list[Path]:
        """Each slide's file or series, relative to the folder."""
        by_name: dict[str, list[Path]] = defaultdict(list)
        for file in self._of_a_known_kind([*self.files, *self._series]):
            if file.parent not in self._series:
                name = bare_name(file.name).removesuffix("_patches")  # TRIDENT's grids
                by_name[name].append(file)
        preferred = [path for files in by_name.values() for path in self._preferred(files)]
        return sorted(path.relative_to(self.root) for path in {*preferred, *self._series})

    def unlisted(self, names: Iterable[str]) -> list[Path]:
        """Files that no slide of the table claims."""
        files = {_parts(name)[-1] for name in names}
        claimed = {path for file in files for path in self._with_name(file)}
        claimed |= {path.with_suffix("") for path in claimed if path.suffix.lower() == ".mrxs"}
        return [file for file in self.files if not {file, file.parent} & claimed]


def _series_folders(files: Sequence[Path], root: Path) -> dict[Path, list[str]]:
    """Each folder of DICOM files, with its own name and that of the export that it lies in.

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
