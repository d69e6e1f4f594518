"""`recap run`: the notebooks of one params file, but for those that are up to date."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from recap_lib import steps
from recap_lib.core.errors import RecapError, format_list, suggest
from recap_lib.core.files import resolve, writing
from recap_lib.core.progress import long_step
from recap_lib.executing import Kernel
from recap_lib.params import CaptionParams, Params, load_params
from recap_lib.params.inputs import check_inputs
from recap_lib.report.manifest import SECTIONS, STEPS, UNKEYED, Record, read_records
from recap_lib.report.page import MARKER
from recap_lib.report.section import SectionStep
from recap_lib.report.workspace import Workspace
from recap_lib.scaffold import digest, find_notebook, is_unedited, shipped
from recap_lib.study.patch_size import with_patch_size
from recap_lib.study.prediction import open_prediction
from recap_lib.study.study import Study

LESSONS = {"your_own_model": "12_your_own_model"}  # they have no step, and run only when named
FIGURES = "30_paper_figures"


def open_either(params: Params | CaptionParams) -> Workspace:
    if isinstance(params, Params):
        return Study(with_patch_size(params))
    from recap_lib.arch.study import CaptionStudy

    return CaptionStudy(params)


def _check_names(study: Workspace, names: Sequence[str]) -> tuple[list[str], set[str]]:
    """All steps in their order, and those that are named."""
    known = [step.name for step in study.sections] + [*LESSONS] * isinstance(study, Study)
    wanted = {name.removesuffix(".ipynb").lstrip("0123456789_") for name in names}
    for name in sorted(wanted - {*known}):
        task = study.params.cohort.task
        raise RecapError(f"There is no step '{name}' for the task {task}. {suggest(name, known)}")
    return known, wanted


def choose_steps(study: Workspace, names: Sequence[str]) -> list[str]:
    """The named steps in the order in which they run; with no names, all that apply."""
    known, wanted = _check_names(study, names)
    if isinstance(study, Study) and not names and study.settings.predict.run:
        return ["predict"]
    if "tissue" in wanted and not steps.tissue.applies(study):
        print("Skipping tissue: this cohort gives features.")
        return [name for name in known if name in wanted - {"tissue"}]
    wanted = wanted or {step.name for step in study.sections if step.applies(study)}
    return [name for name in known if name in wanted]


def run_steps(
    params: Params | CaptionParams, names: Sequence[str] = (), file: str = ""
) -> Path | None:
    """Execute each notebook that is not up to date into the run's `notebooks/`.

    Files that other steps left from other inputs are marked as out of date; without `names`, they
    are deleted. Returns the run's folder, if any step was run.
    """
    with long_step("still working"), Kernel() as kernel:
        study = open_either(params)
        params = study.params
        _check_names(study, names)
        if isinstance(params, Params):
            check_inputs(params, file)
        if not (chosen := choose_steps(study, names)):
            return None
        sections = {step.name: step for step in study.sections if step.name in chosen}
        try:
            for name in chosen:
                if name == "predict":
                    study = open_prediction(*params.model_dump(mode="json").values())
                study.check([sections[n] for n in _checked_before(name, sections)])
                if name in LESSONS:
                    kernel.execute(LESSONS[name], params, study.folder / "notebooks")
                else:
                    _run_section(kernel, study, sections[name], params)
        except BaseException:
            with suppress(RecapError):  # the notebook has already said what is wrong
                _write_page(study)
            raise
        if not names and (gone := study.remove_stale(unless=sections.values())):
            print(f"Deleted, since they were out of date: {format_list(gone, 3)}.")
        _write_page(study)
    return study.folder


def _checked_before(name: str, chosen: Collection[str]) -> list[str]:
    """All of them. But labels and fields are read even if they are too few, to show why,
    and new patients are a study of their own."""
    if name in ("labels_from_reports", "fields", "predict"):
        return [name]
    return [other for other in chosen if other != "predict"]


def _run_section(
    kernel: Kernel, study: Workspace, section: SectionStep, params: Params | CaptionParams
) -> None:
    """A notebook that a user has edited may do anything, and so is always executed."""
    name = f"{section.notebook}.ipynb"
    path, source = study.folder / STEPS / f"{name}.json", digest(shipped() / "notebooks" / name)
    record = Record.find(path)
    unedited = is_unedited(find_notebook(name, quiet=True))
    if unedited and record and record.notebook == source and study.is_current(record, section):
        print(f"== {section.notebook} is up to date", flush=True)
        study.update(section)
        return
    with writing(study.folder):
        for kind in (STEPS, UNKEYED):
            (study.folder / kind / path.name).unlink(missing_ok=True)
    kernel.execute(section.notebook, params, study.folder / "notebooks")
    study.refresh()
    if made := Record.find(study.draft(section).path):
        files: Any = {f"notebooks/{name}": (study.folder / "notebooks" / name).stat().st_size}
        notebook = source if unedited else ""
        replace(made, path=path, files=files, notebook=notebook, title="", items=[]).save()


def _write_page(study: Workspace) -> None:
    if read_records(study.folder, SECTIONS):
        study.write_page()
        if (study.folder / MARKER).exists():
            print(f"Warning: Some of the run's files are out of date. {MARKER} lists them.")


def make_figures(settings: Mapping[str, Any]) -> None:
    """Join every finished run under `output` into figures/."""
    params = load_params({"name": "all", "table": "unused", "features": "unused"}, settings)
    with long_step("still working"), Kernel() as kernel:
        kernel.execute(FIGURES, params, resolve(params.settings.output) / "_figures")
