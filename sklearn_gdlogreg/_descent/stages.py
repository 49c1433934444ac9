"""Run "auto" in fast coordinates first, and in surer ones only if it must."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._data.reduction import Map
from sklearn_gdlogreg._data.rows import Rows
from sklearn_gdlogreg._descent import auto, certificate, lbfgs
from sklearn_gdlogreg._descent.certificate import DEFAULT_TOL
from sklearn_gdlogreg._descent.lbfgs import Pairs
from sklearn_gdlogreg._descent.pilot import pilot
from sklearn_gdlogreg._descent.solution import Log, Outcome, Solution
from sklearn_gdlogreg._descent.state import State
from sklearn_gdlogreg._descent.steps import without_shared
from sklearn_gdlogreg._descent.transforms import Problem, Setting, Transform, shift
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._objective.penalty import Penalty
from sklearn_gdlogreg._types import Floats

AUTO_PASSES = 200  # about what "auto" needs on wide data that it has not rotated
# A rotation squares the condition number. This leaves 2 digits, and the next stage
# finishes on the original columns.
USEFUL_CONDITION = 1e7


class Resume(NamedTuple):
    """Where the first stage of a fit converged, and under which penalty."""

    rows: Rows
    penalty: Penalty
    state: State

    @property
    def is_large(self) -> bool:
        """Say whether it holds too many numbers to keep several like it."""
        plan, theta = self.state.P.estimate.plan, self.state.point.theta
        return theta.size + sum(n**2 for n in plan.all_sizes(len(theta))) > 2**20

    def under(self, objective: Objective) -> State:
        """Move the state to another penalty, which seldom needs a pass."""
        penalty, (theta, cost, gradient, *_) = objective.penalty, self.state.point
        change = Penalty(penalty.l1 - self.penalty.l1, penalty.l2 - self.penalty.l2)
        gradient = gradient.copy()
        point = Point(theta, cost + float(change.add_to(gradient, theta)), gradient)
        if point.cost < DEFAULT_TOL * cost:  # the difference has lost its digits
            point = objective(theta)
        state = self.state.resumed(objective, point, self.penalty)
        pairs: Pairs = ()
        for s, y, _ in self.state.pairs:
            was, now = (p.l2 * s.reshape(theta.shape) for p in (self.penalty, penalty))
            # As rows leave the boundary, their curvature falls faster than the cost.
            y = (y - was.ravel()) * np.divide(point.cost, cost) ** 1.5 + now.ravel()
            pairs = lbfgs.remember(pairs, *map(state.P.rounded, (s, y)))
        return state._replace(pairs=pairs)


def minimise(
    problem: Problem,
    setting: Setting,
    theta: Floats,
    earlier: Solution | None,
    log: Log,
) -> Solution:
    """Descend in one stage after another, until one of them has the last word."""
    state, first, resume = None, None, earlier and earlier.resume
    for transform, exact in _stages(problem, setting, 0 * theta if resume else theta):
        objective, began = transform.problem.objective(setting), None
        record = partial(record_point, log, problem, transform.backward)
        if state:
            point = objective(transform.forward(theta))
            is_alike = state.point.theta.shape == point.theta.shape and not exact
            state = (
                state.continued(objective, point)
                if is_alike
                else State.at(objective, point, exact)
            )
        elif resume and resume.rows is objective.rows:
            state = resume.under(objective)
            record(began := state.point)
        elif earlier and theta.any():  # so the rows' own curvature can be trusted
            start = transform.forward(theta) * objective.moving
            start = objective.penalty.project(start)
            record((state := State.start(objective, start, DEFAULT_TOL**0.5)).point)
        else:
            state = _first_state(objective, transform.forward(theta), log, record)
        tol = certificate.reachable(log.limits.tol or 0, objective.rows.epsilon)
        tol = tol if transform.is_exact else max(tol, DEFAULT_TOL)
        state, verdict = auto.descend(objective, state, tol, log, record)
        last = state.point.bare
        first = first or Resume(objective.rows, objective.penalty, state.ended(began))
        theta = transform.backward(last.theta)
        if transform.is_exact and verdict.outcome is not Outcome.STALLED:
            break

    cost, outcome = last.cost, verdict.outcome or Outcome.STALLED
    if objective.rows.view.origin is not None:
        stored = transform.forward(theta)
        cost, outcome = certificate.as_stored(objective, last, stored, outcome, tol)
    return Solution(
        problem.stored(theta, cost),
        np.array([*log.costs[:-1], cost]),
        outcome,
        transform.original_columns(verdict.separating),
        resume=first if outcome is Outcome.CONVERGED and not exact else None,
    )


def record_point(log: Log, problem: Problem, backward: Map, point: Point) -> None:
    """Log a point, with a way to get it as the model that would be stored."""
    log.record(point.cost, lambda: problem.stored(backward(point.theta), point.cost))


def _stages(
    problem: Problem, setting: Setting, start: Floats
) -> Iterator[tuple[Transform, bool]]:
    """Yield ever slower and surer coordinates, and whether P is to be exact in them."""
    # Only a penalty fixes the units, and a rotation must not make them matter.
    limit = USEFUL_CONDITION if setting.alpha > 0 and setting.l1_ratio == 0 else 0
    main = problem.centred
    reduced = main.problem.reduced(main.forward(start), 1, AUTO_PASSES, limit)
    if reduced and reduced.is_exact:
        main, reduced = main.then(reduced), None
    # Kinks take an active set, and an exact P its root. Both are the host's work.
    on_host = main
    if (
        main.problem.rows.is_on_device
        and not problem.objective(setting).penalty.has_kinks
    ):
        main = main.then(main.problem.resident)
    if first := reduced or main.problem.rough(setting):
        yield main.then(first), False
        if not reduced:  # the few passes that are left would not repay another kernel
            main = main.then(main.problem.on_arrays)
    yield main, False
    if main.problem.rows.view.dtype is np.float32:
        yield main.then(main.problem.viewed(np.float64)), False
    yield on_host.then(on_host.problem.viewed(np.float64)), True


def _first_state(
    objective: Objective, theta: Floats, log: Log, record: auto.Recorder
) -> State:
    """Evaluate a start, and make the first move if no step would find it."""
    penalty = objective.penalty
    is_zero = np.array_equal(theta, penalty.project(0 * theta))
    if is_zero and log.limits.max_iter and (found := pilot(objective, theta)):
        state = State.start(objective, found[0], least=found[1] ** 0.5)
        if state.point.cost < objective.zero.cost:
            record(objective.zero)
            if log.stop:
                return State.start(objective, theta)
            record(state.point)
            return state
    state = State.start(objective, theta)
    record(state.point)
    if not (is_zero or log.stop):
        idle = (theta - objective.zero.theta) * ~objective.moving
        tidy = np.where(objective.moving, theta, objective.zero.theta)
        tidy[-1] += shift(objective.columns.mean[:, 0], idle)[-1]
        tidy[penalty.smooth] = without_shared(tidy[penalty.smooth])
        if state.point.cost > objective.zero.cost:  # a worse start is left for zero
            tidy = objective.zero.theta
        # Each column has its own units, and no step would change what classes share.
        rounding = 1e-6 * np.abs(theta).max(axis=1, keepdims=True)  # of float32
        if (np.abs(tidy - theta) > rounding).any():
            record((state := State.start(objective, tidy)).point)
    return state
