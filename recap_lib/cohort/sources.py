"""Which file belongs to which slide, and which report to which patient."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from recap_lib.cohort.delimited import read_delimited
from recap_lib.errors import RecapError, SlideError, some
from recap_lib.files import read_text, walk

SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif"),
    *(".vms", ".vmu", ".svslide", ".czi", ".avs", ".dcm"),
)
FEATURE_SUFFIXES = (".h5", ".hdf5", ".pt")


class Folder:
    """The files under a folder, by name with or without the extension.

    A subfolder of DICOM files also answers to its own name, since a series is one slide.
    """

    def __init__(self, root: Path, suffixes: Sequence[str]) -> None:
        if not root.is_dir():
            raise RecapError(f"{root} is not a folder. Correct its path in the params file.")
        self.root, self.suffixes = root, suffixes
        self.files = sorted(walk(root))
        self._named: dict[str, list[Path]] = defaultdict(list)
        series = {file.parent for file in self.files if file.suffix.lower() == ".dcm"} - {root}
        names = [(name, file) for file in self.files for name in {file.name, file.stem}]
        names += [(name, file) for file in self.files if (name := _ome_stem(file))]
        taken = {name for name, _ in names}
        names += [(folder.name, folder) for folder in sorted(series) if folder.name not in taken]
        for name, path in names:
            self._named[unicodedata.normalize("NFC", name)].append(path)

    def find(self, slide_id: str) -> Path:
        found = self._named.get(slide_id, [])
        found = [path for path in found if path.suffix.lower() in self.suffixes] or found
        if not found:
            raise SlideError(
                f"No file named {slide_id} is in {self.root}. Add it, or correct slide_id."
            )
        if self.suffixes == FEATURE_SUFFIXES:  # CLAM writes both; only the .h5 has coordinates
            found = [path for path in found if path.suffix.lower() != ".pt"] or found
        if len(found) > 1:
            raise SlideError(
                f"Several files match: {some(path.relative_to(self.root) for path in found)}. "
                "Give slide_id with its extension, or keep only one of them."
            )
        return found[0]

    def unlisted(self, slide_ids: Iterable[str]) -> list[Path]:
        """Files that no slide of the table claims."""
        claimed = {path for slide in slide_ids for path in self._named.get(slide, [])}
        claimed |= {path.with_suffix("") for path in claimed if path.suffix.lower() == ".mrxs"}
        return [file for file in self.files if not {file, file.parent} & claimed]


def _ome_stem(file: Path) -> str | None:
    return file.stem[:-4] if file.stem.lower().endswith(".ome") else None


def read_reports(path: Path) -> dict[str, str]:
    """Text by `case_id`, from a `case_id,text` table or a folder of `<case_id>.txt`.

    A patient's reports are joined. Blank ones are dropped.
    """
    if path.is_dir():
        files = sorted(walk(path))
        if pdfs := [file.name for file in files if file.suffix.lower() == ".pdf"]:
            raise RecapError(
                f"{path} holds PDF reports ({some(pdfs)}), which cannot be read yet. "
                "Convert them to <case_id>.txt, and keep the PDFs in another folder."
            )
        pairs = [(file.stem, read_text(file)) for file in files if file.suffix.lower() == ".txt"]
    else:
        table = read_delimited(path, ["case_id", "text"])
        pairs = list(zip(table["case_id"], table["text"], strict=True))
    texts: dict[str, set[str]] = defaultdict(set)
    for case, text in pairs:
        if text := text.replace("\0", " ").strip():
            texts[unicodedata.normalize("NFC", case)].add(text)
    return {case: "\n\nEND OF REPORT\n\n".join(sorted(own)) for case, own in texts.items()}
