"""Rows held by PyTorch, CuPy or any other library of the array API standard."""

from typing import Any, Self

import array_api_compat
import numpy as np

from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._types import Array, Floats, Indices


def to_host(values: Array) -> Any:
    """Copy an array to NumPy. It is the only way off a device, and not for X."""
    if array_api_compat.is_torch_array(values):
        return values.detach().cpu().numpy()
    if array_api_compat.is_cupy_array(values):
        return values.get()
    return np.from_dlpack(values)


class DeviceMatrix(Matrix):
    """Dense rows that are computed on where they are."""

    # Large enough to hide the launch of each kernel, and it bounds the temporaries.
    block_bytes = 2**30

    def __init__(self, X: Array) -> None:
        super().__init__(X)
        self.xp = array_api_compat.array_namespace(X)
        self.device = array_api_compat.device(X)
        is_cupy = array_api_compat.is_cupy_array(X)
        self.is_on_gpu = is_cupy or getattr(self.device, "type", "cpu") != "cpu"

    @classmethod
    def of(cls, X: Array) -> Self:
        """Wrap a user's array, as floats and outside any record of gradients."""
        xp = array_api_compat.array_namespace(X)
        if array_api_compat.is_torch_array(X):
            if X.layout != xp.strided:
                raise ValueError(
                    "Sparse tensors are not supported: use SciPy's formats."
                )
            X = X.detach()
        if xp.isdtype(X.dtype, "complex floating"):
            raise ValueError("Complex data not supported in X.")
        if X.dtype in (xp.float32, xp.float64):
            return cls(X)
        return cls(xp.astype(X, xp.float64))

    @property
    def is_standard_only(self) -> bool:
        """Say whether the library keeps to the standard, which assigns by no index."""
        return bool(array_api_compat.is_array_api_strict_namespace(self.xp))

    def place(self, values: Array, dtype: Any = None) -> Array:
        """Put values where this matrix is, by default in its precision."""
        dtype = self.dtype if dtype is None else dtype
        if isinstance(values, type(self.X)):
            return values if values.dtype == dtype else self.xp.astype(values, dtype)
        if isinstance(values, np.ndarray):  # PyTorch needs it contiguous and writable
            values = np.require(values, requirements=["C", "W"])
        return self.xp.asarray(values, dtype=dtype, device=self.device)

    def is_beside(self, values: Array) -> bool:
        """Say whether this is a vector of the same library on the same device."""
        same_library = array_api_compat.array_namespace(values) is self.xp
        same_device = array_api_compat.device(values) == self.device
        return bool(same_library and same_device and values.ndim == 1)

    def encode(self, y: Array) -> tuple[Any, Array]:
        """Return the sorted classes, and on the device each label's place in them."""
        xp = self.xp
        if xp.isdtype(y.dtype, "signed integer") and y.shape[0]:
            ends = to_host(xp.stack([xp.min(y), xp.max(y)]))
            if int(ends[0]) + 1 == ends[1]:  # such as 0 and 1, which need no sort
                return ends, xp.astype(y == int(ends[1]), xp.int32)
        classes = np.sort(to_host(xp.unique_values(y)))
        dtype = xp.float64 if classes.dtype.kind == "f" else xp.int64
        return classes, xp.searchsorted(self.place(classes, dtype), xp.astype(y, dtype))

    def fetch(self, values: Array) -> Floats:
        """Bring a small result back as float64 NumPy."""
        return np.array(to_host(values), np.float64)

    def take(self, rows: Array | None, columns: Indices | None = None) -> Self:
        """Copy some rows and columns, where None stands for all."""
        xp = self.xp
        X = self.X if rows is None else xp.take(self.X, rows, axis=0)
        if columns is not None:
            X = xp.take(X, self.place(columns, xp.int64), axis=1)
        return type(self)(X)

    def packed(self) -> Self:
        """Return the rows, which the device multiplies in any layout."""
        return self

    def product(self, left: Array, right: Array) -> Array:
        """Multiply at full precision, which PyTorch's autocast would halve."""
        if not array_api_compat.is_torch_array(left):
            return left @ right
        import torch

        with torch.autocast(left.device.type, enabled=False):
            return left @ right

    def moments(self, weights: Array | None) -> tuple[Array, Array]:
        """Sum the rows, and their squares, by weights (outputs, rows) or by 1."""
        if weights is not None:
            return super().moments(weights)
        norms = self.xp.linalg.vector_norm(self.X, axis=0)  # which writes no squares
        return self.backward(self.filled(1.0)[None, :]), norms[:, None] ** 2

    def filled(self, value: float) -> Array:
        """Return a value for each row."""
        return self.xp.full(
            (self.shape[0],), value, dtype=self.dtype, device=self.device
        )

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Allocate an array beside this matrix."""
        return self.xp.empty(shape, dtype=dtype, device=self.device)

    def scale_rows(self, scales: Array, out: Array) -> None:
        """Write each row times its scale into the first columns of `out`."""
        out[:, :-1] = self.place(self.X, out.dtype)
        out[:, :-1] *= scales[:, None]

    def row_numbers(self) -> Array:
        """Count the rows from 0, in float64."""
        return self.xp.arange(self.shape[0], dtype=self.xp.float64, device=self.device)

    def join(self, pieces: list[Array]) -> Array:
        """Put together the values (..., rows) of consecutive blocks."""
        return self.xp.concat(pieces, axis=-1)

    def reshape(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Give values another shape."""
        return self.xp.reshape(values, shape)

    def row_sums(self, values: Array) -> Array:
        """Sum values (outputs, rows) over the rows."""
        return self.xp.sum(values, axis=1)

    def look_up(self, classes: Array, positions: Array) -> Array:
        """Return the classes at these positions, on the device unless text."""
        if classes.dtype.kind not in "biuf":
            return classes.take(to_host(positions))
        xp = self.xp
        # PyTorch cannot index unsigned integers of more than a byte.
        wide = classes.dtype.kind == "u" and classes.itemsize > 1
        table = xp.asarray(
            classes.astype(np.int64 if wide else classes.dtype), device=self.device
        )
        return xp.take(table, xp.astype(positions, xp.int64))

    def label_entries(self, labels: Array) -> Array:
        """Locate each row's own class in an array of (classes, rows)."""
        rows = self.xp.arange(labels.shape[0], dtype=self.xp.int64, device=self.device)
        return self.place(labels, self.xp.int64), rows

    def pick(self, values: Array, entries: Array) -> Array:
        """Read the `label_entries` of values (models, classes, rows)."""
        return values[self._models(values), *entries]

    def put(self, values: Array, entries: Array, own: Array) -> None:
        """Overwrite the `label_entries` of values (models, classes, rows)."""
        if self.is_standard_only:  # it takes a sweep
            is_own = (
                entries[0]
                == self.xp.arange(values.shape[1], device=self.device)[:, None]
            )
            values[...] = self.xp.where(is_own, own[:, None, :], values)
        else:
            values[self._models(values), *entries] = own

    def _models(self, values: Array) -> Array:
        return self.xp.arange(values.shape[0], device=self.device)[:, None]

    def exp(self, values: Array) -> Array:
        """Exponentiate values."""
        return self.xp.exp(values)
