"""Fit wide data on fewer columns, with the same iterates.

From a zero start, and without L1, the weights stay in the span of the rows. Any
orthonormal basis of that span gives the same scores and the same penalty.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from sklearn_gdlogreg._data import threads
from sklearn_gdlogreg._data.matrices import Matrix, SparseMatrix
from sklearn_gdlogreg._data.rows import LocalRows, Rows
from sklearn_gdlogreg._types import Array, Floats

MIN_ENTRIES = 2**17  # a smaller pass is bound by call overhead, whatever its width
MAX_ROWS = 4096  # X Xᵀ is then at most 128 MB
ROWS_PER_PASS = 8  # a rotation has paid for itself after one pass for this many rows
# X Xᵀ squares the condition number. Beyond this, its factor keeps under 8 digits.
MAX_CONDITION = 1e4

Map = Callable[[Floats], Floats]


class Reduction(NamedTuple):
    """Narrower rows, and the maps between their parameters and the original ones."""

    rows: Rows
    expand: Map
    project: Map
    is_rotation: bool  # which rounds, and is no use with L1


def reduce_columns(rows: Rows, n_passes: int) -> Reduction | None:
    """Return a reduction of the rows, where one is accurate and worth its time."""
    if not isinstance(rows, LocalRows) or rows.whole.stored.xp is not np:
        return None
    stored, (n_rows, n_columns) = rows.whole.stored, rows.shape
    if rows.whole.offset is not None or n_rows * n_columns < MIN_ENTRIES:
        return None
    if rows.is_sparse:
        narrow = _drop_empty_columns(stored.X)
    elif n_rows <= min(n_columns / 2, MAX_ROWS, ROWS_PER_PASS * n_passes):
        narrow = _rotate(stored.X)
    else:
        narrow = None
    if narrow is None:
        return None
    matrix, expand, project = narrow
    return Reduction(
        rows.holding(replace(rows.whole, stored=matrix)),
        lambda theta: np.concatenate([expand(theta[:-1]), theta[-1:]]),
        lambda theta: np.concatenate([project(theta[:-1]), theta[-1:]]),
        is_rotation=not rows.is_sparse,
    )


def _rotate(X: Array) -> tuple[Matrix, Map, Map] | None:
    """Factor `X = L Qᵀ` through `X Xᵀ = L Lᵀ`, and return L, `Q v` and `Qᵀ w`."""

    def gram(columns: Array) -> Floats:
        columns = columns.astype(np.float64, copy=False)
        product: Floats = columns @ columns.T
        return product

    pieces = np.array_split(X, 4, axis=1)
    factor, pivots, rank, _ = lapack.dpstrf(threads.fold(gram, pieces, np.add), lower=1)
    factor, order = np.tril(factor[:, :rank]), pivots - 1
    if 2 * rank < len(X) or factor[0, 0] > MAX_CONDITION * factor[rank - 1, rank - 1]:
        return None

    def expand(v: Floats) -> Floats:
        mix = np.zeros((len(X), v.shape[1]))
        mix[order[:rank]] = solve_triangular(
            factor[:rank], v, trans="T", lower=True, check_finite=False
        )
        return np.concatenate(threads.each(lambda piece: mix.T @ piece, pieces), 1).T

    def project(w: Floats) -> Floats:
        scores = np.dot(X, w)[order[:rank]]
        v: Floats = solve_triangular(factor[:rank], scores, lower=True, check_finite=False)
        return v

    return Matrix(factor[np.argsort(order)]), expand, project


def _drop_empty_columns(X: Array) -> tuple[Matrix, Map, Map] | None:
    """Leave out the columns that no row uses, as most do not after hashing."""
    n_columns = X.shape[1]
    if X.nnz > 8 * n_columns:  # the pass outweighs the work on the weights
        return None
    used = np.zeros(n_columns, bool)
    used[X.indices] = True
    columns = np.flatnonzero(used)
    if not 0 < len(columns) < 0.75 * n_columns:
        return None

    def expand(v: Floats) -> Floats:
        w = np.zeros((n_columns, v.shape[1]))
        w[columns] = v
        return w

    return SparseMatrix(X[:, columns]), expand, lambda w: w[columns]
