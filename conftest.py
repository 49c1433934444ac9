"""Settings for the tests and for the examples in docstrings and docs."""

import os

import matplotlib
import pytest
from hypothesis import settings

from sklearn_gdlogreg._data import rows

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    """Offer to test the kernels on the small inputs of all tests."""
    parser.addoption("--always-compile", action="store_true")


def pytest_configure(config):
    """Let the shortest fit use the kernels, if that was asked for."""
    # The processes that run tests side by side must not spin while they wait.
    os.environ.update(OPENBLAS_THREAD_TIMEOUT="4", OMP_WAIT_POLICY="passive")
    if config.getoption("--always-compile"):
        rows.MIN_COMPILED_TIME = 0


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    """Let examples write files, and leave no figure open."""
    monkeypatch.chdir(tmp_path)
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
