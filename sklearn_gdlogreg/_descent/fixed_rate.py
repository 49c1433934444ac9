"""The stopping rule of a run at a fixed rate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isfinite

import numpy as np

from sklearn_gdlogreg._data.reduction import Map
from sklearn_gdlogreg._descent import certificate
from sklearn_gdlogreg._descent.solution import (
    COST_ROUNDING,
    Log,
    Outcome,
    Solution,
    swings,
)
from sklearn_gdlogreg._descent.transforms import Problem, Setting
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._types import Floats

HUGE_RATE = 1e150  # X is below this too, so a smaller rate cannot overflow a weight


@dataclass
class FixedRateRule:
    """Keeps the log of one model, and ends its run.

    A small gradient only suggests a minimum, as it does not show correlations. So the
    cost is then compared with the certified `minimum`.
    """

    problem: Problem  # of the model's own fold
    setting: Setting
    log: Log
    tol: float
    backward: Map  # at most a rotation, which maps gradients as it does weights
    minimum: Callable[[Floats], Solution]  # from a start near it
    _outcome: Outcome | None = None

    def __call__(self, theta: Floats, cost: float, gradient: Floats) -> bool:
        """Record the start or an update, and say whether another should follow."""
        log, rows = self.log, self.problem.rows
        # An endless weight can have a finite cost. Most rates are spared the sweep.
        is_wild = (
            self.setting.learning_rate > HUGE_RATE and not np.isfinite(theta).all()
        )
        if is_wild or not isfinite(cost):
            if not log.costs:
                raise ValueError("The cost overflows at the starting coefficients.")
            self._outcome = Outcome.RATE_TOO_LARGE  # and the last finite model stands
            return False
        # While the cost moves by more than the goal, the test can be spared.
        least = certificate.MARGIN * self.tol**2 + COST_ROUNDING * rows.epsilon
        moving = log.costs and abs(cost - log.costs[-1]) > least * cost
        self._model = partial(self._stored, theta, cost)
        log.record(cost, self._model)
        if not log.stop and (moving or log.limits.tol is None):
            return True

        self._outcome, theta = log.stop, self.backward(theta)
        objective = self.problem.objective(self.setting)
        if _is_stationary(objective, self.tol, theta, cost, self.backward(gradient)):
            self._best = best = self.minimum(theta)
            settled = best.outcome in (Outcome.CONVERGED, Outcome.SEPARABLE)
            if settled and certificate.is_within(
                objective, cost, best.costs[-1], self.tol
            ):
                self._outcome = best.outcome
        if self._outcome is Outcome.OUT_OF_ITERATIONS and swings(
            np.array(log.costs), rows.epsilon
        ):
            self._outcome = Outcome.RATE_TOO_LARGE
        return self._outcome is None

    def _stored(self, theta: Floats, cost: float) -> Floats:
        return self.problem.stored(self.backward(theta), cost)

    def solution(self) -> Solution:
        """Return the finished run."""
        assert self._outcome
        separating = self._best.separating if self._outcome is Outcome.SEPARABLE else ()
        return Solution(
            self._model(), np.array(self.log.costs), self._outcome, separating
        )


def _is_stationary(
    objective: Objective, tol: float, theta: Floats, cost: float, gradient: Floats
) -> bool:
    """Test `gᵀ P g ≤ tol² J`, with a P that standardises the columns."""
    gradient = objective.on_centred_columns(gradient)
    cost = max(cost, objective.rows.epsilon)
    squares = objective.penalty.slope(theta, gradient) ** 2 * objective.moving
    # The mean of a(1 - a) is at most about the cost, however rare a class is.
    curvature = min(cost, 1 / 4) * objective.units + objective.penalty.l2
    return bool(np.nansum(squares / curvature) <= tol**2 * cost)
