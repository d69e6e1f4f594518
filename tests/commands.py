"""The shipped notebooks, and the commands that run them in a process of their own."""

import os
import signal
import subprocess
import sys

from conftest import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
RECAP = [sys.executable, "-c", "import sys, recap_lib.cli as cli; sys.exit(cli.main())"]
PAPERMILL = [sys.executable, "-m", "papermill"]


def run(folder, *command, succeeds=True):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


def kill_with_children(process):
    import psutil  # comes with ipykernel

    for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
        os.kill(member.pid, signal.SIGKILL)
    process.wait()
