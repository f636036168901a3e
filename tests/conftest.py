"""Skips tests whose requirement is absent, except in CI, where they must run."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

AVAILABLE = {
    "external": "ADAPTIVE_OED_SHARED" in os.environ,
    "mpi": bool(importlib.util.find_spec("mpi4py") and shutil.which("mpiexec")),
    "petsc": bool(importlib.util.find_spec("petsc4py") and importlib.util.find_spec("slepc4py")),
}


def pytest_runtest_setup(item):
    for marker, available in AVAILABLE.items():
        if item.get_closest_marker(marker) and not available:
            stop = pytest.fail if os.environ.get("ADAPTIVE_OED_REQUIRE_ALL") else pytest.skip
            stop(f"the requirement '{marker}' is absent")


@pytest.fixture(scope="session")
def shared():
    return Path(os.environ["ADAPTIVE_OED_SHARED"]).resolve()


@pytest.fixture(scope="session")
def configs():
    return Path(__file__).parents[1] / "configs"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ADAPTIVE_OED_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=["embedded", pytest.param("petsc", marks=pytest.mark.petsc)])
def engine(request):
    return request.param
