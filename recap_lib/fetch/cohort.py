"""What a params file needs and lacks, and fetching just that."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

import pandas as pd

from recap_lib.cohort.columns import read_named
from recap_lib.cohort.delimited import column_name
from recap_lib.cohort.ids import FEATURE_SUFFIXES, PICTURE_SUFFIXES, SLIDE_SUFFIXES
from recap_lib.cohort.joining import read_cohort
from recap_lib.cohort.report_files import read_reports
from recap_lib.cohort.sources import Folder
from recap_lib.cohort.table import excluded_examples, recode, select_rows
from recap_lib.core.errors import RecapError, format_list
from recap_lib.core.files import atomic, read_bytes, resolve, write_text
from recap_lib.core.spreadsheet import to_csv
from recap_lib.fetch import gdc, regions, tcga
from recap_lib.fetch.batch import announce, confirm, download_all
from recap_lib.fetch.transfer import Remote, download
from recap_lib.params import Params
from recap_lib.params.fields import is_field

T = TypeVar("T")
FEATURE_BYTES = 30_000  # a slide's HIPT features, on average


@dataclass(frozen=True)
class Options:
    limit: int | None = None  # patients
    manifest: Sequence[str] = ()
    dry_run: bool = False
    yes: bool = False


def fetch(params: Params, options: Options) -> bool:
    """Nothing that is there already is replaced. True if the cohort is now complete."""
    cohort = params.cohort
    if not cohort.tcga:
        raise RecapError(
            f"The cohort '{cohort.name}' has nothing to fetch. For TCGA, set cohort.tcga to rcc, "
            "nsclc, brca, brca_regions or archive, as the shipped params files do."
        )
    if cohort.tcga == "brca_regions":
        return _fetch_regions(params, options)
    organ, cache = tcga.ORGANS.get(cohort.tcga), resolve(cohort.table).parent / "downloads"
    topics = {"labels": organ, "archive": not organ, "hipt": True, "reports": cohort.reports}
    topics["slides"] = cohort.embeds
    print(*(tcga.TERMS[topic] for topic, used in topics.items() if used), sep="\n", flush=True)
    _outcomes(params, cache)
    build = partial(_build_from, tcga.archive_lists(cache), tcga.archive_table)
    if organ:
        sources = [tcga.slide_list(organ, cache), tcga.outcomes(cache)]
        build = partial(_build_from, sources, partial(tcga.slide_table, organ))
    elif cohort.embeds:
        raise RecapError("The archive is fetched as features. Give cohort.features.")
    slides = _table(params, build, cache, options)
    chosen = _chosen(params, slides, options.limit)
    folder = resolve(cohort.features or cohort.slides or "")
    suffixes = SLIDE_SUFFIXES if cohort.embeds else FEATURE_SUFFIXES
    present = Folder(folder, suffixes) if folder.is_dir() else None
    wanted = [
        slide
        for slide in chosen["slide_id"]
        if not (present and any(file.suffix.lower() in suffixes for file in present.matches(slide)))
    ]
    if organ and cohort.embeds:
        files = _slides(wanted, organ, folder, options.manifest)
        size = sum((file.size or 0) - file.held for file in files)
    else:
        files = [tcga.features(slide, folder) for slide in wanted]
        size = FEATURE_BYTES * len(wanted)
    print(f"{len(chosen) - len(wanted):,} of the cohort's {len(chosen):,} files are here.")
    if files:
        what = "slides" if cohort.embeds else "feature files"
        announce(what, len(files), size, folder, exact=cohort.embeds)
    if options.dry_run or not (options.yes or confirm(size)):
        return False
    _reports(params, {*slides["case_id"]})
    if organ and (folds := params.settings.folds.file) and not resolve(folds).exists():
        _write(resolve(folds), _build_from(tcga.splits(organ, cache), tcga.split_table), cache)
    download_all(files, all_exist=bool(organ))  # HIPT lacks some of TCGA-OT's slides
    return True


def _fetch_regions(params: Params, options: Options) -> bool:
    """A patient's label comes from their cells, so even a trial fetches every annotation."""
    cohort, table = params.cohort, resolve(params.cohort.table)
    cache, folder = table.parent / "downloads", resolve(cohort.slides or table.parent / "images")
    print(regions.TERMS, flush=True)
    if cohort.reports:
        print(tcga.TERMS["reports"], flush=True)
    names = _build_from(regions.lists(cache), regions.read_names)
    marks = {slide: regions.marks(name, cache) for slide, name in names.items()}
    download_all([file for file in marks.values() if not file.path.exists()])
    cells = _build_from([*marks.values()], partial(regions.cell_table, [*marks]))
    whole = regions.slide_table(cells)
    slides = _table(params, lambda: whole, cache, options)
    chosen = _chosen(params, slides, options.limit)
    present = Folder(folder, SLIDE_SUFFIXES, pictures=PICTURE_SUFFIXES) if folder.is_dir() else None
    files = [
        regions.image(slide, names[slide], folder)
        for slide in chosen["slide_id"]
        if slide in names and not (present and present.matches(slide))
    ]
    print(f"{len(chosen) - len(files):,} of the cohort's {len(chosen):,} files are here.")
    if files:
        announce("images", len(files), regions.IMAGE_BYTES * len(files), folder, exact=False)
    if options.dry_run:
        return False
    if cohort.annotations and _may_overwrite(resolve(cohort.annotations), cache):
        listed = read_cohort(table).slides["slide_id"]
        _write(resolve(cohort.annotations), cells[cells["slide_id"].isin(listed)], cache)
    _reports(params, {*whole["case_id"]})
    licence = regions.licence(table.parent)
    download_all(files if licence.path.exists() else [*files, licence])
    return True


def _outcomes(params: Params, cache: Path) -> None:
    """Put TCGA-CDR where `cohort.clinical` names it."""
    source = tcga.outcomes(cache)
    for path in map(resolve, params.cohort.paths("clinical")):
        if path.name == source.path.name and not path.exists():
            _build_from([source], lambda file: read_named(file, {}))
            with atomic(path) as temporary:
                shutil.copyfile(source.path, temporary)


def _chosen(params: Params, slides: pd.DataFrame, limit: int | None) -> pd.DataFrame:
    """The slides of the first `limit` patients of `cohort.select`, taking each class in turn."""
    cohort = params.cohort
    select = {
        k: v for k, v in cohort.select.items() if not (is_field(k) or k in cohort.from_fields)
    }
    for path in () if {*map(column_name, select)} <= {*slides} else cohort.paths("clinical"):
        # `cohort.select` may also name the columns of `cohort.clinical`.
        table = read_named(resolve(path), {}, cohort.encoding).table
        further = table.drop_duplicates("case_id").set_index("case_id")
        slides = slides.join(further.drop(columns=slides.columns, errors="ignore"), "case_id")
    slides = select_rows(recode(slides, cohort.table_recoding, strict=False), select)
    patients = slides.drop_duplicates("case_id").sort_values("case_id")
    turn = patients.groupby("label").cumcount()
    ranked = patients.assign(turn=turn).sort_values("turn", kind="stable")
    return slides[slides["case_id"].isin(ranked["case_id"][:limit])]


def _reports(params: Params, cases: set[str]) -> None:
    """Cohorts can share a table of reports, so one that we wrote keeps the patients it had."""
    if not params.cohort.reports:
        return
    path = resolve(params.cohort.reports)
    # An earlier version kept the checksum beside the table of slides.
    caches = [folder / "downloads" for folder in (path.parent, resolve(params.cohort.table).parent)]
    if cache := next((folder for folder in caches if _may_overwrite(path, folder)), None):
        if path.exists() and path.read_text(encoding="utf-8").count("\n") > 1:
            cases = cases | read_reports(path).texts.keys()
        corpus = [tcga.reports(cache)]
        _write(path, _build_from(corpus, lambda file: tcga.report_table(file, cases)), cache)


def _build_from(sources: Sequence[Remote], make: Callable[..., T]) -> T:
    """Download small `sources` and call `make` on them. If it fails, they are deleted."""
    for source in sources:
        if not source.path.exists():
            print(f"Downloading {source.path.name}", flush=True)
            download(source)
    try:
        return make(*(source.path for source in sources))
    except RecapError:
        for source in sources:
            source.path.unlink()
        raise


def _checksum_file(path: Path, cache: Path) -> Path:
    return cache / f"{path.name}.sha256"


def _digest(path: Path) -> str:
    return hashlib.sha256(read_bytes(path)).hexdigest()


def _may_overwrite(path: Path, cache: Path) -> bool:
    """True if the file is absent or unedited since a fetch wrote it, so it may be rewritten."""
    checksum = _checksum_file(path, cache)
    return not path.exists() or (
        path.is_file() and checksum.exists() and checksum.read_text() == _digest(path)
    )


def _write(path: Path, table: pd.DataFrame, cache: Path) -> None:
    write_text(path, to_csv(table))
    write_text(_checksum_file(path, cache), _digest(path))


def _table(
    params: Params, make: Callable[[], pd.DataFrame], cache: Path, options: Options
) -> pd.DataFrame:
    """The whole cohort's slides. Their table is written, unless the user has one of their own."""
    cohort, path = params.cohort, resolve(params.cohort.table)

    def no_files() -> NoReturn:
        raise RecapError(
            f"{path} names no slides, so there are none to fetch. Give it in cohort.clinical, and "
            "in cohort.table a path for the table of slides to be written to."
        )

    if not _may_overwrite(path, cache):
        print(f"{path} is yours or has been edited, so only its slides are fetched.")
        columns = {str(ours): theirs for ours, theirs in cohort.columns.items()}
        return read_cohort(path, (), columns, no_files, encoding=cohort.encoding).slides
    whole = make()
    if not (options.dry_run and path.exists()):
        trial = _chosen(params, whole, options.limit) if options.limit else whole
        earlier = read_cohort(path).slides["case_id"] if path.exists() else ()
        cases = {*trial["case_id"], *earlier, *excluded_examples(whole, cohort.select)}
        _write(path, whole[whole["case_id"].isin(cases)], cache)
    return whole


def _slides(
    wanted: list[str], organ: tcga.Organ, folder: Path, manifests: Sequence[str]
) -> list[Remote]:
    if not wanted:
        return []
    listed = {} if manifests else gdc.query_slides(organ.projects)
    for path in manifests:
        listed |= gdc.read_manifest(resolve(path))
    listed = {slide.casefold(): entry for slide, entry in listed.items()}
    where = "the manifest" if manifests else "the GDC"
    available = {slide: listed[slide.casefold()] for slide in wanted if slide.casefold() in listed}
    if absent := [slide for slide in wanted if slide not in available]:
        print(
            f"Warning: {len(absent)} slides of the table are not in {where}: "
            f"{format_list(absent, 2)}."
        )
    if not available and ((manifests and len(wanted) > 1) or not folder.is_dir()):
        raise RecapError(
            f"None of the missing slides is in {where}. Check that it is for "
            f"{format_list(organ.projects)}."
        )
    return [
        Remote(gdc.data_url(entry.id), folder / f"{slide}.svs", entry.size, entry.md5)
        for slide, entry in available.items()
    ]
