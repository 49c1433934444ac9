"""The moments of a stream, which no order of its rows can change.

`class_sums` sums `[x, 1]` over each class, and then times each output's offset, if
there has been one. The scatter is the mean of `[x, 1]` times itself.
"""

import numpy as np
from scipy.special import softmax

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Rows, Sums, count_outputs, sum_blocks
from sklearn_gdlogreg._objective import quadratic, sketch
from sklearn_gdlogreg._objective.hessian import Diagonal
from sklearn_gdlogreg._stream.seen import MAX_FULL_PARAMETERS, Seen
from sklearn_gdlogreg._types import Floats


def guessed_class_sums(seen: Seen, theta: Floats, rows: Rows) -> Floats:
    """Guess them for rows that left none: the model's shares, all at the same mean.

    Any offset of theirs is taken to be the mean one of the new `rows`.
    """
    scores, offset = seen["mean"][:, 0] @ theta[:-1] + theta[-1], np.empty(0)
    if rows.has_offset:
        totals = sum_blocks(rows, _sums, rows.n_classes, False)[1]
        scores += (offset := totals[rows.n_classes :] / rows.weights.totals[0])
    spread = np.mean(seen["variance"][:, 0] @ theta[:-1] ** 2)
    scores = scores / np.sqrt(1 + np.pi * spread / 8)  # MacKay's mean of a sigmoid
    shares = softmax(np.append(0, scores) if len(scores) == 1 else scores)
    totals = seen["weight"] * np.append(shares, offset)
    return np.outer(np.append(seen["mean"], 1), totals)


def updated(rows: Rows, seen: Seen, now: Seen, origin: Floats, is_sparse: bool) -> Seen:
    """Add a chunk, which is read as `X - origin`."""
    is_full = rows.shape[1] <= MAX_FULL_PARAMETERS and not is_sparse
    share, earlier = 1 - seen["weight"] / now["weight"], seen["class_sums"]
    sums, totals, *gram = sum_blocks(rows, _sums, rows.n_classes, is_full)
    sums = sums + origin[:, None] * totals if origin.any() else sums
    sums = rows.weights.unit * np.concatenate([sums, [totals]])
    sums, narrower = (
        (sums, earlier) if sums.size >= earlier.size else (earlier.copy(), sums)
    )
    sums[:, : narrower.shape[1]] += narrower
    if is_sparse:
        return {"class_sums": sums}

    before, after = (
        Diagonal(np.ones(1), s["mean"] - origin[:, None], s["variance"])
        for s in (seen, now)
    )
    if is_full:
        scatter = quadratic.as_matrix(before)
        if "scatter" in seen:
            scatter = quadratic.as_matrix(
                quadratic.shifted(seen["scatter"], origin - seen["offset"])
            )
        scatter = (1 - share) * scatter + gram[0] * (share / rows.weights.totals[0])
        return {"class_sums": sums, "scatter": scatter}
    before = Diagonal(
        (1 - share) * before.total, before.centre, (1 - share) * before.spread
    )
    last = (
        seen["scatter_factor"] * (1 - share) ** 0.5
        if "scatter_factor" in seen
        else None
    )
    factor = sketch.updated(rows, None, share, before, last, after)
    return {"class_sums": sums, "scatter_factor": factor}


def _sums(X: Matrix, block: Block, with_gram: bool) -> Sums:
    xp, k = X.xp, block.n_classes
    weights = X.filled(1.0) if block.weights is None else X.place(block.weights[0, :])
    values = X.place(block.labels == X.place(np.arange(k), block.labels.dtype)[:, None])
    if block.offset is not None:
        offset = xp.broadcast_to(X.place(block.offset), (count_outputs(k), X.shape[0]))
        values = X.join([values.T, offset.T]).T
    values = values * weights
    sums = X.backward(values), X.row_sums(values)
    if not with_gram:
        return sums
    return *sums, X.gram(weights, np.float64)
