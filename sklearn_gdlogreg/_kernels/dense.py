"""Products with a tile of dense rows. Coefficients are (outputs, columns)."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._kernels.jit import formula, loop
from sklearn_gdlogreg._kernels.machine import fortran, memory_at
from sklearn_gdlogreg._types import Floats

AS_IS, TRANSPOSED = np.uint8(ord("N")), np.uint8(ord("T"))
TILE_BYTES = 2**17  # which the second-level cache holds, beside a copy
MAX_TILE_ROWS = 512  # their scores and losses fit the first-level cache
MIN_TILE_LINE = 256  # a shorter run of memory, or sum in a matrix product, is slow
# BLAS repacks a tile for each product, which only more outputs or shorter lines repay.
FEW_OUTPUTS, LONG_LINE = 12, 48


class Dense(NamedTuple):
    """Rows whose memory runs in *lines*: along the rows, or along the columns."""

    values: Floats  # all the memory from the first entry to the last
    step: int  # from one line to the next
    by_rows: bool
    n_rows: int
    n_columns: int
    origin: Floats  # empty if nothing is subtracted
    gemv: int  # the addresses of BLAS or of its stand-in, in the precision of the pass
    gemm: int


class Tile(NamedTuple):
    """Lines that are ready to multiply."""

    address: Any
    step: int
    n_lines: int
    length: int


def make_room(X: Dense, n_outputs: int, dtype: Any) -> tuple[int, Floats, Floats]:
    """Return the rows of a tile, room for a copy of it, and room for its sums."""
    spare = np.empty((n_outputs, X.n_columns), dtype)
    n = min(TILE_BYTES // (X.n_columns * spare.itemsize) // 16 * 16, MAX_TILE_ROWS)
    least = 16 * n_outputs if X.by_rows else MIN_TILE_LINE
    n = min(max(n, min(least, MIN_TILE_LINE)), X.n_rows)
    return n, np.empty((1, n * X.n_columns), dtype)[0], spare


def read(X: Dense, start: int, n: int, squared: bool, room: Floats) -> Tile:
    """Point at the rows, or put them in `room` if they are to be changed."""
    first = start * X.step if X.by_rows else start
    n_lines, length = (n, X.n_columns) if X.by_rows else (X.n_columns, n)
    if not (squared or len(X.origin) or room.itemsize != X.values.itemsize):
        address = X.values.ctypes.data + np.uintp(first * room.itemsize)
        return Tile(address, X.step, n_lines, length)
    for line in range(n_lines):
        source, copy = np.uintp(first + line * X.step), np.uintp(line * length)
        if X.by_rows and len(X.origin):
            for j in range(np.uintp(length)):
                x = X.values[source + j] - X.origin[j]
                room[copy + j] = x * x if squared else x
        else:
            origin = X.origin[line] if len(X.origin) else X.origin.dtype.type(0)
            for j in range(np.uintp(length)):
                x = X.values[source + j] - origin
                room[copy + j] = x * x if squared else x
    return Tile(room.ctypes.data, length, n_lines, length)


@loop
def _by_blas(X: Dense, tile: Tile, along: bool, factor: Floats, out: Floats) -> None:
    """Multiply each row of `factor` along the lines, or across them."""
    (A, lda, n_lines, length), one, zero = tile, out.dtype.type(1), out.dtype.type(0)
    turn = TRANSPOSED if along else AS_IS  # to BLAS, a line is a column
    if len(out) == 1:  # `gemv.py` answers only this form of the call
        fortran(X.gemv, (turn, length, n_lines, one, A, lda, factor, 1, zero, out, 1))
        return
    outer, inner = (n_lines, length) if along else (length, n_lines)
    shapes = turn, AS_IS, outer, len(out), inner
    operands = one, A, lda, factor, factor.shape[1], zero, out, out.shape[1]
    fortran(X.gemm, shapes + operands)


@loop
def _along(tile: Tile, factor: Floats, out: Floats) -> None:
    """Take four lines and two outputs at once, whose sums all stay in registers."""
    A, last = memory_at(tile.address, out), tile.n_lines - 1
    for a in range(0, tile.n_lines, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for k in range(0, len(out), 2):
            m = min(k + 1, len(out) - 1)
            ka = kb = kc = kd = ma = mb = mc = md = out.dtype.type(0)
            for j in range(tile.length):
                xa, xb = A[a * tile.step + j], A[b * tile.step + j]
                xc, xd = A[c * tile.step + j], A[d * tile.step + j]
                u, v = factor[k, j], factor[m, j]
                ka, kb, kc, kd = ka + u * xa, kb + u * xb, kc + u * xc, kd + u * xd
                ma, mb, mc, md = ma + v * xa, mb + v * xb, mc + v * xc, md + v * xd
            out[k, a], out[k, b], out[k, c], out[k, d] = ka, kb, kc, kd
            out[m, a], out[m, b], out[m, c], out[m, d] = ma, mb, mc, md


@loop
def _across(tile: Tile, factor: Floats, out: Floats) -> None:
    """Add eight lines at once, so that `out` is seldom read and written."""
    A, n_grouped = memory_at(tile.address, out), tile.n_lines // 8 * 8
    for k in range(len(out)):
        for j in range(tile.length):
            out[k, j] = 0
        for line in range(n_grouped, tile.n_lines):
            for j in range(tile.length):
                out[k, j] += factor[k, line] * A[line * tile.step + j]
    for i in range(0, n_grouped, 8):
        for k in range(len(out)):
            scales = (
                factor[k, i], factor[k, i + 1], factor[k, i + 2], factor[k, i + 3],
                factor[k, i + 4], factor[k, i + 5], factor[k, i + 6], factor[k, i + 7],
            )  # fmt: skip
            for j in range(tile.length):
                total = out[k, j]
                for line in range(8):
                    total += scales[line] * A[(i + line) * tile.step + j]
                out[k, j] = total


@loop
def _by_fastest(X: Dense, tile: Tile, along: bool, factor: Floats, out: Floats) -> None:
    if len(out) > FEW_OUTPUTS or tile.length < LONG_LINE:
        _by_blas(X, tile, along, factor, out)
    elif along:
        _along(tile, factor, out)
    else:
        _across(tile, factor, out)


def forward(X: Dense, tile: Tile, coef: Floats, out: Floats, loops: Any) -> None:
    """Write the products. If `loops` is None, `_along` and `_across` stay out."""
    if loops is None:
        _by_blas(X, tile, X.by_rows, coef, out)
    else:
        _by_fastest(X, tile, X.by_rows, coef, out)


def backward(
    X: Dense, tile: Tile, values: Floats, spare: Floats, total: Floats, loops: Any
) -> None:
    """Add the weighted sum of the rows to a float64 total."""
    if loops is None:
        _by_blas(X, tile, not X.by_rows, values, spare)
    else:
        _by_fastest(X, tile, not X.by_rows, values, spare)
    for k in range(len(total)):
        for j in range(X.n_columns):
            total[k, j] += spare[k, j]


@formula
def _square(x: float) -> float:
    """Square before any weight applies, so that a weight of 0 hides no overflow."""
    return x * x


def add_powers(X: Dense, tile: Tile, weights: Floats, totals: Floats) -> None:
    """Add the weighted sums of the rows and of their squares, for one output."""
    A, last = memory_at(tile.address, weights), tile.n_lines - 1
    first, second, zero = totals[0, 0], totals[1, 0], weights.dtype.type(0)
    for line in range(0 if X.by_rows else tile.n_lines):
        plain = squared = zero
        for i in range(tile.length):
            x = A[line * tile.step + i]
            plain, squared = plain + weights[i] * x, squared + weights[i] * _square(x)
        first[line] += plain
        second[line] += squared
    for a in range(0, tile.n_lines * X.by_rows, 4):  # the totals are written less often
        lines = a, min(a + 1, last), min(a + 2, last), min(a + 3, last)
        scales = weights[a], weights[a + 1], weights[a + 2], weights[a + 3]
        for j in range(tile.length):
            plain = squared = zero
            for i in range(4):
                x = A[lines[i] * tile.step + j]
                plain, squared = plain + scales[i] * x, squared + scales[i] * _square(x)
            first[j] += plain
            second[j] += squared
