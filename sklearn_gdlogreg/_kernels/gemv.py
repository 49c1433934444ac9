"""A stand-in for BLAS's `gemv`, which the kernels call by its address too.

OpenBLAS takes a global lock for the buffer of all but the smallest calls. A tile is
done so soon that many threads would queue for it.
"""

from typing import Any

import numba
import numpy as np

from sklearn_gdlogreg._kernels.dense import TRANSPOSED
from sklearn_gdlogreg._kernels.jit import routine

MIN_LINE = 8  # on shorter ones BLAS is faster
_COMPILED: dict[Any, Any] = {}  # never replaced, as another thread may be calling it


def _gemv(
    turn: Any, m: Any, n: Any, alpha: Any, A: Any, lda: Any,
    x: Any, incx: Any, beta: Any, y: Any, incy: Any,
) -> None:  # fmt: skip
    """Multiply by n lines of length m, where alpha and the steps are 1 and beta is 0.

    It takes four lines at once. The last one fills up a group, with a factor of 0.
    """
    length, step, last, zero = m[0], lda[0], n[0] - 1, beta[0]
    for j in range(0 if turn[0] == TRANSPOSED else length):
        y[j] = zero
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        if turn[0] == TRANSPOSED:
            ya = yb = yc = yd = zero
            for j in range(length):
                ya, yb = ya + x[j] * A[a * step + j], yb + x[j] * A[b * step + j]
                yc, yd = yc + x[j] * A[c * step + j], yd + x[j] * A[d * step + j]
            y[a], y[b], y[c], y[d] = ya, yb, yc, yd
        else:
            xa, xb = x[a], x[b] if b > a else zero
            xc, xd = x[c] if c > b else zero, x[d] if d > c else zero
            for j in range(length):
                first = xa * A[a * step + j] + xb * A[b * step + j]
                y[j] += first + xc * A[c * step + j] + xd * A[d * step + j]


def address(dtype: Any) -> int:
    """Return where the routine for one precision is, and compile it if need be."""
    if dtype not in _COMPILED:
        kinds = numba.uint8, numba.intp, numba.from_dtype(np.dtype(dtype))
        letter, n, real = map(numba.types.CPointer, kinds)
        signature = numba.void(letter, n, n, real, real, n, real, n, real, real, n)
        _COMPILED.setdefault(dtype, routine(_gemv, signature))
    return int(_COMPILED[dtype].address)
