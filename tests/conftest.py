import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from making import save_tiny_clip

if "PYTEST_XDIST_WORKER" in os.environ:  # the test processes share the cores
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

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
    return save_tiny_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
