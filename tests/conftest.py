import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The tests' arrays are too small to gain from threads, and their processes share the cores.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Each of the many kernels would otherwise compile the library again, and UMAP its few points' code.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["NUMBA_DISABLE_JIT"] = "1"

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT / os.environ.get("RECAP_TEST_DATA", "../shared/data")
    if not folder.is_dir():
        pytest.skip("the real data is absent: set RECAP_TEST_DATA to its folder")
    return folder.resolve()


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    from making import save_tiny_clip  # not at the top: numpy must load after the thread limit

    return save_tiny_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest file starts first."""
    items.sort(key=lambda item: item.path.name != "test_notebooks.py")
