"""Figures with their captions, from PubMed Central packages, PDFFigures 2.0, or a table."""

import io
import os
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from recap_lib.arch.data.captions import parse_json, read_bags
from recap_lib.arch.data.listing import table_in
from recap_lib.arch.data.pictures import SUFFIXES
from recap_lib.core import limits
from recap_lib.core.errors import RecapError
from recap_lib.core.files import read_text, walk
from recap_lib.params.captioning import DatasetSource

PACKAGES, TABLES = (".nxml", ".tar.gz", ".tgz"), (".csv", ".tsv", ".xlsx")
XLINK = "{http://www.w3.org/1999/xlink}href"
BEST_FIRST = sorted(SUFFIXES, key=lambda suffix: suffix == ".gif")  # PMC's GIFs are thumbnails


@dataclass(frozen=True)
class CaptionedFigure:
    name: str
    caption: str = ""
    image: bytes = b""
    problem: str = ""  # why it, or its whole document, cannot be used


def find_figures(path: Path, journals: Sequence[str] = ()) -> Iterator[CaptionedFigure]:
    """Every figure under `path`. With `journals`, a journal's title must contain one of them."""
    documents = _documents(path)
    if any(file.name.lower().endswith(PACKAGES) for file in documents):
        _pubmed_parser()
    for file in documents:
        try:
            if file.name.lower().endswith(PACKAGES):
                yield from _package(file, journals)
            else:
                for name, caption, image in _listed(file):
                    yield _checked(name, caption, image.read_bytes() if image.is_file() else b"")
        except Exception as error:  # one damaged document must not cost the thousands after it
            if file.suffix.lower() in TABLES:
                raise
            yield CaptionedFigure(file.name, problem=f"cannot be read ({error})")


def figure_files(path: Path) -> list[Path]:
    """The files that `find_figures` reads."""
    files = _documents(path)
    for file in files.copy():
        if file.suffix.lower() == ".nxml":
            files += sorted(f for f in file.parent.iterdir() if f.suffix.lower() in SUFFIXES)
        elif not file.name.lower().endswith(PACKAGES):
            with suppress(Exception):  # `find_figures` says what is wrong with it
                files += [image for *_, image in _listed(file)]
    return [file for file in dict.fromkeys(files) if file.is_file() and os.access(file, os.R_OK)]


def _documents(path: Path) -> list[Path]:
    table = table_in(path, "captions") if path.is_dir() else path
    if table and table.suffix.lower() in TABLES:
        return [table]
    files = sorted(walk(path)) if path.is_dir() else [path]
    if documents := [file for file in files if file.name.lower().endswith((*PACKAGES, ".json"))]:
        return documents
    raise RecapError(
        f"{path} holds no figures. Give PubMed Central packages (.tar.gz, or unpacked), "
        "PDFFigures 2.0's JSON with its images, or a table of image and caption."
    )


def tidy_caption(caption: str) -> str:
    """Without its figure number, and without credits."""
    caption = " ".join(caption.split())
    caption = re.sub(r"(?i)^fig(ure|\.)?\s*\d+([.-]\d+)*\s*[.:|]?\s*", "", caption)
    return re.sub(r"(?i)\s*\((credit|micrographs? provided)\b([^()]|\([^()]*\))*\)", "", caption)


def _checked(name: str, caption: str, image: bytes) -> CaptionedFigure:
    caption = tidy_caption(caption)
    if not caption:
        return CaptionedFigure(name, caption, image, "no caption")
    return CaptionedFigure(name, caption, image, "" if image else "no image file")


def _listed(file: Path) -> Iterator[tuple[str, str, Path]]:
    """The name, caption and image of each figure of a table, or of PDFFigures' JSON. Its
    `renderURL` is a path on the machine that ran it, so the image is also sought nearby."""
    if file.suffix.lower() in TABLES:
        for bag in read_bags(file, DatasetSource(path=(str(file),))):
            yield from ((p.file.stem, "".join(bag.captions), p.file) for p in bag.pictures)
        return
    data = parse_json(read_text(file), file)
    for number, entry in enumerate(data.get("figures", []) if isinstance(data, dict) else data):
        if entry.get("figType") == "Figure":
            rendered = Path(entry.get("renderURL", "none").replace("\\", "/"))
            tails = [Path(*rendered.parts[start:]) for start in range(len(rendered.parts))]
            roots = file.parent, file.parent.parent
            candidates = [root / tail for root in roots for tail in tails]
            image_file = next(filter(Path.is_file, candidates), file.parent / rendered.name)
            name = rendered.stem if "renderURL" in entry else f"{file.stem}-{number}"
            yield name, entry.get("caption", ""), image_file


def _package(file: Path, journals: Sequence[str]) -> Iterator[CaptionedFigure]:
    if file.suffix.lower() == ".nxml":
        siblings = {sibling.name: sibling.read_bytes for sibling in file.parent.iterdir()}
        yield from _article(file.stem, file.read_bytes(), siblings, journals)
        return
    contents, size = {}, 0
    with tarfile.open(file) as archive:  # read into memory: nothing is unpacked onto the disk
        for member in archive:
            if member.name.lower().endswith((".nxml", *SUFFIXES)) and member.isfile():
                size += member.size
                limits.check(size, limits.FILE_BYTES, "It unpacks to too many bytes", "Unpack it.")
                stream = archive.extractfile(member) or io.BytesIO()
                contents[PurePosixPath(member.name).name] = stream.read()
    images = {name: partial(bytes, data) for name, data in contents.items()}
    for name in sorted(contents):
        if name.endswith(".nxml") and not name.startswith("."):
            yield from _article(file.name.partition(".")[0], contents[name], images, journals)


def _article(
    name: str, xml: bytes, files: Mapping[str, Callable[[], bytes]], journals: Sequence[str]
) -> Iterator[CaptionedFigure]:
    """pubmed_parser drops text under nested markup, repeats the previous caption for a figure that
    has none, and takes a graphic's first attribute for its file. So the XML is simplified first.
    """
    from lxml import etree

    root = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, no_network=True))
    journal = " ".join(root.xpath("//journal-title//text()")).casefold()
    if journals and not any(word.casefold() in journal for word in journals):
        yield CaptionedFigure(name, problem="its journal is not among panels.journals")
        return
    for number, figure in enumerate(root.iter("fig")):
        words = " ".join("".join(part.itertext()) for part in figure.findall("caption/*"))
        link = next((graphic.get(XLINK, "") for graphic in figure.iter("graphic")), "")
        label = figure.get("id", str(number))
        figure.clear(keep_tail=True)
        figure.set("id", label)
        etree.SubElement(etree.SubElement(figure, "caption"), "p").text = words
        etree.SubElement(figure, "graphic", href=link)
    for entry in _pubmed_parser().parse_pubmed_caption(io.BytesIO(etree.tostring(root))) or []:
        candidates = [entry["graphic_ref"] + suffix for suffix in (*BEST_FIRST, "")]
        image = next((files[file]() for file in candidates if file in files), b"")
        article = f"PMC{entry['pmc'].removeprefix('PMC')}" if entry["pmc"] else name
        yield _checked(f"{article}-{entry['fig_id']}", entry["fig_caption"], image)


def _pubmed_parser() -> Any:
    try:
        import pubmed_parser
    except ImportError as error:
        raise RecapError(
            "PubMed Central packages need pubmed_parser. Install it: pip install pubmed-parser"
        ) from error
    return pubmed_parser
