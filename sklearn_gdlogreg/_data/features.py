"""A validated X of any kind, and how to recognise the kinds without importing them."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from sklearn_gdlogreg._data import threads
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._types import Array, Indices

DEVICE_LIBRARIES = {"torch", "cupy", "array_api_strict"}
DASK_LIBRARIES = {"dask", "dask_expr"}

RowFunction = Callable[[Matrix, Any], Array]  # of some rows, and their offset or None


def _libraries(values: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(values).__mro__}


def is_on_device(values: object) -> bool:
    """Say whether this is a PyTorch tensor, a CuPy array or the like."""
    return not DEVICE_LIBRARIES.isdisjoint(_libraries(values))


def is_on_dask(values: object) -> bool:
    """Say whether this is a Dask collection."""
    return not DASK_LIBRARIES.isdisjoint(_libraries(values))


def gather(values: Any) -> Any:
    """Bring labels, weights or predictions into memory. It is not for X."""
    if is_on_dask(values):
        return values.compute()
    if is_on_device(values):
        from sklearn_gdlogreg._data.device import to_host

        return to_host(values)
    return values


def take_rows(values: Any, rows: Indices | slice) -> Any:
    """Select rows, and keep a frame, a sparse matrix or a masked array what it is."""
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    if sparse.issparse(values):
        return values.tocsr()[rows]
    if not hasattr(values, "columns"):
        return np.asanyarray(values)[rows]
    is_arrow = hasattr(values, "take")  # or else polars
    return values.take(rows) if is_arrow else values[rows]


def require_length(name: str, length: int, n_rows: int) -> None:
    """Raise an error unless an input has as many rows as X."""
    if length != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: X has "
            f"{n_rows} and {name} has {length}."
        )


class Features(Protocol):
    """The matrix X."""

    n_columns: int
    dtype: type[np.floating[Any]]  # float32 or float64

    def map(self, function: RowFunction, n_outputs: int, offset: Any = None) -> Array:
        """Apply a function to blocks of rows, and stack the results where X is."""


class LocalFeatures:
    """An X that this process holds, in memory or on a device."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.n_columns = matrix.shape[1]
        self.dtype = matrix.precision

    def map(self, function: RowFunction, n_outputs: int, offset: Any = None) -> Array:
        """Apply a function to blocks of rows, and stack the results where X is."""
        X, n_rows = self.matrix, self.matrix.shape[0]
        if has_rows := bool(getattr(offset, "ndim", 0)):
            require_length("offset", len(offset), n_rows)
        if X.xp is not np or (n_blocks := X.n_blocks(n_outputs)) <= 1:
            return function(X, offset)
        step = int(n_rows / n_blocks) + 1
        empty = function(X.rows(0, 0), None)
        result = np.empty((n_rows, *empty.shape[1:]), empty.dtype)

        def fill(start: int) -> None:
            stop = min(start + step, n_rows)
            own = offset[start:stop] if has_rows else offset
            result[start:stop] = function(X.rows(start, stop).packed(), own)

        threads.each(fill, range(0, n_rows, step))
        return result
