"""Products with a tile of dense rows. Coefficients are (outputs, columns)."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._kernels.jit import formula, loop
from sklearn_gdlogreg._kernels.machine import fortran, memory_at
from sklearn_gdlogreg._kernels.products import AS_IS, TRANSPOSED
from sklearn_gdlogreg._types import Floats

TILE_BYTES = 2**17  # which the second-level cache holds, beside a copy
MAX_TILE_ROWS = 512  # their scores and losses fit the first-level cache
MIN_TILE_LINE = 256  # a shorter run of memory, or sum in a matrix product, is slow


class Dense(NamedTuple):
    """Rows whose memory runs in *lines*: along the rows, or along the columns."""

    values: Floats  # all the memory from the first entry to the last
    step: int  # from one line to the next
    by_rows: bool
    n_rows: int
    n_columns: int
    origin: Floats  # empty if nothing is subtracted
    blas: int = 0  # the address of the routine for this precision and so many outputs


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
def _multiply(X: Dense, tile: Tile, along: bool, factor: Floats, out: Floats) -> None:
    """Multiply each row of `factor` along the lines, or across them."""
    (A, lda, n_lines, length), one, zero = tile, out.dtype.type(1), out.dtype.type(0)
    turn = TRANSPOSED if along else AS_IS  # to BLAS, a line is a column
    if len(out) == 1:
        fortran(X.blas, (turn, length, n_lines, one, A, lda, factor, 1, zero, out, 1))
        return
    outer, inner = (n_lines, length) if along else (length, n_lines)
    shapes = turn, AS_IS, outer, len(out), inner
    operands = one, A, lda, factor, factor.shape[1], zero, out, out.shape[1]
    fortran(X.blas, shapes + operands)


def forward(X: Dense, tile: Tile, coef: Floats, out: Floats) -> None:
    """Write the products."""
    _multiply(X, tile, X.by_rows, coef, out)


def backward(
    X: Dense, tile: Tile, values: Floats, spare: Floats, total: Floats
) -> None:
    """Add the weighted sum of the rows to a float64 total."""
    _multiply(X, tile, not X.by_rows, values, spare)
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
