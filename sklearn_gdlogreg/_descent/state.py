"""What one iteration of "auto" hands to the next, and when P is estimated again."""

from math import inf
from typing import NamedTuple, Self

from sklearn_gdlogreg._descent import lbfgs, schedule
from sklearn_gdlogreg._descent.certificate import DEFAULT_TOL, MARGIN
from sklearn_gdlogreg._descent.lbfgs import Pairs
from sklearn_gdlogreg._descent.line_search import FAST_PROGRESS
from sklearn_gdlogreg._descent.metric import Metric
from sklearn_gdlogreg._descent.schedule import Choice
from sklearn_gdlogreg._descent.steps import RADIUS, Step
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._objective.penalty import Penalty
from sklearn_gdlogreg._objective.weighing import Capped
from sklearn_gdlogreg._types import Floats

SPACING = 0.4  # estimates of P are this share of the passes so far apart
PATIENCE = 8  # updates with no new low in cost or decrement, before rounding is blamed


class State(NamedTuple):
    """A point, the metric there, and what the steps so far have shown."""

    point: Point
    P: Metric
    choice: Choice  # the plan behind P
    anchor: Point | None  # where P was estimated, while only whole steps have followed
    n_passes: float = 0  # infinite if P is to be exact, whatever that costs
    bought_at: float = 0  # the passes that paid for the plan, maybe in an earlier fit
    age: int = 0  # passes since P was estimated
    pairs: Pairs = ()
    effort: float = 1  # multiplies the sample, which a cut step shows to be too small
    caution: float = 0  # from 0 to 1, after steps that were cut
    stride: float = 1  # the least η to try first. It grows along a straight cost.
    decrement: float = inf  # of the last step
    lows: tuple[float, float] = (inf, inf)  # of the cost and the decrement
    n_idle: int = 0  # updates since the last new low

    @classmethod
    def estimated_at(
        cls, objective: Objective, point: Point, choice: Choice, n_passes: float = 0
    ) -> Self:
        """Start with a P from this very point."""
        return cls(
            point,
            _metric(objective, point, choice, n_passes, 0),
            choice,
            point,
            n_passes,
        )

    @classmethod
    def start(
        cls, objective: Objective, theta: Floats, least: float = 1, effort: float = 1
    ) -> Self:
        """Evaluate a start, and estimate P in the same pass if its plan allows.

        `least` is the smallest probability that a row's own class is taken to have.
        """
        guess = Point(theta, objective.cost_of_chance, gradient=theta)
        choice = schedule.choose(objective, guess, 0, effort)
        if needs_gradient := choice.plan.is_working_set:
            point = objective(theta)
            choice = schedule.choose(objective, point, 0, effort)
        plan = choice.plan._replace(weigh=Capped(min(least, 1 / RADIUS)))
        if not needs_gradient:
            point = objective(theta, None if objective.knows(theta, plan) else plan)
        state = cls.estimated_at(objective, point, choice._replace(plan=plan))
        return state._replace(effort=effort)

    @classmethod
    def at(cls, objective: Objective, point: Point, exact: bool = False) -> Self:
        """Start at a point, with a P from a pass of its own."""
        n_passes = inf if exact else 0
        choice = schedule.choose(objective, point, n_passes, 1)
        return cls.estimated_at(objective, point, choice, n_passes)

    def continued(self, objective: Objective, point: Point) -> Self:
        """Go on with the same cost in more digits."""
        if self.choice.plan.is_working_set:
            return self.at(objective, point)
        P = Metric.of(objective, self.P.estimate) if self.P.matrices else self.P
        return type(self)(point, P, self.choice, None, bought_at=self.bought_at)

    def ended(self, began: Point | None) -> Self:
        """Keep what a later fit can use. Its move will be much like this whole one."""
        point, plan = self.point.bare, self.P.estimate.plan
        pairs: Pairs = ()
        if began and not plan.is_complete and not plan.is_working_set:
            s, y = point.theta - began.theta, point.gradient - began.gradient
            pairs = lbfgs.remember((), s, y)
        return self._replace(point=point, pairs=pairs)

    def resumed(self, objective: Objective, point: Point, before: Penalty) -> Self:
        """Go on under another penalty, with what the passes so far have paid for."""
        bought_at, choice, effort = self.bought_at, self.choice, self.effort
        if self.P.estimate.plan.is_complete or objective.penalty.has_kinks:
            choice = schedule.choose(objective, point, bought_at, effort)
        if choice.plan.is_working_set or self.choice.plan.is_working_set:
            return self.estimated_at(objective, point, choice)._replace(
                bought_at=bought_at
            )
        # A probe can tell whether the anchor still holds.
        anchor = self.anchor and self.anchor._replace(cost=point.cost)
        P = self.P.under(objective, before)
        return type(self)(point, P, choice, anchor, bought_at=bought_at, effort=effort)

    def advanced(self, step: Step, eta: float, after: Point, is_ending: bool) -> Self:
        """Return the state after a step of this length."""
        point, is_whole = self.point, eta >= 1
        pairs: Pairs = ()
        # A pair adds nothing to a new complete P, nor to an exact one's last step.
        is_known = after.estimate and after.estimate.plan.is_complete
        if eta and not (is_known or (after.probe and is_whole and self._is_newton)):
            s, y = after.theta - point.theta, after.gradient - point.gradient
            pairs = lbfgs.remember(self.pairs, *map(step.metric.rounded, (s, y)))
        # A straight cost falls by the whole decrement, and a parabola by half of it.
        fall, resolved = point.cost - after.cost, DEFAULT_TOL**2 * point.cost
        is_straight = is_whole and fall > 0.95 * eta * step.decrement > resolved
        # A cut step raises the caution at once, and whole ones that bend let it fade.
        fading = self.caution if is_straight else self.caution / 2
        caution = fading if is_whole else min(1, 16 * self.caution or 1)
        # Near the minimum, only its sample can make a new, coupled P's step too long.
        is_near = step.metric.estimate.plan.coupled and not self.age
        is_near = is_near and step.decrement < FAST_PROGRESS * point.cost
        is_missing_rows = eta < (1 if is_near else 1 / 4)
        lows = min(self.lows[0], point.cost), min(self.lows[1], step.decrement)
        return self._replace(
            point=after,
            P=step.metric,
            anchor=self.anchor if is_whole and not after.moved_far else None,
            n_passes=self.n_passes + 2 - is_whole,
            age=self.age + 2 - is_whole,
            pairs=pairs,
            effort=min(self.effort * (2 if is_missing_rows else 1), 2**40),
            caution=0 if is_ending and is_whole else caution,
            stride=4 * eta if is_straight else 1,
            decrement=step.decrement,
            lows=lows,
            n_idle=self.n_idle + 1 if lows == self.lows else 0,
        )

    def refreshed(self, objective: Objective, choice: Choice) -> Self:
        """Return the state with a new P."""
        # After a cut, this keeps steps near RADIUS in the scores (Levenberg-Marquardt).
        ridge = (self.caution == 1) * min(self.decrement, self.point.cost) / RADIUS**2
        P = _metric(objective, self.point, choice, self.n_passes, ridge)
        # Older pairs would undo what it knows of heavy rows. The last sets its scale.
        pairs = self.pairs[-1:] if P.estimate.heavy else self.pairs
        return self._replace(
            P=P,
            choice=choice,
            anchor=None if ridge else self.point,  # a damped step proves nothing
            bought_at=max(self.bought_at, self.n_passes + 1),
            age=0,
            pairs=() if choice.plan.is_complete else pairs,  # it knows more
        )

    @property
    def interval(self) -> float:
        """Return how many passes one P should serve."""
        interval = self.choice.price
        if interval and self.n_passes < inf:
            interval = max(interval, SPACING * (self.n_passes - self.age))
        # However dear a matrix is, `max_iter` must leave room for many of them.
        return min(interval, 2 * schedule.PASSES_IN_ADVANCE if self.P.matrices else inf)

    @property
    def near_anchor(self) -> Point | None:
        """Return the anchor, if a probe from there is likely to find no far move."""
        anchor, point = self.anchor, self.point
        is_near = anchor and anchor.cost - point.cost <= DEFAULT_TOL * point.cost
        return anchor if is_near or point.probe else None

    def is_due(self, step: Step) -> bool:
        """Say whether P is to be estimated again after this step."""
        anchor, cost = self.anchor, self.point.cost - step.decrement
        is_sampled = (
            self.P.estimate.plan.share < 1 and step.decrement < self.decrement / 16
        )
        if is_sampled and anchor and anchor.cost - cost <= DEFAULT_TOL * cost:
            return False  # the same rows would say the same
        return self.age + 1 >= self.interval

    @property
    def is_first(self) -> bool:
        """Say whether no step has been taken under this penalty."""
        return self.decrement == inf

    @property
    def _is_newton(self) -> bool:
        plan = self.P.estimate.plan
        return plan.is_complete and plan.share >= 1 and not self.age

    def expected(self, step: Step) -> float:
        """Guess the next decrement: it falls as it last did, or quadratically."""
        decrement = step.decrement
        last = self.point.cost if self._is_newton or self.is_first else self.decrement
        return decrement * decrement / last if last > decrement else decrement

    def next_choice(self, objective: Objective, decrement: float) -> Choice:
        """Choose the next plan. Its rows' curvature nears the truth as J settles."""
        choice, left = self.choice, decrement / self.point.cost
        # Past half way, a fuller plan would not repay itself, unless a proof needs it.
        is_final = DEFAULT_TOL**2 / MARGIN < left < 10 * DEFAULT_TOL or not choice.price
        if choice.plan.is_working_set or self.caution or not is_final:
            choice = schedule.choose(
                objective,
                self.point,
                max(self.bought_at, self.n_passes + 1),
                self.effort,
            )
        least = min(1 / RADIUS, left**0.5 + self.caution / RADIUS)
        return choice._replace(plan=choice.plan._replace(weigh=Capped(least)))

    def is_stuck(self, step: Step) -> bool:
        """Say whether only rounding is left, or what damping hides from a matrix."""
        if self.n_idle >= PATIENCE or not self.point.cost:
            return True
        is_slow = (
            step.decrement > self.decrement / 4
            or step.decrement < DEFAULT_TOL * self.point.cost
        )
        if self.age or self.caution or not (is_slow and self.P.estimate.plan.coupled):
            return False
        entries, _, _, face = step.metric.matrices[0]
        assert face
        return bool(10 * face.damping @ step.move.take(entries) ** 2 > step.decrement)


def _metric(
    objective: Objective, point: Point, choice: Choice, n_passes: float, ridge: float
) -> Metric:
    """Return P, from the pass that found the point if that made the estimate."""
    estimate = point.estimate or objective.estimate(point.theta, choice.plan)
    return Metric.of(objective, estimate, ridge, point if n_passes == inf else None)
