"""Rows held by Dask: one task for each chunk, summed in a tree in a fixed order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed
from scipy import sparse

from sklearn_gdlogreg._data.features import LocalFeatures
from sklearn_gdlogreg._data.matrices import Matrix, host_matrix
from sklearn_gdlogreg._data.rows import Block, Rows, Sums, Weights, add
from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._types import Array, Floats

FAN_IN = 16  # results that one task of the tree adds up
MISSING_ROWS = "A chunk of X changed its length between two computations of it."


def _matrix(chunk: Any, dtype: Any) -> Matrix:
    """Convert an array, a frame or a sparse matrix (SciPy's or pydata's)."""
    if hasattr(chunk, "tocsr"):
        return host_matrix(sparse.csr_array(chunk.tocsr(), dtype=dtype))
    if hasattr(chunk, "to_numpy"):
        return Matrix(chunk.to_numpy(dtype, na_value=np.nan))
    return Matrix(np.asarray(np.ma.filled(chunk.astype(dtype, copy=False), np.nan)))


def _measure(chunk: Any, dtype: Any) -> tuple[int, int]:
    X = _matrix(chunk, dtype)
    return X.shape[0], X.n_stored


def _chunk_sums(chunk: Any, targets: Any, job: Any) -> Sums:
    function, dtype, n_classes, offset = job
    X, (labels, weights) = _matrix(chunk, dtype), targets
    if X.shape[0] != len(labels):
        raise ValueError(MISSING_ROWS)
    with own_threads(), np.errstate(all="ignore"):
        sums: Sums = function(Block(X, labels, weights, n_classes, offset))
    return sums


def _sum_of(first: Sums, *others: Sums) -> Sums:
    # Copied, as Dask may hand the same input to a task that it runs again.
    return reduce(add, others, tuple(values.copy() for values in first))


def _map_chunk(chunk: Any, dtype: Any, function: Any, n_outputs: int) -> Array:
    with own_threads(), np.errstate(all="ignore"):
        return LocalFeatures(_matrix(chunk, dtype)).map(function, n_outputs)


@dataclass
class DaskRows:
    """Lazy chunks of X, each with its labels and weights kept by the workers."""

    chunks: list[tuple[Any, Any]]
    dtype: Any
    shape: tuple[int, int]
    n_classes: int
    n_stored: int
    is_sparse: bool
    epsilon: float
    fold_weights: Floats
    lightest: float
    offset: Floats | None = None

    def total(
        self, function: Callable[[Block], Sums], n_outputs: int, size: int
    ) -> Sums:
        """Sum a function over the chunks in one round on the caller's scheduler."""
        del n_outputs, size  # the caller chose the chunks
        job = (function, self.dtype, self.n_classes, self.offset)
        shared = delayed(job, traverse=False)
        sums = [delayed(_chunk_sums)(*chunk, shared) for chunk in self.chunks]
        while len(sums) > 1:
            groups = (sums[i : i + FAN_IN] for i in range(0, len(sums), FAN_IN))
            sums = [delayed(_sum_of)(*group) for group in groups]
        return _sum_of(sums[0].compute(optimize_graph=False))

    def minus(self, offset: Floats) -> Self:
        """Return the rows with `offset` subtracted, and computed on in float64."""
        return replace(self, offset=offset, epsilon=float(np.finfo(np.float64).eps))


class DaskFeatures:
    """A Dask array or DataFrame, which is never gathered."""

    def __init__(self, X: Any) -> None:
        if X.ndim != 2:
            raise ValueError(f"Expected a 2D Dask array or DataFrame, got {X.ndim}D.")
        is_array = isinstance(X, da.Array)
        dtypes = [X.dtype] if is_array else list(X.dtypes)
        for dtype in dtypes:
            if dtype.kind not in "biuf":
                raise ValueError(f"X must hold real numbers, but it holds {dtype}.")
        single = all(dtype == np.float32 for dtype in dtypes)
        self.dtype: type[np.floating[Any]] = np.float32 if single else np.float64
        if is_array:
            if np.isnan(X.shape[1]):
                X = X.copy().compute_chunk_sizes()
            self._chunks = list(X.rechunk({1: -1}).to_delayed().ravel())
            self._lengths, self.n_columns = X.chunks[0], int(X.shape[1])
        else:
            self._chunks = X.to_delayed()
            self._lengths, self.n_columns = [np.nan] * len(self._chunks), len(dtypes)

    @cached_property
    def _sizes(self) -> list[tuple[int, int]]:
        """Count the rows and stored entries of each chunk, in one round."""
        sizes = [delayed(_measure)(chunk, self.dtype) for chunk in self._chunks]
        return list(compute(*sizes))

    @property
    def shape(self) -> tuple[int, int]:
        """Return the numbers of rows and columns."""
        return sum(n_rows for n_rows, _ in self._sizes), self.n_columns

    def rows(self, labels: Array, n_classes: int, weights: Weights) -> Rows:
        """Cut labels and weights as X is cut, and send each piece once."""
        ends = accumulate((n_rows for n_rows, _ in self._sizes), initial=0)
        chunks = []
        for chunk, (start, stop) in zip(self._chunks, pairwise(ends), strict=True):
            if start < stop:
                values = weights.values
                if values is not None:
                    values = values[:, start:stop].astype(self.dtype)
                # A persisted task, unlike scattered data, outlives its worker.
                targets = delayed(tuple)((labels[start:stop], values))
                chunks.append((chunk, targets.persist()))
        n_stored = sum(n_stored for _, n_stored in self._sizes)
        return DaskRows(
            chunks,
            self.dtype,
            self.shape,
            n_classes,
            n_stored=n_stored,
            is_sparse=n_stored < self.shape[0] * self.n_columns,
            epsilon=float(np.finfo(self.dtype).eps),
            fold_weights=weights.totals,
            lightest=weights.lightest,
        )

    def map(self, function: Callable[[Matrix], Array], n_outputs: int) -> Array:
        """Apply a function to each chunk lazily, giving a Dask array."""
        empty = function(Matrix(np.empty((0, self.n_columns), self.dtype)))
        shared = delayed(function, traverse=False)
        pieces = [
            da.from_delayed(
                delayed(_map_chunk)(chunk, self.dtype, shared, n_outputs),
                shape=(length, *empty.shape[1:]),
                meta=empty,
            )
            for chunk, length in zip(self._chunks, self._lengths, strict=True)
        ]
        return da.concatenate(pieces)
