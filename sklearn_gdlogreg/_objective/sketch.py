"""The strongest correlations of a curvature that is too large to keep in full.

For any directions V, `U Uᵀ = HV (VᵀHV)⁻¹ (HV)ᵀ` equals H along V and nowhere exceeds it
(Nyström's approximation). Power steps from the last U turn V to H's largest directions.
Factors and directions are (outputs, columns, rank), on centred columns.
"""

from collections.abc import Callable

import numpy as np

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Rows, Sums, sum_blocks
from sklearn_gdlogreg._objective.hessian import Curvatures, Diagonal, Plan
from sklearn_gdlogreg._objective.loss import residuals_at, scores_of
from sklearn_gdlogreg._types import Floats

MAX_FACTOR_ENTRIES = 2**20  # of a factor, as far as these ranks allow
MIN_RANK, MAX_RANK = 4, 64

At = tuple[Floats, Plan] | None  # where the loss's Hessian is meant, or least squares'


def rank_for(n_weights: int) -> int:
    """Count the directions that are kept for each output."""
    return min(max(MAX_FACTOR_ENTRIES // n_weights, MIN_RANK), MAX_RANK)


def low_rank_times(U: Floats, values: Floats) -> Floats:
    """Multiply values (columns, outputs) by `U Uᵀ`."""
    product: Floats = U @ (values.T[:, None] @ U).swapaxes(1, 2)
    return product[:, :, 0].T


def leading(
    times: Callable[[Floats], Floats],
    diagonal: Floats,
    last: Floats | None,
    epsilon: float,
) -> Floats:
    """Return U for a matrix that `times` multiplies by, to this relative precision."""
    scale = np.sqrt(diagonal.T)[:, :, None]
    inverse = np.divide(1, scale, out=np.zeros(scale.shape), where=scale > 0)
    # Noise stands in for the directions that the last factor has not needed.
    noise = (
        np.random.default_rng(0).random((len(diagonal), rank_for(diagonal.size)))
        - 1 / 2
    )
    Y: Floats = noise * scale * epsilon**0.5 + (0 if last is None else last)
    for _ in range(2):
        V = np.linalg.qr(Y * inverse)[0] * inverse
        Y = times(V)
    values, vectors = np.linalg.eigh(V.swapaxes(1, 2) @ Y)
    values += values[:, -1:] * epsilon**0.75 + np.finfo(float).tiny
    U: Floats = Y @ (vectors / np.sqrt(np.abs(values))[:, None])
    # Rounding must leave the rest of the diagonal positive.
    lengths = np.linalg.norm(U * inverse, axis=2, keepdims=True)
    return U / np.maximum(lengths, 1)


def updated(
    rows: Rows,
    at: At,
    share: float,
    before: Diagonal,
    last: Floats | None,
    after: Diagonal,
) -> Floats:
    """Return the factor of `after`, which is `before` and a chunk's `share`."""
    gap = ((before.centre - after.centre) * before.total**0.5).T[:, :, None]
    known = gap if last is None else np.concatenate([last, gap], axis=2)
    centre = after.centre.T[:, :, None]

    def times(V: Floats) -> Floats:
        k, n_columns, rank = V.shape
        moves = np.concatenate([V, -centre.swapaxes(1, 2) @ V], axis=1)
        dw, db = sum_blocks(rows, _products, k * rank, at, moves.transpose(1, 2, 0))
        own = dw.reshape(n_columns, rank, k).transpose(2, 0, 1)
        own = own - centre * db.reshape(rank, k).T[:, None]
        product: Floats = own * (share / rows.weights.totals[0])
        return product + known @ (known.swapaxes(1, 2) @ V)

    return leading(times, after.spread, last, rows.epsilon)


def _products(X: Matrix, block: Block, at: At, V: Floats) -> Sums:
    moves = scores_of(X, V)
    if at:
        moves *= Curvatures.of(X, block, residuals_at(X, at[0], block), at[1]).weights
    elif block.weights is not None:
        moves *= X.place(block.weights)
    moves = X.reshape(moves, (-1, X.shape[0]))
    return X.backward(moves), X.row_sums(moves)
