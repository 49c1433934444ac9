"""The mean log loss of held-out rows, as `sklearn.metrics.log_loss` computes it."""

from functools import partial

import numpy as np

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.rows import Rows, Sums
from sklearn_gdlogreg._objective.loss import loss_and_residuals, scores_of
from sklearn_gdlogreg._types import Floats, Indices


def _loss(block: Block, theta: Floats, fold: int, ceiling: float) -> Floats:
    """Sum the loss of one fold's models, whose rows are often next to each other."""
    assert block.weights is not None
    (held_out,) = block.stored.xp.nonzero(block.weights[fold, :])
    if not held_out.shape[0]:
        return np.zeros(theta.shape[1])
    start, stop = int(held_out[0]), int(held_out[-1]) + 1
    is_run = stop - start <= 2 * held_out.shape[0]
    block = block.rows(start, stop) if is_run else block.picked(held_out)
    X = block.read()
    loss, _ = loss_and_residuals(X, scores_of(X, theta, block.offset), block)
    loss = X.xp.minimum(loss, X.filled(ceiling))
    loss *= X.place(block.weights_of(np.array([fold])))
    return X.fetch(X.row_sums(loss))


def _part_loss(theta: Floats, folds: Indices, ceiling: float, part: Block) -> Sums:
    total = np.zeros(len(folds))
    for fold in np.unique(folds).tolist():
        models = theta[:, folds == fold]
        for block in part.blocks(models[0].size):
            total[folds == fold] += _loss(block, models, fold, ceiling)
    return (total,)


def validation_loss(rows: Rows, theta: Floats, folds: Indices) -> Floats:
    """Return each model's loss on its fold, with no probability below the precision."""
    sums = partial(_part_loss, theta, folds, float(-np.log(rows.epsilon)))
    (loss,) = rows.total(sums, theta[0].size, len(folds))
    mean: Floats = loss / rows.weights.totals[folds]
    return mean
