"""The proofs behind "converged" and "separable".

Converged means `J - min J ≤ goal`. There are two proofs, which docs/method.md derives.

By the penalty: a cost with the curvature λ everywhere lies within `‖g‖² / 2λ` of its
minimum. Under L1, `l1·‖w*‖₁ ≤ J` bounds the distance instead.

By a Newton step: a row's curvature changes by at most `exp|δ|` as its score moves by δ
(Bach, 2010). So if Newton steps have moved no score by 1 since H was estimated, the
minimum is finite, and within the decrement `gᵀH⁻¹g`. A probe measures those moves.
Whatever slope the step would leave, as damping or a partial P does, must pass the
first proof. Where only some weights have a penalty, the others take a Newton step of
their own. Both proofs hold within bounds, with the smallest subgradient for g.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._descent import schedule, separation
from sklearn_gdlogreg._descent.factors import RESOLUTION, Root
from sklearn_gdlogreg._descent.metric import MatrixPart, Metric
from sklearn_gdlogreg._descent.solution import COST_ROUNDING, Outcome
from sklearn_gdlogreg._descent.steps import Step, propose
from sklearn_gdlogreg._objective.evaluate import Probe
from sklearn_gdlogreg._objective.hessian import plan_for
from sklearn_gdlogreg._objective.objective import FLAT, Objective, Point
from sklearn_gdlogreg._objective.weighing import Capped
from sklearn_gdlogreg._types import Floats, Mask

DEFAULT_TOL = 1e-4
# The goal is this many times `tol²·J`, which is what the decrement must reach. So a
# sampled Hessian may overstate the curvature by as much.
MARGIN = 100


class Verdict(NamedTuple):
    """How a descent ends, if it does."""

    outcome: Outcome | None = None
    separating: tuple[int, ...] = ()  # columns


def judge(
    objective: Objective, point: Point, step: Step, tol: float, lowest: float = inf
) -> Verdict:
    """Say whether the descent ends at this point, from which `step` would go on.

    `lowest` is the least decrement of the steps that led here.
    """
    plan, least = step.metric.estimate.plan, tol**2 * point.cost
    if not objective.has_minimum and _makes_no_mistake(objective, point):
        # Far along the weights that are free to grow, no offset or other weight counts.
        ray = point.theta * objective.endless(point.theta)
        far = point.theta + ray / DEFAULT_TOL**2
        if not point.cost or objective(far).cost <= point.cost / 2:
            ray /= np.abs(ray).max()  # or its squares may overflow
            verdict = _separable(ray[:-1] ** 2 * objective.columns.variance)
            if verdict.outcome or point.cost:
                return verdict
    if not point.cost:  # as an offset or a bound may leave it, and nothing is less
        return Verdict(Outcome.CONVERGED)
    if step.decrement > least * (1 if plan.is_complete else MARGIN):
        return Verdict()
    if objective.has_minimum:
        # One more step of a complete P finds the weights that end at kinks.
        waits = plan.is_complete and objective.penalty.has_kinks and not point.probe
        if not waits and _by_penalty(objective, point, step, tol):
            return Verdict(Outcome.CONVERGED)
    elif objective.penalty.has_strength and not plan.is_complete:
        if (verdict := _by_penalty_and_newton(objective, point, tol)).outcome:
            return verdict
    elif step.decrement <= least and not plan.is_complete:
        marks = separation.open_weights(objective, point.theta, _ruled_out(point))
        if marks.any():
            return _separable(marks)
    if point.probe and step.decrement <= least:
        plain = step if step.is_plain else propose(objective, point, step.metric)
        # The step of an exact H leaves little of its decrement, or else H overstates.
        left = max(lowest / 2, least / MARGIN) if plan.is_exact else inf
        if plain.decrement <= min(MARGIN**0.5 * least, left):
            return _by_newton(objective, point, point.probe, plain, tol)
    return Verdict()


def judge_last(objective: Objective, point: Point, step: Step, tol: float) -> Verdict:
    """Judge a point that no step improves. An exact H needs no margin."""
    probed = _probed(objective, point, step, tol)
    point = probed._replace(theta=point.theta, cost=point.cost, gradient=point.gradient)
    verdict, plan = judge(objective, point, step, tol), step.metric.estimate.plan
    is_near = 4 * step.decrement <= goal(objective, point.cost, tol)
    if not verdict.outcome and point.probe and is_near and plan.is_exact:
        verdict = _by_newton(objective, point, point.probe, step, tol)
    return verdict if verdict.outcome else Verdict(Outcome.STALLED)


def _probed(objective: Objective, point: Point, step: Step, tol: float) -> Point:
    end = objective.penalty.moved(point.theta, step.move)
    return objective(end, probe=probe(objective, point, step.move, tol))


def _by_penalty(objective: Objective, point: Point, step: Step, tol: float) -> bool:
    """Bound the gap by the penalty. The intercept has none, so P stands in for it."""
    slope, allowed = _slope(objective, point), goal(objective, point.cost, tol)
    if not (gap := _gap_of(objective, point, slope, 0)) <= allowed:
        return False
    intercept = np.concatenate([objective.columns.mean, [[1.0]]]) * point.gradient[-1]
    decrement = abs(float(np.vdot(intercept, step.metric(intercept))))
    return bool(gap**0.5 + (decrement / 2) ** 0.5 <= allowed**0.5)


def _by_penalty_and_newton(objective: Objective, point: Point, tol: float) -> Verdict:
    """Hold the penalised weights to their bound, after a Newton step of the others."""
    loose = np.broadcast_to(objective.unpenalised, point.theta.shape)
    slope, allowed = _slope(objective, point), goal(objective, point.cost, tol)
    if 2 * _gap_of(objective, point, slope * ~loose, 0) > allowed:
        return Verdict()
    plan = plan_for(loose, Capped(0))
    if not schedule.has_room(objective.rows, plan.sizes):
        return Verdict()
    P = Metric.of(objective, objective.estimate(point.theta, plan))
    step = propose(objective, point, P)
    if step.decrement > MARGIN**0.5 * tol**2 * point.cost:
        return Verdict()
    after = _probed(objective, point, step, tol)
    assert after.probe
    step = propose(objective, after, step.metric)
    return _by_newton(objective, after, after.probe, step, tol)


def _by_newton(
    objective: Objective, point: Point, probe: Probe, step: Step, tol: float
) -> Verdict:
    """Judge a point that a probe has followed from where P was estimated."""
    least, plan = tol**2 * point.cost, step.metric.estimate.plan
    left, allowed = gap_left(objective, point, step), goal(objective, point.cost, tol)
    if left > allowed:
        # If the next steps cannot mend that, a matrix is blind and needs more digits.
        is_lasting = MARGIN * step.decrement <= least or left > point.cost / MARGIN
        is_whole = plan.is_complete and not (
            plan.is_working_set or objective.fixed_plan
        )
        is_blind = is_whole and not isinstance(step.metric.matrices[0].hessian, Root)
        return Verdict(Outcome.STALLED if is_blind and is_lasting else None)
    if not (point.moved_far or plan.is_complete):
        # Only a complete P has begun with a Newton step, so probe one now.
        probe = probe._replace(move=step.move)
        point = point._replace(moved_far=objective(point.theta, probe=probe).moved_far)
    # A weak penalty or a far bound holds weights only where the cost has no digit left.
    is_flat = point.moved_far and step.decrement <= DEFAULT_TOL**3 * point.cost
    is_flat = is_flat and plan.is_complete and not objective.fixed_plan
    may_be_open = (
        point.rules_out
        and (is_flat or not objective.has_minimum)
        and not separation.is_informed(objective, step.metric, probe)
    )
    if may_be_open and not objective.has_minimum:
        endless = objective.endless(point.theta)
        if not schedule.has_room(objective.rows, [int(endless.sum())]):
            marks = separation.open_weights(objective, point.theta, probe.ruled_out)
            return _separable(marks) if marks.any() else Verdict(Outcome.STALLED)
        if endless[:-1].any() or not objective.rows.weights.present.all():
            shares, is_fitted = _open(objective, point, probe, endless)
            if shares.any():
                return _separable(shares[:-1]) if is_fitted else Verdict()
    if may_be_open and is_flat:
        free = objective.moving & ~objective.penalty.at_bound(point.theta)
        if schedule.has_room(objective.rows, [int(free.sum())]):
            shares, is_fitted = _open(objective, point, probe, free)
            if shares.any():
                return Verdict(Outcome.CONVERGED if is_fitted else None)
    return Verdict(None if point.moved_far else Outcome.CONVERGED)


def _open(
    objective: Objective, point: Point, probe: Probe, among: Mask
) -> tuple[Floats, bool]:
    """Return the shares in the open directions, and whether the rest is fitted."""
    shares, rest = separation.open_directions(objective, point.theta, probe, among)
    probe = probe._replace(move=rest, far=1 / 2)
    is_open = bool(shares.any())
    return shares, is_open and not objective(point.theta, probe=probe).moved_far


def as_stored(
    objective: Objective, point: Point, theta: Floats, outcome: Outcome, tol: float
) -> tuple[float, Outcome]:
    """Return the cost and the outcome of a point that storing rounded to `theta`."""
    tol = max(tol, DEFAULT_TOL)
    if np.abs(theta - point.theta).max() ** 2 <= tol**2 * point.cost:
        return point.cost, outcome
    cost = objective(theta).cost
    is_lost = outcome is Outcome.CONVERGED and not is_within(
        objective, cost, point.cost, tol
    )
    return cost, Outcome.STALLED if is_lost else outcome


def reachable(tol: float | None, epsilon: float) -> float:
    """Return the `tol` to test with, which rounding must let a gradient reach."""
    return max(DEFAULT_TOL if tol is None else tol, 8 * epsilon)


def goal(objective: Objective, cost: float, tol: float) -> float:
    """Return how far above the minimum a converged cost may be."""
    dtype = objective.rows.dtype
    share = (MARGIN if dtype is np.float64 else MARGIN**2 / 2) * tol**2
    return max(share, COST_ROUNDING * float(np.finfo(dtype).eps)) * cost


def is_within(objective: Objective, cost: float, minimum: float, tol: float) -> bool:
    """Compare a cost with a minimum that was certified at `tol / 2`."""
    return cost - minimum <= 3 / 4 * goal(objective, cost, tol)


def may_pass(
    objective: Objective, point: Point, step: Step, expected: float, tol: float
) -> bool:
    """Say whether the proof by a Newton step is worth a probe at this decrement."""
    plan, tol = step.metric.estimate.plan, max(tol, DEFAULT_TOL)
    if expected > MARGIN**0.5 * tol**2 * point.cost:
        return False
    if plan.is_complete or (objective.penalty.has_strength and not plan.coupled):
        return plan.is_complete
    left = gap_left(objective, point, propose(objective, point, step.metric))
    return left * expected <= goal(objective, point.cost, tol) * step.decrement


def probe(objective: Objective, point: Point, move: Floats, tol: float) -> Probe:
    """Return the probe of a move from where P was estimated."""
    # Then no two scores of a row move apart by 1. With no penalty people read the
    # digits, and a Newton step leaves an error of about its square.
    is_read = objective.is_plain_likelihood
    far = min(1 / 2, max(tol, DEFAULT_TOL) ** 0.5) if is_read else 1 / 2
    return Probe(move, far, _ruled_out(point), objective.rows.weights.present[0])


def _ruled_out(point: Point) -> float:
    """Return a probability too small to matter, also where an offset leaves no cost."""
    return max(DEFAULT_TOL * min(DEFAULT_TOL, point.cost), FLAT)


def gap_left(objective: Objective, point: Point, step: Step) -> float:
    """Bound the gap that the decrement of a plain step does not account for."""
    (plan, _, diagonal, *_), gap = step.metric.estimate, 0.0
    slope, squares = _slope(objective, point), np.zeros(point.theta.shape)
    if diagonal and plan.rest == "diagonal":
        squares[:-1] = diagonal.spread + diagonal.total * diagonal.centre**2
    for part in step.metric.matrices:
        squares.put(part.entries, part.hessian.diagonal)
        if plan.coupled:
            left = _slope_left(part, point, step.move.take(part.entries))
            if isinstance(part.hessian, Root) and left.any():  # it hides no direction
                gap = part.hessian.decrement(part.hessian.informative(left)) / 2
                left = 0 * left
            slope.put(part.entries, left)
    # A direction with less curvature than this is redundant.
    return gap + _gap_of(objective, point, slope, RESOLUTION**2 * squares[:-1])


def _slope_left(part: MatrixPart, point: Point, move: Floats) -> Floats:
    """Return the subgradient of the undamped quadratic model, after a move."""
    entries, hessian, kinks, face = part
    assert face
    left: Floats = hessian.informative(point.gradient.take(entries)) - hessian.times(
        move
    )
    if kinks:
        left = kinks.slope(kinks.moved(point.theta.take(entries), move), left)
    # A second solve removes what damping left, unless damping outweighs H there.
    again = face.solve(left)
    return np.where(again == 0, left, face.damping * again)


def _gap_of(
    objective: Objective, point: Point, slope: Floats, least: Floats | int
) -> float:
    """Bound the gap that a subgradient in the weights can stand for."""
    slope, l1 = slope[:-1] * objective.moving[:-1], objective.penalty.l1[:-1]
    if not np.count_nonzero(slope):
        return 0.0
    curvature = objective.convexity[:-1] + least + objective.flat[:-1]
    halves = slope / curvature / 2
    gap = np.vdot(slope, halves)
    if objective.penalty.has_l1:
        own = slope * (l1 > 0)
        furthest = (np.abs(own) / l1).max(where=l1 > 0, initial=0) * point.cost
        others = np.vdot(slope - own, halves)
        gap = min(gap, abs(np.vdot(own, point.theta[:-1])) + furthest + others)
    return float(gap)


def _slope(objective: Objective, point: Point) -> Floats:
    """Return the weights' own subgradient, without what the intercept can take."""
    gradient = objective.on_centred_columns(point.gradient)
    return objective.penalty.slope(point.theta, gradient)


def _makes_no_mistake(objective: Objective, point: Point) -> bool:
    """Say whether the cost is too small to hold a mistake, even on the lightest row."""
    one_mistake = (
        objective.rows.weights.lightest * log(2) / objective.scaled_weight.item()
    )
    return point.cost < 0.99 * one_mistake


def _separable(squares: Floats) -> Verdict:
    """Blame the columns with at least a fifth of the largest effect, if any has one."""
    effects = squares.sum(axis=1)
    order = np.argsort(-effects, kind="stable")
    columns = tuple(order[effects[order] > effects.max() / 25].tolist())
    return Verdict(Outcome.SEPARABLE if columns else None, columns)
