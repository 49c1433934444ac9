"""Choose η for a step of "auto"."""

from math import inf

import numpy as np

from sklearn_gdlogreg._descent.steps import Point, Step, evaluate
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._types import Floats

SUFFICIENT_DECREASE = 1e-4  # of the predicted gain: Armijo's condition
MAX_BACKTRACKS = 30  # η is then below 1e-9, and the step is at fault
# The curvature falls as the scores grow, so while the cost falls by this share, a step
# that trusts the curvature comes up short, and is stretched by this much.
FAST_PROGRESS, STRETCH = 0.02, 1.4
# Of the standardised weights in one step. Further than 1e15, no score keeps a digit.
MAX_GROWTH, MAX_MOVE = 30, 1e15


def stretch(objective: Objective, point: Point, step: Step) -> float:
    """Return the η to try first for a step that no secant has corrected."""
    if step.gain <= FAST_PROGRESS * point.cost:
        return 1.0
    lands_on_zero = objective.has_l1 and step.move[step.move == point.theta].any()
    return 1.0 if lands_on_zero else STRETCH


def restraint(point: Point, step: Step, variance: Floats) -> float:
    """Return what to divide η by, where no penalty holds back a runaway weight."""
    deviations = np.sqrt(variance)
    size = float(np.abs(point.theta[:-1, 0] * deviations).max())
    change = float(np.abs(step.move[:-1, 0] * deviations).max())
    return max(1.0, change / min(MAX_GROWTH * (size + 1), MAX_MOVE))


def backtrack(
    objective: Objective, point: Point, step: Step, eta: float
) -> tuple[float, Point] | None:
    """Shrink η until the cost falls. The first try nearly always succeeds."""
    rounding = 4 * objective.rows.epsilon * point.cost
    for _ in range(MAX_BACKTRACKS):
        move = step.move if eta == 1 else eta * step.move
        trial = evaluate(objective, point.theta - move)
        rise, predicted = trial.cost - point.cost, eta * step.gain
        if rise <= rounding - SUFFICIENT_DECREASE * predicted:
            return eta, trial
        # The cost is convex, so if it is still falling here, the rise is only rounding.
        if rise < inf and _still_falls(objective, trial, move):
            return eta, trial
        bottom_of_parabola = predicted / (2 * (rise + predicted)) if rise < inf else 0
        eta *= min(max(bottom_of_parabola, 0.1), 0.5)
    return None


def _still_falls(objective: Objective, point: Point, move: Floats) -> bool:
    """Say whether the cost was falling as `move` arrived at the point."""
    w, dw = point.theta[:-1], move[:-1]
    shrinkage = np.vdot(np.sign(np.where(w == 0, dw, w)), dw)
    return bool(np.vdot(point.gradient, move) + objective.l1.item() * shrinkage > 0)
