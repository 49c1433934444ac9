"""Summarise all rows anew, from moments that no order of the rows can change.

Were the classes normal with one covariance, logistic regression would find Fisher's
linear discriminant. So that model, with a curvature like its own, stands in for them.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.special import entr

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Rows, Sums, sum_blocks
from sklearn_gdlogreg._descent.factors import DAMPING
from sklearn_gdlogreg._descent.steps import without_shared
from sklearn_gdlogreg._objective import quadratic, sketch
from sklearn_gdlogreg._objective.hessian import Diagonal
from sklearn_gdlogreg._stream.order import Tally
from sklearn_gdlogreg._stream.past import Past, StreamObjective
from sklearn_gdlogreg._stream.seen import MAX_FULL_PARAMETERS, Seen, moments_of
from sklearn_gdlogreg._types import Floats

# Of the variance between classes to that within. Moments cannot vouch for more.
MAX_SEPARATION = 10.0


def moments(rows: Rows, seen: Seen, now: Seen, origin: Floats, is_sparse: bool) -> Seen:
    """Add a chunk, read as `X - origin`, to the sums of each class and the scatter."""
    is_full = rows.shape[1] <= MAX_FULL_PARAMETERS and not is_sparse
    share, unit = 1 - seen["weight"] / now["weight"], rows.weights.unit
    sums, totals, offsets, *gram = sum_blocks(rows, _sums, rows.n_classes, is_full)
    sums = sums + origin[:, None] * totals if origin.any() else sums
    found = {"class_sums": unit * np.concatenate([sums, [offsets]])}
    found["class_sums"] += seen.get("class_sums", 0)
    if is_full:
        found["scatter"] = gram[0] * (share / rows.weights.totals[0])
        if "scatter" in seen:
            earlier = quadratic.shifted(seen["scatter"], origin - seen["offset"])
            found["scatter"] += (1 - share) * earlier
    elif not is_sparse:
        before, after = (quadratic.shifted(moments_of(s), origin) for s in (seen, now))
        before = quadratic.scaled(1 - share, before)
        last = seen["scatter_factor"] * (1 - share) ** 0.5 if share < 1 else None
        assert isinstance(before, Diagonal)
        assert isinstance(after, Diagonal)
        found["scatter_factor"] = sketch.updated(rows, None, share, before, last, after)
    return found


def _sums(X: Matrix, block: Block, with_gram: bool) -> Sums:
    xp, k = X.xp, block.n_classes
    weights = X.filled(1.0) if block.weights is None else X.place(block.weights[0, :])
    own = X.place(block.labels == X.place(np.arange(k), block.labels.dtype)[:, None])
    own *= weights
    offsets = X.place(np.zeros(k))
    if block.offset is not None:
        offsets += xp.sum(X.place(block.offset) * weights, axis=1)
    sums = X.backward(own), X.row_sums(own), offsets
    return (
        (*sums, X.place(X.gram(weights, np.float64), xp.float64)) if with_gram else sums
    )


def restarted(objective: StreamObjective, now: Seen, origin: Floats) -> Past:
    """Return a past that, with the chunk, has its minimum at the discriminant."""
    tally, k = Tally(*now["tally"]), objective.rows.n_outputs
    shares, mean = tally.weight / now["weight"], now["mean"] - origin[:, None]
    gaps = (now["class_sums"][:-1] / tally.weight - now["mean"]) * (now["variance"] > 0)
    gaps[:, shares == 0] = 0
    covariance, root, penalty = _covariance(now), np.sqrt(shares), objective.penalty
    solved = _solve(covariance, now, (penalty.l1 + penalty.l2)[:-1, 0], gaps)
    # With the total covariance in place of that within classes, each canonical
    # direction is too short by 1 - r², where r² is its share between classes.
    r2, mixes = linalg.eigh(root[:, None] * (gaps.T @ solved) * root)
    stretch = 1 / np.maximum(1 - r2, r2 / MAX_SEPARATION)
    unexplained = float(np.mean(1 / (1 + (r2 * stretch)[1:].clip(0))))
    w = (
        solved
        @ (root[:, None] * mixes * stretch)
        @ (mixes.T / np.where(root, root, np.inf))
    )
    b = tally.log_shares - np.einsum("jk,jk->k", mean + gaps / 2, w)
    theta = np.vstack([w, b])
    theta = theta[:, 1:] - theta[:, :1] if k == 1 else theta
    theta = without_shared(theta)
    # Least squares feels a penalty less than the log loss does. So all scores shrink,
    # which changes no prediction, until the penalty balances the loss.
    sizes, entropy = np.linspace(0, 1, 101)[1:], float(entr(shares).sum())
    losses = entropy * unexplained**sizes
    l1, l2 = np.sum(penalty.l1 * np.abs(theta)), np.sum(penalty.l2 * theta**2) / 2
    best = np.argmin(losses + l1 * sizes + l2 * sizes**2)
    theta *= sizes[best]
    theta[-1:] -= without_shared(now["class_sums"][-1:, -k:] / now["weight"])  # offsets
    unexplained **= sizes[best]

    shares = np.exp(tally.log_shares)
    W = (np.diag(shares) - np.outer(shares, shares))[-k:, -k:]
    W *= unexplained * (1 - objective.share)
    past = Past(theta, 0, 0 * theta, *_curvature(objective, now, mean, covariance, W))
    smooth = replace(objective.penalty, l1=0 * objective.penalty.l1)
    alone = replace(objective, past=past, penalty=smooth, fit_intercept=True)(theta)
    loss = float(losses[best]) * (1 - objective.share)
    return past._replace(loss=loss, gradient=without_shared(-alone.gradient))


def _covariance(now: Seen) -> Floats | None:
    if (scatter := now.get("scatter")) is None:
        return None
    covariance: Floats = scatter[:-1, :-1] - np.outer(
        scatter[-1, :-1], scatter[-1, :-1]
    )
    return covariance


def _solve(
    covariance: Floats | None, now: Seen, ridge: Floats, values: Floats
) -> Floats:
    """Divide by the covariance plus a ridge, which is at least one row's worth."""
    variance, n_rows = now["variance"][:, 0], Tally(*now["tally"]).n_rows.sum()
    ridge = np.where(variance > 0, ridge + variance / n_rows, 1)
    if covariance is not None:
        ridge += DAMPING * now["scatter"].diagonal()[:-1]
        solved: Floats = np.linalg.solve(covariance + np.diag(ridge), values)
        return solved
    U = now.get("scatter_factor", np.empty((1, len(variance), 0)))[0]
    rest = (np.maximum(variance - (U**2).sum(axis=1), 0) + ridge)[:, None]
    core = np.eye(U.shape[1]) + U.T @ (U / rest)  # by Woodbury's identity
    shared: Floats = U @ np.linalg.solve(core, U.T @ (values / rest))
    return np.asarray((values - shared) / rest)


def _curvature(
    objective: StreamObjective,
    now: Seen,
    mean: Floats,
    covariance: Floats | None,
    W: Floats,
) -> tuple[quadratic.Curvature, Floats | None]:
    """Return `W ⊗ E[x xᵀ]` in the form that the stream keeps."""
    if objective.is_full:
        return np.kron(W, now["scatter"]), None
    total, U = W.diagonal().copy(), now.get("scatter_factor")
    diagonal = Diagonal(total, np.tile(mean, len(W)), now["variance"] * total)
    if covariance is not None:
        spread = np.broadcast_to(now["variance"], diagonal.spread.shape)
        U = sketch.leading(covariance.__matmul__, spread, None, objective.rows.epsilon)
    rank = sketch.rank_for(diagonal.spread.size)
    return diagonal, None if U is None else U[:, :, -rank:] * total[
        :, None, None
    ] ** 0.5
