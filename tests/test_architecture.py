"""Imports run one way, and take nothing private or optional."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tests.data import ROOT

PACKAGE = "sklearn_gdlogreg"
CORE = [
    "_types",
    "_caching",
    "_formulas",
    "_kernels",
    "_data",
    "_objective",
    "_descent",
    "_stream",
]  # each imports only earlier ones


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): set(imports(path))
    for path in (ROOT / PACKAGE).rglob("*.py")
}


def layer(name):
    part = name.split(".")[1]
    return CORE.index(part) if part in CORE else len(CORE)


@pytest.mark.parametrize("module", sorted(IMPORTS))
def test_direction(module):
    for name in IMPORTS[module]:
        top, *rest = name.split(".")
        assert name != "functools.cached_property", "its lock deadlocks a Dask search"
        if top == PACKAGE:
            assert layer(name) <= layer(module), name
        else:
            assert not any(part.startswith("_") for part in rest), name
            assert top != "sklearn" or layer(module) == len(CORE), name
            assert not name.startswith("scipy.optimize"), name


def test_no_cycles():
    graph = {
        module: {n if n in IMPORTS else n.rpartition(".")[0] for n in names}
        for module, names in IMPORTS.items()
    }
    assert set(TopologicalSorter(graph).static_order()) > set(IMPORTS)


def test_extras_are_imported_only_when_needed():
    code = f"""if True:
        import sys, {PACKAGE}
        {PACKAGE}.GDLogisticRegression().fit([[0], [1]], [0, 1]).predict([[0]])
        extras = "dask", "numba", "torch", "matplotlib", "array_api_compat"
        print(*sys.modules.keys() & extras)
    """
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b""
    )
