"""The routine that multiplies a dense tile: BLAS's, or a stand-in where that is faster.

Kernels call either by its address, so a stand-in is compiled only if it is needed. It
takes alpha and the steps to be 1, and beta to be 0.
"""

from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
from numba.extending import get_cython_function_address

from sklearn_gdlogreg._kernels.jit import loop, routine
from sklearn_gdlogreg._types import Floats

AS_IS, TRANSPOSED = np.uint8(ord("N")), np.uint8(ord("T"))
# OpenBLAS takes a global lock, for which many threads queue. On short lines it wins.
SHORT_LINE = 8
# BLAS repacks a tile for each product, which only more outputs or shorter lines repay.
FEW_OUTPUTS, LONG_LINE = 12, 48
_COMPILED: list[Any] = []  # never dropped, as another thread may be calling one


@lru_cache
def address(dtype: Any, n_outputs: int, length: int) -> int:
    """Return where `gemv` is for one output, or `gemm`, for lines of this length."""
    kinds = numba.uint8, numba.intp, numba.from_dtype(np.dtype(dtype))
    letter, n, real = map(numba.types.CPointer, kinds)
    operands = real, real, n, real, n, real, real, n
    if n_outputs == 1 and length >= SHORT_LINE:
        return _compiled(_gemv, numba.void(letter, n, n, *operands))
    if n_outputs <= FEW_OUTPUTS and length >= LONG_LINE:
        return _compiled(_gemm, numba.void(letter, letter, n, n, n, *operands))
    name = ("s" if dtype is np.float32 else "d") + ("gemm" if n_outputs > 1 else "gemv")
    return int(get_cython_function_address("scipy.linalg.cython_blas", name))


@cache
def _compiled(function: Any, signature: Any) -> int:
    _COMPILED.append(own := routine(function, signature))
    return int(own.address)


def _gemv(
    turn: Any, m: Any, n: Any, alpha: Any, A: Any, lda: Any,
    x: Any, incx: Any, beta: Any, y: Any, incy: Any,
) -> None:  # fmt: skip
    """Multiply by n lines of length m, four at once.

    The last line fills up a group, with a factor of 0.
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


def _gemm(
    turn: Any, _: Any, m: Any, n: Any, k: Any, alpha: Any, A: Any, lda: Any,
    B: Any, ldb: Any, beta: Any, C: Any, ldc: Any,
) -> None:  # fmt: skip
    """Multiply n outputs, by m lines along them or by k lines across them."""
    factor, out = numba.carray(B, (n[0], ldb[0])), numba.carray(C, (n[0], ldc[0]))
    if turn[0] == TRANSPOSED:
        _along(A, lda[0], m[0], k[0], factor, out)
    else:
        _across(A, lda[0], k[0], m[0], factor, out)


@loop
def _along(
    A: Any, step: int, n_lines: int, length: int, factor: Floats, out: Floats
) -> None:
    """Take four lines and two outputs at once, whose sums all stay in registers."""
    last = n_lines - 1
    for a in range(0, n_lines, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for k in range(0, len(out), 2):
            m = min(k + 1, len(out) - 1)
            ka = kb = kc = kd = ma = mb = mc = md = out.dtype.type(0)
            for j in range(length):
                xa, xb = A[a * step + j], A[b * step + j]
                xc, xd = A[c * step + j], A[d * step + j]
                u, v = factor[k, j], factor[m, j]
                ka, kb, kc, kd = ka + u * xa, kb + u * xb, kc + u * xc, kd + u * xd
                ma, mb, mc, md = ma + v * xa, mb + v * xb, mc + v * xc, md + v * xd
            out[k, a], out[k, b], out[k, c], out[k, d] = ka, kb, kc, kd
            out[m, a], out[m, b], out[m, c], out[m, d] = ma, mb, mc, md


@loop
def _across(
    A: Any, step: int, n_lines: int, length: int, factor: Floats, out: Floats
) -> None:
    """Add eight lines at once, so that `out` is seldom read and written."""
    n_grouped = n_lines // 8 * 8
    for k in range(len(out)):
        for j in range(length):
            out[k, j] = 0
        for line in range(n_grouped, n_lines):
            for j in range(length):
                out[k, j] += factor[k, line] * A[line * step + j]
    for i in range(0, n_grouped, 8):
        for k in range(len(out)):
            scales = (
                factor[k, i], factor[k, i + 1], factor[k, i + 2], factor[k, i + 3],
                factor[k, i + 4], factor[k, i + 5], factor[k, i + 6], factor[k, i + 7],
            )  # fmt: skip
            for j in range(length):
                total = out[k, j]
                for line in range(8):
                    total += scales[line] * A[(i + line) * step + j]
                out[k, j] = total
