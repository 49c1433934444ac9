"""The stopping test of "auto": `gᵀPg ≤ tol²·J`, guarded where P could mislead it."""

import numpy as np

from sklearn_gdlogreg._descent.planner import Planner
from sklearn_gdlogreg._descent.preconditioners import (
    DiagonalPreconditioner,
    MatrixPreconditioner,
)
from sklearn_gdlogreg._descent.steps import Point, Step
from sklearn_gdlogreg._objective.objective import steepest_slope

# A P that leaves out correlations may underrate the gain. This tightens its test.
BLIND_SPOT = 1e-4
PROVEN_GAP = 80  # times tol²·J: a bound needs no margin, and this is 0.8e-6 by default
STRIDE = 0.3  # a score that moves this far changes its curvature, and so outdates P
DAMPED_SHARE = 0.01  # of a gain that damping may account for
NEGLIGIBLE = 1e-3  # times the precision and the cost: a gain that can hide nothing


def passes_with_diagonal(
    planner: Planner, point: Point, step: Step, goal: float, P: DiagonalPreconditioner
) -> bool:
    """Test a step from a diagonal, by a proven bound or else with a wide margin."""
    if step.gain > 2 * PROVEN_GAP * goal:
        return False
    if _gap_bound(planner, point, P) <= PROVEN_GAP * goal:
        return True
    return step.gain <= BLIND_SPOT * goal and not strides(planner, point, step)


def strides(planner: Planner, point: Point, step: Step) -> bool:
    """Say whether some weight's move could still shift a row's score by much.

    Then a small gain proves nothing: a far outlier may hold all of a column's
    curvature, and hide the pull of the other rows until its own loss is gone.
    """
    # No value is further from its column's mean than sqrt(rows · variance).
    squared_shifts = step.move[:-1, 0] ** 2 * planner.variance
    furthest = float(squared_shifts.max()) * planner.objective.rows.shape[0]
    return furthest > STRIDE**2 and not _is_negligible(planner, point, step)


def rests_on_damping(
    planner: Planner, point: Point, step: Step, P: MatrixPreconditioner
) -> bool:
    """Say whether the gain is small only because P cannot tell two columns apart."""
    damped = float(np.vdot(step.move**2, P.damping))
    return damped > DAMPED_SHARE * step.gain and not _is_negligible(
        planner, point, step
    )


def zeros_settled(point: Point, step: Step, goal: float, left_out: float) -> bool:
    """Say whether L1 has found its zeros, given the gain outside the working sets."""
    zeros_change = ((point.theta == 0) != (point.theta == step.move)).any()
    return bool(left_out + step.gain * zeros_change <= BLIND_SPOT * goal)


def _is_negligible(planner: Planner, point: Point, step: Step) -> bool:
    return step.gain <= NEGLIGIBLE * planner.objective.rows.epsilon * point.cost


def _gap_bound(planner: Planner, point: Point, P: DiagonalPreconditioner) -> float:
    """Bound the distance to the minimum: no curvature is below the L2 penalty's."""
    objective, gradient = planner.objective, point.gradient[:, 0]
    if not objective.has_l2:
        return np.inf
    dw = P.centred(gradient)
    if objective.has_l1:
        dw = steepest_slope(point.theta[:-1, 0], dw, objective.l1.item())
    dw[~planner.is_live] = 0
    weights = np.vdot(dw, dw) / objective.l2.item()
    return float(weights + np.sum(gradient[-1] ** 2 / P.total)) / 2
