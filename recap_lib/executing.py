"""Executing notebooks through papermill."""

import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from recap_lib.core.errors import RecapError
from recap_lib.core.files import home, make_folder, writing
from recap_lib.params import CaptionParams, Params
from recap_lib.scaffold import find_notebook, is_unedited

OUR_ERRORS = {"RecapError", "SlideError", "Damaged", "ModelError"}
SHARE = "__import__('recap_lib.core.step').core.step.Pipeline.shared = {}"
RESET = "get_ipython().reset(); __spec__ = None"  # starting a worker reads the latter


class Kernel(ExitStack):
    """One process for a run's notebooks, since importing the libraries takes longer than most of
    them do. It starts when it is first needed, and each notebook starts with no variables."""

    _manager: Any = None

    def execute(self, notebook: str, params: Params | CaptionParams, folder: Path) -> None:
        """Into `folder`. A notebook that a user has edited may do anything, so it runs alone."""
        import papermill

        logging.getLogger("papermill").setLevel(logging.ERROR)
        make_folder(folder)
        executed, start = folder / f"{notebook}.ipynb", time.monotonic()
        print(f"== {notebook}", flush=True)
        source = find_notebook(executed.name)
        try:
            with self._ready(alone=not is_unedited(source)) as manager, writing(folder):
                papermill.execute_notebook(
                    _without_templates(source),
                    _without_templates(executed),
                    params.model_dump(mode="json"),
                    kernel_name="python3",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    stdout_file=sys.stdout,
                    km=manager,
                )
        except papermill.PapermillExecutionError as error:
            cause = error.evalue if error.ename in OUR_ERRORS else f"{error.ename}: {error.evalue}"
            raise RecapError(f"{cause}\nThe notebook that stopped is {executed}") from None
        print(f"   done in {time.monotonic() - start:.0f} s", flush=True)

    @contextmanager
    def _ready(self, *, alone: bool) -> Iterator[Any]:
        if alone:
            with _started_kernel() as manager:
                yield manager
            return
        code = RESET if self._manager else SHARE
        self._manager = self._manager or self.enter_context(_started_kernel())
        (client := self._manager.client()).start_channels()
        client.wait_for_ready()
        client.execute_interactive(code, store_history=False)
        client.stop_channels()
        yield self._manager


def _without_templates(path: Path) -> str:
    """papermill reads braces in a path as a template."""
    return str(path).replace("{", "{{").replace("}", "}}")


@contextmanager
def _started_kernel() -> Iterator[Any]:
    """Of this interpreter, whatever other kernels the user has installed. Where it can, it listens
    on private files, and not on a port. It is killed at the end, with any workers."""
    from jupyter_client import KernelManager
    from jupyter_client.kernelspec import KernelSpec

    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        argv.append("--IPKernelApp.capture_fd_output=False")  # or a worker's lines print twice
        argv.append("--HistoryManager.enabled=False")
        fits = os.name == "posix" and len(folder) < 80  # a socket's path has a short limit
        manager = KernelManager(**{"transport": "ipc", "ip": f"{folder}/kernel"} if fits else {})
        manager._kernel_spec = KernelSpec(argv=argv, language="python")
        manager.start_kernel(cwd=str(home()))
        try:
            yield manager
        finally:
            manager.shutdown_kernel(now=True)
