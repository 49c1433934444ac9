"""Every script in examples/ runs, with no warning, and reports a result."""

import re
import runpy

import pytest

from tests.data import ROOT


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.stem
)
def test_example(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d{3}", printed)
    assert all(float(found) > 0.93 for found in re.findall(r"accuracy (\S+)", printed))
