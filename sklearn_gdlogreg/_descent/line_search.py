"""Choose η for a step of "auto", by Armijo's rule."""

from math import inf

import numpy as np

from sklearn_gdlogreg._descent.steps import RADIUS, Step
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._types import Floats

SUFFICIENT_DECREASE = 1e-4  # of the predicted fall: the textbook value
# The curvature falls as the scores grow, so while the decrement is this share of the
# cost, a step that trusts the curvature comes up short, and is stretched by this much.
FAST_PROGRESS, STRETCH = 0.02, 1.4


def stretch(objective: Objective, point: Point, step: Step, is_first: bool) -> float:
    """Return the η to try first for a step that no pair has corrected."""
    if step.decrement <= FAST_PROGRESS * point.cost:
        return 1.0
    if step.decrement > 2 * point.cost:  # P predicts a fall to below 0
        return 2 * point.cost / step.decrement
    if objective.fixed_plan and not step.metric.matrices:
        return 1.0  # a diagonal already overshoots on the few rows of a chunk
    lands_on_zero = (
        objective.penalty.has_l1 and step.move[step.move == point.theta].any()
    )
    is_held = is_first and _is_held_by_l2(objective, point, step)
    return 1.0 if lands_on_zero or is_held else STRETCH


def _is_held_by_l2(objective: Objective, point: Point, step: Step) -> bool:
    """Say whether the L2 term's curvature and pull make up a third of a step."""
    own = np.vdot(objective.penalty.l2 * step.move, step.move + point.theta)
    return 3 * float(own) > step.decrement


def largest_safe_eta(objective: Objective, point: Point, step: Step) -> float:
    """Return the largest η that keeps a step within RADIUS times the scores' own size.

    Where P lacks a row's curvature, a wilder step may cost nothing, yet lose digits.
    """
    move, size = (np.vdot(v * objective.units, v) for v in (step.move, point.theta))
    return float(RADIUS * np.sqrt((size + RADIUS**2) / move))


def backtrack(
    objective: Objective, point: Point, step: Step, eta: float, trial: Point
) -> tuple[float, Point]:
    """Shrink η, from a first trial, until the cost falls. At worst η is 0."""
    rounding, retreat = 4 * objective.rows.epsilon * point.cost, 0.0
    while True:
        rise, predicted = trial.cost - point.cost, eta * step.decrement
        if rise <= rounding - SUFFICIENT_DECREASE * predicted:
            return eta, trial
        slope = _arriving_slope(objective, trial, eta * step.move)
        if rise < inf and slope < 0:  # the cost is convex, so the rise is only rounding
            return eta, trial
        # Near a minimum the cost is a parabola. Far away it is made of straight lines,
        # whose corner is where a far row hits the wrong side. Land just short of that.
        parabola = np.clip(np.divide(predicted, 2 * (rise + predicted)), 0.1, 0.5)
        beyond_corner = np.divide(rise + predicted, slope + predicted)
        retreat = max(2 * retreat, RADIUS)
        short_of_corner = 1 - retreat * np.maximum(
            beyond_corner, objective.rows.epsilon
        )
        share = np.fmax(np.fmin(parabola, 1 - beyond_corner), short_of_corner)
        eta *= float(np.fmax(share, SUFFICIENT_DECREASE))
        theta = objective.penalty.moved(point.theta, eta * step.move)
        if not (eta * step.decrement > 0 and (theta - point.theta).any()):
            return 0.0, point.bare
        trial = objective(theta)


def _arriving_slope(objective: Objective, point: Point, move: Floats) -> float:
    """Return the derivative of the cost along `-move`, just before this point."""
    slope = point.gradient
    if objective.penalty.has_l1:
        signs = np.sign(np.where(point.theta == 0, move, point.theta))
        slope = slope + objective.penalty.l1 * signs
    return -float(np.vdot(slope, move))
