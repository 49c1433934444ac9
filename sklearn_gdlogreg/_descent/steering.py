"""Keep P up to date during a descent, and apply the stopping test `gᵀPg ≤ tol²·J`."""

import numpy as np

from sklearn_gdlogreg._descent.planner import Planner
from sklearn_gdlogreg._descent.preconditioners import (
    DiagonalPreconditioner,
    MatrixPreconditioner,
    Preconditioner,
)
from sklearn_gdlogreg._descent.secants import Secants
from sklearn_gdlogreg._descent.steps import Point, Step, proximal_step, smooth_step
from sklearn_gdlogreg._objective.objective import steepest_slope

SPACING = 0.4  # estimates of P are this share of the passes so far apart
# P is fresh until the cost has fallen by this share. Until then, curvature that has
# since vanished can hide no more than sqrt(this)·tol of the cost from the test.
FRESH = 1e-4
# A P that leaves out correlations may underrate the gain. This tightens its test.
BLIND_SPOT = 1e-4
PROVEN_GAP = 80  # times tol²·J: a bound needs no margin, and this is 0.8e-6 by default
MISJUDGED_ETA = 0.25  # a step cut to less shows that the sample missed some curvature


class Steering:
    """The state of one descent: P, its corrections, and when to estimate it again."""

    P: Preconditioner
    _earliest: float  # the count of passes at which a new estimate has been paid for
    _due: float  # and at which one is made anyway

    def __init__(self, planner: Planner, start: Point) -> None:
        self.planner, self.objective = planner, planner.objective
        self.l1, self.l2 = self.objective.l1.item(), self.objective.l2.item()
        self.secants = Secants()
        self.n_passes = 0
        self._estimate(start)

    def propose(self, point: Point, tol: float) -> tuple[Step, bool]:
        """Return the next step, and whether the point already passes the test."""
        goal = tol**2 * max(point.cost, self.objective.rows.epsilon)
        if self.n_passes >= self._due and not self._is_fresh(point):
            self._estimate(point)
        step = self._step(point)
        P = self.P
        if isinstance(P, DiagonalPreconditioner):
            proven = (
                step.gain <= 2 * PROVEN_GAP * goal
                and self._gap_bound(P, point) <= PROVEN_GAP * goal
            )
            return step, proven or step.gain <= BLIND_SPOT * goal

        unseen = self._left_out(point)
        outdated = unseen > step.gain or (
            step.gain <= goal and not self._is_fresh(point)
        )
        if outdated and self._estimated_at is not point:
            self._estimate(point)
            return self.propose(point, tol)
        if (
            self.l1
            and step.gain <= goal
            and ((point.theta == 0) != (point.theta == step.move)).any()
        ):
            unseen += step.gain  # the zeros have not settled
        return step, step.gain <= goal and unseen <= BLIND_SPOT * goal

    def learn(self, before: Point, after: Point, eta: float) -> None:
        """Take in the result of an update."""
        self.secants.add(after.theta - before.theta, after.gradient - before.gradient)
        self.n_passes += 1 if eta >= 1 else 2
        if eta < 1 and isinstance(self.P, MatrixPreconditioner):
            self._due = min(self._due, self._earliest)
            if eta < MISJUDGED_ETA:
                self._misjudged = True
                n_rows = self.objective.rows.shape[0]
                self.planner.thoroughness = min(2 * self.planner.thoroughness, n_rows)

    def start_over(self, point: Point) -> bool:
        """Drop all that was learned, and say whether there was anything to drop."""
        if self._estimated_at is point and not self.secants.pairs:
            return False
        self.secants = Secants()
        self._estimate(point)
        return True

    def _estimate(self, point: Point) -> None:
        self.P = self.planner.estimate(point, self.n_passes)
        if isinstance(self.P, MatrixPreconditioner) and len(self.P.entries) == 1:
            self.secants = Secants()  # one full matrix knows all that they did
        self._estimated_at, self._misjudged = point, False
        self._earliest = self.n_passes + self.planner.price
        self._due = max(self._earliest, (1 + SPACING) * self.n_passes)

    def _is_fresh(self, point: Point) -> bool:
        if self._misjudged or isinstance(self.P, DiagonalPreconditioner):
            return False
        return self._estimated_at.cost - point.cost <= FRESH * point.cost

    def _step(self, point: Point) -> Step:
        if self.l1:
            return proximal_step(self.P, self.secants, point, self.l1)
        return smooth_step(self.P, self.secants, point)

    def _left_out(self, point: Point) -> float:
        if self.l1 and isinstance(self.P, MatrixPreconditioner):
            return self.planner.left_out(self.P.plan, point)
        return 0.0

    def _gap_bound(self, P: DiagonalPreconditioner, point: Point) -> float:
        """Bound the distance to the minimum: no curvature is below the L2 penalty's."""
        if not self.l2:
            return np.inf
        gradient = point.gradient[:, 0]
        dw = P.centred(gradient)
        if self.l1:
            dw = steepest_slope(point.theta[:-1, 0], dw, self.l1)
        dw[~self.planner.is_live] = 0
        return (
            float(np.vdot(dw, dw) / self.l2 + np.sum(gradient[-1] ** 2 / P.total)) / 2
        )
