"""How the kernels are compiled and cached."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from numba.extending import register_jitable

Function = Callable[..., Any]

# No flag here lets the compiler assume that values are finite.
EXACT = {"fastmath": {"contract"}, "error_model": "numpy"}
ANY_ORDER = EXACT | {"fastmath": {"contract", "reassoc"}}  # so that sums vectorise

formula = register_jitable(forceinline=True, **EXACT)
loop = register_jitable(**ANY_ORDER)


_PACKAGE = Path(__file__).parent.parent
_SOURCES = sorted([*_PACKAGE.glob("_kernels/*.py"), *_PACKAGE.glob("_formulas.py")])
_DIGEST = crc32(b"".join(map(Path.read_bytes, _SOURCES)))


def kernel(function: Function) -> Function:
    """Compile and cache a function that Python calls."""
    options = {"nogil": True, "no_cfunc_wrapper": True}
    return _cached(partial(numba.njit, **options), function)


def routine(function: Function, signature: Any) -> Any:
    """Compile and cache a function that kernels call by its address."""
    return _cached(partial(numba.cfunc, signature), function)


def _cached(compiler: Function, function: Function) -> Any:
    # Numba watches only the function's own file, and not those that it calls into.
    function.__qualname__ = f"{function.__name__}_{_DIGEST:x}"
    try:
        return compiler(cache=True, **ANY_ORDER)(function)
    except RuntimeError:  # no folder is writable
        return compiler(**ANY_ORDER)(function)
