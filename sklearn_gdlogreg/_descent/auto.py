"""Preconditioned gradient descent: `θ := θ - η·P·gradient`, finding P and η as it goes."""

from math import inf, log

import numpy as np

from sklearn_gdlogreg._descent.planner import Planner
from sklearn_gdlogreg._descent.run import COST_ROUNDING, DEFAULT_TOL, Outcome, Run
from sklearn_gdlogreg._descent.steering import Point, Steering, Step
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._types import Floats

SUFFICIENT_DECREASE = 1e-4  # of the predicted gain: Armijo's condition
MAX_BACKTRACKS = 30
PATIENCE = 8  # updates with no new low in cost or gradient, before blaming rounding


def descend(planner: Planner, start: Point, run: Run) -> None:
    """Update from `start`, which `run` has recorded, until the run has an outcome."""
    objective, steering, point = planner.objective, Steering(planner), start
    epsilon = objective.rows.epsilon
    goal = run.tolerance(epsilon) if run.tol is not None else epsilon
    lowest_cost = lowest_gain = inf
    n_idle = 0
    while True:
        tol = goal if run.outcome is None else run.tolerance(epsilon)
        step = steering.propose(point, tol)  # P·gradient
        if is_separated(objective, point.cost) and run.tol is not None:
            run.converged, run.outcome = False, Outcome.SEPARABLE
            return
        if step.is_last or run.outcome is not None:
            run.converged = step.is_last
            break

        n_idle = 0 if point.cost < lowest_cost or step.gain < lowest_gain else n_idle + 1
        lowest_cost, lowest_gain = min(point.cost, lowest_cost), min(step.gain, lowest_gain)
        found = _line_search(objective, point, step) if n_idle < PATIENCE else None
        if found is None:
            if n_idle < PATIENCE and steering.start_over(point):
                continue
            floor = max(DEFAULT_TOL**2, COST_ROUNDING * epsilon)
            run.converged = lowest_gain <= floor * max(point.cost, epsilon)
            run.outcome = Outcome.STALLED
            break

        eta, updated = found
        steering.learn(point, updated, eta)
        point = updated
        run.record(point.theta[:, 0], point.cost)

    run.converged &= not is_separated(objective, point.cost)
    if run.converged:
        run.outcome = Outcome.CONVERGED


def evaluate(objective: Objective, theta: Floats) -> Point:
    """Make one pass, for parameters (columns + 1, 1, outputs)."""
    cost, gradient = objective(theta)
    return Point(theta, cost.item(), gradient)


def _line_search(objective: Objective, point: Point, step: Step) -> tuple[float, Point] | None:
    """Shrink η until the cost falls. The first try nearly always succeeds."""
    eta = step.first_eta
    rounding = 4 * objective.rows.epsilon * point.cost
    for _ in range(MAX_BACKTRACKS):
        trial = evaluate(objective, point.theta - (step.move if eta == 1 else eta * step.move))
        rise = trial.cost - point.cost
        if rise <= rounding - SUFFICIENT_DECREASE * eta * step.gain:
            return eta, trial
        # The cost is convex, so if it is still falling here, the rise is only rounding.
        if not objective.has_l1 and rise < inf and np.vdot(trial.gradient, step.move) > 0:
            return eta, trial
        parabola = eta * step.gain / (2 * (rise + eta * step.gain)) if rise < inf else 0
        eta *= min(max(parabola, 0.1), 0.5)
    return None


def is_separated(objective: Objective, cost: float) -> bool:
    """Say whether, with no penalty, the loss is too small to hold even one mistake."""
    if objective.has_l1 or objective.has_l2:
        return False
    return cost * objective.total_weight.item() < objective.rows.lightest * log(2) * 0.99
