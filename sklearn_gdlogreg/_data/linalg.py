"""The solver's linear algebra that NumPy lacks. A device registers its own."""

from functools import singledispatch

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from sklearn_gdlogreg._types import Array, Floats


def column_dots(a: Floats, b: Floats) -> Array:
    """Return the dot product of each pair of columns."""
    return np.vdot(a, b) if a.shape[1] == 1 else np.einsum("jk,jk->k", a, b)


@singledispatch
def add_multiple(total: Array, amount: float, vector: Floats) -> Floats:
    """Return `total + amount·vector`, which may overwrite `total`."""
    axpy = blas.saxpy if total.itemsize == 4 else blas.daxpy
    result: Floats = axpy(vector, total, a=amount)
    return result


@singledispatch
def reciprocal(value: Array, otherwise: float) -> Array:
    """Return `1 / value` for a number above 0, and `otherwise` for any other."""
    return 1 / float(value) if value > 0 else otherwise


@singledispatch
def cholesky(matrix: Array) -> tuple[Floats, bool]:
    """Return the lower factor L, which may overwrite the matrix, and if that failed."""
    factor, failed = lapack.dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)
    return factor, bool(failed)


@singledispatch
def cholesky_solve(factor: Array, values: Floats) -> Floats:
    """Solve `L Lᵀ x = values`. LAPACK's own routine is slow for one vector."""
    half = blas.dtrsv(factor, values, lower=1)
    x: Floats = blas.dtrsv(factor, half, lower=1, trans=1, overwrite_x=1)
    return x


@singledispatch
def inverse_root(matrix: Array) -> Floats:
    """Return the triangular V with `Vᵀ·matrix·V = I`."""
    V: Floats = lapack.dtrtri(linalg.cholesky(matrix), overwrite_c=1)[0]
    return V


@singledispatch
def eigenvectors(matrix: Array) -> Floats:
    """Return those of a symmetric matrix, as columns."""
    vectors: Floats = linalg.eigh(matrix, driver="evd")[1]
    return vectors
