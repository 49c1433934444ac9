"""Rows held by Dask: one task for each chunk, summed in a tree in a fixed order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from scipy import sparse

from sklearn_gdlogreg._data.block import Block, View
from sklearn_gdlogreg._data.features import LocalFeatures, RowFunction
from sklearn_gdlogreg._data.matrices import Matrix, host_matrix
from sklearn_gdlogreg._data.pairing import paired_chunks
from sklearn_gdlogreg._data.rows import Rows, Sums, add
from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._types import Array

FAN_IN = 16  # results that one task of the tree adds up


def as_matrix(chunk: Any, dtype: Any) -> Matrix:
    """Convert an array, a frame or a sparse matrix (SciPy's or pydata's)."""
    if hasattr(chunk, "tocsr"):
        return host_matrix(sparse.csr_array(chunk.tocsr(), dtype=dtype))
    if hasattr(chunk, "to_numpy"):
        return Matrix(chunk.to_numpy(dtype, na_value=np.nan))
    return Matrix(np.asarray(np.ma.filled(chunk.astype(dtype, copy=False), np.nan)))


def _sum_of(*results: Sums) -> Sums:
    first, *others = [sums for sums in results if sums] or [()]  # skip empty chunks
    # Copied, as Dask may hand the same input to a task that it runs again.
    return reduce(add, others, tuple(values.copy() for values in first))


def tree_sum(results: Iterable[Any]) -> Sums:
    """Add lazy sums up, in one round on the caller's scheduler."""
    sums = list(results)
    while len(sums) > 1:
        groups = (sums[i : i + FAN_IN] for i in range(0, len(sums), FAN_IN))
        sums = [delayed(_sum_of)(*group) for group in groups]
    return _sum_of(sums[0].compute(optimize_graph=False))


@dataclass(frozen=True, eq=False)
class DaskRows(Rows):
    """Labelled rows, whose blocks the workers make anew in each round."""

    sum_over: Callable[[Callable[[Block], Sums], View], Sums]

    def total(
        self, function: Callable[[Block], Sums], n_outputs: int, size: int
    ) -> Sums:
        """Sum a function over the chunks."""
        del n_outputs, size  # the caller chose the chunks
        return self.sum_over(function, self.view)


@own_threads
def _map_chunk(
    chunk: dict[str, Any], dtype: Any, function: Any, n_outputs: int
) -> Array:
    features, offset = LocalFeatures(as_matrix(chunk["X"], dtype)), chunk["offset"]
    offset = offset.to_numpy() if hasattr(offset, "iloc") else offset
    return features.map(function, n_outputs, offset)


class DaskFeatures:
    """A Dask array or DataFrame of numbers, which is never gathered."""

    def __init__(self, X: Any) -> None:
        is_array = isinstance(X, da.Array)
        single = all(t == np.float32 for t in ([X.dtype] if is_array else X.dtypes))
        self.dtype: type[np.floating[Any]] = np.float32 if single else np.float64
        if is_array and np.isnan(X.shape[1]):
            X = X.copy().compute_chunk_sizes()
        self.X, self.n_columns = X, int(X.shape[1])

    def map(self, function: RowFunction, n_outputs: int, offset: Any = None) -> Array:
        """Apply a function to each chunk lazily, giving a Dask array."""
        if isinstance(self.X, da.Array):
            chunks = self.X.rechunk({1: -1}).to_delayed().ravel()
            lengths = self.X.chunks[0]
        else:
            chunks = self.X.to_delayed()
            lengths = [np.nan] * len(chunks)
        if getattr(offset, "ndim", 0):
            inputs = paired_chunks({"X": self.X, "offset": offset})
        else:
            inputs = [{"X": chunk, "offset": offset} for chunk in chunks]
        empty = function(Matrix(np.empty((0, self.n_columns), self.dtype)), None)
        shared = delayed(function, traverse=False)
        pieces = [
            da.from_delayed(
                delayed(_map_chunk)(chunk, self.dtype, shared, n_outputs),
                shape=(length, *empty.shape[1:]),
                meta=empty,
            )
            for chunk, length in zip(inputs, lengths, strict=True)
        ]
        return da.concatenate(pieces)
