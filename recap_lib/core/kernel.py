"""What can be known about the Jupyter kernel that runs us, if one does."""

import ast
import sys
from typing import Any


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def is_interactive() -> bool:
    """True in JupyterLab or a terminal; false under papermill or when output goes to a log."""
    kernel = getattr(_shell(), "kernel", None)
    if kernel is None:
        return sys.stdout.isatty()
    # Batch clients tell the kernel that nobody can answer a prompt.
    return bool(kernel.get_parent().get("content", {}).get("allow_stdin"))


def show_figures() -> None:
    """Let a notebook draw a Figure that is a cell's value, as it does those of pyplot."""
    if getattr(shell := _shell(), "kernel", None):
        from IPython.core.pylabtools import select_figure_formats

        select_figure_formats(shell, {"png"})


def injected_parameters() -> list[str]:
    """The names that papermill assigned. It injects unknown ones with only a warning."""
    shell = _shell()
    if shell is None or is_interactive():
        return []
    return [
        target.id
        for cell in shell.user_ns.get("In", [])
        if cell.startswith("# Parameters\n")
        for statement in ast.parse(cell).body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name) and not target.id.startswith("PAPERMILL_")
    ]
