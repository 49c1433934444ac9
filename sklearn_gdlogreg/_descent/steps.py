"""Turn a gradient into a step: `P·gradient`, or its proximal form under L1."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._descent.coordinates import without_shared
from sklearn_gdlogreg._descent.preconditioners import (
    DiagonalPreconditioner,
    Preconditioner,
)
from sklearn_gdlogreg._descent.secants import Secants
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._types import Floats

# A correction that loses all but this share of the predicted gain has misled the step.
MIN_CORRECTED_GAIN = 0.1


class Point(NamedTuple):
    """Parameters (columns + 1, 1, outputs), with their cost and gradient."""

    theta: Floats
    cost: float
    gradient: Floats


class Step(NamedTuple):
    """What to subtract from the parameters, at η = 1."""

    move: Floats
    gain: float  # gᵀPg, which is twice the fall in cost that P predicts


def evaluate(objective: Objective, theta: Floats) -> Point:
    """Make one pass, for one model."""
    cost, gradient = objective(theta)
    return Point(theta, cost.item(), gradient)


def smooth_step(P: Preconditioner, secants: Secants, point: Point) -> Step:
    """Return `P·gradient`."""
    gradient = point.gradient[:, 0]
    move = without_shared(secants.apply(P, gradient))
    return Step(move[:, None], abs(float(np.vdot(gradient, move))))


def proximal_step(P: Preconditioner, secants: Secants, point: Point, l1: float) -> Step:
    """Return the proximal step in the metric of P, corrected by the secants."""
    theta, gradient = point.theta[:, 0], point.gradient[:, 0]

    sizes = np.abs(theta[:-1])

    def step_to(target: Floats) -> Step:
        shrinkage = (sizes - np.abs(target[:-1])).sum()
        move = theta - target
        move[-1:] = without_shared(move[-1:])
        return Step(move[:, None], float(np.vdot(gradient, move) + l1 * shrinkage))

    if isinstance(P, DiagonalPreconditioner):  # or it would zero far too many weights
        P.rescale(secants.step_size(P, theta.shape))
    target = P.proximal_point(theta, gradient)
    plain = step_to(target)
    plain = plain._replace(gain=abs(plain.gain))  # rounding may leave it below zero
    if not secants.pairs:
        return plain
    # While no sign changes, the L1 term is linear and the secants apply as they are.
    signs, free = np.sign(target), target != 0
    signs[-1], free[-1] = 0, True
    slope = (gradient + l1 * signs) * free
    correction = P(slope) - secants.restricted(free).apply(P, slope)
    corrected = step_to(P.walk(target, correction, signs))
    return corrected if corrected.gain > MIN_CORRECTED_GAIN * plain.gain else plain
