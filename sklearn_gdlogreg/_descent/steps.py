"""Turn a gradient into a step: `P·gradient`, or its proximal form among kinks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._descent import lbfgs
from sklearn_gdlogreg._descent.factors import WEAK
from sklearn_gdlogreg._descent.lbfgs import Pairs
from sklearn_gdlogreg._descent.metric import Metric
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._objective.penalty import Piece
from sklearn_gdlogreg._types import Floats

# How far the pull on one row, or on one weight, may move a score. Over this distance
# the curvature changes a hundredfold.
RADIUS = 5.0


class Step(NamedTuple):
    """What to subtract from the parameters, at η = 1."""

    move: Floats
    decrement: float  # gᵀPg, which is twice the fall in cost that P predicts
    metric: Metric  # among kinks, on the face that the step ends on
    is_plain: bool  # with no correction and no caution


def without_shared(values: Floats) -> Floats:
    """Remove what all the classes of a softmax share, which changes no probability."""
    n_outputs = values.shape[1]
    if n_outputs == 1:
        return values
    shares = np.full((n_outputs, 1), 1 / n_outputs, values.dtype)
    shared: Floats = values @ shares  # which beats `mean`
    return values - shared


def propose(
    objective: Objective, point: Point, P: Metric, pairs: Pairs = (), caution: float = 0
) -> Step:
    """Return the step of P, corrected by the pairs."""
    if objective.penalty.has_kinks:
        return _proximal_step(objective, point, P, pairs, caution)
    gradient = P.rounded(point.gradient)
    move = without_shared(lbfgs.apply(pairs, P, gradient))
    return Step(move, abs(float(np.vdot(gradient, move))), P, not pairs)


def _proximal_step(
    objective: Objective, point: Point, P: Metric, pairs: Pairs, caution: float
) -> Step:
    theta, gradient, penalty = point.theta, point.gradient, objective.penalty
    l1 = penalty.l1

    def step(move: Floats) -> Step:
        if move.shape[1] > 1:
            move[penalty.smooth] = without_shared(move[penalty.smooth])
        moved = (move != 0).ravel().nonzero()[0]  # under L1 they are few
        x, change = theta.take(moved), move.take(moved)
        shrinkage = l1.take(moved // theta.shape[1]) @ (np.abs(x) - np.abs(x - change))
        decrement = float(gradient.take(moved) @ change + shrinkage)
        return Step(move, decrement, P, not (pairs or caution))

    floor = np.empty(0)
    if caution and P.matrices:  # L1 pulls on a weight however flat the loss is there
        floor = np.abs(penalty.slope(theta, gradient))
        floor *= objective.reach * (caution / RADIUS)
    if P.centred and pairs:  # unscaled, a diagonal would zero far too many weights
        factor = lbfgs.scale(pairs, P, theta.shape)
        P = replace(P, centred=[part.scaled(factor) for part in P.centred])
    move, P = P.proximal(theta, gradient, floor)
    plain = step(move)
    plain = plain._replace(decrement=abs(plain.decrement))  # rounding may turn it
    if not pairs:
        return plain
    end = _corrected(objective, gradient, penalty.moved(theta, move), plain, pairs)
    corrected = step(theta - end)
    # A correction that loses nine tenths of the predicted fall has misled the step.
    return corrected if 10 * corrected.decrement > plain.decrement else plain


def _corrected(
    objective: Objective, gradient: Floats, target: Floats, plain: Step, pairs: Pairs
) -> Floats:
    """Return where the pairs move the `target` of a plain step, on its face."""
    P, penalty, signs = plain.metric, objective.penalty, np.sign(target)
    free, piece = ~penalty.at_kink(target), penalty.piece(signs)
    # Between two kinks the L1 term is linear, and the pairs apply as they are.
    slope = (gradient + penalty.l1 * signs) * free
    coupled = _with_unison(objective, P, slope, target, piece)
    move = P(slope) - lbfgs.apply_within(pairs, coupled, slope, np.flatnonzero(free))
    excess = P.excess(target, move, piece)
    # The move may follow a direction that is flat only while no weight is held.
    gain = plain.decrement + abs(np.vdot(slope, move))
    if (loss := P.curvature_along(excess)) > gain:
        move *= gain / (gain + loss)
        excess = P.excess(target, move, piece)
    end: Floats = target + move - excess
    return end


def _with_unison(
    objective: Objective, P: Metric, slope: Floats, theta: Floats, piece: Piece
) -> lbfgs.Operator:
    """Add what P lacks where the weights of a column can move in unison."""
    if not (unison := P.estimate.plan.unison):
        return P
    assert P.estimate.in_unison is not None
    (columns, members), (joint, apart) = unison, P.estimate.in_unison

    def pulls(gradient: Floats) -> Floats:
        sums: Floats = (gradient[columns] * members).sum(axis=1)
        return sums

    x, l2 = theta[columns], objective.penalty.l2[columns, 0] * members.sum(axis=1)
    room = np.where(x, np.minimum(x - piece.low[columns], piece.high[columns] - x), 0)
    # With this much curvature, the move ends at the first kink.
    least = np.abs(pulls(slope)) / room.min(axis=1, where=members, initial=np.inf)
    lacking = 1 / np.maximum(joint + WEAK * apart + l2, least) - 1 / (apart + l2)
    lacking = np.where(np.isfinite(lacking) & (lacking > 0), lacking, 0)

    def coupled(gradient: Floats) -> Floats:
        move = P(gradient)
        move[columns] += members * (lacking * pulls(gradient))[:, None]
        return move

    return coupled
