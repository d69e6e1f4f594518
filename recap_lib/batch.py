"""Running the notebooks for one params file through papermill."""

import json
import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from recap_lib.core.errors import RecapError, suggest
from recap_lib.core.files import home, make_folder, resolve, writing
from recap_lib.params import CaptionParams, Params, load_params
from recap_lib.params.inputs import check_inputs, prediction_folder
from recap_lib.scaffold import shipped

NOTEBOOKS = {
    "labels_from_reports": "13_labels_from_reports",  # first, since the folds may need its labels
    "cohort": "01_cohort",
    "tissue": "02_tissue",
    "reports": "03_reports",
    "embed": "04_embed",
    "train": "05_train",
    "audit": "06_audit",
    "ablations": "07_ablations",
    "efficiency": "08_efficiency",
    "umap": "09_umap",
    "heatmaps": "10_heatmaps",
    "review": "14_review",
    "predict": "11_predict",
    "your_own_model": "12_your_own_model",
}
CAPTION_NOTEBOOKS = {
    "caption_bags": "21_caption_bags",
    "pretrain": "22_pretrain",
    "transfer": "23_transfer",
    "caption_attention": "24_caption_attention",
    "intrinsic_dimension": "25_intrinsic_dimension",
}
FIGURES = "30_paper_figures"


def choose_steps(params: Params | CaptionParams, names: Sequence[str]) -> list[str]:
    """The named steps in the notebooks' order; with no names, all that apply to the cohort.

    Profiling and the lesson on models say nothing about a cohort, and run only when named.
    """
    wanted = {name.removesuffix(".ipynb").lstrip("0123456789_") for name in names}
    known = CAPTION_NOTEBOOKS if isinstance(params, CaptionParams) else NOTEBOOKS
    for name in sorted(wanted - set(known)):
        raise RecapError(
            f"There is no step '{name}' for the task {params.cohort.task}. {suggest(name, known)}"
        )
    if isinstance(params, CaptionParams):
        return [step for step in known if step in (wanted or _captioning_steps(params))]
    if not names:
        wanted = set(NOTEBOOKS) - {"predict", "efficiency", "your_own_model"}
        ablations = params.settings.ablations
        if params.cohort.reports is None:
            wanted -= {"reports", "ablations"}
        if not params.cohort.classes:
            wanted.discard("labels_from_reports")
        elif _labels_are_read(params):  # no model may read the reports, so no prompts are needed
            wanted -= {"reports", "ablations"}
        if not (ablations.tables or ablations.extra):
            wanted.discard("ablations")
        if params.settings.predict.run:
            wanted = {"predict"}
    if not params.cohort.embeds:
        if names and "tissue" in wanted:
            print("Skipping tissue: this cohort gives features.")
        wanted.discard("tissue")
    return [step for step in NOTEBOOKS if step in wanted]


def _labels_are_read(params: Params) -> bool:
    from recap_lib.study.labels import labels_are_read
    from recap_lib.study.workspace import Study

    with suppress(RecapError):  # the first step will say what is wrong
        return labels_are_read(Study(params))
    return False


def _captioning_steps(params: CaptionParams) -> set[str]:
    cohort, methods = params.cohort, {*params.settings.pretrain.methods}
    captions, classes = (
        bool(cohort.synthetic) or any(source.pretrain for source in kind.values())
        for kind in (cohort.captions, cohort.classes)
    )
    captioner = captions and ("mic" in methods or ("mtl_mic" in methods and classes))
    applies = {
        "caption_bags": True,  # it checks every kind of dataset
        "pretrain": captioner or (classes and methods & {"ss", "mtl"}),
        "transfer": classes
        or any(source.evaluate for source in cohort.classes.values())
        or (captioner and params.settings.bridge.params),
        "caption_attention": captioner,
        "intrinsic_dimension": captions or classes or cohort.classes or cohort.masks,
    }
    return {step for step, wanted in applies.items() if wanted}


def run_steps(
    params: Params | CaptionParams, steps: Sequence[str], file: str = "", *, tidy: bool = False
) -> Path:
    """Execute each notebook into the run's `notebooks/`, and return the run's folder.

    Files that other steps left from other inputs are marked as out of date; with `tidy`, deleted.
    """
    from recap_lib.publishing import housekeeping

    if isinstance(params, Params):
        check_inputs(params, file)
    folder = resolve(params.settings.output) / params.cohort.name
    ran, finished = [], False
    try:
        for step in steps:
            if step == "predict" and isinstance(params, Params):
                folder = prediction_folder(params)
            ran.append(notebook := (NOTEBOOKS | CAPTION_NOTEBOOKS)[step])
            with writing(folder), housekeeping.executing(folder, notebook):
                _execute(notebook, params, folder / "notebooks")
        finished = True
    finally:
        if (folder / "report.html").exists():
            with writing(folder):
                housekeeping.settle(params, ran, tidy=tidy and finished)
    return folder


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
                _without_templates(_find(executed.name)),
                _without_templates(executed),
                params.model_dump(mode="json"),
                kernel_name="python3",
                progress_bar=False,
                stdout_file=sys.stdout,
                cwd=home(),
                config=config,
            )
    except papermill.PapermillExecutionError as error:
        ours = error.ename in {"RecapError", "SlideError", "Damaged"}
        cause = error.evalue if ours else f"{error.ename}: {error.evalue}"
        raise RecapError(f"{cause}\nThe notebook that stopped is {executed}") from None
    print(f"   done in {time.monotonic() - start:.0f} s", flush=True)


def _find(name: str) -> Path:
    """A study's own copy of a notebook comes before the one beside the library."""
    for root in (home(), shipped()):
        if (path := root / "notebooks" / name).exists():
            return path
    raise RecapError(f"Cannot find notebooks/{name}. Install ReCAP again.")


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
