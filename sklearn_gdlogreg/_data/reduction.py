"""Fit wide data on fewer columns, with the same iterates.

From a zero start, and without L1, the weights stay in the span of the rows. Any
orthonormal basis of that span gives the same scores and the same penalty.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeGuard

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from sklearn_gdlogreg._data import threads
from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.features import LocalFeatures
from sklearn_gdlogreg._data.matrices import Matrix, SparseMatrix
from sklearn_gdlogreg._data.rows import LocalRows, Rows
from sklearn_gdlogreg._types import Array, Floats, Indices

MIN_ENTRIES = 2**17  # a smaller pass is bound by call overhead, whatever its width
MIN_PASSES = 10  # fewer never repay a reduction
MAX_KEPT_COLUMNS = 0.7  # of a sparse X, or compressing it gains too little
MAX_ROWS = 4096  # X Xᵀ is then at most 128 MB
ROWS_PER_PASS = 8  # a rotation has paid for itself after one pass for this many rows


Map = Callable[[Floats], Floats]


class Reduction(NamedTuple):
    """Narrower rows, and the maps between their parameters and the original ones."""

    rows: Rows
    project: Map
    expand: Map
    is_exact: bool  # or else it has lost digits to `X Xᵀ`


def can_reduce(rows: Rows) -> TypeGuard[LocalRows]:
    """Say whether the rows are in memory, and so many that their width matters."""
    is_here = isinstance(rows, LocalRows) and not rows.is_on_device
    return is_here and rows.shape[0] * rows.shape[1] >= MIN_ENTRIES


def keep_columns(rows: Rows, columns: Indices) -> Reduction:
    """Return a copy of some columns. The others' weights are zero."""
    assert can_reduce(rows)
    entries = np.append(columns, rows.shape[1])

    def expand(theta: Floats) -> Floats:
        whole = np.zeros((rows.shape[1] + 1, theta.shape[1]), theta.dtype)
        whole[entries] = theta
        return whole

    X = rows.whole.stored
    if rows.is_sparse:
        X = X.take(None, columns)
    else:  # block by block, as NumPy would first copy all of a Fortran array
        X = Matrix(
            LocalFeatures(X).map(lambda block, _: block.take(None, columns).X, 1)
        )
    narrow = replace(rows.whole, stored=X)
    project = operator.itemgetter(entries)
    return Reduction(LocalRows.of(narrow, rows.weights), project, expand, False)


def on_own_columns(rows: Rows, more: list[Indices]) -> tuple[Rows, Indices]:
    """Return the rows on the columns that they use and some more, and list those.

    The work follows the entries. Rows that are not in memory keep all their columns.
    """
    if not isinstance(rows, LocalRows) or rows.is_on_device:
        return rows, np.arange(rows.shape[1])
    X = rows.source.stored.X
    X = SparseMatrix(X if rows.is_sparse else sparse.csr_array(X))
    own = X.X.indices[: X.n_stored]
    listed = np.concatenate([own if len(own) else [0], *more])
    # Sorting pairs as plain integers is several times as fast as `np.unique`.
    shift = len(listed).bit_length()
    pairs = np.sort(listed.astype(np.int64) << shift | np.arange(len(listed)))
    ordered, places = pairs >> shift, np.empty(len(listed), own.dtype)
    is_first = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    places[pairs - (ordered << shift)] = is_first.cumsum(dtype=own.dtype) - 1
    columns = ordered.compress(is_first)
    narrow = X.renumbered(places[: len(own)], len(columns))
    return LocalRows.of(replace(rows.whole, stored=narrow), rows.weights), columns


def reduce_columns(
    rows: Rows, n_passes: int, n_outputs: int, max_condition: float
) -> Reduction | None:
    """Return a reduction of the rows, where one is accurate and worth its time.

    Rows of a higher condition number are not rotated, so 0 forbids any rotation.
    """
    n_rows, n_columns = rows.shape
    if not can_reduce(rows) or n_passes < MIN_PASSES:
        return None
    whole, narrow = rows.whole, None
    most_rows = min(n_columns / 2, MAX_ROWS, ROWS_PER_PASS * n_passes)
    if rows.is_sparse:
        if n_columns * n_outputs > rows.n_stored / 2:  # the weights outweigh the data
            narrow = _compress(whole.read().X, merge=max_condition > 0)
    elif max_condition and n_rows <= most_rows:
        narrow = _rotate(whole, max_condition)
    if narrow is None:
        return None
    matrix, expand, project = narrow
    view = rows.view._replace(dtype=matrix.precision, origin=None)
    return Reduction(
        LocalRows.of(replace(whole, stored=matrix, view=view), rows.weights),
        lambda theta: np.concatenate([project(theta[:-1]), theta[-1:]]),
        lambda theta: np.concatenate([expand(theta[:-1]), theta[-1:]]),
        is_exact=rows.is_sparse,
    )


def _rotate(whole: Block, max_condition: float) -> tuple[Matrix, Map, Map] | None:
    """Factor `X = L Qᵀ` through `X Xᵀ = L Lᵀ`, and return L, `Q v` and `Qᵀ w`."""
    X, origin = whole.stored.X, whole.view.origin
    # Each piece of columns may be copied, and has a square matrix to add.
    width = min(max(4 * len(X), X.shape[1] // 32), X.shape[1] // 4 + 1)
    pieces = [slice(start, start + width) for start in range(0, X.shape[1], width)]

    def read(piece: slice) -> Floats:
        columns: Floats = X[:, piece].astype(np.float64, copy=False)
        return columns if origin is None else columns - origin[piece]

    def gram(piece: slice) -> Floats:
        return (columns := read(piece)) @ columns.T

    products: Floats = threads.fold(gram, pieces, operator.iadd)
    factor, pivots, rank, _ = lapack.dpstrf(products, lower=1)
    factor, order = np.tril(factor[:, :rank]), pivots - 1
    if 2 * rank < len(X) or factor[0, 0] > max_condition * factor[rank - 1, rank - 1]:
        return None

    def expand(v: Floats) -> Floats:
        mix = np.zeros((len(X), v.shape[1]))
        mix[order[:rank]] = solve_triangular(
            factor[:rank], v, trans="T", lower=True, check_finite=False
        )
        return np.concatenate(threads.each(lambda p: mix.T @ read(p), pieces), 1).T

    def project(w: Floats) -> Floats:
        if not w.any():
            return np.zeros((rank, w.shape[1]))
        scores = threads.fold(lambda p: read(p) @ w[p], pieces, operator.iadd)
        scores = scores[order[:rank]]
        v: Floats = solve_triangular(
            factor[:rank], scores, lower=True, check_finite=False
        )
        return v

    return Matrix(factor[np.argsort(order)]), expand, project


def _compress(X: Array, merge: bool) -> tuple[Matrix, Map, Map] | None:
    """Drop the columns that no row uses, and merge those that only one row uses."""
    n_columns = X.shape[1]
    counts = np.bincount(X.indices, minlength=n_columns)
    shared = np.flatnonzero(counts > int(merge))
    if not 0 < len(shared) < MAX_KEPT_COLUMNS * n_columns:
        return None
    basis = sparse.identity(n_columns, X.dtype, format="csc")[:, shared]
    if merge:  # the weights of a row's own columns stay in proportion to its values
        lonely = X @ sparse.diags((counts == 1).astype(X.dtype))
        norms = np.sqrt(lonely.power(2) @ np.ones(n_columns, X.dtype))
        owners = np.flatnonzero(norms)
        own = sparse.diags(1 / norms[owners]) @ lonely[owners]
        basis = sparse.hstack([basis, own.T])
    basis = basis.tocsr()
    return SparseMatrix(X @ basis), basis.__matmul__, basis.T.__matmul__
