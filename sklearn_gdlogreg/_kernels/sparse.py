"""Products with a tile of CSR rows. Coefficients are (columns, outputs)."""

from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._kernels.jit import formula
from sklearn_gdlogreg._kernels.machine import add_vectors
from sklearn_gdlogreg._types import Array, Floats

TILE_SCORES = 512  # which fit the first-level cache, with their losses
LOOK_AHEAD = 12  # entries, which take about as long as a read from memory


class Sparse(NamedTuple):
    """CSR rows. A column with an origin has one entry in every row."""

    values: Floats
    columns: Array
    ends: Array
    origin: Floats  # empty if nothing is subtracted
    n_rows: int


class Tile(NamedTuple):
    """Some rows, or their squares."""

    start: int
    n_rows: int
    squared: bool


def make_room(X: Sparse, n_outputs: int, dtype: Any) -> tuple[int, None, None]:
    """Return the rows of a tile, which need no room."""
    return max(TILE_SCORES // n_outputs // 16 * 16, 64), None, None


def read(X: Sparse, start: int, n: int, squared: bool, room: Floats) -> Tile:
    """Name the rows, which are changed as each entry is read."""
    return Tile(start, n, squared)


@formula
def entries(ends: Array, row: int) -> range:
    """Return where a row is stored. Unsigned positions spare Numba a check of each."""
    return range(np.uintp(ends[row]), np.uintp(ends[row + 1]))


@formula
def entry(x: float, j: Any, origin: Floats, squared: bool) -> float:
    """Return a value that is stored in column j as a pass reads it."""
    value = np.float64(x) - (origin[j] if len(origin) else 0.0)
    return value * value if squared else value


@formula
def _soon(columns: Array, at: int) -> int:
    """Return the column of an entry that is soon to come."""
    ahead = at + np.uintp(LOOK_AHEAD)
    return columns[ahead if ahead < np.uintp(len(columns)) else at]


def forward(X: Sparse, tile: Tile, coef: Floats, out: Floats) -> None:
    """Write the products."""
    (stored, columns, ends, origin, _), n_outputs = X, coef.shape[1]
    if n_outputs == 1:
        for i in range(tile.n_rows):
            score = 0.0
            for at in entries(ends, tile.start + i):
                j = np.uintp(columns[at])
                x = entry(stored[at], j, origin, tile.squared)
                score += x * coef[j, 0]
            out[0, i] = score
        return
    scores = np.empty((1, n_outputs), coef.dtype)
    for i in range(tile.n_rows):
        for k in range(n_outputs):
            scores[0, k] = 0
        for at in entries(ends, tile.start + i):
            j = np.uintp(columns[at])
            x = entry(stored[at], j, origin, tile.squared)
            rows = 0, np.intp(j), np.intp(_soon(columns, at))
            n_added = add_vectors(scores, x, coef, rows, coef)
            for k in range(n_added, n_outputs):
                scores[0, k] += x * coef[j, k]
        for k in range(n_outputs):
            out[k, i] = scores[0, k]


def backward(
    X: Sparse, tile: Tile, values: Floats, spare: Floats, total: Floats
) -> None:
    """Add the weighted sum of the rows to a total."""
    (stored, columns, ends, origin, _), n_outputs = X, total.shape[1]
    if n_outputs == 1:
        for i in range(tile.n_rows):
            value = values[0, i]
            for at in entries(ends, tile.start + i):
                j = np.uintp(columns[at])
                x = entry(stored[at], j, origin, tile.squared)
                total[j, 0] += x * value
        return
    row = np.empty((1, n_outputs), total.dtype)
    for i in range(tile.n_rows):
        for k in range(n_outputs):
            row[0, k] = values[k, i]
        for at in entries(ends, tile.start + i):
            j = np.uintp(columns[at])
            x = entry(stored[at], j, origin, tile.squared)
            rows = np.intp(j), 0, np.intp(_soon(columns, at))
            n_added = add_vectors(total, x, row, rows, total)
            for k in range(n_added, n_outputs):
                total[j, k] += x * row[0, k]


def add_powers(X: Sparse, tile: Tile, weights: Floats, totals: Floats) -> None:
    """Add the weighted sums of the rows and of their squares, for one output."""
    stored, columns, ends, origin, _ = X
    for i in range(tile.n_rows):
        weight = weights[i]
        for at in entries(ends, tile.start + i):
            j = np.uintp(columns[at])
            totals[0, j, 0] += weight * entry(stored[at], j, origin, False)
            totals[1, j, 0] += weight * entry(stored[at], j, origin, True)
