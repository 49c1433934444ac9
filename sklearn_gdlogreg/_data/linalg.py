"""The solver's linear algebra that NumPy lacks. A device registers its own."""

from functools import singledispatch

from scipy import linalg
from scipy.linalg import blas, lapack

from sklearn_gdlogreg._types import Floats


@singledispatch
def add_multiple(total: Floats, amount: float, vector: Floats) -> Floats:
    """Return `total + amount·vector`, which may overwrite `total`."""
    result: Floats = blas.daxpy(vector, total, a=amount)
    return result


@singledispatch
def cholesky(matrix: Floats) -> tuple[Floats, bool]:
    """Return the lower factor L, which may overwrite the matrix, and if that failed."""
    factor, failed = lapack.dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)
    return factor, bool(failed)


@singledispatch
def cholesky_solve(factor: Floats, values: Floats) -> Floats:
    """Solve `L Lᵀ x = values`. LAPACK's own routine is slow for one vector."""
    half = blas.dtrsv(factor, values, lower=1)
    x: Floats = blas.dtrsv(factor, half, lower=1, trans=1, overwrite_x=1)
    return x


@singledispatch
def diagonalise(A: Floats, B: Floats) -> tuple[Floats, Floats]:
    """Return the diagonal of `VᵀAV`, and the V that makes it diagonal, with `VᵀBV = I`."""
    values, V = linalg.eigh(A, B)
    return values, V
