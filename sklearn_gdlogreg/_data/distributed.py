"""Rows and features that Dask holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from scipy import sparse

from sklearn_gdlogreg._data import lockstep
from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.features import LocalFeatures, RowFunction
from sklearn_gdlogreg._data.matrices import Matrix, host_matrix
from sklearn_gdlogreg._data.pairing import paired_chunks
from sklearn_gdlogreg._data.rows import LocalRows, Rows, Sums
from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._types import Array


def as_matrix(chunk: Any, dtype: Any) -> Matrix:
    """Convert an array, a frame or a sparse matrix (SciPy's or pydata's)."""
    if hasattr(chunk, "tocsr"):
        return host_matrix(sparse.csr_array(chunk.tocsr(), dtype=dtype))
    if hasattr(chunk, "to_numpy"):
        return Matrix(chunk.to_numpy(dtype, na_value=np.nan))
    return Matrix(np.asarray(np.ma.filled(chunk.astype(dtype, copy=False), np.nan)))


@dataclass(frozen=True, eq=False)
class DaskRows(Rows):
    """Labelled rows, whose blocks the workers make anew in each round."""

    sum_over: lockstep.Server  # of a function, its view and the size of its sums
    # What the round that checked the rows brought along:
    sampled: Block | None = None
    plain_moments: Sums = ()

    @property
    def has_rounds(self) -> bool:
        """Say yes."""
        return True

    def total(
        self, function: Callable[[Block], Sums], n_outputs: int, size: int
    ) -> Sums:
        """Sum a function over the chunks."""
        del n_outputs  # the caller chose the chunks
        sums: Sums = lockstep.ask(self.sum_over, (function, self.view, size), size)
        return sums

    def side_by_side(self, fits: Sequence[Callable[[], Any]]) -> list[Any]:
        """Let the fits share their rounds."""
        return lockstep.together(fits)

    def moments(self) -> Sums:
        """Sum the rows and their squares, unless that is done."""
        is_plain = self.view.origin is None and self.view.dtype is self.dtype
        return (
            self.plain_moments if is_plain and self.plain_moments else super().moments()
        )

    def sample(self, n_rows: int) -> Rows | None:
        """Return up to so many evenly spread rows, if they hold every class."""
        if not self.sampled:
            return None
        rows = LocalRows.of(replace(self.sampled, view=self.view), self.weights)
        return rows.for_passes(0).sample(min(n_rows, rows.shape[0]))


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
