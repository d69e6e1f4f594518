"""What a batch run does around its notebooks, so that it leaves nothing stale unmarked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from recap_lib.core.errors import RecapError, format_list
from recap_lib.params import CaptionParams, Params
from recap_lib.publishing.page import write_page
from recap_lib.publishing.provenance import write_provenance
from recap_lib.publishing.staleness import MARKER, remove_stale, stale_sections
from recap_lib.study.prediction import prediction_study
from recap_lib.study.workspace import (
    CaptionStudy,
    Study,
    Workspace,
    load_json,
    made_with,
    save_json,
)


@contextmanager
def executing(folder: Path, notebook: str) -> Iterator[None]:
    """Record the executed copy of a notebook as made from what its step read."""
    name = f"{notebook}.ipynb"
    made_with(folder, name).unlink(missing_ok=True)
    yield
    if (step := made_with(folder, notebook)).exists():
        save_json(made_with(folder, name), load_json(step) | {"files": [f"notebooks/{name}"]})


def settle(params: Params | CaptionParams, ran: Sequence[str], *, tidy: bool) -> None:
    """After the last notebook, or after one that failed.

    Nothing is deleted if the inputs changed during the run: its own results would go.
    """
    with suppress(RecapError):  # the notebook has already said what is wrong
        study: Workspace
        if isinstance(params, CaptionParams):
            study = CaptionStudy(params)
        elif "11_predict" in ran:
            study = prediction_study(params)
        else:
            study = Study(params)
        if tidy and not stale_sections(study).keys() & ran:
            if removed := remove_stale(study):
                print(f"Deleted, since they were out of date: {format_list(removed, 3)}.")
            write_provenance(study)
        write_page(study)
        if (study.folder / MARKER).exists():
            print(f"Warning: Some of the run's files are out of date. {MARKER} lists them.")
