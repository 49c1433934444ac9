"""Preconditioned gradient descent, `θ := θ - η·P·gradient`, which finds P and η."""

from math import inf, log

import numpy as np

from sklearn_gdlogreg._descent.planner import Planner
from sklearn_gdlogreg._descent.run import COST_ROUNDING, DEFAULT_TOL, Outcome, Run
from sklearn_gdlogreg._descent.steering import Steering
from sklearn_gdlogreg._descent.steps import Point, Step
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._types import Floats

SUFFICIENT_DECREASE = 1e-4  # of the predicted gain: Armijo's condition
MAX_BACKTRACKS = 30
# Of the standardised weights in one step. Further than 1e15, no score keeps a digit.
MAX_GROWTH, MAX_MOVE = 30, 1e15
PATIENCE = 8  # updates with no new low in cost or gain, before rounding is blamed
# The curvature falls as the scores grow, so while the cost falls by this share, a step
# that trusts the curvature comes up short, and is stretched by this much.
FAST_PROGRESS, STRETCH = 0.02, 1.4


def descend(planner: Planner, start: Point, run: Run) -> None:
    """Update from `start`, which `run` has recorded, until the run has an outcome."""
    objective, point = planner.objective, start
    epsilon = objective.rows.epsilon
    steering, lows = Steering(planner, start), Lows()
    while True:
        # With no `tol` the descent goes on to the limit of the precision.
        unlimited = run.tol is None and run.outcome is None
        step, run.converged = steering.propose(
            point, epsilon if unlimited else run.tolerance(epsilon)
        )
        if (
            run.converged
            or run.outcome
            or (run.tol is not None and is_separated(objective, point))
        ):
            break

        improving = lows.improve(point.cost, step.gain)
        eta = 1.0 if steering.secants.pairs else _first_eta(objective, point, step)
        found = improving and _line_search(planner, point, step, eta)
        if found:
            eta, updated = found
            steering.learn(point, updated, eta)
            point = updated
            run.record(point.theta[:, 0], point.cost)
        elif not (improving and steering.start_over(point)):
            floor = max(DEFAULT_TOL**2, COST_ROUNDING * epsilon)
            run.converged = lows.gain <= floor * max(point.cost, epsilon)
            run.outcome = Outcome.STALLED
            break

    if run.outcome is Outcome.ASKED_TO_STOP:
        return
    if is_separated(objective, point):
        run.converged, run.outcome = False, Outcome.SEPARABLE
    elif run.converged and run.outcome is not Outcome.STALLED:
        run.outcome = Outcome.CONVERGED


def evaluate(objective: Objective, theta: Floats) -> Point:
    """Make one pass, for parameters (columns + 1, 1, outputs)."""
    cost, gradient = objective(theta)
    return Point(theta, cost.item(), gradient)


def _first_eta(objective: Objective, point: Point, step: Step) -> float:
    if step.gain <= FAST_PROGRESS * point.cost:
        return 1.0
    lands_on_zero = objective.has_l1 and step.move[step.move == point.theta].any()
    return 1.0 if lands_on_zero else STRETCH


def _line_search(
    planner: Planner, point: Point, step: Step, eta: float
) -> tuple[float, Point] | None:
    """Shrink η until the cost falls. The first try nearly always succeeds."""
    objective = planner.objective
    rounding = 4 * objective.rows.epsilon * point.cost
    if not objective.has_penalty:  # nothing else holds back a weight that runs away
        deviations = np.sqrt(planner.columns.variance)[:, None]
        size, change = (
            np.abs(v[:-1] * deviations).max() for v in (point.theta, step.move)
        )
        eta /= max(1.0, change / min(MAX_GROWTH * (size + 1), MAX_MOVE))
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


def is_separated(objective: Objective, point: Point) -> bool:
    """Say whether, with no penalty, the loss is too small to hold even one mistake."""
    if objective.has_penalty:
        return False
    one_mistake = objective.rows.lightest * log(2) / objective.total_weight.item()
    return point.cost < 0.99 * one_mistake


class Lows:
    """The lowest cost and gain so far. When neither falls, only rounding is left."""

    def __init__(self) -> None:
        self.cost = self.gain = inf
        self._n_idle = 0

    def improve(self, cost: float, gain: float) -> bool:
        """Note one more point, and say whether a new low is still recent."""
        self._n_idle = 0 if cost < self.cost or gain < self.gain else self._n_idle + 1
        self.cost, self.gain = min(self.cost, cost), min(self.gain, gain)
        return self._n_idle < PATIENCE
