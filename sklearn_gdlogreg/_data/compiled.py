"""Rows that compiled kernels read, with one call for however many of them."""

import os
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sklearn_gdlogreg._data.matrices import Matrix, SparseMatrix
from sklearn_gdlogreg._types import Array, Floats, Indices, Mask

SWITCHES = "GDLOGREG_DISABLE_JIT", "NUMBA_DISABLE_JIT"

Targets = tuple[Indices, Floats, Floats, int]  # labels, weights, offset and classes
# The move, the classes and the limits:
ProbeArguments = tuple[Floats, Mask, tuple[float, float, float]]


def are_kernels_on() -> bool:
    """Say whether the kernels are allowed, and Numba is there."""
    is_off = any(os.environ.get(name, "") not in ("", "0") for name in SWITCHES)
    return not is_off and _has_numba()


@cache
def _has_numba() -> bool:
    try:
        import numba
    except ImportError:  # also where NumPy is newer than it supports
        return False
    return not numba.config.DISABLE_JIT


@cache
def _kernels() -> Any:
    import sklearn_gdlogreg._kernels.fused
    import sklearn_gdlogreg._kernels.products
    import sklearn_gdlogreg._kernels.sweeps

    return sklearn_gdlogreg._kernels


def _frozen(values: Array) -> Array:
    """Return a read-only view, so that a memmap needs no kernel of its own."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


class CompiledMatrix(Matrix):
    """Dense rows, less an origin and in some precision, which are never copied whole.

    Of the operations on the entries it has only those that it overrides.
    """

    def __init__(self, stored: Matrix, dtype: Any, source: Any) -> None:
        self.shape, self.dtype = stored.shape, np.dtype(dtype)
        self.n_stored, self.source = stored.n_stored, source
        self._no_probe = *self._split(np.empty((1, 0))), np.empty(0, bool), (0.0,) * 3
        self._nothing_kept = np.empty((0, 0), dtype)

    @classmethod
    def of(cls, stored: Matrix, dtype: Any, origin: Floats) -> Self | None:
        """Wrap rows, unless their memory runs along neither rows nor columns."""
        X, (n_rows, n_columns) = stored.X, stored.shape
        down, across = (stride // X.itemsize for stride in X.strides)
        by_rows = across == 1 if n_columns > 1 else down != 1
        step, length = (down, n_columns) if by_rows else (across, n_rows)
        n_lines = X.size // length
        step = step if n_lines > 1 else length
        is_even = not any(stride % X.itemsize for stride in X.strides)
        if not (is_even and (by_rows or down == 1) and length <= step < 2**31):
            return None
        if not (X.flags.aligned or len(origin)):  # as after a network transfer
            origin = np.zeros(n_columns)  # so that BLAS gets a copy of each tile
        size = (n_lines - 1) * step + length
        values = as_strided(X, (size,), (X.itemsize,), writeable=False)
        # The origin sets the precision of the arithmetic as the rows are read.
        origin = origin.astype(np.promote_types(X.dtype, dtype))
        layout = values, step, by_rows, n_rows, n_columns
        return cls(stored, dtype, _kernels().dense.Dense(*layout, origin))

    def _multiplied(self, n_outputs: int) -> Any:
        """Return the source, with the routine for its products."""
        X = self.source
        length = X.n_columns if X.by_rows else X.n_rows
        blas = _kernels().products.address(self.dtype.type, n_outputs, length)
        return X._replace(blas=blas)

    def _split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the weights as `forward` takes them, and the intercept."""
        coef = np.ascontiguousarray(theta[:-1].T, self.dtype)
        return coef, np.ascontiguousarray(theta[-1], self.dtype)

    def _zeros(self, n_totals: int, n_outputs: int) -> tuple[Floats, Floats]:
        """Return totals in the kernel's layout, and as (totals, columns, outputs)."""
        totals = np.zeros((n_totals, n_outputs, self.shape[1]))
        return totals, totals.transpose(0, 2, 1)

    def fused_pass(
        self,
        targets: Targets,
        theta: Floats,
        folds: Indices | None,
        probe: ProbeArguments | None,
        cap: float = 0.0,
        kept: Floats | None = None,
    ) -> tuple[Floats, ...]:
        """Return loss, dw and db if there are folds, and then a probe's counts."""
        labels, weights, offset, n_classes = targets
        fused, k = _kernels().fused, theta.shape[1]
        question = self._no_probe
        if probe:
            question = *self._split(probe[0]), probe[1].copy(), probe[2]
        models = np.zeros(1, int) if folds is None else folds
        totals, dw = self._zeros(0 if folds is None else 1, k)
        loss, db = np.zeros(len(models)), np.zeros(k)
        counts = (fused.binomial_pass if n_classes == 2 else fused.softmax_pass)(
            self._multiplied(k),
            labels,
            weights,
            offset,
            models,
            *self._split(theta),
            *question,
            cap,
            self._nothing_kept if kept is None else kept,
            loss,
            totals,
            db,
        )
        sums = () if folds is None else (loss, dw[0], db)
        return (*sums, np.array(counts, float)) if probe else sums

    def sample(
        self,
        importance: Array,
        weights: Array,
        norms: Array,
        scales: tuple[float, float],
    ) -> Indices:
        """List the rows whose draw is below their chance."""
        picked = np.empty(self.shape[0], bool)
        given = (
            np.ascontiguousarray(v, self.dtype) for v in (importance, weights, norms)
        )
        _kernels().sweeps.sample(*given, scales, picked)
        return picked.nonzero()[0]

    def moments(self, weights: Array | None) -> tuple[Array, Array]:
        """Sum the rows, and their squares, by weights (outputs, rows) or by 1."""
        weights = np.empty((1, 0)) if weights is None else weights
        totals, (first, second) = self._zeros(2, len(weights))
        weights = np.ascontiguousarray(weights, self.dtype)
        sweeps = _kernels().sweeps
        sweep = sweeps.moments if len(weights) > 1 else sweeps.moments_of_one
        sweep(self._multiplied(len(weights)), weights, totals)
        return first, second

    def backward(self, values: Array) -> Array:
        """Sum the rows weighted by values. A kernel of its own would cost a compile."""
        return self.moments(values)[0]

    def gram_of(
        self, rows: Indices, weights: Floats, columns: Indices, precision: Any
    ) -> Floats:
        """Return `Σ weight·a aᵀ` over some rows a of `[X, 1]`, in some columns."""
        size, scales = len(columns) + 1, np.sqrt(weights, dtype=np.float64)
        step = max(self.block_bytes // 32 // size, 4 * size)
        A = np.empty((min(step, len(rows)), size), precision)
        gram = np.zeros((size, size))
        for start in range(0, len(rows), step):
            some, own = rows[start : start + step], A[: len(rows) - start]
            _kernels().sweeps.design(self.source, some, scales[start:], columns, own)
            gram += self.product(own.T, own)
        return gram

    def quadratic(self, linear: Floats, square: Floats) -> Array:
        """Return `Σ linear·x + square·x²` of each row."""
        out = self.filled(0.0)
        coef = [self._split(np.append(c, 0)[:, None])[0] for c in (linear, square)]
        _kernels().sweeps.quadratic(self._multiplied(1), np.array(coef), out)
        return out


class CompiledSparse(CompiledMatrix):
    """The same for CSR rows."""

    @classmethod
    def of(cls, stored: Matrix, dtype: Any, origin: Floats) -> Self | None:
        """Wrap rows, unless one lacks an entry to subtract the origin from."""
        X = stored.X
        if len(origin):
            centred = X[:, origin != 0]
            n_entries = centred.nnz
            centred.sum_duplicates()
            if not n_entries == centred.nnz == np.prod(centred.shape):
                return None
        arrays = map(_frozen, (X.data, X.indices, X.indptr))
        source = _kernels().sparse.Sparse(*arrays, origin.astype(float), X.shape[0])
        return cls(stored, dtype, source)

    def _multiplied(self, n_outputs: int) -> Any:
        return self.source

    def _split(self, theta: Floats) -> tuple[Floats, Floats]:
        theta = np.ascontiguousarray(theta, self.dtype)
        return theta[:-1], theta[-1]

    def _zeros(self, n_totals: int, n_outputs: int) -> tuple[Floats, Floats]:
        # Several outputs outgrow the cache, and bound the rows that one part sums.
        dtype = self.dtype if n_outputs > 1 else np.float64
        totals = np.zeros((n_totals, self.shape[1], n_outputs), dtype)
        return totals, totals

    def gram_of(
        self, rows: Indices, weights: Floats, columns: Indices, precision: Any
    ) -> Floats:
        """Return the same, summed in float64 whatever is asked."""
        places = np.full(self.shape[1], -1, np.int32)
        places[columns] = np.arange(len(columns))
        gram = np.zeros((len(columns) + 1,) * 2)
        _kernels().sweeps.gram(self.source, rows, weights.astype(float), places, gram)
        return gram


def compile_rows(
    stored: Matrix, dtype: Any, origin: Floats | None
) -> CompiledMatrix | None:
    """Return the rows as kernels read them, if they can."""
    if not (stored.n_stored and are_kernels_on()):  # a Dask worker may lack them
        return None
    kind = CompiledSparse if isinstance(stored, SparseMatrix) else CompiledMatrix
    return kind.of(stored, dtype, np.empty(0) if origin is None else origin)
