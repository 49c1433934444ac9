"""Settings for the tests and for the examples in docstrings and docs."""

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    """Let examples write files, and leave no figure open."""
    monkeypatch.chdir(tmp_path)
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
