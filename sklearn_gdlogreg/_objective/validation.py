"""The mean log loss of held-out rows, as `sklearn.metrics.log_loss` computes it."""

from functools import reduce

import numpy as np

from sklearn_gdlogreg._data.rows import Block, Rows, Sums, add
from sklearn_gdlogreg._objective.loss import loss_and_residuals, scores_of
from sklearn_gdlogreg._types import Floats, Indices


def _block_loss(block: Block, theta: Floats, folds: Indices, ceiling: float) -> Sums:
    X = block.read()
    loss, _ = loss_and_residuals(X, scores_of(X, theta), block)
    loss = X.xp.minimum(loss, X.place(ceiling))
    if block.weights is not None:
        loss *= block.weights_of(folds)
    return (X.fetch(X.row_sums(loss)),)


def _part_loss(part: Block, theta: Floats, folds: Indices, ceiling: float) -> Sums:
    blocks = part.blocks(theta.shape[1] * theta.shape[2])
    return reduce(add, (_block_loss(block, theta, folds, ceiling) for block in blocks))


def validation_loss(rows: Rows, theta: Floats, folds: Indices) -> Floats:
    """Return each model's loss on its fold, with no probability below the precision."""
    ceiling = float(-np.log(rows.epsilon))
    (loss,) = rows.total(_part_loss, theta, folds, ceiling, size=theta.size)
    mean: Floats = loss / rows.fold_weights[folds]
    return mean
