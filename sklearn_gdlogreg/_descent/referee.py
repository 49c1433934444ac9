"""Decide when a run at a fixed rate has converged, overflowed or is swinging."""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from sklearn_gdlogreg._descent.run import COST_ROUNDING, Outcome, Run
from sklearn_gdlogreg._objective.columns import Columns
from sklearn_gdlogreg._objective.objective import steepest_slope
from sklearn_gdlogreg._types import Floats

# A gradient that passes the test moves the cost by less than this times tol², so
# while the cost moves more, the test would fail and its time can be saved.
STILL_MOVING = 100


@dataclass
class Referee:
    """Keep the record of one model's run, and end it."""

    run: Run
    columns: Columns  # of the model's own fold, as the model sees them
    l1: float
    l2: float
    epsilon: float

    def __post_init__(self) -> None:
        self._tol = self.run.tolerance(self.epsilon)
        self._moving = STILL_MOVING * self._tol**2 + COST_ROUNDING * self.epsilon

    def goes_on(self, theta: Floats, cost: float, gradient: Floats) -> bool:
        """Record the start or an update, and say whether another should follow."""
        run = self.run
        if not isfinite(cost):
            if not run.costs:
                raise ValueError("The cost overflows at the starting coefficients.")
            run.outcome = Outcome.RATE_TOO_LARGE  # and the last finite model stands
            return False
        moving = run.costs and abs(cost - run.costs[-1]) > self._moving * cost
        run.record(theta, cost)
        if run.outcome is None and (moving or run.tol is None):
            return True

        # Here `restore` is at most a rotation, which maps gradients as it does weights.
        run.converged = self._is_stationary(run.theta, cost, run.restore(gradient))
        if run.converged:
            run.outcome = Outcome.CONVERGED
        elif run.outcome is Outcome.OUT_OF_ITERATIONS and run.swings(self.epsilon):
            run.outcome = Outcome.RATE_TOO_LARGE
        return run.outcome is None

    def _is_stationary(self, theta: Floats, cost: float, gradient: Floats) -> bool:
        """Test `gᵀ P g ≤ tol² J`, with a P that standardises the columns."""
        db = gradient[-1]
        dw = steepest_slope(theta[:-1], gradient[:-1] - self.columns.mean * db, self.l1)
        # The mean of a(1 - a) is at most about the cost, however rare a class is.
        slope = min(max(cost, self.epsilon), 0.25)
        varies = self.columns.variance[:, 0] > 0
        curvature = slope * self.columns.variance[varies] + self.l2
        decrement = np.sum(dw[varies] ** 2 / curvature) + np.sum(db**2) / slope
        # Only the penalty pulls on a constant column, and it would end at zero.
        idle = theta[:-1][~varies]
        decrement += np.sum(self.l2 * idle**2 + self.l1 * np.abs(idle))
        return bool(decrement <= self._tol**2 * max(cost, self.epsilon))
