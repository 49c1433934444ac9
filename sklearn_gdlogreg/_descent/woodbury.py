"""Invert each output's `D + U Uᵀ` through `I + UᵀD⁻¹U`, by Woodbury's identity.

D is diagonal, and U has few columns. Both are of the weights, on centred columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_gdlogreg._data.linalg import column_dots
from sklearn_gdlogreg._objective.heavy_rows import HeavyRows
from sklearn_gdlogreg._objective.sketch import low_rank_times
from sklearn_gdlogreg._types import Floats

# Of a heavy row's curvature. L-BFGS shrinks all of P by about this much, to suit D.
HEAVY_SHARE = 0.3

Solver = Callable[[Floats], None]  # multiplies (columns, outputs) in place


class DenseFactor(NamedTuple):
    """U as (outputs, columns, rank)."""

    U: Floats

    def diagonal(self) -> Floats:
        """Return that of `U Uᵀ`."""
        squares: Floats = np.einsum("kjr,kjr->jk", self.U, self.U)
        return squares

    def solver(self, inverse: Floats) -> Solver:
        """Return `D⁻¹ - C Cᵀ`, given `D⁻¹`."""
        U, C = self.U, self.U * inverse.T[:, :, None]
        core = np.linalg.cholesky(np.eye(U.shape[2]) + U.swapaxes(1, 2) @ C)
        C = C @ np.linalg.inv(core).swapaxes(1, 2)

        def solve(values: Floats) -> None:
            values[...] = inverse * values - low_rank_times(C, values)

        return solve


class SparseFactor(NamedTuple):
    """U as heavy rows less a centre, which would fill them if it were subtracted."""

    heavy: HeavyRows
    centre: Floats

    def diagonal(self) -> Floats:
        """Return that of `U Uᵀ`."""
        (A, roots), centre = self
        first = (roots.ravel() @ A).reshape(centre.shape)
        second = np.bincount(A.indices, A.data**2, centre.size).reshape(centre.shape)
        squares: Floats = second + centre * (centre * (roots**2).sum(1) - 2 * first)
        return squares

    def solver(self, inverse: Floats) -> Solver:
        """Return `D⁻¹(I - U·core·UᵀD⁻¹)`, given `D⁻¹` and in its precision."""
        (A, roots), centre = self
        B = sparse.csr_array(A, copy=True)
        B.data *= inverse.take(A.indices)
        scaled_centre = inverse * centre
        core = np.linalg.inv(self._inner(B, scaled_centre))
        A, B, roots, centre, core = (
            values.astype(inverse.dtype) for values in (A.T, B, roots, centre, core)
        )

        def solve(values: Floats) -> None:
            moves = (B @ values.ravel()).reshape(roots.shape)
            moves -= roots * column_dots(scaled_centre, values).reshape(-1, 1)
            amounts = (core @ moves[:, :, None])[:, :, 0]
            values -= (taken := (A @ amounts.ravel()).reshape(values.shape))
            values += np.multiply(centre, (roots * amounts).sum(axis=1), out=taken)
            values *= inverse

        return solve

    def _inner(self, B: sparse.csr_array, scaled_centre: Floats) -> Floats:
        """Return about `I + UᵀD⁻¹U` for each output, from rows and centre times D⁻¹."""
        (A, roots), centre = self
        (k, n), blocks = roots.shape, B @ A.T  # no two outputs share an entry
        parts = blocks.data, blocks.indices % n, blocks.indptr
        inner: Floats = sparse.csr_array(parts, (k * n, n)).toarray().reshape(k, n, n)
        length = column_dots(centre, scaled_centre).reshape(k, 1)
        # So much rounding must leave P positive along the rows.
        rounding = inner.diagonal(0, 1, 2) + roots**2 * length
        rounding *= n * np.finfo(scaled_centre.dtype).eps
        along = (B @ centre.ravel()).reshape(k, n) - roots * length / 2
        inner -= along[:, :, None] * roots[:, None] + roots[:, :, None] * along[:, None]
        inner += np.eye(n) * (1 / HEAVY_SHARE + rounding)[:, None]
        return inner
