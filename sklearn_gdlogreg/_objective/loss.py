"""The log loss and its derivatives, as functions of the scores `X w + b`.

Scores are (models, outputs, rows), with one output for two classes and one a class
otherwise. These functions work in place on them, and on arrays of any library.
"""

import numpy as np

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._formulas import LINEAR, binomial, joined, saturate, softmax
from sklearn_gdlogreg._types import Array, Floats


def scores_of(X: Matrix, theta: Floats, offset: Array | None = None) -> Array:
    """Return `X w + b + offset` for parameters (columns + 1, models, outputs)."""
    stacked = X.reshape(X.place(theta), (theta.shape[0], -1))
    scores = X.forward(stacked[:-1, :])
    scores += stacked[-1, :, None]
    scores = X.reshape(scores, (*theta.shape[1:], X.shape[0]))
    if offset is not None:
        scores += X.place(offset)
    return scores


def loss_and_residuals(X: Matrix, scores: Array, block: Block) -> tuple[Array, Array]:
    """Return the loss (models, rows) and `a - y`, shaped like the scores.

    Where rows have no weights, one entry of the loss may stand for several of them.
    """
    xp = X.xp
    if block.n_classes == 2:
        scores *= block.signs
        if xp is np and scores.max() <= LINEAR:  # nearly always: it saves four sweeps
            wrong = binomial(odds := X.exp(scores))
            loss = _log1p(odds[:, 0, :], may_join=block.weights is None)
        else:
            scores, excess = saturate(xp, scores, X.filled(LINEAR))
            wrong = binomial(odds := X.exp(scores))
            loss = (xp.log1p(odds) + excess)[:, 0, :]
        wrong *= block.signs
        return loss, wrong
    scores -= xp.max(scores, axis=1, keepdims=True)
    excess = -X.pick(scores, block.label_entries)
    residuals = X.exp(scores)
    own = X.pick(residuals, block.label_entries)
    X.put(residuals, block.label_entries, xp.zeros_like(own))
    odds, own_residual, scale = softmax(own, xp.sum(residuals, axis=1))
    residuals *= scale[:, None, :]
    X.put(residuals, block.label_entries, own_residual)
    return xp.log1p(odds) + excess, residuals


def residuals_at(X: Matrix, theta: Floats, block: Block) -> Array:
    """Return `a - y` under one model, as (outputs, rows)."""
    scores = scores_of(X, theta[:, None], block.offset)
    return loss_and_residuals(X, scores, block)[1][0, ...]


def _log1p(odds: Floats, may_join: bool) -> Array:
    """Return `log(1 + odds)`, or its sums over eight rows, which take one logarithm."""
    if not may_join or odds.size < 4096 or odds.itemsize < 8:  # exp(8·LINEAR) must fit
        return np.log1p(odds)
    n_left = odds.shape[1] % 8
    rest = odds[:, n_left:]
    for _ in range(3):
        half = rest.shape[1] // 2
        rest = joined(rest[:, :half], rest[:, half:])
    return np.log1p(np.concatenate([odds[:, :n_left], rest], axis=1))


def margins(X: Matrix, scores: Array, block: Block) -> Array:
    """Return the score of each wrong class, less that of the row's own."""
    if block.n_classes == 2:
        return scores * block.signs
    return scores - X.pick(scores, block.label_entries)[:, None, :]
