"""The sweeps beside the pass: moments of columns, norms of rows and Hessians."""

from typing import Any

import numpy as np

from sklearn_gdlogreg._formulas import chance, draw
from sklearn_gdlogreg._kernels.dense import Dense
from sklearn_gdlogreg._kernels.jit import formula, kernel
from sklearn_gdlogreg._kernels.sparse import Sparse, entries, entry
from sklearn_gdlogreg._kernels.tiles import (
    add_powers,
    backward,
    forward,
    make_room,
    read,
)
from sklearn_gdlogreg._types import Floats, Indices, Mask

for function in chance, draw:
    formula(function)


@kernel
def moments(X: Any, weights: Floats, totals: Floats) -> None:
    """Add `Σ weight·x` and `Σ weight·x²` into two totals."""
    n_tile, room, spare = make_room(X, len(weights), weights.dtype)
    values = np.empty((len(weights), n_tile), weights.dtype)
    for start in range(0, X.n_rows, n_tile):
        n = min(n_tile, X.n_rows - start)
        for k in range(len(weights)):
            for i in range(n):
                values[k, i] = weights[k, np.uintp(start + i)]
        for power in range(2):
            tile = read(X, start, n, power == 1, room)
            backward(X, tile, values, spare, totals[power])


@kernel
def moments_of_one(X: Any, weights: Floats, totals: Floats) -> None:
    """Do the same in a single sweep, for one output. Empty weights stand for 1."""
    n_tile, room, _ = make_room(X, 1, weights.dtype)
    values = np.empty((1, n_tile + 3), weights.dtype)[0]  # rows are taken by fours
    for start in range(0, X.n_rows, n_tile):
        n = min(n_tile, X.n_rows - start)
        for i in range(n):
            values[i] = weights[0, np.uintp(start + i)] if weights.size else 1
        values[n] = values[n + 1] = values[n + 2] = 0
        add_powers(X, read(X, start, n, np.bool_(False), room), values, totals)


@kernel
def quadratic(X: Any, coef: Floats, out: Floats) -> None:
    """Add `Σ a·x + b·x²` of each row into `out`, for coefficients `[a, b]`."""
    n_tile, room, _ = make_room(X, 1, coef.dtype)
    terms = np.empty((1, n_tile), coef.dtype)
    for start in range(0, len(out), n_tile):
        n = min(n_tile, len(out) - start)
        for power in range(2):
            forward(X, read(X, start, n, power == 1, room), coef[power], terms)
            for i in range(n):
                out[np.uintp(start + i)] += terms[0, i]


@kernel
def sample(
    importance: Floats, weights: Floats, norms: Floats, scales: Any, picked: Mask
) -> None:
    """Mark the rows whose draw is below their chance. One value may stand for all."""
    one_weight, one_norm = weights[0], norms[0]
    for i in range(len(picked)):
        weight = weights[i] if len(weights) > 1 else one_weight
        norm = norms[i] if len(norms) > 1 else one_norm
        picked[i] = draw(np, np.int32(i)) < chance(importance[i], weight, norm, scales)


@kernel
def design(
    X: Dense, rows: Indices, scales: Floats, columns: Indices, out: Floats
) -> None:
    """Write some rows, in some columns and then with a 1, each times its scale."""
    down, across = (X.step, 1) if X.by_rows else (1, X.step)
    is_plain = X.by_rows and len(columns) == X.n_columns and not len(X.origin)
    for i in range(len(rows)):
        first, scale = rows[i] * down, scales[i]
        for j in range(np.uintp(X.n_columns * is_plain)):
            out[i, j] = X.values[np.uintp(first) + j] * scale
        for place in range(0 if is_plain else len(columns)):
            column = columns[place]
            x = X.values[np.uintp(first + column * across)]
            out[i, place] = entry(x, column, X.origin, False) * scale
        out[i, len(columns)] = scale


@kernel
def gram(
    X: Sparse, rows: Indices, weights: Floats, places: Indices, out: Floats
) -> None:
    """Sum `weight·a aᵀ` over some rows into a matrix of zeros.

    A row a has each column at its place, if that is not negative, and then a 1.
    """
    (stored, columns, ends, origin, _), longest = X, 0
    for row in rows:
        longest = max(longest, ends[row + 1] - ends[row])
    at, a = np.empty(longest + 2, np.uintp), np.empty(longest + 2)
    at[0], a[0] = len(out) - 1, 1.0
    for i in range(len(rows)):
        n = 1
        for position in entries(ends, rows[i]):
            j = np.uintp(columns[position])
            at[n], a[n] = places[j], entry(stored[position], j, origin, False)
            n += places[j] >= 0
        for p in range(n):
            line, scale = at[p], weights[i] * a[p]
            for q in range(p):
                out[line, at[q]] += scale * a[q]
            out[line, line] += scale * a[p] / 2
    for p in range(len(out)):  # each pair has gone to one side of the diagonal
        for q in range(p + 1):
            out[p, q] = out[q, p] = out[p, q] + out[q, p]
