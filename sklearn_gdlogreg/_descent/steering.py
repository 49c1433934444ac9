"""Keep P up to date during a descent, and propose each step."""

from sklearn_gdlogreg._descent import stopping
from sklearn_gdlogreg._descent.planner import Planner
from sklearn_gdlogreg._descent.preconditioners import (
    DiagonalPreconditioner,
    MatrixPreconditioner,
    Preconditioner,
)
from sklearn_gdlogreg._descent.secants import Secants
from sklearn_gdlogreg._descent.steps import Point, Step, proximal_step, smooth_step

SPACING = 0.4  # estimates of P are this share of the passes so far apart
# P is fresh until the cost has fallen by this share. Until then, curvature that has
# since vanished can hide no more than sqrt(this)·tol of the cost from the test.
FRESH = 1e-4
# Steps along columns that P cannot tell apart. If any gain hides there, the secants
# more than double it with each.
MAX_PROBES = 16
MISJUDGED_ETA = 0.25  # a step cut to less shows that the sample missed some curvature
# A step that is cut back raises the caution of L1 steps by this, and a whole one
# relaxes it, since outliers can make it far more than is needed.
RAISE, RELAX = 16, 2


class Steering:
    """The state of one descent: P, its corrections, and when to estimate it again."""

    P: Preconditioner
    _earliest: float  # the count of passes at which a new estimate has been paid for
    _due: float  # and at which one is made anyway

    def __init__(self, planner: Planner, start: Point) -> None:
        self.planner, self.objective = planner, planner.objective
        self.l1 = self.objective.l1.item()
        self.caution = 0.0  # scales the floor under the curvature of an L1 step
        self.secants = Secants()
        self.n_passes = 0
        self._n_probes = 0
        self._estimate(start)

    def propose(self, point: Point, tol: float) -> tuple[Step, bool]:
        """Return the next step, and whether the point already passes the test."""
        goal = tol**2 * max(point.cost, self.objective.rows.epsilon)
        if self.n_passes >= self._due and not self._is_fresh(point):
            self._estimate(point)
        P, step = self.P, self._step(point)
        if isinstance(P, DiagonalPreconditioner):
            passes = stopping.passes_with_diagonal(self.planner, point, step, goal, P)
            return step, passes

        left_out = self.planner.left_out(P.plan, point)
        unconfirmed = step.gain <= goal and not self._is_fresh(point)
        if (unconfirmed or left_out > step.gain) and self._estimated_at is not point:
            self._estimate(point)
            return self.propose(point, tol)
        if step.gain > goal:
            self._n_probes = 0
            return step, False
        blind = stopping.rests_on_damping(self.planner, point, step, P)
        if blind and self._n_probes < MAX_PROBES:
            self._n_probes += 1
            return step, False
        if stopping.strides(self.planner, point, step):
            self._misjudged = True  # so the next test has a new P
            return step, False
        return step, not self.l1 or stopping.zeros_settled(point, step, goal, left_out)

    def learn(self, before: Point, after: Point, eta: float) -> None:
        """Take in the result of an update."""
        self.secants.add(after.theta - before.theta, after.gradient - before.gradient)
        self.n_passes += 1 if eta >= 1 else 2
        if eta < 1:
            self.caution = min(1.0, self.caution * RAISE or 1.0)
        else:
            self.caution /= RELAX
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
            if self.caution and isinstance(self.P, MatrixPreconditioner):
                self.P.reach = self.caution * self.planner.reach
            return proximal_step(self.P, self.secants, point, self.l1)
        return smooth_step(self.P, self.secants, point)
