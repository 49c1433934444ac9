"""The pass: forward, loss, residual and backward for one tile after another."""

from typing import Any

import numpy as np

from sklearn_gdlogreg._formulas import (
    LINEAR,
    binomial,
    hessian_weight,
    joined,
    probed,
    saturate,
    softmax,
)
from sklearn_gdlogreg._kernels import scalars
from sklearn_gdlogreg._kernels.jit import Function, formula, kernel, loop
from sklearn_gdlogreg._kernels.tiles import backward, forward, make_room, read
from sklearn_gdlogreg._types import Floats, Indices, Mask

for function in binomial, hessian_weight, joined, probed, saturate, softmax:
    formula(function)


@loop
def _binomial(scores: Floats, b: Floats, labels: Indices, loss: Floats) -> None:
    """Turn the products (1, rows) into residuals, and write the loss."""
    intercept = b[0]
    for i in range(len(labels)):
        margin = (1.0 - 2.0 * labels[i]) * (scores[0, i] + intercept)
        loss[0, i], loss[1, i] = saturate(scalars, margin, LINEAR)
    for i in range(len(labels)):  # in a short loop, more rows are under way at once
        loss[0, i] = scalars.exp(loss[0, i])
    for i in range(len(labels)):
        scores[0, i] = (1.0 - 2.0 * labels[i]) * binomial(loss[0, i])


@loop
def _softmax(scores: Floats, b: Floats, labels: Indices, loss: Floats) -> None:
    """Turn the products (classes, rows) into residuals, and write the loss."""
    n, top, wrong = len(labels), loss[2], loss[3]
    for i in range(n):
        top[i], wrong[i] = -np.inf, 0.0
    for k in range(len(scores)):
        intercept = b[k]
        for i in range(n):
            scores[k, i] += intercept
            top[i] = scalars.maximum(scores[k, i], top[i])
    for i in range(n):
        loss[1, i] = top[i] - scores[np.uintp(labels[i]), i]
    for k in range(len(scores)):
        for i in range(n):
            scores[k, i] = scalars.exp(scores[k, i] - top[i])
    own, residual, scale = loss[0], wrong, top  # each is read before it is reused
    for i in range(n):
        label = np.uintp(labels[i])
        own[i], scores[label, i] = scores[label, i], 0
    for k in range(len(scores)):
        for i in range(n):
            wrong[i] += scores[k, i]
    for i in range(n):
        loss[0, i], residual[i], scale[i] = softmax(own[i], wrong[i])
    for k in range(len(scores)):
        for i in range(n):
            scores[k, i] *= scale[i]
    for i in range(n):
        scores[np.uintp(labels[i]), i] = residual[i]


@loop
def _probe(
    scores: Floats,
    moves: Floats,
    b: Floats,
    db: Floats,
    labels: Indices,
    weights: Floats,
    present: Mask,
    limits: Any,
    own: Floats,
) -> tuple[int, int]:
    """Count the margins that moved far, and those that are ruled out."""
    for i in range(len(labels)):
        if len(scores) == 1:
            own[0, i], own[1, i], own[2, i] = 0.0, 0.0, 1.0 - 2.0 * labels[i]
        else:
            k = labels[i]
            own[0, i], own[1, i], own[2, i] = (
                scores[k, i] + b[k],
                moves[k, i] + db[k],
                1.0,
            )
    n_far = n_out = 0
    for k in range(len(scores)):
        intercept, moved = b[k], db[k]
        for i in range(len(labels) * present[k]):
            margin = (scores[k, i] + intercept - own[0, i]) * own[2, i]
            move = (moves[k, i] + moved - own[1, i]) * own[2, i]
            is_far, is_out = probed(margin, move, limits)
            n_far += is_far & (weights[i] > 0)
            n_out += is_out & (weights[i] > 0)
    return n_far, n_out


@loop
def _weigh(residuals: Floats, loss: Floats, weights: Floats, db: Floats) -> float:
    """Weigh the residuals, add their sums to `db`, and return the loss."""
    for k in range(len(residuals)):
        total = 0.0
        for i in range(len(weights)):
            residuals[k, i] *= weights[i]
            total += residuals[k, i]
        db[k] += total
    total = unevenness = 0.0
    for i in range(len(weights)):
        total += weights[i] * loss[1, i]
        unevenness += abs(weights[i] * weights[i] - weights[i])
    # Rows that count once or not at all can share a logarithm, eight at a time.
    n_groups = np.uintp(0 if unevenness else len(weights) // 8)
    for i in range(n_groups):
        odds = 0.0
        for member in range(np.uintp(8)):
            row = i + member * n_groups
            odds = joined(odds, weights[row] * loss[0, row])
        total += scalars.log1p(odds)
    for i in range(np.uintp(8) * n_groups, np.uintp(len(weights))):
        total += weights[i] * scalars.log1p(loss[0, i])
    return total


@loop
def _has_weight(weights: Floats) -> bool:
    for weight in weights:  # noqa: SIM110  # Numba compiles no generator
        if weight:
            return True
    return False


@loop
def _keep(
    residuals: Floats, weights: Floats, cap: float, kept: Floats, at: int
) -> None:
    """Keep the residuals, or given a cap on them, the rows' weights in the Hessian."""
    for k in range(len(kept)):
        for i in range(len(weights)):
            curvature = hessian_weight(scalars.minimum(abs(residuals[k, i]), cap))
            kept[k, np.uintp(at + i)] = (
                curvature * weights[i] if cap else residuals[k, i]
            )


@loop
def _add(offset: Floats, at: int, n_rows: int, scores: Floats) -> None:
    for k in range(len(scores) if len(offset) else 0):
        own = offset[k % len(offset)]
        for i in range(n_rows):
            scores[k, i] += own[np.uintp(at + i)]


@loop
def _fill(values: Floats, value: float) -> None:
    for k in range(len(values)):
        for i in range(values.shape[1]):
            values[k, i] = value


def _pass(name: str, link: Function) -> Function:
    """Return a kernel that adds into `losses`, `dw` and `db`, and counts a probe.

    Whatever was not asked for is empty: weights, offset, probe, `dw` or `kept`.
    """

    def run(
        X: Any,
        labels: Indices,
        weights: Floats,
        offset: Floats,
        folds: Indices,
        coef: Floats,
        b: Floats,
        move: Floats,
        b_move: Floats,
        present: Mask,
        limits: Any,
        cap: float,
        kept: Floats,
        losses: Floats,
        dw: Floats,
        db: Floats,
    ) -> tuple[int, int]:
        n_tile, room, spare = make_room(X, len(db), coef.dtype)
        width, n_far, n_out = len(db) // len(folds), 0, 0
        scores = np.empty((len(db), n_tile), coef.dtype)
        moves = np.empty((len(b_move), n_tile), coef.dtype)
        loss = np.empty((4, n_tile), coef.dtype)
        ones = np.empty((1, n_tile), weights.dtype)
        _fill(ones, 1.0)
        for start in range(0, len(labels), n_tile):
            y = labels[start : start + n_tile]
            if len(folds) == 1 and len(weights):
                s = weights[folds[0] % len(weights), start : start + len(y)]
                if not _has_weight(s):  # the fold holds them out, so they are not read
                    _fill(scores, 0.0)
                    _keep(scores, s, cap, kept, start)
                    continue
            tile = read(X, start, len(y), np.bool_(False), room)
            forward(X, tile, coef, scores)
            for m in range(len(folds)):
                s, outputs = ones[0, : len(y)], slice(m * width, (m + 1) * width)
                if len(weights):
                    s = weights[folds[m] % len(weights), start : start + len(y)]
                own = scores[outputs]
                if len(folds) > 1 and not _has_weight(s):  # its fold holds them out
                    _fill(own, 0.0)
                    continue
                _add(offset, start, len(y), own)
                if len(b_move):
                    forward(X, tile, move, moves)
                    far, out = _probe(
                        own, moves, b, b_move, y, s, present, limits, loss
                    )
                    n_far, n_out = n_far + far, n_out + out
                link(own, b[outputs], y, loss)
                _keep(own, s, cap, kept, start)
                losses[m] += _weigh(own, loss, s, db[outputs])
            if len(dw):
                backward(X, tile, scores, spare, dw[0])
        return n_far, n_out

    run.__name__ = name
    return kernel(run)


binomial_pass = _pass("binomial_pass", _binomial)
softmax_pass = _pass("softmax_pass", _softmax)
