"""Running the notebooks for one params file through papermill."""

import json
import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from recap_lib import steps
from recap_lib.core.errors import RecapError, format_list, suggest
from recap_lib.core.files import home, make_folder, resolve, writing
from recap_lib.core.progress import long_step
from recap_lib.core.store import is_stored
from recap_lib.params import CaptionParams, Params, load_params
from recap_lib.params.inputs import check_inputs
from recap_lib.report.manifest import STEPS, Record
from recap_lib.report.page import MARKER
from recap_lib.report.section import SectionStep
from recap_lib.report.workspace import Workspace
from recap_lib.scaffold import digest, find_notebook, shipped
from recap_lib.study.prediction import open_prediction
from recap_lib.study.study import Study

LESSONS = {"your_own_model": "12_your_own_model"}  # they have no step, and run only when named
FIGURES = "30_paper_figures"


def open_either(params: Params | CaptionParams) -> Workspace:
    if isinstance(params, Params):
        return Study(params)
    from recap_lib.arch.study import CaptionStudy

    return CaptionStudy(params)


def choose_steps(study: Workspace, names: Sequence[str]) -> list[str]:
    """The named steps in the order in which they run; with no names, all that apply."""
    known = [step.name for step in study.sections] + [*LESSONS] * isinstance(study, Study)
    wanted = {name.removesuffix(".ipynb").lstrip("0123456789_") for name in names}
    for name in sorted(wanted - {*known}):
        task = study.params.cohort.task
        raise RecapError(f"There is no step '{name}' for the task {task}. {suggest(name, known)}")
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
    with long_step("Working"):
        if isinstance(params, Params):
            check_inputs(params, file)
        study = open_either(params)
        if not (chosen := choose_steps(study, names)):
            return None
        sections = {step.name: step for step in study.sections if step.name in chosen}
        finished = False
        try:
            for name in chosen:
                if name == "predict":
                    study = open_prediction(*params.model_dump(mode="json").values())
                # The labels' own step must run even if they are too few: it shows why.
                alone = name in ("predict", "labels_from_reports")
                checked = [
                    s for n, s in sections.items() if (n == name if alone else n != "predict")
                ]
                study.check(checked)
                if name in LESSONS:
                    _execute(LESSONS[name], params, study.folder / "notebooks")
                else:
                    _run_section(study, sections[name], params)
            finished = True
        finally:
            with suppress(RecapError):  # the notebook has already said what is wrong
                _settle(study, [*sections.values()], tidy=finished and not names)
    return study.folder


def _run_section(study: Workspace, section: SectionStep, params: Params | CaptionParams) -> None:
    """A notebook that a user has edited may do anything, and so is always executed."""
    name = f"{section.notebook}.ipynb"
    path, source = study.folder / STEPS / f"{name}.json", digest(shipped() / "notebooks" / name)
    record = Record.load(path) if is_stored(path) else None
    is_unedited = digest(find_notebook(name, quiet=True)) == source
    if is_unedited and record and record.notebook == source and study.is_current(record, section):
        print(f"== {section.notebook} is up to date", flush=True)
        section(study)
        return
    with writing(study.folder):
        path.unlink(missing_ok=True)
    _execute(section.notebook, params, study.folder / "notebooks")
    study.refresh()
    if is_stored(made := study.draft(section).path):
        files: Any = {f"notebooks/{name}": (study.folder / "notebooks" / name).stat().st_size}
        notebook = source if is_unedited else ""
        replace(
            Record.load(made), path=path, files=files, notebook=notebook, title="", items=[]
        ).save()


def _settle(study: Workspace, ran: Sequence[SectionStep], *, tidy: bool) -> None:
    """Nothing is deleted if the inputs changed during the run: its own results would go."""
    if not (study.folder / "report.html").exists():
        return
    study.refresh()
    stale = {record.name for record, _ in study.stale()} if tidy else set()
    if (
        stale
        and not stale & {section.notebook for section in ran}
        and (gone := study.remove_stale())
    ):
        print(f"Deleted, since they were out of date: {format_list(gone, 3)}.")
    study.write_page()
    if (study.folder / MARKER).exists():
        print(f"Warning: Some of the run's files are out of date. {MARKER} lists them.")


def make_figures(settings: Mapping[str, Any]) -> None:
    """Join every finished run under `output` into figures/."""
    params = load_params({"name": "all", "table": "unused", "features": "unused"}, settings)
    _execute(FIGURES, params, resolve(params.settings.output) / "_figures")


def _execute(notebook: str, params: Params | CaptionParams, folder: Path) -> None:
    import papermill

    logging.getLogger("papermill").setLevel(logging.ERROR)
    make_folder(folder)
    executed, start = folder / f"{notebook}.ipynb", time.monotonic()
    print(f"== {notebook}", flush=True)
    try:
        with _own_kernel() as config, writing(folder):
            papermill.execute_notebook(
                _without_templates(find_notebook(executed.name)),
                _without_templates(executed),
                params.model_dump(mode="json"),
                kernel_name="python3",
                progress_bar=False,
                stdout_file=sys.stdout,
                cwd=home(),
                config=config,
            )
    except papermill.PapermillExecutionError as error:
        ours = error.ename in {"RecapError", "SlideError", "Damaged", "ModelError"}
        cause = error.evalue if ours else f"{error.ename}: {error.evalue}"
        raise RecapError(f"{cause}\nThe notebook that stopped is {executed}") from None
    print(f"   done in {time.monotonic() - start:.0f} s", flush=True)


def _without_templates(path: Path) -> str:
    """papermill reads braces in a path as a template."""
    return str(path).replace("{", "{{").replace("}", "}}")


@contextmanager
def _own_kernel() -> Iterator[Any]:
    """Make `python3` mean this interpreter, whatever other kernels the user has installed.

    Yields the client's settings: where it can, the kernel listens on private files, not a port.
    """
    from traitlets.config import Config

    before = os.environ.get("JUPYTER_PATH")
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        argv.append("--log-level=CRITICAL")  # or the interrupt that ends it can print as an error
        argv.append("--IPKernelApp.capture_fd_output=False")  # or a worker's lines print twice
        spec = {"argv": argv, "display_name": "Python 3", "language": "python"}
        make_folder(kernel := Path(folder, "kernels", "python3"))
        (kernel / "kernel.json").write_text(json.dumps(spec))
        os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, [folder, before]))
        try:
            private = {"transport": "ipc", "ip": f"{folder}/kernel"}
            fits = os.name == "posix" and len(folder) < 80  # a socket's path has a short limit
            yield Config({"KernelManager": private if fits else {}})
        finally:
            del os.environ["JUPYTER_PATH"]
            if before is not None:
                os.environ["JUPYTER_PATH"] = before
