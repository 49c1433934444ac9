"""Keep P up to date, turn each gradient into a step, and apply the stopping test."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._descent.planner import Planner
from sklearn_gdlogreg._descent.preconditioners import DiagonalPreconditioner
from sklearn_gdlogreg._descent.secants import Secants
from sklearn_gdlogreg._types import Floats

# P counts as fresh until the cost has fallen by this share. Before that, curvature that
# has since vanished cannot hide more than sqrt(this)·tol of the cost from the test.
FRESH = 1e-4
# A P that leaves out correlations may underrate the gain, so its test is this stricter.
BLIND_SPOT = 1e-4
BOUND_SLACK = 80  # times tol²: a proven bound on the gap needs no margin below 1e-6
SPACING = 0.3  # estimates of P are this share of the passes so far apart
WAIT = 1.0
OVER = 1.0
DSPACING = 1.0
RESC = True


class Point(NamedTuple):
    """Parameters (columns + 1, 1, outputs), with their cost and gradient."""

    theta: Floats
    cost: float
    gradient: Floats


class Step(NamedTuple):
    """What to subtract from the parameters."""

    move: Floats
    gain: float  # gᵀPg, which is twice the predicted fall in cost
    is_last: bool = False  # the gradient passes the stopping test
    first_eta: float = 1.0


class Steering:
    """The state of one descent: P, its corrections, and when to estimate it again."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.objective = planner, planner.objective
        self.l1, self.l2 = self.objective.l1.item(), self.objective.l2.item()
        self.secants = Secants()
        self.n_passes = self.estimated_after = self.due = 0
        self.estimated_at: Point | None = None
        self.eta = 1.0
        self.is_diagonal = False

    def propose(self, point: Point, tol: float) -> Step:
        """Return the next step, and whether the point is close enough to stop."""
        goal = tol**2 * max(point.cost, self.objective.rows.epsilon)
        if self.n_passes >= self.due and (self.is_diagonal or not self._is_fresh(point)):
            self._estimate(point)
        step = self._step(point)
        if self.is_diagonal:
            return step._replace(is_last=self._passes_blind(point, step, goal))
        if self.l1 and self.estimated_at is not point and self.planner.left_out(point.theta,point.gradient) > step.gain:
            self._estimate(point)
            step = self._step(point)
        if step.gain <= goal and not self._is_fresh(point):
            self._estimate(point)
            step = self._step(point)
        if step.gain > goal: return step
        if self.l1:
            same = np.array_equal(point.theta == 0, point.theta == step.move)
            doubt = self.planner.left_out(point.theta,point.gradient) + (0 if same else step.gain)
            return step._replace(is_last=doubt <= BLIND_SPOT * goal)
        return step._replace(is_last=True)

    def learn(self, before: Point, after: Point, eta: float) -> None:
        """Take in the result of an update."""
        s=after.theta - before.theta
        self.secants.add(s, after.gradient - before.gradient)
        self.n_passes += 1
        if eta < min(1,self.eta):  # P misjudged the curvature
            self.n_passes += 1
            if not self.is_diagonal: self.due = min(self.due, self.estimated_after + WAIT*self.planner.price)
        if OVER>1 and not self.l1:
            left=np.vdot(after.gradient,s)/np.vdot(before.gradient,s)
            self.eta=min(OVER,max(1,eta/max(1-left,1e-9)))if eta>=1 and after.cost<0.97*before.cost else 1.

    def start_over(self, point: Point) -> bool:
        """Drop all that was learned, and say whether there was anything to drop."""
        if self.estimated_at is point and not self.secants.pairs:
            return False
        self.secants = Secants()
        self._estimate(point)
        return True

    def _is_fresh(self, point: Point) -> bool:
        then = self.estimated_at
        return then is not None and then.cost - point.cost <= FRESH * point.cost

    def _estimate(self, point: Point) -> None:
        self.P = self.planner.estimate(point.theta, point.gradient, self.n_passes)
        self.is_diagonal = isinstance(self.P, DiagonalPreconditioner)
        if not self.is_diagonal and (self.planner.n_outputs==1 or len(self.P.matrices)==1):
            self.secants = Secants()
        self.estimated_at, self.estimated_after = point, self.n_passes
        self.due = self.n_passes + max(WAIT*self.planner.price, (DSPACING if self.is_diagonal else SPACING) * self.n_passes)

    def _step(self, point: Point) -> Step:
        theta, gradient = point.theta[:, 0], point.gradient[:, 0]
        if self.l1:
            return self._proximal_step(theta, gradient)
        move = self.secants.apply(self.P, gradient, self.is_diagonal or RESC)
        if move.shape[1] > 1:  # what all classes share changes no probability
            move -= (move @ np.full(move.shape[1], 1 / move.shape[1]))[:, None]
        return Step(move[:, None], abs(float(np.vdot(gradient, move))),first_eta=1. if self.secants.pairs else self.eta)

    def _proximal_step(self, theta: Floats, gradient: Floats) -> Step:
        def gain(move: Floats) -> float:
            shrinkage = (np.abs(theta[:-1]) - np.abs(theta[:-1] - move[:-1])).sum()
            return float(np.vdot(gradient, move) + self.l1 * shrinkage)

        move = self.P.proximal_step(theta, gradient, self.l1)
        plain = gain(move)
        if self.secants.pairs:
            signs = np.sign(theta - move)
            signs[-1] = 0
            free = signs != 0
            free[-1] = True
            slope = (gradient + self.l1 * signs) * free
            change = self.secants.restricted(free).apply(self.P, slope, self.is_diagonal or RESC) - self.P(slope)
            corrected = np.where(signs * (theta - move - change) < 0, theta, move + change)
            if gain(corrected) > 0.1*plain:
                return Step(corrected[:, None], max(gain(corrected),0))
        return Step(move[:, None], abs(plain))

    def _passes_blind(self, point: Point, step: Step, goal: float) -> bool:
        if step.gain <= BLIND_SPOT * goal:
            return True
        if not self.l2 or step.gain > 2*BOUND_SLACK * goal:
            return False
        gradient = point.gradient[:, 0]
        from sklearn_gdlogreg._objective.objective import steepest_slope
        dw = self.P.centred(gradient)
        if self.l1: dw = steepest_slope(point.theta[:-1,0],dw,self.l1)
        dw = dw[self.planner.live]
        bound = (np.vdot(dw, dw) / self.l2 + np.sum(gradient[-1] ** 2 / self.P.total)) / 2
        return bool(bound <= BOUND_SLACK * goal)
