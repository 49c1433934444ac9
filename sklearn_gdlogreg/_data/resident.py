"""Keep the solver's arrays on a device, under the code that NumPy's run through.

NumPy hands its functions to any type that asks for them (NEP 13 and NEP 18). Those
of an ordinary iteration are answered on the device. Any other gets a copy on the host.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import array_api_compat
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sklearn_gdlogreg._data import device, linalg
from sklearn_gdlogreg._types import Array, Floats

OPERATORS: dict[np.ufunc, tuple[Callable[..., Array], ...]] = {  # and its in-place form
    np.add: (operator.add, operator.iadd),
    np.subtract: (operator.sub, operator.isub),
    np.multiply: (operator.mul, operator.imul),
    np.divide: (operator.truediv, operator.itruediv),
    np.power: (operator.pow,),
    np.matmul: (operator.matmul,),
    np.negative: (operator.neg,),
    np.absolute: (operator.abs,),
}


class ResidentMatrix(device.DeviceMatrix):
    """Rows whose sums stay beside them."""

    def place(self, values: Array, dtype: Any = None) -> Array:
        """Put values where this matrix is, by default in its precision."""
        return super().place(getattr(values, "on_device", values), dtype)

    def fetch(self, values: Array) -> Any:
        """Return a small result in float64, where it is."""
        return Resident(self.widened(values), self)


class Resident(NDArrayOperatorsMixin):
    """A float64 array beside a matrix. Arithmetic with it gives another."""

    dtype = np.dtype(np.float64)

    def __init__(self, values: Array, home: ResidentMatrix) -> None:
        self.on_device, self.home = values, home
        self.shape, self.ndim = tuple(values.shape), values.ndim

    def _operand(self, value: Any) -> Any:
        if isinstance(value, Resident):
            return value.on_device
        if (value := np.asarray(value)).size == 1 and value.ndim <= self.ndim:
            return float(value.item())  # which needs no transfer
        return self._upload(value)

    def _upload(self, value: Any) -> Array:
        return self.home.place(value, self.on_device.dtype)

    def _index(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(self._index, key))
        if isinstance(key, np.ndarray):
            xp = self.home.xp
            return self.home.place(key, xp.bool if key.dtype == bool else xp.int64)
        return key

    def _like(self, values: Array) -> "Resident":
        return Resident(values, self.home)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **more: Any
    ) -> Any:
        (out,) = more.get("out", [None])
        is_plain = method == "__call__" and more.keys() <= {"out"}
        if not (is_plain and ufunc in OPERATORS) or isinstance(out, np.ndarray):
            return _on_host(getattr(ufunc, method), inputs, more)
        function, *in_place = OPERATORS[ufunc]
        operands = map(self._upload if ufunc is np.matmul else self._operand, inputs)
        if out is inputs[0] and in_place:
            in_place[0](*operands)
        elif out is None:
            return self._like(function(*operands))
        else:
            out.on_device[...] = function(*operands)
        return out

    def __array_function__(self, function: Any, _: Any, args: Any, more: Any) -> Any:
        xp, upload = self.home.xp, self._upload
        match function, args, more:
            case np.vdot, (a, b), _:
                return self._like(upload(a).ravel() @ upload(b).ravel())
            case np.dot, (a, b), _:
                return self._like(upload(a) @ upload(b))
            case np.einsum, (formula, *arrays), _:
                return self._like(xp.einsum(formula, *map(upload, arrays)))
            case np.empty | np.zeros, (shape,), _:
                where = {"dtype": self.on_device.dtype, "device": self.home.device}
                return self._like(xp.zeros(shape, **where))
            case np.diag, (a,), _:
                return self._like(xp.diag(upload(a)))
            case np.clip, (a, low, high), _:
                return self._like(upload(a).clip(float(low), float(high)))
            case np.count_nonzero, (a,), _:
                return int(device.to_host(xp.count_nonzero(upload(a))))
        return _on_host(function, args, more)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.array(device.to_host(self.on_device), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy's own protocols, which must not copy
            raise AttributeError(name)
        return getattr(_copied(self), name)

    def __float__(self) -> float:
        return float(np.asarray(self).item())

    item = __float__

    def __bool__(self) -> bool:
        return bool(float(self))

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, key: Any) -> "Resident":
        return self._like(self.on_device[self._index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        values = self._operand(value)
        self.on_device[self._index(key)] = values

    @property
    def size(self) -> int:
        """Count the entries."""
        return prod(self.shape)

    @property
    def T(self) -> "Resident":
        """Swap the axes of a matrix."""
        return self._like(self.on_device.T) if self.ndim > 1 else self

    def reshape(self, *shape: Any) -> "Resident":
        """Return the entries in another shape."""
        return self._like(self.on_device.reshape(*shape))

    def ravel(self) -> "Resident":
        """Return the entries as a vector."""
        return self.reshape(-1)

    def copy(self) -> "Resident":
        """Return a copy, in C order."""
        copy: Resident = np.empty(self.shape, like=self)  # type: ignore[assignment]
        copy[...] = self
        return copy

    def flatten(self) -> "Resident":
        """Return a copy as a vector."""
        return self.copy().ravel()

    def take(self, entries: Any) -> "Resident":
        """Return some entries of the flattened array."""
        return self.ravel()[entries]

    def put(self, entries: Any, values: Any) -> None:
        """Overwrite some entries of the flattened array."""
        self[np.unravel_index(entries, self.shape)] = values

    def diagonal(self) -> "Resident":
        """Return the diagonal of a matrix."""
        return self._like(self.on_device.diagonal())

    def sum(self, axis: int | None = None) -> "Resident":
        """Add the entries along an axis, or all of them."""
        return self._like(self.on_device.sum(axis))

    def any(self) -> bool:
        """Say whether any entry is not 0."""
        return bool(np.count_nonzero(self))


def _copied(value: Any) -> Any:
    """Return arguments on the host, read-only, as a change to a copy would be lost."""
    if isinstance(value, list | tuple):
        return type(value)(map(_copied, value))
    if isinstance(value, Resident):
        value = np.asarray(value)
        value.flags.writeable = False
    return value


def _on_host(function: Callable[..., Any], args: Any, more: dict[str, Any]) -> Any:
    return function(*_copied(args), **{name: _copied(v) for name, v in more.items()})


def _solve_triangular(factor: Array, values: Array, lower: bool = True) -> Array:
    if array_api_compat.is_torch_array(factor):
        import torch

        return torch.linalg.solve_triangular(factor, values, upper=not lower)
    from cupyx.scipy.linalg import solve_triangular

    return solve_triangular(factor, values, lower=lower)


@linalg.add_multiple.register
def _(total: Resident, amount: Any, vector: Any) -> Any:
    total.on_device += total._operand(amount) * total._operand(vector)
    return total


@linalg.reciprocal.register
def _(value: Resident, otherwise: float) -> Any:
    x, home = value.on_device, value.home
    return Resident(home.xp.where(x > 0, 1 / x, home.xp.full_like(x, otherwise)), home)


@linalg.cholesky.register
def _(matrix: Resident) -> tuple[Any, bool]:
    xp = matrix.home.xp
    if array_api_compat.is_torch_array(matrix.on_device):
        factor, failed = xp.linalg.cholesky_ex(matrix.on_device)
    else:  # CuPy leaves NaN where it fails
        factor = xp.linalg.cholesky(matrix.on_device)
        failed = ~xp.all(factor.diagonal() > 0)
    return Resident(factor, matrix.home), bool(device.to_host(failed))


@linalg.cholesky_solve.register
def _(factor: Resident, values: Any) -> Any:
    L, home = factor.on_device, factor.home
    half = _solve_triangular(L, home.place(values, L.dtype)[:, None])
    return Resident(_solve_triangular(L.T, half, lower=False)[:, 0], home)


@linalg.inverse_root.register
def _(matrix: Resident) -> Any:
    home, L = matrix.home, matrix._upload(linalg.cholesky(matrix)[0])
    identity = home.xp.eye(len(L), dtype=L.dtype, device=home.device)
    return Resident(_solve_triangular(L.T, identity, lower=False), home)


@linalg.eigenvectors.register
def _(matrix: Resident) -> Any:
    return Resident(matrix.home.xp.linalg.eigh(matrix.on_device)[1], matrix.home)
