"""Summarise all rows anew, from moments that no order of the rows can change.

Were the classes normal with one covariance, logistic regression would find Fisher's
linear discriminant. So that model, with a curvature like its own, stands in for them.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.special import entr

from sklearn_gdlogreg._descent.factors import DAMPING
from sklearn_gdlogreg._descent.steps import without_shared
from sklearn_gdlogreg._descent.transforms import shift
from sklearn_gdlogreg._objective import quadratic, sketch
from sklearn_gdlogreg._objective.hessian import Diagonal
from sklearn_gdlogreg._objective.penalty import Penalty, soft_threshold
from sklearn_gdlogreg._stream.order import Tally
from sklearn_gdlogreg._stream.past import Past, StreamObjective, l1_pull
from sklearn_gdlogreg._stream.seen import Seen
from sklearn_gdlogreg._types import Floats

# Of the variance between classes to that within. Moments cannot vouch for more.
MAX_SEPARATION = 10.0


def restarted(objective: StreamObjective, now: Seen, origin: Floats) -> Past:
    """Return a past that, with the chunk, has its minimum at the discriminant."""
    tally, k, penalty = (
        Tally(*now["tally"]),
        objective.rows.n_outputs,
        objective.penalty,
    )
    shares, covariance = np.exp(tally.log_shares), _covariance(now)
    theta, unexplained = _discriminant(now, penalty, covariance)
    theta = theta[:, 1:] - theta[:, :1] if k == 1 else without_shared(theta)
    if k > 1:  # of all the weights that give the same scores, L1 takes the median for 0
        theta -= np.sort(theta, axis=1)[:, [k // 2]] * penalty.kinked_at_zero
    # Least squares feels a penalty less than the log loss does. So all scores shrink,
    # which changes no prediction, until the penalty balances the loss.
    sizes = np.linspace(0, 1, 101)[1:]
    losses = entr(shares).sum() * unexplained**sizes
    l1, l2 = np.sum(penalty.l1 * np.abs(theta)), np.sum(penalty.l2 * theta**2) / 2
    best = np.argmin(losses + l1 * sizes + l2 * sizes**2)
    theta = sizes[best] * theta - _of_offset(now, k, covariance)
    theta = shift(origin, theta)

    W = (np.diag(shares) - np.outer(shares, shares))[-k:, -k:]
    W *= unexplained ** sizes[best] * (1 - objective.share)
    mean = now["mean"] - origin[:, None]
    past = Past(theta, 0, 0 * theta, *_curvature(objective, now, mean, covariance, W))
    _, _, gradient, *_ = replace(objective, past=past, fit_intercept=True)(theta)
    gradient = without_shared(gradient + l1_pull(penalty, theta))
    return past._replace(loss=losses[best] * (1 - objective.share), gradient=-gradient)


def _discriminant(
    now: Seen, penalty: Penalty, covariance: Floats | None
) -> tuple[Floats, float]:
    """Return each class's parameters, and the share of the labels' variance left."""
    tally = Tally(*now["tally"])
    shares = tally.weight / now["weight"]
    gaps = _covariances(now, slice(len(shares)))
    ridge = (penalty.l1 + penalty.l2)[:-1, 0]
    if _is_diagonal(now):  # no column then fits what the others leave, noise included
        # At most it is the penalty, as it weighs against a curvature of 1/4.
        factors = np.fmax(ridge / np.median(ridge[ridge > 0]), 1) if ridge.any() else 1
        ridge = np.minimum(4 * ridge, factors * _likeliest_ridge(now, gaps, shares))
        gaps = soft_threshold(gaps, penalty.l1[:-1])
    is_used = (gaps != 0) | ~penalty.kinked_at_zero[:-1]
    gaps, root = gaps / np.where(shares, shares, np.inf), np.sqrt(shares)
    solved = _solve(covariance, now, ridge, gaps)
    # With the total covariance in place of that within classes, each canonical
    # direction is too short by 1 - r², where r² is its share between classes.
    r2, mixes = linalg.eigh(root[:, None] * (gaps.T @ solved) * root)
    stretch = 1 / np.maximum(1 - r2, r2 / MAX_SEPARATION)
    w = (solved * root) @ (mixes * stretch) @ (mixes.T / np.where(root, root, np.inf))
    w *= is_used
    means = now["class_sums"][:-1, : len(shares)] / np.where(
        shares, tally.weight, np.inf
    )
    b = tally.log_shares - np.einsum("jk,jk->k", now["mean"] + means, w) / 2
    return np.vstack([w, b]), float(np.mean(1 / (1 + (r2 * stretch)[1:].clip(0))))


def _is_diagonal(now: Seen) -> bool:
    return now.keys().isdisjoint({"scatter", "scatter_factor"})


def _likeliest_ridge(now: Seen, covariances: Floats, shares: Floats) -> float:
    """Return the ridge under which the columns' covariances are likeliest.

    Chance gives each a z² of 1 on average, and the true weights add variance / ridge.
    """
    variance, n_rows = now["variance"][:, 0], Tally(*now["tally"]).n_rows.sum()
    z2 = n_rows * covariances**2 @ (1 / np.where(shares, shares, np.inf))
    z2, variance = z2[variance > 0], variance[variance > 0]
    if not len(variance):
        return 0.0
    z2 /= variance * max(np.count_nonzero(shares) - 1, 1)
    ridges = np.median(variance) * np.geomspace(1e-3, 1e3, 13)
    spreads = (1 + variance / ridge for ridge in ridges)
    return float(ridges[np.argmin([np.sum(np.log(s) + z2 / s) for s in spreads])])


def _covariances(now: Seen, targets: slice) -> Floats:
    """Return those of the columns with some of the classes and offsets."""
    sums = now["class_sums"][:, targets] / now["weight"]
    found: Floats = (sums[:-1] - now["mean"] * sums[-1]) * (now["variance"] > 0)
    return found


def _of_offset(now: Seen, k: int, covariance: Floats | None) -> Floats | float:
    """Regress any offset on the columns, as the weights need not repeat that part."""
    if now["class_sums"].shape[1] == max(k, 2):
        return 0.0
    w = _covariances(now, slice(-k, None))
    # A diagonal alone would count each of many correlated columns in full.
    w = 0 * w if _is_diagonal(now) else _solve(covariance, now, 0 * w[:, 0], w)
    b = now["class_sums"][-1, -k:] / now["weight"] - now["mean"][:, 0] @ w
    return without_shared(np.vstack([w, b]))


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
    # Sparse rows differ most in their length, which moves all columns as their means.
    lengths = (
        np.clip(now["mean"], -np.sqrt(now["variance"]), np.sqrt(now["variance"])) / 2
    )
    U = now["scatter_factor"][0] if "scatter_factor" in now else lengths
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
    scales = np.sqrt(total)[:, None, None]
    return diagonal, None if U is None else U[:, :, -rank:] * scales
