"""A wrong table is reported before any large library has loaded."""

import subprocess
import sys

SCRIPT = """
import importlib, pkgutil, sys
import recap_lib.encoders.weights

for name in ("cohort", "slides", "reports", "demo"):
    package = importlib.import_module(f"recap_lib.{name}")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
print(*sys.modules)
"""


def test_the_readers_and_the_demo_import_no_large_library():
    loaded = {*subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()}
    large = {"torch", "transformers", "sklearn", "scipy", "matplotlib", "huggingface_hub"}
    assert "recap_lib.cohort.folds" in loaded and loaded & large == set()
