"""Running a finished cohort again: python benchmarks/rerun.py [PARAMS_FILE]"""

import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from recap_lib.batch import choose_steps, run_steps
from recap_lib.core.devices import describe_hardware
from recap_lib.params import load_params
from recap_lib.steps import Study

STEPS = ["cohort", "tissue", "reports", "embed", "train", "audit"]


def written(store: Path) -> set[tuple[Path, int]]:
    return {(file, file.stat().st_mtime_ns) for file in store.rglob("*") if file.is_file()}


def main(file: str) -> None:
    params = load_params(file)
    names, store = choose_steps(params, STEPS), Study(params).store.root
    run_steps(params, names)
    before, start = written(store), time.perf_counter()
    run_steps(params, names)
    again, start = time.perf_counter() - start, time.perf_counter()
    for _ in names:
        cells = [nbformat.v4.new_code_cell("from recap_lib import plots, steps")]
        NotebookClient(nbformat.v4.new_notebook(cells=cells), kernel_name="python3").execute()
    bare = time.perf_counter() - start
    print(
        f"> {describe_hardware()}: "
        f"{len(written(store) - before)} stored results written; {again:.0f} s, "
        f"{again / bare:.1f}x the {bare:.0f} s of {len(names)} kernels that only import the library"
    )


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "params/demo.yaml")
