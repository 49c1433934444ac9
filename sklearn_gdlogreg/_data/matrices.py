"""The few operations on a matrix of rows that depend on how it is stored.

Whatever has a value for each row is laid out (outputs, rows), so that sums over rows
and over classes both run along memory.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._formulas import chance, draw
from sklearn_gdlogreg._types import Array, Floats, Indices

# Below this share of stored entries, a sparse product beats a dense one.
SPARSE_PRODUCT_DENSITY = 0.04
ARRAYS_PER_SCORE = 3  # alive at once while a block's loss is computed
SHORT_ROW = 12  # NumPy takes longer to start a loop than to run over so few entries
MIN_BLOCK_DEPTH = 16  # entries a column: less would not outweigh a block's gradient


class Matrix:
    """Dense NumPy rows. The other kinds of matrix override what differs."""

    xp: Any = np
    is_on_gpu = False
    # Small enough to stay in cache between the forward and the backward product.
    block_bytes = 8 * 2**20

    def __init__(self, X: Array) -> None:
        self.X = X
        self.shape: tuple[int, int] = tuple(X.shape)
        self.dtype = X.dtype

    @cached_property
    def n_stored(self) -> int:
        """Count the entries that a product reads."""
        return self.shape[0] * self.shape[1]

    @property
    def itemsize(self) -> int:
        """Return the bytes of one number."""
        return 4 if self.dtype == self.xp.float32 else 8

    @property
    def precision(self) -> type[np.floating[Any]]:
        """Return NumPy's float32 or float64."""
        return np.float32 if self.itemsize == 4 else np.float64

    def native(self, precision: Any) -> Any:
        """Return this library's name for NumPy's float32 or float64."""
        return getattr(self.xp, precision.__name__)

    def astype(self, precision: Any) -> Self:
        """Return the rows in this precision."""
        if precision is self.precision:
            return self
        return type(self)(self.place(self.X, self.native(precision)))

    def n_blocks(self, n_outputs: int) -> float:
        """Say how many blocks would keep the rows and their scores in cache."""
        n_rows, n_columns = self.shape
        n_bytes = (
            n_rows * (n_columns + ARRAYS_PER_SCORE * n_outputs + 2) * self.itemsize
        )
        return min(
            n_bytes / self.block_bytes, n_rows / (MIN_BLOCK_DEPTH * n_outputs**0.5)
        )

    def place(self, values: Array, dtype: Any = None) -> Array:
        """Put values where this matrix is, by default in its precision."""
        return np.asarray(values, dtype or self.dtype)

    def widened(self, values: Array) -> Array:
        """Return sums in float64, to add those of more blocks to."""
        return self.place(values, self.xp.float64)

    def fetch(self, values: Array) -> Floats:
        """Bring a small result back as float64 NumPy."""
        return np.asarray(values, np.float64)

    def rows(self, start: int, stop: int) -> Self:
        """Return a range of rows without copying them."""
        return type(self)(self.X[start:stop, :])

    def take(self, rows: Array | None, columns: Indices | None = None) -> Self:
        """Copy some rows and columns, where None stands for all."""
        X = self.X if rows is None else self.X[rows]
        return type(self)(X if columns is None else X.take(columns, axis=1))

    def packed(self) -> Self:
        """Return the rows in one piece of aligned memory, as `np.dot` needs them."""
        is_packed = self.X.flags.forc and self.X.flags.aligned
        return self if is_packed else type(self)(self.X.copy(order="K"))

    def minus(self, origin: Floats, precision: Any) -> Self:
        """Subtract a value from each column, in at least this precision."""
        dtype = self.dtype if precision is np.float32 else self.xp.float64
        return type(self)(self.X - self.place(origin, dtype))

    def mapped(self, function: Callable[[Array], Array]) -> Self:
        """Apply a function that leaves 0 as it is to every entry."""
        return type(self)(function(self.X))

    def squared(self) -> Self:
        """Square every entry."""
        return self.mapped(self.xp.square)

    def forward(self, coef: Array) -> Array:
        """Multiply by coefficients (columns, outputs), giving (outputs, rows)."""
        return self.product(coef.T, self.X.T)

    def backward(self, values: Array) -> Array:
        """Sum the rows weighted by values (outputs, rows), as (columns, outputs)."""
        return self.product(values, self.X).T

    def sample(
        self,
        importance: Array,
        weights: Array,
        norms: Array,
        scales: tuple[float, float],
    ) -> Array:
        """List the rows whose draw is below their chance."""
        chances = chance(importance, weights, norms, scales)
        return self.xp.nonzero(self._draws < chances)[0]

    @cached_property
    def _draws(self) -> Array:
        return self.place(draw(self.xp, self.row_numbers()))

    def moments(self, weights: Array | None) -> tuple[Array, Array]:
        """Sum the rows, and their squares, by weights (outputs, rows) or by 1."""
        weights = self.filled(1.0)[None, :] if weights is None else self.place(weights)
        return self.backward(weights), self.squared().backward(weights)

    def quadratic(self, linear: Floats, square: Floats) -> Array:
        """Return `Σ linear·x + square·x²` of each row."""
        sums = self.squared().forward(self.place(square))
        sums += self.forward(self.place(linear))
        return sums[0, :]

    def filled(self, value: float) -> Array:
        """Return a value for each row. `np.minimum` is faster with it than a scalar."""
        values = np.empty(self.shape[0], self.dtype)
        values.fill(value)
        return values

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Allocate an array beside this matrix."""
        return np.empty(shape, dtype, "F" if shape[-1] < SHORT_ROW else "C")

    def row_numbers(self) -> Array:
        """Count the rows from 0, in float64."""
        return np.arange(self.shape[0], dtype=np.float64)

    def join(self, pieces: list[Array]) -> Array:
        """Put together the values (..., rows) of consecutive blocks."""
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=-1)

    def row_sums(self, values: Array) -> Array:
        """Sum values (outputs, rows) over the rows."""
        return np.add.reduce(values, axis=1)

    def reshape(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Give values another shape. The method spares NumPy's function its checks."""
        return values.reshape(shape)

    def dense(self) -> Array:
        """Return the entries as a dense array."""
        return self.X

    def design(self, scales: Array, precision: Any) -> Array:
        """Return `[X, 1]` with each row times its scale."""
        A = self.empty((self.shape[0], self.shape[1] + 1), self.native(precision))
        scales = self.place(scales, A.dtype)
        A[:, -1] = scales
        self.scale_rows(scales, A)
        return A

    def scale_rows(self, scales: Array, out: Array) -> None:
        """Write each row times its scale into the first columns of `out`."""
        order: Any = "K" if out.flags.c_contiguous else "F"
        np.multiply(self.dense(), scales[:, None], out=out[:, :-1], order=order)

    def gram(self, weights: Array, precision: Any) -> Array:
        """Return `Σ weight·a aᵀ` over the rows a of `[X, 1]`."""
        A = self.design(self.xp.sqrt(weights), precision)
        return self.widened(self.product(A.T, A))

    def product(self, left: Array, right: Array) -> Array:
        """Multiply two dense matrices."""
        return np.dot(left, right)  # `@` holds the GIL where its result is small

    def exp(self, values: Array) -> Array:
        """Exponentiate values that are needed no more."""
        return np.exp(values, out=values)

    def look_up(self, classes: Array, positions: Array) -> Array:
        """Return the classes at these positions, which are bools for two classes."""
        return classes.take(positions)

    def label_entries(self, labels: Array) -> Array:
        """Locate each row's own class in an array of (classes, rows)."""
        return labels.astype(np.intp) * len(labels) + np.arange(len(labels))

    def pick(self, values: Array, entries: Array) -> Array:
        """Read the `label_entries` of values (models, classes, rows)."""
        return values.reshape(len(values), -1).take(entries, axis=1)

    def put(self, values: Array, entries: Array, own: Array) -> None:
        """Overwrite the `label_entries` of values (models, classes, rows)."""
        for model in range(len(values)):
            values[model].put(entries, own[model])


def _compressed(kind: Any, shape: Any, data: Array, indices: Array, ends: Array) -> Any:
    """Wrap the parts of a sparse matrix. SciPy's constructor would copy a slice."""
    X = kind(shape, dtype=data.dtype)
    X.data, X.indices, X.indptr = data, indices, ends
    return X


class SparseMatrix(Matrix):
    """Rows in SciPy's CSR format."""

    @cached_property
    def n_stored(self) -> int:
        """Count the entries that a product reads."""
        return int(self.X.indptr[-1])

    def n_blocks(self, n_outputs: int) -> float:
        """Say how many blocks would keep the rows and their scores in cache."""
        n_rows, n_columns = self.shape
        n_bytes = (
            self.n_stored + ARRAYS_PER_SCORE * n_rows * n_outputs
        ) * self.itemsize
        return min(
            n_bytes / self.block_bytes, self.n_stored / (MIN_BLOCK_DEPTH * n_columns)
        )

    def rows(self, start: int, stop: int) -> Self:
        """Return a range of rows without copying them."""
        ends = self.X.indptr[start : stop + 1]
        stored = slice(ends[0], ends[-1])
        parts = self.X.data[stored], self.X.indices[stored], ends - ends[0]
        shape = (stop - start, self.shape[1])
        return type(self)(_compressed(sparse.csr_array, shape, *parts))

    def take(self, rows: Array | None, columns: Indices | None = None) -> Self:
        """Copy some rows and columns, where None stands for all."""
        X = self.X if rows is None else self.X[rows]
        return type(self)(X if columns is None else X[:, columns])

    def packed(self) -> Self:
        """Return the rows, which are always in one piece."""
        return self

    def astype(self, precision: Any) -> Self:
        """Return the rows in this precision."""
        if precision is self.precision:
            return self
        return type(self)(self._with(self.X.data.astype(precision)))

    def renumbered(self, columns: Indices, n_columns: int) -> Self:
        """Return the rows with their entries in other columns."""
        X, shape = self.X, (self.shape[0], n_columns)
        parts = X.data[: len(columns)], columns.astype(X.indptr.dtype), X.indptr
        return type(self)(_compressed(sparse.csr_array, shape, *parts))

    def _with(self, data: Array) -> Any:
        X = copy(self.X)
        X.data = data
        return X

    def minus(self, origin: Floats, precision: Any) -> Self:
        """Subtract a value from each column. Only nearly full ones are given one."""
        ones = sparse.csr_array(np.ones((self.shape[0], 1)))
        return type(self)(self.X - ones @ sparse.csr_array(origin[None, :]))

    def mapped(self, function: Callable[[Array], Array]) -> Self:
        """Apply a function that leaves 0 as it is to every entry."""
        mapped = type(self)(self._with(function(self.X.data)))
        mapped._transposed = copy(self._transposed)  # which is quicker than a new one
        mapped._transposed.data = mapped.X.data
        return mapped

    @cached_property
    def _transposed(self) -> Any:
        parts = self.X.data, self.X.indices, self.X.indptr
        return _compressed(sparse.csc_array, self.shape[::-1], *parts)

    def forward(self, coef: Array) -> Array:
        """Multiply by coefficients (columns, outputs), giving (outputs, rows)."""
        return np.ascontiguousarray((self.X @ coef).T)

    def backward(self, values: Array) -> Array:
        """Sum the rows weighted by values (outputs, rows), as (columns, outputs)."""
        return self._transposed @ values.T

    def dense(self) -> Array:
        """Return the entries as a dense array."""
        return self.X.toarray()

    def gram(self, weights: Array, precision: Any) -> Array:
        """Return `Σ weight·a aᵀ` over the rows a of `[X, 1]`."""
        n_rows, n_columns = self.shape
        if self.n_stored >= SPARSE_PRODUCT_DENSITY * n_rows * n_columns:
            return super().gram(weights, precision)
        weight = self.fetch(weights)
        weighted = self._with(self.X.data * np.repeat(weight, np.diff(self.X.indptr)))
        gram = np.empty((n_columns + 1, n_columns + 1))
        gram[:-1, :-1] = (self._transposed.tocsr() @ weighted).toarray()
        gram[-1] = gram[:, -1] = np.append(self._transposed @ weight, weight.sum())
        return gram


def host_matrix(X: Array) -> Matrix:
    """Wrap a NumPy array or a CSR matrix."""
    return SparseMatrix(X) if sparse.issparse(X) else Matrix(X)
